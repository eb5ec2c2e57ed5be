"""Turns a tracked value into JSON and a list of arrays. _decode.py turns them back."""

from dataclasses import dataclass, field, replace
from typing import Any

from . import _containers as containers
from . import _generators as generators
from . import _values as values
from ._arrays import Kind, Node, Sharing, Unsupported, kind_of
from ._core import Error
from ._stateful import Adapters, Stateful

VALUES = ".values.json"  # the entry that has the JSON
VERSION = 1
_MAX_DEPTH = 100


@dataclass(slots=True)
class Leaf:
    kind: Kind
    value: Any
    sharing: Sharing
    is_weight: bool


@dataclass(frozen=True, slots=True)
class _Scope:
    """The settings that apply to everything inside some value."""

    sharing: Sharing
    sharing_by_id: dict[int, Sharing]
    is_in_object: bool = False  # so its containers are made anew for each save
    is_common: bool = False
    has_weights: bool = True


@dataclass
class InitialState:
    """What the program had before the first restore, as a resume will have it."""

    originals: dict[str, Any] | None = None  # the mutable values; None until first encoded
    trees: dict[str, Any] = field(default_factory=dict)  # JAX's definitions, with static fields


class Encoding:
    """The encoding of one tracked value as it is now. It copies no array."""

    def __init__(
        self,
        name: str,
        value: Any,
        adapters: Adapters,
        sharing: Sharing | None,
        start: InitialState,
    ) -> None:
        """With no `sharing`, the adapters decide."""
        self._adapters = adapters
        self._is_declared = sharing is not None
        self._originals, self._trees = start.originals, start.trees
        self._first_paths = {id(each): path for path, each in (start.originals or {}).items()}
        self._seen: dict[int, tuple[str, Any]] = {}
        self._open: set[int] = set()
        self._paths = {f"{name}/{VALUES}"}
        self.leaves: dict[str, Leaf] = {}
        self.generators: dict[str, Any] = {}
        self.kept: dict[str, Any] = {}  # the originals still in the value, by their first paths
        self.is_shared = sharing is Sharing.REPLICA  # part of it can resume on more or fewer ranks
        self.has_own = False  # part of it cannot
        scope = _Scope(sharing or Sharing.OWN, {}, is_common=self.is_shared)
        self.node = self._encode(name, value, scope)

    def _encode(self, path: str, value: Any, scope: _Scope) -> Any:
        if type(value) in values.PRIMITIVES:
            return value
        if id(value) in self._open:
            raise Error(f"cannot save '{path}': it contains itself")
        if len(self._open) > _MAX_DEPTH:
            raise Error(f"cannot save '{path}': it is nested more than {_MAX_DEPTH} deep")
        if id(value) in self._seen:
            return {"type": "same", "as": self._seen[id(value)][0]}
        self._open.add(id(value))
        try:
            return self._encode_new(path, value, scope)
        except Unsupported as reason:
            raise Error(f"cannot save '{path}': {reason}") from None
        finally:
            self._open.discard(id(value))

    def _encode_new(self, path: str, value: Any, scope: _Scope) -> Node:
        if kind := kind_of(value):
            return self._encode_array(path, value, kind, scope)
        if node := values.describe(value):
            self.has_own |= not scope.is_common
            return node
        if generator := generators.kind_of(value):
            self.generators[path] = value
            inside = replace(scope, is_in_object=True, has_weights=False)
            node = self._identify(path, value, scope, {"type": "generator", "kind": generator})
            return {**node, "state": self._encode(path, generators.get_state(value), inside)}
        if stateful := self._adapters.find(value):
            return self._encode_object(path, stateful, scope)
        if parts := containers.take_apart(value):
            return self._encode_container(path, value, *parts, scope)
        raise Unsupported(
            f"its type is {type(value).__name__}, and Steward uses no pickle. Leave it out, or "
            "give it state_dict() and load_state_dict()"
        )

    def _identify(self, path: str, value: Any, scope: _Scope, node: Node) -> Node:
        """Records the identity of a mutable value, since the program may have other references to
        it. `node["kept"]` says whether it is one of the objects that the program began with."""
        self._seen[id(value)] = path, value
        first_path = path if self._originals is None else self._first_paths.get(id(value))
        if first_path and not scope.is_in_object:
            self.kept[first_path] = value
            node["kept"] = first_path == path or first_path
        return node

    def _encode_array(self, path: str, value: Any, kind: Kind, scope: _Scope) -> Node:
        if path in self._paths:
            raise Unsupported("something else has that name too")
        self._paths.add(path)
        node = kind.describe(value)
        sharing = scope.sharing_by_id.get(id(value), scope.sharing)
        self.leaves[path] = Leaf(kind, value, sharing, scope.has_weights)
        self.is_shared |= "shard_axes" in node
        self.has_own |= not (scope.is_common or "shard_axes" in node)
        return self._identify(path, value, scope, node) if kind.is_mutable else node

    def _encode_object(self, path: str, stateful: Stateful, scope: _Scope) -> Node:
        node = self._identify(path, stateful.value, scope, {"type": stateful.tag})
        if not (scope.is_in_object or "kept" in node):
            raise Unsupported(
                "this object was not there when the loop began, so a resume could not make it. "
                "Keep a copy of its state_dict() there instead"
            )
        stateful.path = stateful.path or path
        state = stateful.get()
        is_own = self._is_declared and scope.sharing is Sharing.OWN
        self.is_shared |= stateful.is_common
        inside = _Scope(
            scope.sharing,
            {} if is_own else stateful.find_sharing(state, scope.sharing),
            is_in_object=True,
            is_common=scope.is_common or stateful.is_common,
            has_weights=scope.has_weights and stateful.has_weights,
        )
        return {**node, **stateful.notes(), "state": self._encode(path, state, inside)}

    def _encode_container(
        self, path: str, value: Any, node: Node, items: containers.Items, scope: _Scope
    ) -> Node:
        if containers.is_mutable(value):
            self._identify(path, value, scope, node)
        elif node["type"] == "tree":
            self._check_tree(path, value, items, scope)
        children = []
        for key, child in items:
            if type(child) in values.PRIMITIVES:
                self.has_own |= not scope.is_common
            elif "class" in node and containers.is_function(child):
                child = {"type": "function", "name": child.__name__}
            else:
                child = self._encode(containers.join(path, key), child, scope)
            children.append(child)
        if containers.is_sequence(node):
            return {**node, "values": children}
        keys = [self._encode_key(path, key) for key, _ in items]
        return {**node, "items": [list(item) for item in zip(keys, children, strict=True)]}

    def _check_tree(self, path: str, tree: Any, items: containers.Items, scope: _Scope) -> None:
        """Refuses a JAX tree that a restore could not reproduce. A restore makes a new tree like
        the initial one, and cannot change the program's own tree."""
        definition = containers.define_tree(tree)
        if self._trees.setdefault(path, definition) != definition:
            raise Unsupported("its class or a static field has changed, which a resume would undo")
        if self._identify(path, tree, scope, {}).get("kept") is not True:
            return
        for key, child in items:
            if kind_of(child) or type(child) in values.PRIMITIVES:
                place = containers.join(path, key)
                first = child if self._originals is None else self._originals.get(place)
                if first is not child and (kind_of(child) or first != child):
                    raise Unsupported(
                        "it has changed in place, and JAX cannot put such a tree back. Track an "
                        "object with state_dict() and load_state_dict() instead"
                    )
                self.kept[place] = child

    def _encode_key(self, path: str, key: Any) -> Any:
        if type(key) in values.PRIMITIVES:
            return key
        if isinstance(key, containers.NamedIndex):
            return {"type": "index", "number": int(key), "name": key.name}
        if type(key) in (tuple, frozenset):
            node, items = containers.take_apart(key)  # type: ignore[misc]
            return {**node, "values": [self._encode_key(path, part) for _, part in items]}
        if type(key) is bytes:
            return {"type": "bytes", "hex": key.hex()}
        if described := values.describe(key):
            return described
        raise Unsupported(f"one of its keys has the type {type(key).__name__}")
