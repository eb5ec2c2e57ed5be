"""DataLoaders with persistent workers that the program iterates by itself, as for validation.

Such a loader draws its workers' seed from the global generator only when it first starts. A resumed
process starts it again, and that second draw would shift each later random number.
"""

import weakref
from typing import Any

import torch
from torch.utils.data import DataLoader

from ._arrays import Node
from ._stateful import Internal
from ._workers import is_managed, replaced


def _describe(loader: Any) -> str:
    """Returns a text that identifies the loader in another process."""
    size = len(loader.dataset) if hasattr(loader.dataset, "__len__") else None
    return f"{type(loader.dataset).__name__} of {size} by {loader.batch_size}"


class Pools(Internal):
    def __init__(self) -> None:
        super().__init__()
        self._started: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
        self._stored: list[tuple[str, Any]] = []  # of loaders that this process has not started
        self._get_iterator = get_iterator = DataLoader._get_iterator
        self._wrapper = DataLoader._get_iterator = lambda loader: self._start(loader, get_iterator)

    def close(self) -> None:
        if DataLoader._get_iterator is self._wrapper:
            DataLoader._get_iterator = self._get_iterator

    def _start(self, loader: Any, get_iterator: Any) -> Any:
        if not loader.persistent_workers or is_managed(loader):
            return get_iterator(loader)
        description = _describe(loader)
        for index, (stored, seed) in enumerate(self._stored):
            if stored == description:
                self._started[loader] = self._stored.pop(index)
                with replaced(loader, generator=torch.Generator().set_state(seed)):
                    return get_iterator(loader)
        self._started[loader] = (
            description,
            (loader.generator or torch.default_generator).get_state(),
        )
        return get_iterator(loader)

    def get(self) -> list[tuple[str, Any]]:
        return [*self._started.values(), *self._stored]

    def set(self, state: list[tuple[str, Any]], notes: Node) -> None:
        for loader in self._started:
            loader._iterator = None
        self._started.clear()
        self._stored = state
