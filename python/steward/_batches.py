"""A loader's batches, epoch after epoch, from where the run was."""

import ctypes
import importlib
import itertools
import logging
import sys
import time
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from typing import Any, Generic, Protocol, TypeVar

from . import _generators as generators
from . import _randomness as randomness
from ._arrays import Node, Unsupported, kind_of
from ._core import Error, lib
from ._generators import Globals
from ._log import log, warn, warn_on_first_rank
from ._stateful import Part, has_state_dict

Batch = TypeVar("Batch")


def _checksum(batch: Any, crc: int = 0) -> int:
    """Checksums the start of each array, which is enough to tell one batch from another."""
    if kind := kind_of(batch):
        with suppress(Unsupported):
            kind.describe(batch)
            block = kind.read(batch[:1] if getattr(batch, "nbytes", 0) > 1 << 16 else batch)
            return zlib.crc32(ctypes.string_at(block.address, min(block.size, 1 << 16)), crc)
    elif isinstance(batch, Mapping | list | tuple):
        for part in itertools.islice(batch.values() if isinstance(batch, Mapping) else batch, 64):
            crc = _checksum(part, crc)
    elif isinstance(batch, int | float | str):
        return zlib.crc32(ascii(batch).encode(), crc)
    return crc


def _is_data_loader(loader: Any) -> bool:
    return issubclass(type(loader), getattr(sys.modules.get("torch.utils.data"), "DataLoader", ()))


def _is_stream(loader: Any) -> bool:
    return _is_data_loader(loader) and isinstance(
        loader.dataset, sys.modules["torch.utils.data"].IterableDataset
    )


def _draws_order_first(loader: Any) -> bool:
    """Whether the loader is known to choose an epoch's order at its start, and to keep no other
    state."""
    if type(loader) in (list, tuple, range):
        return True
    if not _is_data_loader(loader) or _is_stream(loader):
        return False
    batch_sampler = loader.batch_sampler
    parts = loader, loader.sampler, batch_sampler, getattr(batch_sampler, "sampler", None)
    return all(type(p).__module__.startswith("torch.utils.data") for p in parts if p is not None)


class Trainer(Protocol):
    """The loop's state that a loader may share with the steps."""

    is_stepping: bool

    def find_generators(self) -> dict[str, Any]: ...

    def undoing_changes(self) -> AbstractContextManager[None]: ...


