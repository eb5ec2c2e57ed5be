"""Encodes values that are not containers, and that JSON has no type for."""

import datetime
import decimal
import enum
import fractions
import pathlib
import sys
from collections.abc import Callable
from typing import Any

from ._arrays import Node, Unsupported, require, support

PRIMITIVES = frozenset({type(None), bool, int, float, str})

# How each is made again from its str().
_FROM_TEXT: dict[type, Callable[[str], Any]] = {
    complex: complex,
    decimal.Decimal: decimal.Decimal,
    fractions.Fraction: fractions.Fraction,
    pathlib.PosixPath: pathlib.PosixPath,
    datetime.date: datetime.date.fromisoformat,
    datetime.datetime: datetime.datetime.fromisoformat,
}
_FROM_FIELDS: dict[type, tuple[str, ...]] = {
    range: ("start", "stop", "step"),
    datetime.timedelta: ("days", "seconds", "microseconds"),
}


def class_name(cls: type) -> str:
    return f"{cls.__module__}:{cls.__qualname__}"


def find_class(name: str, like: Any, fits: Callable[[type], bool]) -> Any:
    """Finds a class that the program already has, or None. Nothing is imported or called."""
    module, _, qualified = name.partition(":")
    found: Any = type(like)
    if found.__qualname__ != qualified:
        found = sys.modules.get(module)
        for part in qualified.split("."):
            found = getattr(found, "__dict__", {}).get(part)
    return found if isinstance(found, type) and fits(found) else None


def describe(value: Any) -> Node | None:
    cls = type(value)
    if cls in _FROM_TEXT:
        if type(getattr(value, "tzinfo", None)) not in (type(None), datetime.timezone):
            raise Unsupported("its time zone is not a fixed offset")
        return {"type": cls.__name__, "text": str(value)}
    if cls in _FROM_FIELDS:
        return {"type": cls.__name__, "numbers": [getattr(value, n) for n in _FROM_FIELDS[cls]]}
    if isinstance(value, enum.Enum) and value.name in type(value).__members__:
        return {"type": "enum", "class": class_name(cls), "member": value.name}
    for module in filter(None, map(support, ("numpy", "torch"))):
        if node := module.describe_value(value):
            return dict(node)
    return None


def build(node: Node, like: Any) -> Any:
    tag = node["type"]
    for cls, parse in _FROM_TEXT.items():
        if tag == cls.__name__:
            return parse(node["text"])
    for cls in _FROM_FIELDS:
        if tag == cls.__name__:
            return cls(*node["numbers"])
    if tag == "function":
        if getattr(like, "__name__", None) != node["name"]:
            raise Unsupported(f"it is the function {node['name']}, and the program has none there")
        return like
    if tag == "enum":
        found = find_class(node["class"], like, lambda cls: issubclass(cls, enum.Enum))
        if found is None or node["member"] not in found.__members__:
            raise Unsupported(f"the program has no {node['class']} with {node['member']}")
        return found[node["member"]]
    library = tag.partition(".")[0]
    if library not in ("numpy", "torch"):
        raise Unsupported(f"this Steward does not know the type '{tag}'")
    return require(library).build_value(node)
