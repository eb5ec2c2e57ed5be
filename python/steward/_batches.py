"""A loader's batches, epoch after epoch, from where the run was."""

import ctypes
import importlib
import itertools
import logging
import sys
import time
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sized
from contextlib import suppress
from typing import Any, Generic, TypeVar

from . import _randomness as randomness
from ._arrays import Node, Unsupported, kind_of
from ._core import Error, lib
from ._generators import Globals
from ._log import log, warn
from ._stateful import Internal, has_state_dict

Batch = TypeVar("Batch")


def _checksum(batch: Any, crc: int = 0) -> int:
    """Of the start of each array, which tells one batch from another."""
    if kind := kind_of(batch):
        with suppress(Unsupported):
            kind.describe(batch)
            block = kind.read(batch)
            return zlib.crc32(ctypes.string_at(block.address, min(block.size, 1 << 16)), crc)
    elif isinstance(batch, Mapping | list | tuple):
        for part in itertools.islice(batch.values() if isinstance(batch, Mapping) else batch, 64):
            crc = _checksum(part, crc)
    elif isinstance(batch, int | float | str):
        return zlib.crc32(ascii(batch).encode(), crc)
    return crc


def _is_data_loader(loader: Any) -> bool:
    return isinstance(loader, getattr(sys.modules.get("torch.utils.data"), "DataLoader", ()))


class Batches(Generic[Batch]):
    """The endless iterator that Loop.batches() returns.

    `epoch` is that of the latest batch, from 0. `taken` counts the batches taken in that epoch.
    """

    def __init__(self, loader: Iterable[Batch]) -> None:
        self.epoch = self.taken = 0
        self._loader: Any = loader
        self._has_own_state = has_state_dict(loader)
        if isinstance(loader, Iterator) and not self._has_own_state:
            raise Error(
                "loop.batches() must go through its loader more than once: give it an object "
                "whose __iter__() begins an epoch, not an iterator"
            )
        self._workers: Any = None
        if _is_data_loader(loader) and getattr(loader, "num_workers", 0) > 0:
            workers = importlib.import_module("._workers", __package__)
            self._workers = workers.Workers(loader, keeps_states=not self._has_own_state)
        self._iterator: Iterator[Batch] | None = None
        self._length: int | None = None  # of this epoch, if the loader tells
        self._start: Node | None = None  # what it takes to repeat this epoch
        self._restored: Node = {}  # until the iterator has caught up with it

    def __iter__(self) -> "Batches[Batch]":
        return self

    def __next__(self) -> Batch:
        if self._iterator is None:
            self._catch_up()
        if self._iterator is not None:
            for batch in self._iterator:
                self.taken += 1
                return batch
            self.epoch += 1
        return self._begin_epoch()

    # ---- Epochs ----

    def _iterate(self, worker_states: Node | None = None) -> Iterator[Batch]:
        loader = self._loader
        batch_sampler = getattr(loader, "batch_sampler", None)
        parts = [getattr(loader, "sampler", None), getattr(loader, "dataset", None)]
        parts += [loader, batch_sampler, getattr(batch_sampler, "sampler", None)]
        for part in {id(part): part for part in parts}.values():
            if set_epoch := getattr(part, "set_epoch", None):
                set_epoch(self.epoch)
        iterator: Iterator[Batch] = (
            self._workers.begin_epoch(worker_states) if self._workers else iter(loader)
        )
        return iterator

    def _measure(self) -> int | None:
        """The len() of a DataLoader over a stream is a guess, and asking for it has effects."""
        is_stream = hasattr(getattr(self._loader, "dataset", None), "__iter__") and not hasattr(
            getattr(self._loader, "sampler", None), "__len__"
        )
        with suppress(TypeError):
            return len(self._loader) if isinstance(self._loader, Sized) and not is_stream else None
        return None

    def _begin_epoch(self) -> Batch:
        start = None
        if not self._has_own_state:
            start = randomness.get_all(self._loader)
            start["workers"] = self._workers and self._workers.read_states()
        self._iterator, self._start, self.taken = self._iterate(), start, 0
        self._length = self._measure()
        for batch in self._iterator:
            if start:
                start["first batch"] = _checksum(batch)
            self.taken = 1
            return batch
        raise Error(f"the loader has no batch in epoch {self.epoch}")

    # ---- After a restore ----

    def _catch_up(self, may_give_up: bool = False) -> None:
        """Makes the iterator of the stored moment, and leaves the generators as they were then."""
        now = Globals().get()
        try:
            if "loader" in self._restored:
                self._loader.load_state_dict(self._restored["loader"])
                self._iterator = self._iterate() if self.taken else None
            elif self.taken:
                self._iterator = self._repeat_epoch(may_give_up)
        finally:
            Globals().set(now)
        if self._iterator is not None or not self.taken:
            randomness.set_own(self._loader, self._restored.get("own", {}))
            self._restored = {}

    def _needs_repeating(self) -> bool:
        """What a loader does at an epoch's end matters only if that leaves a trace."""
        is_plain = _is_data_loader(self._loader) and not self._loader.persistent_workers
        return not is_plain or self.taken != self._length or bool(self._restored.get("own"))

    def _repeat_epoch(self, may_give_up: bool) -> Iterator[Batch] | None:
        if not self._needs_repeating():
            return iter(())
        if self._workers:
            self._workers.stop()
        if self._start:
            randomness.set_all(self._loader, self._start)
        began = time.monotonic()
        iterator = self._iterate(self._start and self._start["workers"] or None)
        expected = self._start and self._start.get("first batch")
        self._follow_length()
        for index, batch in zip(range(self.taken), iterator, strict=False):
            if (
                index == 0
                and self._start
                and "first batch" in self._start
                and _checksum(batch) != expected
            ):
                warn(
                    f"epoch {self.epoch} does not begin with the batch that it did, so this resume "
                    "is not exact. The data or the loader has changed, or it has a generator "
                    "that is unseeded or out of Steward's reach"
                )
            if may_give_up and lib.stw_is_preempted():
                return None
        if (secs := time.monotonic() - began) > 1:
            log(logging.INFO, f"skipped {self.taken} batches in {secs:.0f} s")
        return iterator

    def _follow_length(self) -> None:
        was, now = self._length, self._measure()
        if was and now and was != now:
            self.taken, self._length = self.taken * now // was, now
            if self._start:
                self._start.pop("first batch", None)
            warn(
                f"an epoch had {was} batches, and now has {now}: going on from the same share of "
                f"it, after batch {self.taken}"
            )

    def _close(self) -> None:
        self._iterator = None
        if self._workers:
            self._workers.stop()


