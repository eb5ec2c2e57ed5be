"""All that one loop tracks, and the order in which a restore gives it back."""

import importlib
import weakref
from collections.abc import Callable, Iterable
from typing import Any

from . import _rebinding as rebinding
from ._arrays import Sharing, kind_of
from ._batches import Batches, Position, Seeds
from ._callbacks import Arguments, Callbacks, function
from ._core import Error, lib
from ._encode import Leaf
from ._frozen import Frozen
from ._generators import Globals
from ._log import warn
from ._stateful import Adapters
from ._tracked import Tracked

_GLOBALS = "steward/generators/global"


class LoopState:
    def __init__(self) -> None:
        self.tracked: dict[str, Tracked] = {}
        self.frozen: list[Any] = []
        self.on_restore: list[Callable[[int, bool], object]] = []
        self.lent: list[object] = []  # to the core, until it returns
        self._batches: list[Batches[Any]] = []
        self._held: dict[str, set[str]] = {}
        self._immutable: dict[str, weakref.ref[Any]] = {}  # the JAX arrays before the first step
        self._gradients: Any = None
        self._has_started = False

    # ---- Before the first step ----

    def track(self, name: str, value: Any, sharing: Sharing | None = None) -> None:
        if not name or not name.isprintable() or set(name) & {"/", "*"} or name == "steward":
            raise Error(
                f"cannot track {name!r}: a name is text with no '/' or '*', and not 'steward'"
            )
        if name in self.tracked:
            raise Error(f"'{name}' is tracked twice")
        if not isinstance(value, Position):
            rebinding.check_can_change(name, value)
        self.tracked[name] = Tracked(name, value, sharing)

    def _track_internal(self, name: str, value: Any) -> None:
        """It is each rank's own, and must not stop a change in their number."""
        self.tracked[name] = Tracked(name, value)
        self.tracked[name].is_optional = True

    def track_batches(self, name: str, batches: Batches[Any]) -> None:
        self.track(name, Position(batches))
        self._track_internal(f"steward/generators/of {name}", Seeds(batches))
        self._batches.append(batches)

    def start(self, loop: int, callbacks: Callbacks, group_size: int, last_step: int) -> None:
        self._last_step = last_step
        self._register_all(loop, callbacks, group_size)
        lib.stw_loop_on_restore(loop, function("restore"), callbacks.user(self._restore))
        self._held = {name: rebinding.find_held(each) for name, each in self.tracked.items()}

    def _register_all(self, loop: int, callbacks: Callbacks, group_size: int) -> None:
        adapters = Adapters()
        if adapters.torch and group_size > 1:
            adapters.torch.find_replicas(group_size)
        leaves = {each: each.begin(adapters).leaves for each in self.tracked.values()}
        self._freeze(leaves, is_in_group=group_size > 1)
        self._track_internal(_GLOBALS, Globals())
        if adapters.torch:
            self._track_gradients(adapters, leaves.values())
        for each in self.tracked.values():
            if each not in leaves:
                each.begin(adapters)
            each.register(loop, callbacks, self.lent)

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
                    if not is_in_group or (leaf.sharing is Sharing.REPLICA and frozen.is_whole):
                        tracked.frozen[path] = frozen
        if unknown:
            raise Error(f"{len(unknown)} of the arrays given to loop.freeze() are not tracked")

    def _track_gradients(self, adapters: Adapters, leaves: Iterable[dict[str, Leaf]]) -> None:
        in_modules = adapters.torch.find_names()
        tensors = {
            path: leaf.value
            for of_one in leaves
            for path, leaf in of_one.items()
            if getattr(leaf.value, "requires_grad", False) and id(leaf.value) not in in_modules
        }
        gradients = importlib.import_module("._gradients", __package__)
        self._gradients = gradients.Gradients(adapters.torch, tensors)
        self._track_internal("steward/gradients", self._gradients)

    # ---- After a restore ----

    def _restore(self, call: Arguments) -> None:
        step, is_new_run = call.number, bool(call.other_number)
        generators = self.tracked[_GLOBALS]
        for each in self.tracked.values():
            if each is not generators:
                each.finish_restore(is_new_run)
        if generators.is_missing and not is_new_run:
            generators.value.reseed(step)
        generators.finish_restore(is_new_run)
        numbers = Globals().get()
        for each in self.tracked.values():
            self._fill_if_missing(each)
        for callback in self.on_restore:
            callback(step, is_new_run)
        if not is_new_run:
            Globals().set(numbers)  # a run that was not interrupted has not drawn these
        self._has_started = True
        # Here, the watchdog does not take a long skip for a step that hangs.
        for batches in self._batches if step != self._last_step else ():
            if batches._iterator is None:
                batches._catch_up(may_give_up=True)

    def _fill_if_missing(self, tracked: Tracked) -> None:
        is_missing, tracked.is_missing = tracked.is_missing, False
        if is_missing and tracked.init:
            tracked.init()
        elif is_missing and self._has_started and not tracked.is_internal:
            raise Error(
                f"cannot go back to a checkpoint from before '{tracked.name}' was added: give "
                "loop.optional() an `init` that sets it"
            )

    # ---- Around the first step ----

    def _find_immutable(self) -> dict[str, Any]:
        """This also finds what a step has made that cannot be saved, long before a save would."""
        return {
            path: leaf.value
            for each in self.tracked.values()
            if not each.is_internal
            for path, leaf in each.look().leaves.items()
            if not leaf.kind.is_mutable and not isinstance(leaf.value, bytes)
        }

    def before_first_step(self) -> None:
        self._immutable = {path: weakref.ref(v) for path, v in self._find_immutable().items()}

    def after_first_step(self) -> None:
        for name, held in self._held.items():
            if held:
                self.tracked[name].look()
                rebinding.check_still_held(self.tracked[name], held)
        now = self._find_immutable()
        if now and all(
            path in self._immutable and self._immutable[path]() is value
            for path, value in now.items()
        ):
            warn(
                "the first step has replaced none of the tracked JAX arrays. Assign each step's "
                "results to the dict that is tracked, or checkpoints will have the first values"
            )

    def close(self) -> None:
        for batches in self._batches:
            batches._close()
        if self._gradients:
            self._gradients.close()
        self.lent.clear()
        self.tracked.clear()
