"""Notices a program that tracks a value, and then trains another.

After `w = w - rate * gradient`, Steward would go on saving the first `w`, and a resume would start
from it in silence.
"""

import sys
from collections.abc import Mapping
from typing import Any

from . import _containers as containers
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
    """Those beside the holder's."""
    return sys.getrefcount(holder[key]) - sys.getrefcount(_ALONE[0])


_ALONE = [object()]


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


def check_still_held(name: str, at_start: set[str], now: set[str]) -> None:
    """The program may reach a container's parts through the container, or by themselves."""
    if name in now:
        return
    if lost := at_start - now - ({name} if now else set()):
        raise Error(
            f"the program no longer has the tracked '{min(lost)}': a step has assigned a new value "
            f"to its variable, which Steward cannot see. Change it in place, or keep {_IN_A_DICT}"
        )