class Batches(Generic[Batch]):
    """The endless iterator that Loop.batches() returns.

    `epoch` is the epoch of the latest batch, from 0. `taken` counts the batches taken in that
    epoch.
    """

    def __init__(self, loader: Iterable[Batch], trainer: Trainer) -> None:
        self.epoch = self.taken = 0
        self._loader: Any = loader
        self._trainer = trainer
        # Accelerate's loaders have the methods even where those do not work.
        self._has_own_state = has_state_dict(loader) and getattr(
            loader, "use_stateful_dataloader", True
        )
        if isinstance(loader, Iterator) and not self._has_own_state:
            raise Error(
                "loop.batches() must go through its loader more than once: give it an object "
                "whose __iter__() begins an epoch, not an iterator"
            )
        self._workers: Any = None
        if _is_data_loader(loader) and getattr(loader, "num_workers", 0) > 0:
            workers = importlib.import_module("._workers", __package__)
            self._workers = workers.Workers(loader, keeps_states=not self._has_own_state)
        self._records_each_batch = not (self._has_own_state or _draws_order_first(loader))
        self._iterator: Iterator[Batch] | None = None
        self._length: int | None = None  # of this epoch, if the loader tells
        self._start: Node | None = None  # the generators' states at this epoch's start
        self._latest: Node | None = None  # likewise before the latest batch, with its checksum
        self._restored: Node = {}  # restored state, until _fast_forward() has applied it

    def __iter__(self) -> "Batches[Batch]":
        return self

    def __next__(self) -> Batch:
        if self._iterator is None:
            if not self._trainer.is_stepping:
                raise Error(
                    "take batches inside the steps: one that is taken before the first step would "
                    "be the run's first batch again after each resume"
                )
            self._fast_forward()
        if self._iterator is not None:
            before = self._get_shared() if self._records_each_batch else None
            for batch in self._iterator:
                self.taken += 1
                self._latest = before and {**before, "checksum": _checksum(batch)}
                return batch
            self.epoch += 1
        return self._begin_epoch()

    # ---- Generators ----

    def _get_shared(self) -> Node:
        tracked = self._trainer.find_generators().items()
        return {
            "global": Globals().get(),
            "tracked": {p: generators.get_state(g) for p, g in tracked},
        }

    def _set_shared(self, states: Node) -> None:
        Globals().set(states["global"])
        for path, generator in self._trainer.find_generators().items():
            if path in states["tracked"]:
                generators.set_state(generator, states["tracked"][path])

    def _note_start(self) -> Node:
        workers = self._workers.read_states() if self._workers else None
        return {**self._get_shared(), "own": randomness.get_own(self._loader), "workers": workers}

    # ---- Epochs ----

    def _iterate(self, worker_states: Node | None = None) -> Iterator[Batch]:
        loader = getattr(self._loader, "iterable", self._loader)  # inside a progress bar
        batch_sampler = getattr(loader, "batch_sampler", None)
        parts = [getattr(loader, "sampler", None), getattr(loader, "dataset", None)]
        parts += [loader, batch_sampler, getattr(batch_sampler, "sampler", None)]
        for part in {id(part): part for part in parts}.values():
            if set_epoch := getattr(part, "set_epoch", None):
                set_epoch(self.epoch)
        iterator: Iterator[Batch] = (
            self._workers.begin_epoch(worker_states) if self._workers else iter(self._loader)
        )
        return iterator

    def _measure(self) -> int | None:
        """Returns the epoch's length, or None. The len() of a DataLoader over a stream is only a
        guess, and asking for it has side effects."""
        try:
            return None if _is_stream(self._loader) else len(self._loader)
        except TypeError:
            return None

    def _begin_epoch(self) -> Batch:
        self._start, self._latest, self.taken = self._note_start(), None, 0
        self._iterator = self._iterate()
        self._length = self._measure()
        for batch in self._iterator:
            self._start["checksum"], self.taken = _checksum(batch), 1
            return batch
        raise Error(f"the loader has no batch in epoch {self.epoch}")

    # ---- In a checkpoint ----

    def _list_parts(self) -> tuple[Part, Part]:
        """Returns the position and the generators' states, to be tracked separately.

        The position can be restored on another number of ranks, unless the loader has its own
        state. The generators belong to each rank, and are restored after the position.
        """
        position = Part(self._get_position, self._set_position, is_common=not self._has_own_state)
        return position, Part(self._get_seeds, self._set_seeds)

    def _get_position(self) -> Node:
        state: Node = {"epoch": self.epoch, "taken": self.taken, "length": self._length}
        if "loader" in self._restored:
            state["loader"] = self._restored["loader"]
        # Asking a StatefulDataLoader too soon would start it, with a draw from a generator.
        elif self._has_own_state and (self.taken or not _is_data_loader(self._loader)):
            state["loader"] = self._loader.state_dict()
        return state

    def _set_position(self, state: Node) -> None:
        if state["taken"] and self._has_own_state != ("loader" in state):
            raise Unsupported("of the loader then and the loader now, only one has a state_dict()")
        self._close()
        self.epoch, self.taken, self._length = state["epoch"], state["taken"], state["length"]
        self._start = self._latest = None
        self._restored = {"loader": state["loader"]} if "loader" in state else {}

    def _get_seeds(self) -> Node:
        own = self._restored.get("own") or randomness.get_own(self._loader)
        return {"start": self._start, "latest": self._latest, "own": own}

    def _set_seeds(self, state: Node) -> None:
        self._start, self._latest = state["start"], state["latest"]
        self._restored["own"] = state["own"]

    # ---- After a restore ----

    def _fast_forward(self, is_interruptible: bool = False) -> None:
        """Recreates the iterator at the stored position, with the generators as they were then."""
        if self._iterator is not None:
            return
        if not self.taken:
            if "loader" in self._restored:
                self._loader.load_state_dict(self._restored["loader"])
        elif self._can_skip_epoch():
            self._iterator = iter(())
        else:
            with self._trainer.undoing_changes():
                self._iterator = self._repeat_epoch(is_interruptible)
            if self._iterator is None:
                return
        randomness.set_own(self._loader, self._restored.get("own", {}))
        self._restored = {}

    def _can_skip_epoch(self) -> bool:
        """Whether the epoch has ended, and replaying it would leave no trace in the loader."""
        is_plain = _draws_order_first(self._loader) and not self._restored.get("own")
        has_ended = self.taken == self._length and not self._has_own_state
        return is_plain and has_ended and not getattr(self._loader, "persistent_workers", False)

    def _repeat_epoch(self, is_interruptible: bool) -> Iterator[Batch] | None:
        if self._workers:
            self._workers.stop()
        start = self._start = self._start or self._note_start()  # a newly added rank has none
        self._set_shared(start)
        randomness.set_own(self._loader, start["own"])
        if self._has_own_state:
            self._loader.load_state_dict(self._restored["loader"])
            return self._iterate()
        iterator = self._iterate(start["workers"])
        self._follow_length(start)
        return iterator if self._skip(iterator, start, is_interruptible) else None

    def _skip(self, iterator: Iterator[Batch], start: Node, is_interruptible: bool) -> bool:
        began, is_exact = time.monotonic(), True
        for number in range(1, self.taken + 1):
            noted = start if number == 1 else self._latest if number == self.taken else None
            if noted and number > 1:
                self._set_shared(noted)
            batch = next(iterator, None)
            if noted and "checksum" in noted:
                is_exact &= _checksum(batch) == noted["checksum"]
            if is_interruptible and lib.stw_is_preempted():
                return False
        if not is_exact:
            warn(
                f"repeating epoch {self.epoch} gives other batches, so this resume may not be "
                "exact. The data has changed, or the loader has state that Steward cannot see, an "
                "unseeded generator, or a shuffle buffer on a generator that the steps use too"
            )
        if (secs := time.monotonic() - began) > 1:
            log(logging.INFO, f"skipped {self.taken} batches in {secs:.0f} s")
        return True

    def _follow_length(self, start: Node) -> None:
        was, now = self._length, self._measure()
        if was and now and was != now:
            self.taken, self._length, self._latest = self.taken * now // was, now, None
            start.pop("checksum", None)
            warn_on_first_rank(
                f"an epoch had {was} batches, and now has {now}: going on from the same share of "
                f"it, after batch {self.taken}"
            )

    def _close(self) -> None:
        self._iterator = None
        if self._workers:
            self._workers.stop()
