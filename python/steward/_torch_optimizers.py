"""PyTorch's optimizers."""

import collections
from typing import TYPE_CHECKING, Any

import torch

from ._arrays import Node, Sharing, Unsupported
from ._containers import NamedIndex
from ._stateful import ForEachPart, Stateful

if TYPE_CHECKING:
    from ._torch_registry import Registry

_UNTRACKED = "untracked parameters"  # a key beside those of state_dict()


def parameters_of(optimizer: Any) -> list[Any]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def _load_in_place(optimizer: Any, state: Any) -> None:
    """Loads `state`, but keeps the objects that load_state_dict() would replace.

    The program may have references to the groups and the state, or to a learning rate that is a
    tensor. So may an optimizer that this one wraps.
    """
    before = {"param_groups": optimizer.param_groups, "state": optimizer.state}
    groups = [(group, dict(group)) for group in optimizer.param_groups]
    optimizer.load_state_dict(state)
    for (group, was), loaded in zip(groups, optimizer.param_groups, strict=True):
        now = {key: _reuse(was.get(key), value) for key, value in loaded.items()}
        group.clear()
        group.update(now)
    entries = dict(optimizer.state)
    before["state"].clear()
    before["state"].update(entries)
    for name, old in before.items():
        new = getattr(optimizer, name)
        for owner in [*vars(optimizer).values(), optimizer]:  # it may only expose an inner one's
            if new is not old and getattr(owner, name, None) is new:
                setattr(owner, name, old)


def _reuse(old: Any, new: Any) -> Any:
    if torch.is_tensor(old) and torch.is_tensor(new) and old.shape == new.shape:
        old.detach().copy_(new)
        return old
    return new


def _undo_casts(live: dict[Any, Any], stored: dict[Any, Any]) -> None:
    """Undoes what load_state_dict() does: it casts each tensor to its parameter's type, and
    rebuilds containers."""
    for key in live.keys() & stored.keys():
        if not torch.is_tensor(live[key]):
            live[key] = stored[key]
        elif torch.is_tensor(stored[key]) and live[key].dtype != stored[key].dtype:
            live[key] = stored[key].to(live[key].device)


class Optimizer(Stateful):
    tag = "optimizer"
    has_weights = False
    is_common = True

    def __init__(self, value: Any, registry: "Registry") -> None:
        super().__init__(value)
        self._registry = registry
        self._first_group_count = len(value.param_groups)
        self.untracked: list[int] = []  # its parameters that nothing else would save

    def get(self) -> Any:
        state = self.value.state_dict()
        if not isinstance(state, dict) or not isinstance(state.get("state"), dict):
            return state
        parameters = parameters_of(self.value)
        names = self._registry.find_names(parameters)
        counts = collections.Counter(names)  # two modules may have the same names
        keys = {i: NamedIndex(i, n) for i, n in enumerate(names) if n and counts[n] == 1}
        items = sorted(state["state"].items(), key=lambda item: str(item[0]).zfill(12))
        state = {**state, "state": {keys.get(key, key): value for key, value in items}}
        if self.untracked:
            state[_UNTRACKED] = {index: parameters[index] for index in self.untracked}
        return state

    def notes(self) -> Node:
        notes: Node = {"class": type(self.value).__name__}
        notes["parameters"] = self._registry.find_names(parameters_of(self.value))
        if added := self.value.param_groups[self._first_group_count :]:
            paths = {id(each): path for path, each in self._registry.find_parameters().items()}
            notes["added_groups"] = [[paths.get(id(p)) for p in group["params"]] for group in added]
            if any(None in group for group in notes["added_groups"]):
                raise Unsupported("a step has given it parameters that are not tracked")
        notes["groups"] = len(self.value.param_groups)
        return notes

    def _find_groups(self, notes: Node) -> list[list[Any]]:
        """The parameters of each stored group, with those that the steps have added."""
        added = notes.get("added_groups", [])
        first_count = notes["groups"] - len(added)
        if not first_count <= self._first_group_count <= notes["groups"]:
            raise Unsupported(f"it had {first_count} groups, and now has {self._first_group_count}")
        known = self._registry.find_parameters() if added else {}
        if lost := [path for group in added for path in group if path not in known]:
            raise Unsupported(f"its parameter '{lost[0]}' is not tracked")
        groups = [group["params"] for group in self.value.param_groups[:first_count]]
        return groups + [[known[path] for path in group] for group in added]

    def get_example(self, notes: Node) -> Any:
        if notes["class"] != type(self.value).__name__:
            raise Unsupported(f"it was {notes['class']}, and is now {type(self.value).__name__}")
        parameters = [each for group in self._find_groups(notes) for each in group]
        stored, live = notes["parameters"], self._registry.find_names(parameters)
        if len(stored) != len(live):
            raise Unsupported(f"it had {len(stored)} parameters, and now has {len(live)}")
        for index, (was, now) in enumerate(zip(stored, live, strict=True)):
            if was and now and was != now:
                raise Unsupported(
                    f"its parameter {index} was '{was}', and is now '{now}': give it its "
                    "parameters in the same order at each launch"
                )
        return {
            "state": dict(enumerate(map(ForEachPart, parameters))),
            _UNTRACKED: dict(enumerate(parameters)),
        }

    def set(self, state: Any, notes: Node) -> None:
        groups = self._find_groups(notes)
        self._first_group_count = len(groups) - len(notes.get("added_groups", []))
        del self.value.param_groups[len(groups) :]
        for parameters in groups[len(self.value.param_groups) :]:
            self.value.add_param_group({"params": parameters})
        parameters = parameters_of(self.value)
        for index, stored in state.pop(_UNTRACKED, {}).items():
            if (stored.dtype, stored.shape) != (parameters[index].dtype, parameters[index].shape):
                raise Unsupported(f"its parameter {index} has another type or shape now")
            parameters[index].detach().copy_(stored.detach())
        _load_in_place(self.value, state)
        for index, parameter in enumerate(parameters):
            _undo_casts(self.value.state.get(parameter, {}), state.get("state", {}).get(index, {}))

    def find_sharing(self, state: Any, default: Sharing) -> dict[int, Sharing]:
        return {
            id(value): self._registry.sharing(parameter, default)
            for parameter in parameters_of(self.value)
            for value in [parameter, *self.value.state.get(parameter, {}).values()]
        }
