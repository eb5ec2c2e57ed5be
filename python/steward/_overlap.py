"""Lets a save copy the state during the forward and backward passes, until an optimizer steps.

A step may change a weight sooner than that. A change through `.data` first waits for the copy. Most
other operations bump the tensor's version counter, and the copy is then discarded.
"""

import threading
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

from ._arrays import Block
from ._core import lib
from ._log import warn
from ._torch_optimizers import parameters_of

_SMALL_BUFFER = 65536  # as STW_LOOP_SMALL_BUFFER


class Overlap:
    def __init__(self, loop: int, optimizers: list[Any]) -> None:
        self._loop, self._optimizers = loop, optimizers
        # By the tensor's id(): its path, itself, its version, and the blocks that the core reads.
        self._overlapped: dict[int, tuple[str, Any, int, list[Block]]] = {}
        self._stepped: set[int] = set()  # the id() of each parameter that an optimizer has updated
        self._captured: set[int] = set()  # likewise, while a CUDA graph was being captured
        self._update_has_begun = False  # in this step
        # Whether the best metric ranks the next save. Such a save is not overlapped, because no
        # later save could replace it if its copy were discarded.
        self.is_ranking = False
        self._hook = register_optimizer_step_pre_hook(torch.compiler.disable(self._on_step))

    def close(self) -> None:
        self._hook.remove()
        self.forget()

    def forget(self) -> None:
        """Stops watching the tensors. Call it once the core has no copy in progress."""
        if self._overlapped:
            self._overlapped.clear()
            _stop_guarding(self)

    # ---- As a save lists the state ----

    def find_updated(self) -> set[int]:
        """Returns the id() of each tensor that only an optimizer's step changes. Steps in a CUDA
        graph do not count, since the graph replays them without their hooks."""
        return {
            id(value)
            for optimizer in ([] if self.is_ranking or self._update_has_begun else self._optimizers)
            if not any(group.get("capturable") for group in optimizer.param_groups)
            for parameter in parameters_of(optimizer)
            if id(parameter) in self._stepped and id(parameter) not in self._captured
            for value in [parameter, *optimizer.state.get(parameter, {}).values()]
            if torch.is_tensor(value)
        }

    def allow(self, listing: int, path: str, tensor: Any, block: Block) -> None:
        """Lets the last listed entry be copied during the step. The core may list an entry several
        times for one step."""
        if block.size <= _SMALL_BUFFER:
            return
        if not self._overlapped:
            _start_guarding(self)
        lib.stw_listing_allow_overlap(listing)
        self._overlapped.setdefault(id(tensor), (path, tensor, tensor._version, []))[-1].append(
            block
        )

    # ---- In the step after it ----

    def _on_step(self, optimizer: Any, *_: Any) -> None:
        """Runs before any optimizer's step, since a tracked optimizer may delegate to an inner
        one."""
        parameters = set(map(id, parameters_of(optimizer)))
        if torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():
            self._captured |= parameters
            return
        self._stepped |= parameters
        tracked = (id(p) for each in self._optimizers for p in parameters_of(each))
        if self._overlapped and not parameters.isdisjoint(tracked):
            self.before_update()

    def on_data(self, tensor: Any) -> None:
        if id(tensor) in self._overlapped:
            self.before_update()

    def discard_if_changed(self) -> None:
        for path, tensor, version, _ in self._overlapped.values():
            if tensor._version != version:
                lib.stw_loop_discard_copy(self._loop)
                self._optimizers = []
                warn(
                    f"'{path}' changed before an optimizer's step, so saves no longer overlap the "
                    "steps. To keep that, call loop.before_update() ahead of the change"
                )
                return self.forget()

    def before_update(self) -> None:
        if not self._update_has_begun:
            self._update_has_begun = True
            self.discard_if_changed()
            lib.stw_loop_before_update(self._loop)
            self.forget()

    def end_step(self) -> None:
        """A step may have no update, as when it only accumulates gradients."""
        self.before_update()
        self._update_has_begun = False


# ---- Tensor.data, which PyTorch has no hook for. It is wrapped only while a copy goes on. ----

_DATA = torch.Tensor.data
_guarding: dict[Overlap, int] = {}  # with the thread of each


def _get_data(tensor: Any) -> Any:
    for overlap, thread in list(_guarding.items()):
        if thread == threading.get_ident():
            overlap.on_data(tensor)
    return _DATA.__get__(tensor)


def _start_guarding(overlap: Overlap) -> None:
    _guarding[overlap] = threading.get_ident()
    torch.Tensor.data = property(_get_data, _DATA.__set__)


def _stop_guarding(overlap: Overlap) -> None:
    del _guarding[overlap]
    if not _guarding:
        torch.Tensor.data = _DATA
