"""Starts the worker processes of a PyTorch DataLoader.

Ordinary workers are seeded anew in each epoch, so it is enough to repeat that epoch. Persistent
ones are seeded once, and their generators go on. So each leaves its generators' states in shared
memory after each batch, where they are read between epochs.
"""

import ctypes
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import resource_tracker
from typing import Any

import torch

from . import _randomness as randomness
from ._signals import blocked_for_workers, find_closing, shield_worker

_SLOT_SIZE = 1 << 18  # bytes of shared memory for one worker's generator states


class _Hooks:
    """Runs in each worker, around the program's own functions."""

    def __init__(self, loader: Any, slots: Any, states: list[Any] | None) -> None:
        self._init, self._collate = loader.worker_init_fn, loader.collate_fn
        self._slots, self._states = slots, states
        self._closing = find_closing()

    def init(self, worker: int) -> None:
        if self._closing:
            shield_worker(self._closing)
        if self._init:
            self._init(worker)
        if self._states:
            randomness.set_all(torch.utils.data.get_worker_info().dataset, self._states[worker])
        if self._slots is not None:
            self._publish()

    def collate(self, samples: Any) -> Any:
        batch = self._collate(samples)
        self._publish()
        return batch

    def _publish(self) -> None:
        """Writes the generators' states to shared memory. Pickle only carries them to the trainer,
        as it does the batches; it never reaches a checkpoint."""
        worker = torch.utils.data.get_worker_info()
        data = pickle.dumps(randomness.get_all(worker.dataset))
        if len(data) > _SLOT_SIZE:
            raise ValueError("the data set has too many generators for persistent workers")
        ctypes.memmove(self._slots[worker.id].data_ptr(), data, len(data))


@contextmanager
def replaced(owner: Any, **attributes: Any) -> Iterator[None]:
    before = {name: getattr(owner, name) for name in attributes}
    vars(owner).update(attributes)
    try:
        yield
    finally:
        vars(owner).update(before)


def is_managed(loader: Any) -> bool:
    """Whether Workers is starting this loader now."""
    return isinstance(getattr(loader.worker_init_fn, "__self__", None), _Hooks)


class Workers:
    def __init__(self, loader: Any, keeps_states: bool) -> None:
        self._loader = loader
        self._keeps_states = keeps_states and loader.persistent_workers
        self._slots: Any = None  # while our persistent workers live
        self._seed_state: Any = None  # of the generator that their seeds came from

    def read_states(self) -> dict[str, Any] | None:
        """Reads the persistent workers' states. Call it between two epochs, when they are idle."""
        if self._slots is None:
            return None
        states = [
            pickle.loads(ctypes.string_at(slot.data_ptr(), _SLOT_SIZE)) for slot in self._slots
        ]
        return {"seed": self._seed_state, "states": states}

    def stop(self) -> None:
        self._slots = self._loader._iterator = None

    def begin_epoch(self, stored: dict[str, Any] | None = None) -> Any:
        """Returns an epoch's iterator. With `stored`, from read_states(), new workers continue as
        the old ones would have."""
        loader = self._loader
        if self._slots is not None:
            return iter(loader)
        if stored and len(stored["states"]) != loader.num_workers:
            stored = None
        replacements = {}
        if self._keeps_states:
            self.stop()
            slots = torch.zeros(loader.num_workers, _SLOT_SIZE, dtype=torch.uint8, device="cpu")
            self._slots = slots.share_memory_()
            self._seed_state = (loader.generator or torch.default_generator).get_state()
            if stored:
                self._seed_state = stored["seed"]
                replacements["generator"] = torch.Generator().set_state(stored["seed"])
        hooks = _Hooks(loader, self._slots, stored and stored["states"] or None)
        replacements["worker_init_fn"] = hooks.init
        if self._keeps_states:
            replacements["collate_fn"] = hooks.collate
        if (loader.multiprocessing_context or torch.multiprocessing).get_start_method() != "fork":
            resource_tracker.ensure_running()  # its start unblocks the signals
        with replaced(loader, **replacements), blocked_for_workers():
            return iter(loader)
