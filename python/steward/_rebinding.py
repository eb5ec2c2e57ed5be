"""Notices a program that tracks a value, and then trains another.

After `w = w - rate * gradient`, Steward would go on saving the first `w`, and a resume would start
from it without a warning.
"""

import sys
from collections.abc import Mapping
from types import FrameType
from typing import Any

from . import _containers as containers
from . import _frames as frames
from . import _generators as generators
from ._arrays import kind_of
from ._core import Error
from ._stateful import has_state_dict

_IN_A_DICT = (
    'it in a dict, as in state = {"w": w} and loop.track(state=state), and use state["w"] in the '
    "steps"
)


def _can_change(value: Any) -> bool:
    if kind := kind_of(value):
        return kind.is_mutable
    return containers.is_mutable(value) or has_state_dict(value) or bool(generators.kind_of(value))


def check_can_change(name: str, value: Any) -> None:
    if type(value) is dict and value.keys() == {"state", "param_groups"}:
        raise Error(f"'{name}' is a copy of an optimizer's state: track the optimizer itself")
    if _can_change(value):
        return
    if not isinstance(value, tuple):
        raise Error(
            f"cannot track '{name}' by itself, since a restore cannot change it in place (its "
            f"type is {type(value).__name__}). Keep {_IN_A_DICT}"
        )
    for index, part in enumerate(value):
        check_can_change(containers.join(name, index), part)


def _count_references(holder: Any, key: Any) -> int:
    """Counts the references to holder[key], other than the holder's own."""
    return sys.getrefcount(holder[key]) - sys.getrefcount(_UNSHARED[0])


_UNSHARED = [object()]


def find_held(name: str, holder: dict[str, Any], ours: Mapping[int, int]) -> set[str]:
    """The paths that the program has a reference to, among holder["value"] and its parts. `ours`
    counts Steward's other references, by id()."""
    held = {name} if _count_references(holder, "value") > ours[id(holder["value"])] else set()
    value = holder["value"]
    if type(value) in (dict, list, tuple):
        for key in list(value) if type(value) is dict else range(min(len(value), 100)):
            is_held = _count_references(value, key) > ours[id(value[key])]
            if is_held and _can_change(value[key]):
                held.add(containers.join(name, key))
    return held


def check_still_held(name: str, value: Any, at_start: set[str], now: set[str]) -> None:
    """Raises if the program has dropped its references to the value. It may reach a container's
    parts through the container, or directly."""
    if name in now:
        return
    if lost := at_start - now - ({name} if now else set()):
        raise _lost(min(lost), value)


def _lost(path: str, value: Any) -> Error:
    cure = f"Change it in place, or keep {_IN_A_DICT}"
    if has_state_dict(value):
        cure = "Make both objects before the loop, and track each under a name of its own"
    return Error(
        f"the program no longer has the tracked '{path}': a step has assigned a new value to its "
        f"variable, which Steward cannot see. {cure}"
    )


# Reference counts miss a rebinding if something else still refers to the old value, as a caller
# does to a function's argument. So the variables of the frame that called track() are checked too.


def find_variables(frame: FrameType, value: Any) -> list[str]:
    return [name for name, each in frames.read_variables(frame).items() if each is value]


def _structure(value: Any) -> tuple[Any, ...]:
    keys = list(value) if isinstance(value, dict) else None
    return type(value), getattr(value, "shape", None), keys and set(keys)


def check_variables(name: str, frame: FrameType, variables: list[str], value: Any) -> None:
    now = frames.read_variables(frame)
    others = [now.get(variable) for variable in variables]
    if all(other is not value and _structure(other) == _structure(value) for other in others):
        raise _lost(name, value)
