"""Turns what _encode.py made back into values.

That takes two passes. The first allocates memory for each array, and changes nothing. Once the core
has filled and verified that memory, the second gives the program its values.
"""

import ctypes
import functools
import json
from collections.abc import Callable
from typing import Any

from . import _containers as containers
from . import _generators as generators
from . import _values as values
from ._arrays import Block, Node, Unsupported, is_array, kind_for, kind_of
from ._core import DATA_LOSS, Error, check, lib, text
from ._encode import VALUES, VERSION
from ._stateful import Adapters, ForEachPart

Finish = Callable[[], Any]  # the second pass over one value


def read_document(bundle: int, name: str, size: int) -> Node:
    """Reads the JSON that is stored under `name`."""
    data = ctypes.create_string_buffer(size)
    check(lib.stw_bundle_read_into(bundle, text(f"{name}/{VALUES}"), data, size))
    try:
        document: Node = json.loads(data.raw)
        version = document["version"]
    except (ValueError, TypeError, KeyError, RecursionError):
        raise Error(f"'{name}/{VALUES}' is not what Steward writes", DATA_LOSS) from None
    if version != VERSION:
        raise Error(f"'{name}' has the format {version}, which needs a newer Steward")
    return document


def _decode_key(node: Any) -> Any:
    if not isinstance(node, dict):
        return node
    if node["type"] == "index":
        return containers.NamedIndex(node["number"], node["name"])
    if node["type"] == "bytes":
        return bytes.fromhex(node["hex"])
    if "values" in node:
        return containers.build(node, list(enumerate(map(_decode_key, node["values"]))), None)
    return values.build(node, None)


def _stored_items(node: Node) -> containers.Items:
    if "values" in node:
        return list(enumerate(node["values"]))
    return [(_decode_key(key), child) for key, child in node["items"]]


def layout(name: str, root: Node) -> dict[str, str]:
    """Describes, by path, the top-level keys and each array whose shape the program's code sets."""
    found = {}
    if "items" in root:
        found = {containers.join(name, key): "a value" for key, _ in _stored_items(root)}
    pending = [(name, root)]
    while pending:
        path, node = pending.pop()
        if is_array(node):
            found[path] = f"{node['dtype']}{node['shape']}"
        elif containers.is_container(node):
            items = _stored_items(node)
            pending += ((containers.join(path, k), v) for k, v in items if isinstance(v, dict))
        elif node["type"] in ("object", "module") and isinstance(node["state"], dict):
            pending.append((path, node["state"]))
    return found


def _find_examples(like: Any) -> Callable[[Any], Any]:
    """Returns a function that gives the program's value for each key of the container `like`."""
    if isinstance(like, ForEachPart):
        return lambda key: like.example
    parts = None if like is None or kind_of(like) else containers.take_apart(like)
    return dict(parts[1] if parts else ()).get


class Decoding:
    """What a restore and steward.load() have in common."""

    verb = "restore"

    def __init__(self) -> None:
        self.blocks: dict[str, Block] = {}  # for the core to fill
        self._planned: dict[str, Finish] = {}

    def plan_whole(self, name: str, node: Node, like: Any) -> Finish:
        finish = self.plan(name, node, like)
        self._planned.clear()  # a reference cycle, which would keep the old arrays alive
        return finish

    def plan(self, path: str, node: Any, like: Any) -> Finish:
        """Does the first pass, and returns the second. `like` is the program's value, if any."""
        if not isinstance(node, dict):
            return lambda: node
        if node["type"] == "same":
            return self._planned[node["as"]]
        finish = self._attempt(path, lambda: self._plan_node(path, node, like))
        self._planned[path] = functools.cache(lambda: self._attempt(path, finish))
        return self._planned[path]

    def _attempt(self, path: str, action: Callable[[], Any]) -> Any:
        try:
            return action()
        except Unsupported as reason:
            raise Error(f"cannot {self.verb} '{path}': {reason}") from None

    def _plan_node(self, path: str, node: Node, like: Any) -> Finish:
        if is_array(node):
            return self.plan_array(path, node, like)
        if containers.is_container(node):
            return self._plan_container(path, node, like)
        if "state" in node:
            return self.plan_object(path, node, like)
        value = self.build_value(node, like)
        return lambda: value

    def _plan_container(self, path: str, node: Node, like: Any) -> Finish:
        stored = _stored_items(node)
        example = _find_examples(like)
        planned = {
            index: self.plan(containers.join(path, key), child, example(key))
            for index, (key, child) in enumerate(stored)
            if isinstance(child, dict)
        }

        def finish() -> Any:
            items = [
                (
                    int(key) if isinstance(key, containers.NamedIndex) else key,
                    planned[i]() if i in planned else child,
                )
                for i, (key, child) in enumerate(stored)
            ]
            return self.build_container(path, node, items, like)

        return finish

    def plan_array(self, path: str, node: Node, like: Any) -> Finish:
        kind = kind_for(node)
        block = self.blocks[path] = kind.allocate(node, like)
        return lambda: kind.build(node, block, like)

    def plan_object(self, path: str, node: Node, like: Any) -> Finish:
        state = self.plan(path, node["state"], None)
        if node["type"] == "generator":
            return lambda: generators.create(node["kind"], state())
        return state

    def build_value(self, node: Node, like: Any) -> Any:
        return values.build(node, like)

    def build_container(self, path: str, node: Node, items: containers.Items, like: Any) -> Any:
        return containers.build(node, items, like)


