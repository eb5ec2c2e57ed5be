"""PyTorch's modules, optimizers and schedules."""

import collections
import gc
from typing import Any

import torch

from ._arrays import Node, Sharing, Unsupported
from ._containers import NamedIndex
from ._stateful import ForEachPart, Stateful
from ._torch import is_distributed

_DDP = torch.nn.parallel.DistributedDataParallel


def _wrapped_attribute(module: Any) -> str | None:
    if isinstance(module, _DDP | torch.nn.DataParallel):
        return "module"
    return "_orig_mod" if "_orig_mod" in module._modules else None


def _plain_names(root: Any, names: Any) -> dict[str, str]:
    """Maps each name without the parts that DDP and torch.compile() add to the name as it is."""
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


class Module(Stateful):
    tag = "module"
    fills_in_place = is_common = True

    def __init__(self, value: Any, registry: "Registry") -> None:
        super().__init__(value)
        self._registry = registry
        self._first_flags = self._read_flags()

    def _state_dict(self) -> Any:
        """With keep_vars, tied weights are one object."""
        is_usual = type(self.value).state_dict is torch.nn.Module.state_dict
        return self.value.state_dict(keep_vars=True) if is_usual else self.value.state_dict()

    def get(self) -> Any:
        state = self._state_dict()
        names = _plain_names(self.value, state).items()
        return collections.OrderedDict((plain, state[name]) for plain, name in names)

    def set(self, state: Any, notes: Node) -> None:
        live = self._state_dict()
        names = _plain_names(self.value, live)
        live.clear()  # it keeps the `_metadata` that loading looks for
        live.update((names.get(plain, plain), value) for plain, value in state.items())
        self.value.load_state_dict(live)
        flags = self._first_flags | notes.get("flags", {})
        for name, (owner, attribute) in self._find_flags().items():
            if name in flags and getattr(owner, attribute) != flags[name]:
                setattr(owner, attribute, flags[name])

    def _find_flags(self) -> dict[str, tuple[Any, str]]:
        modules = self.value.named_modules()
        flags = {f"{name}.training".lstrip("."): (m, "training") for name, m in modules}
        for name, parameter in self.value.named_parameters():
            flags[f"{name}.requires_grad"] = parameter, "requires_grad"
        return {plain: flags[name] for plain, name in _plain_names(self.value, flags).items()}

    def _read_flags(self) -> dict[str, bool]:
        return {name: getattr(*place) for name, place in self._find_flags().items()}

    def notes(self) -> Node:
        """Only what the steps have changed, so that a launch can still set the others."""
        flags = self._read_flags().items()
        changed = {name: flag for name, flag in flags if self._first_flags.get(name) != flag}
        return {"flags": changed} if changed else {}

    def find_sharing(self, state: Any, default: Sharing) -> dict[int, Sharing]:
        sharing = {id(p): self._registry.sharing(p, default) for p in self.value.parameters()}
        if Sharing.REPLICA in sharing.values():
            sharing.update((id(buffer), Sharing.PORTABLE) for buffer in self.value.buffers())
        return sharing


def parameters_of(optimizer: Any) -> list[Any]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


class Optimizer(Stateful):
    tag = "optimizer"
    has_weights = False
    is_common = True

    def __init__(self, value: Any, registry: "Registry") -> None:
        super().__init__(value)
        self._registry = registry

    def _names(self) -> list[str | None]:
        names = self._registry.find_names()
        return [names.get(id(parameter)) for parameter in parameters_of(self.value)]

    def get(self) -> Any:
        state = self.value.state_dict()
        if not isinstance(state, dict) or not isinstance(state.get("state"), dict):
            return state
        names = self._names()
        counts = collections.Counter(names)  # two modules may have the same names
        keys = {i: NamedIndex(i, n) for i, n in enumerate(names) if n and counts[n] == 1}
        items = sorted(state["state"].items(), key=lambda item: str(item[0]).zfill(12))
        return {**state, "state": {keys.get(key, key): value for key, value in items}}

    def get_example(self) -> Any:
        return {"state": dict(enumerate(map(ForEachPart, parameters_of(self.value))))}

    def set(self, state: Any, notes: Node) -> None:
        self.value.load_state_dict(state)
        # That has cast each tensor to its parameter's type, as from float32 to bfloat16.
        for index, parameter in enumerate(parameters_of(self.value)):
            live = self.value.state.get(parameter, {})
            for key, stored in state.get("state", {}).get(index, {}).items():
                if (
                    torch.is_tensor(stored)
                    and getattr(live.get(key), "dtype", stored.dtype) != stored.dtype
                ):
                    live[key] = stored.to(live[key].device)

    def notes(self) -> Node:
        return {"parameters": self._names(), "class": type(self.value).__name__}

    def check(self, notes: Node) -> None:
        if notes["class"] != type(self.value).__name__:
            raise Unsupported(f"it was {notes['class']}, and is now {type(self.value).__name__}")
        stored, live = notes["parameters"], self._names()
        if len(stored) != len(live):
            raise Unsupported(f"it had {len(stored)} parameters, and now has {len(live)}")
        for index, (was, now) in enumerate(zip(stored, live, strict=True)):
            if was and now and was != now:
                raise Unsupported(
                    f"its parameter {index} was '{was}', and is now '{now}': give it its "
                    "parameters in the same order at each launch"
                )

    def find_sharing(self, state: Any, default: Sharing) -> dict[int, Sharing]:
        return {
            id(value): self._registry.sharing(parameter, default)
            for parameter in parameters_of(self.value)
            for value in self.value.state.get(parameter, {}).values()
        }


class Schedule(Stateful):
    has_weights = False
    is_common = True


class Registry:
    """What one loop knows about its modules and optimizers."""

    def __init__(self) -> None:
        self.modules: dict[int, Module] = {}
        self.optimizers: dict[int, Optimizer] = {}
        self._replicated: dict[int, Any] = {}

    def find(self, value: Any) -> Stateful | None:
        if isinstance(value, torch.nn.Module):
            if id(value) not in self.modules:
                self.modules[id(value)] = Module(value, self)
            return self.modules[id(value)]
        if isinstance(value, torch.optim.Optimizer):
            return self.optimizers.setdefault(id(value), Optimizer(value, self))
        schedules = torch.optim.lr_scheduler.LRScheduler, torch.amp.GradScaler
        return Schedule(value) if isinstance(value, schedules) else None

    def find_names(self) -> dict[int, str]:
        """The parameters' names in the tracked modules, by id()."""
        names: dict[int, str] = {}
        for module in self.modules.values():
            for name, parameter in named_parameters(module.value).items():
                names.setdefault(id(parameter), name)
        return names

    def find_replicas(self, group_size: int) -> None:
        """Programs often track the module inside DDP, which has no link to its wrapper."""
        for wrapper in gc.get_objects():
            if not issubclass(type(wrapper), _DDP) or "reducer" not in vars(wrapper):
                continue
            if wrapper.process_group.size() == group_size:
                for name, parameter in wrapper.module.named_parameters():
                    if name not in wrapper.parameters_to_ignore:
                        self._replicated[id(parameter)] = parameter

    def sharing(self, parameter: Any, default: Sharing) -> Sharing:
        is_replica = id(parameter) in self._replicated or is_distributed(parameter)
        return Sharing.REPLICA if is_replica else default
