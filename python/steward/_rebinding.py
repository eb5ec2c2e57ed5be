"""Notices a program that tracks a value, and then trains another.

After `w = w - rate * gradient`, Steward would go on saving the first `w`, and a resume would start
from it in silence.
"""

import sys
from typing import Any

from . import _containers as containers
from . import _generators as generators
from ._arrays import kind_of
from ._core import Error
from ._stateful import has_state_dict
from ._tracked import Tracked

_CURE = (
    'Keep it in a dict, as in state = {"w": w} and loop.track(state=state), and use state["w"] '
    "in the steps"
)


def check_can_change(name: str, value: Any) -> None:
    kind = kind_of(value)
    if kind.is_mutable if kind else containers.is_mutable(value):
        return
    if has_state_dict(value) or generators.kind_of(value):
        return
    if not isinstance(value, tuple):
        raise Error(
            f"cannot track '{name}': a restore cannot change its type, {type(value).__name__}, in "
            f"place. {_CURE}"
        )
    for index, part in enumerate(value):
        check_can_change(containers.join(name, index), part)


def _count_references(holder: Any, key: Any) -> int:
    """Those beside the holder's."""
    return sys.getrefcount(holder[key]) - sys.getrefcount(_ALONE[0])


_ALONE = [object()]


def find_held(tracked: Tracked) -> set[str]:
    """The paths that the program has a reference to: of the value, or else of its parts."""
    if tracked.is_internal or has_state_dict(tracked.value):
        return set()
    originals = tracked.find_originals()
    if _count_references(vars(tracked), "value") > (id(tracked.value) in originals):
        return {tracked.name}
    if not isinstance(tracked.value, dict | list | tuple):
        return set()
    keys = list(tracked.value) if isinstance(tracked.value, dict) else range(len(tracked.value))
    paths = {key: containers.join(tracked.name, key) for key in keys}
    return {
        path
        for key, path in paths.items()
        if (kind_of(tracked.value[key]) or containers.is_mutable(tracked.value[key]))
        and _count_references(tracked.value, key) > (id(tracked.value[key]) in originals)
    }


def check_still_held(tracked: Tracked, held: set[str]) -> None:
    if lost := held - find_held(tracked):
        raise Error(
            f"the program no longer has the tracked '{min(lost)}': a step has assigned a new value "
            f"to its variable, which Steward cannot see. {_CURE}"
        )
