"""What one loop knows about its PyTorch objects and their parameters."""

import gc
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

import torch

from ._arrays import Sharing
from ._log import warn
from ._stateful import Stateful
from ._torch import KIND, is_distributed
from ._torch_modules import Module, named_parameters
from ._torch_optimizers import Optimizer, parameters_of


class _Schedule(Stateful):
    has_weights = False
    is_common = True


class Registry:
    def __init__(self, found: dict[int, Stateful]) -> None:
        self._found = found
        self._has_warned = False
        self._replicated: dict[int, Any] = {}
        self._tensors: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()

    def adapt(self, value: Any) -> Stateful | None:
        if isinstance(value, torch.nn.Module):
            return Module(value, self.sharing)
        if isinstance(value, torch.optim.Optimizer):
            return Optimizer(value, self)
        schedules = torch.optim.lr_scheduler.LRScheduler, torch.amp.GradScaler
        return _Schedule(value) if isinstance(value, schedules) else None

    def list_optimizers(self) -> list[Any]:
        return [each.value for each in self._found.values() if isinstance(each, Optimizer)]

    def note_tensors(self, arrays: dict[str, Any]) -> None:
        """Records the initially tracked `arrays`, and finds the optimizers' untracked
        parameters."""
        tensors = {path: each for path, each in arrays.items() if torch.is_tensor(each)}
        self._tensors.update({path: each for path, each in tensors.items() if each.requires_grad})
        tracked = set(map(KIND.identity, tensors.values()))
        for optimizer in self._found.values():
            if isinstance(optimizer, Optimizer):
                for index, parameter in enumerate(parameters_of(optimizer.value)):
                    if parameter.requires_grad and KIND.identity(parameter) not in tracked:
                        optimizer.untracked.append(index)

    def warn_of_untracked(self, stepped: Iterable[Any]) -> None:
        """Warns of a stepped optimizer, or its scheduler, that is not tracked. It cannot tell if
        the program tracks an object of its own class, which may hold anything."""
        adapters = list(self._found.values())
        if self._has_warned or any(type(each) is Stateful for each in adapters):
            return
        tracked = self.list_optimizers()
        tracked += [part for optimizer in tracked for part in vars(optimizer).values()]
        has_schedule = any(isinstance(each, _Schedule) for each in adapters)
        for optimizer in stepped:
            name, forgotten = type(optimizer).__name__, None
            if any(optimizer.state.values()) and not any(each is optimizer for each in tracked):
                forgotten = f"the {name} that the steps use"
            elif "initial_lr" in optimizer.param_groups[0] and not has_schedule:
                forgotten = f"the scheduler of the {name}"
            if forgotten:
                self._has_warned = True
                warn(f"{forgotten} is not tracked, so a resume would start it anew")

    # ---- Names ----

    def find_names(self, parameters: list[Any]) -> list[str | None]:
        """Returns each parameter's name within the tracked modules, or None."""
        names: dict[int, str] = {}
        for module in self._found.values():
            if isinstance(module, Module):
                for name, parameter in named_parameters(module.value).items():
                    names.setdefault(id(parameter), name)
        return [names.get(id(parameter)) for parameter in parameters]

    def _list_parameters(self) -> Iterator[tuple[str, Any]]:
        """Yields paths and parameters, also from modules that are attributes of tracked objects."""
        for each in self._found.values():
            parts = (
                {"": each.value}
                if isinstance(each, Module)
                else getattr(each.value, "__dict__", {})
            )
            for attribute, part in parts.items():
                if isinstance(part, torch.nn.Module):
                    prefix = f"{each.path}/{attribute}".rstrip("/")
                    yield from ((f"{prefix}/{n}", p) for n, p in named_parameters(part).items())
        yield from self._tensors.items()
        for each in self._found.values():
            if isinstance(each, Optimizer):
                parameters = parameters_of(each.value)
                yield from ((f"{each.path}/{i}", parameters[i]) for i in each.untracked)

    def find_parameters(self) -> dict[str, Any]:
        """Each tensor that may have a gradient, under the first of its paths."""
        paths: dict[int, tuple[str, Any]] = {}
        for path, parameter in self._list_parameters():
            paths.setdefault(id(parameter), (path, parameter))
        return {path: parameter for path, parameter in paths.values() if parameter.is_leaf}

    # ---- In a group ----

    def find_replicas(self, group_size: int) -> None:
        """Finds the parameters that DDP replicates. It searches the heap, because programs often
        track the module inside DDP, which has no link to its wrapper."""
        for wrapper in gc.get_objects():
            is_ddp = issubclass(type(wrapper), torch.nn.parallel.DistributedDataParallel)
            if is_ddp and "reducer" in vars(wrapper) and wrapper.process_group.size() == group_size:
                for name, parameter in wrapper.module.named_parameters():
                    if name not in wrapper.parameters_to_ignore:
                        self._replicated[id(parameter)] = parameter

    def sharing(self, parameter: Any, default: Sharing) -> Sharing:
        is_replica = id(parameter) in self._replicated or is_distributed(parameter)
        return Sharing.REPLICA if is_replica else default
