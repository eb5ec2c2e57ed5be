"""Gradients that accumulate over several steps, and so are state."""

import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from ._arrays import Node, Unsupported
from ._stateful import Internal
from ._torch import INTEGERS, is_distributed, local, with_local
from ._torch_optimizers import parameters_of
from ._torch_registry import Registry


def _watch(parameter: Any) -> Callable[[], bool]:
    """Returns a function that tells whether the parameter's gradient is still unchanged."""
    owner, gradient = weakref.ref(parameter), weakref.ref(parameter.grad)
    version = parameter.grad._version

    def is_same() -> bool:
        now = gradient()
        return now is not None and now._version == version and getattr(owner(), "grad", None) is now

    return is_same


def _pack(parameter: Any) -> Any:
    """Returns the gradient viewed as integers, to bypass the NaN check. Under a GradScaler, a NaN
    here is normal."""
    gradient = parameter.grad
    integer = INTEGERS[gradient.element_size()]
    if gradient.is_sparse:
        return {"indices": gradient._indices(), "values": gradient._values().view(integer)}
    if is_distributed(gradient) and gradient.placements != parameter.placements:
        raise Unsupported("a gradient is not reduced yet")
    return with_local(gradient, local(gradient).view(integer))


def _unpack(parameter: Any, stored: Any) -> Any:
    if isinstance(stored, dict):
        values = stored["values"].view(parameter.dtype)
        return torch.sparse_coo_tensor(
            stored["indices"], values, parameter.shape, check_invariants=True
        )
    gradient = torch.zeros_like(parameter)
    if stored is not None:
        local(gradient).copy_(local(stored).view(parameter.dtype))
    return gradient


class Gradients(Internal):
    """Stores the gradients that no optimizer has used yet. A used gradient is restored as zeros,
    which is what zero_grad() may leave, and which an optimizer treats differently from None."""

    is_common = True

    def __init__(self, registry: Registry) -> None:
        super().__init__()
        self._registry = registry
        self._stepped: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
        self._zeros: dict[str, Callable[[], bool]] = {}
        self._hook = register_optimizer_step_post_hook(self._note_use)

    def close(self) -> None:
        self._hook.remove()

    def _note_use(self, optimizer: Any, *_: Any) -> None:
        """Records that `optimizer` has stepped. It watches only one gradient, so that this is
        cheap."""
        if torch.compiler.is_compiling():
            return
        parameters = (p for group in optimizer.param_groups for p in group["params"])
        first = next((p for p in parameters if p.grad is not None), None)
        if first is not None:
            self._stepped[optimizer] = _watch(first)

    def get(self) -> dict[str, Any]:
        self._registry.warn_of_untracked(self._stepped)
        stepped = [optimizer for optimizer, is_same in self._stepped.items() if is_same()]
        used = {id(parameter) for optimizer in stepped for parameter in parameters_of(optimizer)}
        state = {}
        for path, parameter in self._registry.find_parameters().items():
            if parameter.grad is None:
                continue
            if id(parameter) not in used and not self._zeros.get(path, bool)():
                state[path] = _pack(parameter)
            elif not parameter.grad.is_sparse:
                state[path] = None
        return state

    def get_example(self, notes: Node) -> Any:
        return self._registry.find_parameters()

    def set(self, state: dict[str, Any], notes: Node) -> None:
        parameters = self._registry.find_parameters()
        self._zeros.clear()
        for path, parameter in parameters.items():
            parameter.grad = _unpack(parameter, state[path]) if path in state else None
            if path in state and state[path] is None:
                self._zeros[path] = _watch(parameter)
