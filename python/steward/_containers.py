"""Values that hold others: how to take each apart, make it again, and refill it."""

import argparse
import collections
import dataclasses
import types
from typing import Any
from urllib.parse import quote

from ._arrays import Node, Unsupported, support
from ._values import class_name, find_class

Items = list[tuple[Any, Any]]

_SEQUENCES = {c.__name__: c for c in (list, tuple, set, frozenset, collections.deque)}
_MAPPINGS: dict[str, Any] = {
    c.__name__: c
    for c in (dict, collections.OrderedDict, collections.Counter, collections.defaultdict)
}
_NAMESPACES: dict[str, Any] = {c.__name__: c for c in (types.SimpleNamespace, argparse.Namespace)}
_FACTORIES = {c.__name__: c for c in (int, float, str, bool, list, dict, set, tuple)}
_BUILT_IN = {*_SEQUENCES.values(), *_MAPPINGS.values(), *_NAMESPACES.values()}


class NamedIndex(int):
    """A key that is stored as a number, and that has a name in the paths of its tensors."""

    name: str

    def __new__(cls, index: int, name: str) -> "NamedIndex":
        made = super().__new__(cls, index)
        made.name = name
        return made


def join(path: str, key: Any) -> str:
    if type(key) is not str:
        key = key.name if isinstance(key, NamedIndex) else str(key)
    if not (key and key.isprintable()):
        key = quote(key, errors="surrogatepass") or "''"
    return f"{path}/{key}"


def _is_named_tuple(cls: type) -> bool:
    return issubclass(cls, tuple) and hasattr(cls, "_fields")


def _attributes(record: Any) -> dict[str, Any]:
    """A dataclass may have slots, and attributes beside its fields."""
    names = [field.name for field in dataclasses.fields(record)]
    return {n: getattr(record, n) for n in names if hasattr(record, n)} | getattr(
        record, "__dict__", {}
    )


def _is_frozen(record: Any) -> bool:
    return bool(record.__dataclass_params__.frozen)


def _take_built_in_apart(value: Any) -> tuple[Node, Items]:
    node: Node = {"type": type(value).__name__}
    if isinstance(value, collections.deque):
        node["maxlen"] = value.maxlen
    if isinstance(value, collections.defaultdict) and value.default_factory:
        factory = value.default_factory
        node["factory"] = factory.__name__ if factory in _FACTORIES.values() else "its own"
    if node["type"] in _SEQUENCES:  # a set's order may differ between launches
        is_set = isinstance(value, set | frozenset)
        return node, list(enumerate(sorted(value, key=repr) if is_set else value))
    return node, list((value if isinstance(value, dict) else vars(value)).items())


def take_apart(value: Any) -> tuple[Node, Items] | None:
    cls = type(value)
    if cls in _BUILT_IN:
        return _take_built_in_apart(value)
    node = {"class": class_name(cls)}
    if _is_named_tuple(cls):
        return {"type": "namedtuple", **node}, list(zip(value._fields, value, strict=True))
    is_record = dataclasses.is_dataclass(cls)
    jax = None if is_record and not _is_frozen(value) else support("jax")
    if flat := jax and jax.flatten_node(value):
        return {"type": "tree", **node}, list(flat[0].items())
    if is_record:
        return {"type": "dataclass", **node}, list(_attributes(value).items())
    return None


def define_tree(tree: Any) -> Any:
    """Returns a JAX definition that is equal for trees of one class with equal static fields."""
    return support("jax").flatten_node(tree)[1]


def is_function(value: Any) -> bool:
    """Whether `value` is a plain function, such as an activation among a model's fields. A restore
    takes such a function from the program."""
    return (
        callable(value)
        and hasattr(value, "__name__")
        and not hasattr(value, "state_dict")
        and take_apart(value) is None
    )


def is_container(node: Node) -> bool:
    return "items" in node or "values" in node


def is_sequence(node: Node) -> bool:
    return node["type"] in _SEQUENCES


def is_mutable(value: Any) -> bool:
    if type(value) in _BUILT_IN:
        return not isinstance(value, tuple | frozenset)
    return dataclasses.is_dataclass(value) and not _is_frozen(value)


def _build_of_class(node: Node, items: Items, like: Any) -> Any:
    tag, name, fields = node["type"], node["class"], dict(items)
    if tag == "tree":  # only an example has its static fields
        flat = like is not None and support("jax") and support("jax").flatten_node(like)
        if flat and list(flat[0]) == list(fields):
            return flat[1].unflatten(list(fields.values()))
    elif tag == "namedtuple":
        cls = find_class(name, like, _is_named_tuple)
        if cls and list(cls._fields) == list(fields):
            return tuple.__new__(cls, fields.values())
    elif cls := find_class(name, like, dataclasses.is_dataclass):
        return _set_attributes(object.__new__(cls), items)
    raise Unsupported(f"it is a {name} of {list(fields)}: give it a first value of that kind")


def _set_attributes(record: Any, items: Items) -> Any:
    for name, value in items:
        object.__setattr__(record, name, value)
    return record


def _find_factory(node: Node, like: Any) -> Any:
    if node.get("factory") != "its own":
        return _FACTORIES.get(node.get("factory", ""))
    if not isinstance(like, collections.defaultdict):
        raise Unsupported("it is a defaultdict: give it a first value with its factory")
    return like.default_factory


def build(node: Node, items: Items, like: Any) -> Any:
    """Makes a new container. `like` is the program's current value in its place, if any."""
    tag = node["type"]
    if tag == "deque":
        return collections.deque((value for _, value in items), node["maxlen"])
    if tag in _SEQUENCES:
        return _SEQUENCES[tag](value for _, value in items)
    if tag == "defaultdict":
        return collections.defaultdict(_find_factory(node, like), items)
    if tag in _MAPPINGS:
        return _MAPPINGS[tag](dict(items))
    if tag in _NAMESPACES:
        return _NAMESPACES[tag](**dict(items))
    return _build_of_class(node, items, like)


def refill(container: Any, items: Items) -> Any:
    """Replaces the contents of a mutable container with `items`."""
    if dataclasses.is_dataclass(container):
        return _set_attributes(container, items)
    target = vars(container) if type(container) in _NAMESPACES.values() else container
    target.clear()
    if isinstance(target, dict):
        target.update(dict(items))
    else:
        (target.update if isinstance(target, set) else target.extend)(v for _, v in items)
    return container
