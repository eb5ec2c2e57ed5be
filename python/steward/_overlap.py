"""Lets a save's copy go on beside the forward and the backward pass, until an optimizer steps."""

from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

from ._arrays import Block
from ._core import DATA_LOSS, lib, text
from ._torch_optimizers import parameters_of


class Overlap:
    def __init__(self, loop: int, optimizers: list[Any]) -> None:
        self._loop, self._optimizers = loop, optimizers
        # By path: the tensor, its version, and the block that keeps its memory alive.
        self._late: dict[str, tuple[Any, int, Block]] = {}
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
            for value in [parameter, *optimizer.state.get(parameter, {}).values()]
            if torch.is_tensor(value)
        }
        return self._updated

    def allow(self, listing: int, path: str, tensor: Any, block: Block) -> None:
        """For the entry that was listed last. The core copies a small one at once."""
        if block.size > 1 << 16 and not self._has_marked:
            lib.stw_listing_allow_overlap(listing)
            # `evaluates_first` lists again within the step.
            self._late.setdefault(path, (tensor, tensor._version, block))

    def _on_step(self, optimizer: Any, *_: Any) -> None:
        """It comes for any optimizer, since a tracked one may leave its step to one inside it."""
        if self._late and not self._updated.isdisjoint(map(id, parameters_of(optimizer))):
            self.before_update()

    def before_update(self) -> None:
        if self._has_marked:
            return
        self._has_marked = True
        for path, (tensor, version, _) in self._late.items():
            if tensor._version != version:
                lib.stw_loop_fail(self._loop, lib.stw_status_create(DATA_LOSS, _too_soon(path)))
                return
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
