"""Gradients that accumulate over several steps, and so are state."""

import weakref
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from ._arrays import Node
from ._core import Error
from ._stateful import Internal
from ._torch import INTEGERS, is_distributed, local
from ._torch_objects import Registry, named_parameters, parameters_of


class Gradients(Internal):
    """Has those that no optimizer has used yet. Most steps end with none, or with used ones."""

    def __init__(self, registry: Registry, tensors: dict[str, Any]) -> None:
        super().__init__()
        self._registry = registry
        self._tensors = tensors  # that are tracked outside any module
        self._used: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
        self._hook = register_optimizer_step_post_hook(self._note_use)

    def close(self) -> None:
        self._hook.remove()

    def _note_use(self, optimizer: Any, *_: Any) -> None:
        """One gradient stands for all of an optimizer's, so that a step costs little."""
        if torch.compiler.is_compiling():
            return
        parameters = (p for group in optimizer.param_groups for p in group["params"])
        first = next((p for p in parameters if p.grad is not None), None)
        if first is not None:
            self._used[optimizer] = first, weakref.ref(first.grad), first.grad._version

    def _find_used(self) -> set[int]:
        used: set[int] = set()
        for optimizer, (first, gradient, version) in self._used.items():
            if (
                first.grad is not None
                and first.grad is gradient()
                and first.grad._version == version
            ):
                used.update(map(id, parameters_of(optimizer)))
        return used

    def _find_parameters(self) -> dict[str, Any]:
        found = list(self._tensors.items())
        for index, module in enumerate(self._registry.modules.values()):
            found += ((f"{index}/{n}", p) for n, p in named_parameters(module.value).items())
        return dict(reversed({id(p): (name, p) for name, p in reversed(found)}.values()))

    def get(self) -> dict[str, Any]:
        """As integers, since a NaN here is normal under a GradScaler."""
        used, state = self._find_used(), {}
        for name, parameter in self._find_parameters().items():
            if id(parameter) in used or not parameter.is_leaf or parameter.grad is None:
                continue
            if is_distributed(parameter) and parameter.grad.placements != parameter.placements:
                raise Error(f"cannot save the gradient of '{name}', which is not reduced yet")
            gradient = local(parameter.grad).to_dense()
            state[name] = gradient.view(INTEGERS[gradient.element_size()])
        return state

    def set(self, state: dict[str, Any], notes: Node) -> None:
        parameters = self._find_parameters()
        if lost := state.keys() - parameters.keys():
            raise Error(f"the checkpoint has a gradient for '{min(lost)}', which is not tracked")
        for name, parameter in parameters.items():
            if parameter.is_leaf:
                parameter.grad = torch.zeros_like(parameter) if name in state else None
            if name in state:
                local(parameter.grad).copy_(state[name].view(parameter.dtype))
