"""The generators that a loader may draw from."""

import types
from typing import Any

from . import _generators as generators

_MAX_DEPTH, _MAX_WIDTH = 5, 64  # enough for loader.dataset.dataset.transform.transforms[2].rng


def _parts(value: Any) -> dict[Any, Any]:
    if isinstance(value, list | tuple):
        return dict(enumerate(value)) if len(value) <= _MAX_WIDTH else {}
    is_code = isinstance(value, type | types.ModuleType | types.FunctionType)
    parts = {} if is_code else getattr(value, "__dict__", {})
    return {k: v for k, v in parts.items() if k != "_iterator"} if len(parts) <= _MAX_WIDTH else {}


def find_generators(owner: Any) -> dict[str, Any]:
    """Returns the generators among the attributes of `owner`, and nested in them, by path."""
    found: dict[str, Any] = {}
    seen, level = {id(owner)}, {"": owner}
    for _ in range(_MAX_DEPTH + 1):
        below: dict[str, Any] = {}
        for path, value in level.items():
            for name, part in _parts(value).items():
                if id(part) in seen:
                    continue
                seen.add(id(part))
                (found if generators.kind_of(part) else below)[f"{path}.{name}".lstrip(".")] = part
        level = below
    return found


def get_own(owner: Any) -> dict[str, Any]:
    return {path: generators.get_state(each) for path, each in find_generators(owner).items()}


def set_own(owner: Any, states: dict[str, Any]) -> None:
    for path, generator in find_generators(owner).items():
        if path in states:
            generators.set_state(generator, states[path])


def get_all(owner: Any) -> dict[str, Any]:
    return {"global": generators.Globals().get(), "own": get_own(owner)}


def set_all(owner: Any, states: dict[str, Any]) -> None:
    generators.Globals().set(states["global"])
    set_own(owner, states["own"])