class Restoration(Decoding):
    """Restores state into a running program.

    What the stored run changed in place is changed in place, so that the program's other references
    see the change. What that run replaced is replaced, so that they do not.
    """

    def __init__(
        self,
        adapters: Adapters,
        originals: dict[str, Any],
        untouched: dict[str, Any],
        in_place: bool = True,
    ) -> None:
        super().__init__()
        self._adapters = adapters
        self._originals = originals
        self._untouched = untouched  # such as frozen arrays, which the core fills by itself
        self._in_place = in_place  # the core may load straight into the program's memory
        self._targets: dict[str, Any] = {}  # the arrays of modules
        self._filled: dict[int, str] = {}
        self.kept: dict[str, Any] = {}

    def _find_original(self, path: str, node: Node) -> Any:
        first_path = path if node.get("kept") is True else node.get("kept", "")
        if first_path in self._originals:
            self.kept[first_path] = self._originals[first_path]
        return self.kept.get(first_path)

    def plan_array(self, path: str, node: Node, like: Any) -> Finish:
        target = self._find_original(path, node)
        if path in self._untouched:
            return lambda: self._untouched[path]
        if target is None and path in self._targets:
            target = self._find_module_target(path, node)
        if target is None:
            return super().plan_array(path, node, like)
        kind = kind_of(target)
        live = kind.describe(target) if kind else {"type": type(target).__name__}
        if kind is None or any(live.get(key) != node[key] for key in ("type", "dtype", "shape")):
            stored, now = _describe_array(node), _describe_array(live)
            raise Unsupported(f"the checkpoint has {stored}, and the program {now}")
        view = kind.view(target) if self._in_place else None
        block = self.blocks[path] = view or kind.allocate(node, target)

        def finish() -> Any:
            if view is None:
                kind.assign(target, block)
            return target

        return finish

    def _find_module_target(self, path: str, node: Node) -> Any:
        """Returns the module's tensor to fill in place, or None if its type or shape differs. A
        module may resize a buffer as it loads it."""
        target = self._targets[path]
        if self._filled.setdefault(id(target), path) != path:
            raise Unsupported(f"it is tied to '{self._filled[id(target)]}' now, and was not before")
        fits = node["type"] == "torch" and list(target.shape) == node["shape"]
        return target if fits and str(target.dtype) == f"torch.{node['dtype']}" else None

    def plan_object(self, path: str, node: Node, like: Any) -> Finish:
        original = self._find_original(path, node)
        if node["type"] == "generator":
            if original is None:
                return super().plan_object(path, node, like)
            return self._plan_generator(path, node, original)
        stateful = self._adapters.find(like if original is None else original)
        if stateful is None or stateful.tag != node["type"]:
            raise Unsupported(f"the program has no {node['type']} there")
        example = stateful.get_example(node)
        if stateful.fills_in_place:
            arrays = ((k, v) for k, v in example.items() if hasattr(v, "requires_grad"))
            self._targets.update((containers.join(path, key), value) for key, value in arrays)
        state = self.plan(path, node["state"], example)

        def finish() -> Any:
            stateful.set(state(), node)
            return stateful.value

        return finish

    def _plan_generator(self, path: str, node: Node, original: Any) -> Finish:
        if generators.kind_of(original) != node["kind"]:
            raise Unsupported(f"the checkpoint has a generator of the kind {node['kind']} there")
        state = self.plan(path, node["state"], None)

        def finish() -> Any:
            generators.set_state(original, state())
            return original

        return finish

    def build_container(self, path: str, node: Node, items: containers.Items, like: Any) -> Any:
        original = self._find_original(path, node)
        if original is None:
            return containers.build(node, items, like)
        parts = containers.take_apart(original)
        if not parts or parts[0]["type"] != node["type"]:
            raise Unsupported(f"it was a {node['type']}, and is now a {type(original).__name__}")
        return containers.refill(original, items)


def _describe_array(node: Node) -> str:
    return f"{node['type']} {node.get('dtype', '')}{node.get('shape', '')}".rstrip()
