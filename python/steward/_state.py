"""All that one loop tracks, and the order in which a restore gives it back."""

import importlib
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from . import _rebinding as rebinding
from ._arrays import Sharing, kind_of
from ._batches import Batch, Batches
from ._callbacks import Arguments, Callbacks, function
from ._core import Error, LoopOptions, lib
from ._encode import Leaf
from ._frozen import Frozen
from ._generators import Globals
from ._log import warn, warn_on_first_rank
from ._stateful import Adapters, Internal
from ._tracked import Tracked

_GLOBALS = "steward/generators/global"


class LoopState:
    def __init__(self) -> None:
        self.tracked: dict[str, Tracked] = {}
        self.frozen: list[Any] = []
        self.on_restore: list[Callable[[int, bool], object]] = []
        self.lent: list[object] = []  # buffers that the core may read, until it returns
        self._batches: list[Batches[Any]] = []
        self._immutable: dict[str, weakref.ref[Any]] = {}  # the JAX arrays before the first step
        self._cleanup = ExitStack()
        self.is_stepping = False
        self.devices: Any = None
        self.overlap: Any = None

    # ---- Before the first step ----

    def track(self, name: str, value: Any, sharing: Sharing | None = None) -> Tracked:
        if not name or not name.isprintable() or set(name) & {"/", "*"} or name == "steward":
            raise Error(
                f"cannot track {name!r}: a name is text with no '/' or '*', and not 'steward'"
            )
        if name in self.tracked:
            raise Error(f"'{name}' is tracked twice")
        if not isinstance(value, Internal):
            rebinding.check_can_change(name, value)
        self.tracked[name] = Tracked(name, value, sharing)
        return self.tracked[name]

    def _track_internal(self, name: str, value: Any) -> None:
        self.tracked[name] = Tracked(name, value)
        self.tracked[name].is_optional = True

    def track_batches(self, name: str, loader: Iterable[Batch]) -> Batches[Batch]:
        batches = Batches(loader, self)
        position, seeds = batches._list_parts()
        self.track(name, position)
        self._track_internal(f"steward/generators/of {name}", seeds)
        self._batches.append(batches)
        self._cleanup.callback(batches._close)
        return batches

    def start(self, loop: int, callbacks: Callbacks, group_size: int, options: LoopOptions) -> None:
        self._last_step = options.last_step
        adapters = Adapters()
        if adapters.torch and group_size > 1:
            adapters.torch.find_replicas(group_size)
        self._encode_initial_state(adapters, group_size)
        if adapters.torch:
            module = importlib.import_module("._torch_device", __package__)
            self.devices = adapters.devices = module.Devices(callbacks)
        if options.marks_updates:
            self._start_overlap(loop, adapters)
        for name, value in self._list_implicit_state(adapters):
            self._track_internal(name, value)
            self.tracked[name].begin(adapters, group_size)
        for each in self.tracked.values():
            each.register(loop, callbacks, self.lent)
            each.note_references()
        lib.stw_loop_on_restore(loop, function("restore"), callbacks.user(self._restore))

    def _start_overlap(self, loop: int, adapters: Adapters) -> None:
        optimizers = adapters.torch.list_optimizers() if adapters.torch else []
        if not optimizers:
            raise Error("`overlap` needs a PyTorch optimizer that is tracked")
        module = importlib.import_module("._overlap", __package__)
        self.overlap = adapters.overlap = module.Overlap(loop, optimizers)
        self._cleanup.callback(self.end_overlap)

    def end_overlap(self) -> None:
        """The code after the loop is free to change the state."""
        if self.overlap:
            self.overlap.close()
        self.overlap = None

    def _encode_initial_state(self, adapters: Adapters, group_size: int) -> None:
        leaves = {each: each.begin(adapters, group_size).leaves for each in self.tracked.values()}
        self._freeze(leaves, is_in_group=group_size > 1)
        if adapters.torch:
            arrays = {path: leaf.value for found in leaves.values() for path, leaf in found.items()}
            adapters.torch.note_tensors(arrays)

    def _list_implicit_state(self, adapters: Adapters) -> Iterator[tuple[str, Any]]:
        """Yields the state that is tracked without the program asking. The global generators come
        last, since restoring the rest may draw from them."""
        pools = None
        if adapters.torch:
            gradients = importlib.import_module("._gradients", __package__).Gradients(
                adapters.torch
            )
            self._cleanup.callback(gradients.close)
            yield "steward/gradients", gradients
            pools = importlib.import_module("._pools", __package__).Pools()
            self._cleanup.callback(pools.close)
        yield _GLOBALS, {"states": Globals(), "workers": pools}

    def _freeze(self, leaves: dict[Tracked, dict[str, Leaf]], is_in_group: bool) -> None:
        """A group can share only replicas in host memory, and saves the rest as usual."""
        wanted = {kind.identity(value) for value in self.frozen if (kind := kind_of(value))}
        unknown = set(wanted)
        self.frozen.clear()
        for tracked, of_one in leaves.items() if wanted else ():
            for path, leaf in of_one.items():
                if (identity := leaf.kind.identity(leaf.value)) in wanted:
                    unknown.discard(identity)
                    frozen = Frozen(path, leaf.kind, leaf.value, is_replica=is_in_group)
                    if not is_in_group or (
                        leaf.sharing is Sharing.REPLICA and frozen.is_whole_on_host
                    ):
                        tracked.frozen[path] = frozen
        if unknown:
            raise Error(f"{len(unknown)} of the arrays given to loop.freeze() are not tracked")

    # ---- After a restore ----

    def _restore(self, call: Arguments) -> None:
        step, is_new_run = call.number, bool(call.other_number)
        if self.overlap:
            self.overlap.forget()
        for each in self.tracked.values():
            each.finish_restore(is_new_run)
        if self.tracked[_GLOBALS].is_missing and not is_new_run:
            warn_on_first_rank(
                "the number of ranks has changed, so the global generators are seeded anew"
            )
            Globals().reseed(step)
        numbers = Globals().get()
        for each in self.tracked.values():
            self._fill_if_missing(each)
        for callback in self.on_restore:
            callback(step, is_new_run)
        if not is_new_run:
            Globals().set(numbers)  # a run that was not interrupted has not drawn these
        self.is_stepping = True
        # Skip now, before the step, so that the watchdog does not mistake a long skip for a hang.
        for batches in self._batches if step != self._last_step else ():
            batches._fast_forward(is_interruptible=True)

    def _list_user_values(self) -> list[Tracked]:
        return [each for each in self.tracked.values() if not each.is_internal]

    def find_generators(self) -> dict[str, Any]:
        return {path: g for each in self._list_user_values() for path, g in each.generators.items()}

    @contextmanager
    def undoing_changes(self) -> Iterator[None]:
        """Undoes the side effects of replaying a loader, which may update tracked counters or draw
        from the steps' generators."""
        numbers = Globals().get()
        undo = [
            each.snapshot_small_parts()
            for each in self._list_user_values()
            if each.encode().has_own
        ]
        try:
            yield
        finally:
            for put_back in undo:
                put_back()
            Globals().set(numbers)

    def _fill_if_missing(self, tracked: Tracked) -> None:
        is_missing, tracked.is_missing = tracked.is_missing, False
        if is_missing and tracked.init:
            tracked.init()
        elif is_missing and self.is_stepping and not tracked.is_internal:
            raise Error(
                f"cannot go back to a checkpoint from before '{tracked.name}' was added: give "
                "loop.optional() an `init` that sets it"
            )

    # ---- Around the first step ----

    def _find_immutable(self) -> dict[str, Any]:
        """Returns the tracked JAX arrays by path. Encoding also raises for any value that cannot be
        saved, long before a save would."""
        return {
            path: leaf.value
            for each in self._list_user_values()
            for path, leaf in each.encode().leaves.items()
            if not leaf.kind.is_mutable and not isinstance(leaf.value, bytes)
        }

    def before_first_step(self) -> None:
        self._immutable = {path: weakref.ref(v) for path, v in self._find_immutable().items()}

    def after_first_step(self) -> None:
        for each in self._list_user_values():
            each.check_references()
        now = self._find_immutable()
        is_same = {p: p in self._immutable and self._immutable[p]() is v for p, v in now.items()}
        if is_same and all(is_same.values()):
            warn(
                "the first step has replaced none of the tracked JAX arrays. Assign each step's "
                "results to the dict that is tracked, or checkpoints will have the first values"
            )

    def close(self) -> None:
        self._cleanup.close()
        self.lent.clear()
        self.tracked.clear()
