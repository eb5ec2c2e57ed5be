"""Lets a save's copy go on beside the forward and the backward pass, until an optimizer steps."""

from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

from ._arrays import Block
from ._core import DATA_LOSS, lib, text
from ._torch_optimizers import parameters_of

_SMALL_BUFFER = 65536  # as STW_LOOP_SMALL_BUFFER


class Overlap:
    def __init__(self, loop: int, optimizers: list[Any]) -> None:
        self._loop, self._optimizers = loop, optimizers
        # By path: the tensor, its version, and each block of it that the core may be reading.
        self._late: dict[str, tuple[Any, int, list[Block]]] = {}
        # The id() of the parameters whose update the hook has seen, and seen go into a CUDA graph.
        self._stepped: set[int] = set()
        self._captured: set[int] = set()
        self._updated: set[int] = set()
        self._has_marked = False  # in this step
        self._hook = register_optimizer_step_pre_hook(torch.compiler.disable(self._on_step))

    def close(self) -> None:
        self._hook.remove()
        self.forget()

    def forget(self) -> None:
        """Once the core has no copy under way."""
        self._late.clear()

    def find_updated(self) -> set[int]:
        """The id() of what only a step of an optimizer changes. A CUDA graph replays that step
        without its hooks."""
        self._updated = {
            id(value)
            for optimizer in self._optimizers
            if not any(group.get("capturable") for group in optimizer.param_groups)
            for parameter in parameters_of(optimizer)
            if id(parameter) in self._stepped and id(parameter) not in self._captured
            for value in [parameter, *optimizer.state.get(parameter, {}).values()]
            if torch.is_tensor(value)
        }
        return self._updated

    def allow(self, listing: int, path: str, tensor: Any, block: Block) -> None:
        """For the entry that was listed last. The core may list it several times for one step."""
        if block.size > _SMALL_BUFFER and not self._has_marked:
            lib.stw_listing_allow_overlap(listing)
            self._late.setdefault(path, (tensor, tensor._version, []))[2].append(block)

    def _on_step(self, optimizer: Any, *_: Any) -> None:
        """It comes for any optimizer, since a tracked one may leave its step to one inside it."""
        parameters = set(map(id, parameters_of(optimizer)))
        if torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():
            self._captured |= parameters
            return
        self._stepped |= parameters
        if self._late and not self._updated.isdisjoint(parameters):
            self.before_update()

    def check_unchanged(self) -> None:
        """Fails the step otherwise, which also ends the copy."""
        for path, (tensor, version, _) in self._late.items():
            if tensor._version != version:
                lib.stw_loop_fail(self._loop, lib.stw_status_create(DATA_LOSS, _too_soon(path)))
                return

    def before_update(self) -> None:
        if not self._has_marked:
            self._has_marked = True
            self.check_unchanged()
            lib.stw_loop_before_update(self._loop)
            self._late.clear()

    def end_step(self) -> None:
        """A step may have no update, as when it only accumulates gradients."""
        self.before_update()
        self._has_marked = False


def _too_soon(path: str) -> bytes:
    return text(
        f"'{path}' changed before the optimizer's step, so a checkpoint could mix two steps: call "
        "loop.before_update() before that change, or turn `overlap` off"
    )
