"""PyTorch's modules."""

import collections
import sys
from collections.abc import Callable
from typing import Any

import torch

from ._arrays import Node, Sharing, Unsupported
from ._stateful import Stateful

SharingOf = Callable[[Any, Sharing], Sharing]  # of a parameter, given the default


def _wrapped_attribute(module: Any) -> str | None:
    if isinstance(module, torch.nn.parallel.DistributedDataParallel | torch.nn.DataParallel):
        return "module"
    return "_orig_mod" if "_orig_mod" in module._modules else None


def _plain_names(root: Any, names: Any) -> dict[str, str]:
    """Maps each plain name, without the parts that DDP and torch.compile() add, to its full
    name."""
    added = [
        (f"{name}." if name else "", f"{attribute}.")
        for name, module in root.named_modules(remove_duplicate=False)
        if (attribute := _wrapped_attribute(module))
    ]
    plain_names = {}
    for name in names:
        plain = name
        for outer, inner in reversed(added):
            if plain.startswith(outer + inner):
                plain = outer + plain[len(outer + inner) :]
        plain_names[plain] = name
    return plain_names


def named_parameters(module: Any) -> dict[str, Any]:
    parameters = dict(module.named_parameters())
    return {plain: parameters[name] for plain, name in _plain_names(module, parameters).items()}


def _holds_gradients_back(root: Any) -> bool:
    """Whether FSDP2 holds unreduced gradients, which no public API can reach."""
    for module in root.modules():
        state = module._get_fsdp_state() if hasattr(type(module), "_get_fsdp_state") else None
        groups = getattr(state, "_fsdp_param_groups", [getattr(state, "_fsdp_param_group", None)])
        for group in filter(None, groups):
            held = [group._partial_reduce_output]
            for each in group.fsdp_params:
                whole = getattr(each, "_unsharded_param", None)
                held += each.unsharded_accumulated_grad, getattr(whole, "grad", None)
            if any(gradient is not None for gradient in held):
                return True
    return False


class Module(Stateful):
    tag = "module"
    fills_in_place = is_common = True

    def __init__(self, value: Any, sharing_of: SharingOf) -> None:
        super().__init__(value)
        self._sharing_of = sharing_of
        self._is_usual = type(value).state_dict is torch.nn.Module.state_dict
        self._first_flags = self._read_flags()

    def _state_dict(self) -> Any:
        """With keep_vars, tied weights are one object."""
        return self.value.state_dict(keep_vars=True) if self._is_usual else self.value.state_dict()

    def get(self) -> Any:
        if "torch.distributed.fsdp" in sys.modules and _holds_gradients_back(self.value):
            raise Unsupported(
                "FSDP holds gradients that it has not reduced. Keep set_requires_gradient_sync() "
                "on, or accumulate inside one step"
            )
        state = self._state_dict()
        names = _plain_names(self.value, state).items()
        return collections.OrderedDict((plain, state[name]) for plain, name in names)

    def set(self, state: Any, notes: Node) -> None:
        self._reshape(state, self._state_dict())
        live = self._state_dict()
        names = _plain_names(self.value, live)
        live.clear()  # it keeps the `_metadata` that loading looks for
        live.update((names.get(plain, plain), value) for plain, value in state.items())
        self.value.load_state_dict(live)
        flags = self._first_flags | notes.get("flags", {})
        for name, (owner, attribute) in self._find_flags().items():
            if name in flags and getattr(owner, attribute) != flags[name]:
                setattr(owner, attribute, flags[name])

    def _reshape(self, state: Any, live_state: Any) -> None:
        """Adjusts the tensors that the steps have created, or given another type or shape.
        Otherwise load_state_dict() would cast the stored tensors, or refuse them."""
        places = {
            f"{prefix}.{name}".lstrip("."): (table, name, table is module._buffers)
            for prefix, module in self.value.named_modules()
            for table in (module._parameters, module._buffers)
            for name in table
        }
        for plain, full in _plain_names(self.value, places).items():
            table, name, is_buffer = places[full]
            live, stored = table[name], state.get(plain)
            if live is not None and live is not live_state.get(full):
                continue  # it is not saved, or a hook saves something in its place
            if (
                live is None
                or stored is None
                or (live.dtype, live.shape) != (stored.dtype, stored.shape)
            ):
                if is_buffer:
                    table[name] = stored
                elif live is not None and stored is not None:
                    live.data = stored.data

    def _find_flags(self) -> dict[str, tuple[Any, str]]:
        modules = self.value.named_modules()
        flags = {f"{name}.training".lstrip("."): (m, "training") for name, m in modules}
        for name, parameter in self.value.named_parameters():
            flags[f"{name}.requires_grad"] = parameter, "requires_grad"
        return {plain: flags[name] for plain, name in _plain_names(self.value, flags).items()}

    def _read_flags(self) -> dict[str, bool]:
        return {name: getattr(*place) for name, place in self._find_flags().items()}

    def notes(self) -> Node:
        """Records only the flags that the steps have changed, so that a launch can set the
        others."""
        flags = self._read_flags().items()
        changed = {name: flag for name, flag in flags if self._first_flags.get(name) != flag}
        return {"flags": changed} if changed else {}

    def find_sharing(self, state: Any, default: Sharing) -> dict[int, Sharing]:
        sharing = {id(p): self._sharing_of(p, default) for p in self.value.parameters()}
        if sharing:  # the parameters decide whether the number of ranks may change
            sharing.update((id(buffer), Sharing.PORTABLE) for buffer in self.value.buffers())
        return sharing