class Position(Internal):
    """It can go to another number of ranks, unless the loader has a state of its own."""

    def __init__(self, batches: Batches[Any]) -> None:
        super().__init__()
        self._batches = batches
        self.is_common = not batches._has_own_state

    def get(self) -> Node:
        batches = self._batches
        state = {"epoch": batches.epoch, "taken": batches.taken, "length": batches._length}
        if "loader" in batches._restored:
            return {**state, "loader": batches._restored["loader"]}
        # Asking a StatefulDataLoader too soon would start it, with a draw from a generator.
        has_state = batches._has_own_state and (
            batches.taken or not _is_data_loader(batches._loader)
        )
        return {**state, "loader": batches._loader.state_dict()} if has_state else state

    def set(self, state: Node, notes: Node) -> None:
        batches = self._batches
        if state["taken"] and batches._has_own_state != ("loader" in state):
            raise Unsupported("of the loader then and the loader now, only one has a state_dict()")
        batches._close()
        batches.epoch, batches.taken, batches._length = (
            state[k] for k in ("epoch", "taken", "length")
        )
        batches._start = None
        batches._restored = {"loader": state["loader"]} if "loader" in state else {}


class Seeds(Internal):
    """The generators behind a position, which are each rank's own. It is restored after that."""

    def __init__(self, batches: Batches[Any]) -> None:
        super().__init__()
        self._batches = batches

    def get(self) -> Node:
        batches = self._batches
        if batches._has_own_state and batches.taken:
            return {"start": None, "own": {}}
        own = batches._restored.get("own") or randomness.get_own(batches._loader)
        return {"start": batches._start, "own": own}

    def set(self, state: Node, notes: Node) -> None:
        self._batches._start, self._batches._restored["own"] = state["start"], state["own"]
