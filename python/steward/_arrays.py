"""What the core needs of an array, whichever library it belongs to."""

import array
import ctypes
import enum
import importlib
import sys
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from ._core import DTYPES, Error

Node = dict[str, Any]  # describes one value in JSON
Shape = tuple[int, ...]


class Unsupported(Exception):
    """Says why a value cannot be saved or restored. A caller that knows the path adds it."""


class Sharing(enum.Enum):
    """How the ranks of a group hold an array that is not a shard."""

    OWN = "add"
    PORTABLE = "add_portable"
    REPLICA = "add_replica"


@dataclass(slots=True)
class Block:
    """Row-major elements that stay in place while `owner` lives."""

    owner: Any
    address: int
    size: int
    dtype: int
    shape: Shape
    box: tuple[Shape, Shape] | None = None  # of a shard: the whole shape, and the offsets
    is_duplicate: bool = False  # another rank writes the same shard
    device: int | None = None  # the GPU that holds them; `address` is then a buffer handle


class Kind:
    """One library's arrays. A node from describe() is all that a checkpoint says about one."""

    is_mutable = True

    def describe(self, value: Any) -> Node:
        """Returns a node with at least "type", "dtype" and "shape"."""
        raise NotImplementedError

    def view(self, value: Any) -> Block | None:
        """The array's own memory, if the core can read and write that."""
        raise NotImplementedError

    def on_device(self, value: Any) -> Block | None:
        """The array's own memory, if it is on a GPU and the core can copy it from there."""
        return None

    def read(self, value: Any) -> Block:
        """The array's own memory, or a copy."""
        raise NotImplementedError

    def allocate(self, node: Node, like: Any) -> Block:
        """Allocates memory for a stored array. `like` is the program's current value, if any."""
        raise NotImplementedError

    def build(self, node: Node, block: Block, like: Any) -> Any:
        """Makes a new array of a block from allocate()."""
        raise NotImplementedError

    def assign(self, value: Any, block: Block) -> None:
        """Copies a block from allocate() into a mutable array."""
        raise NotImplementedError

    def identity(self, value: Any) -> Hashable:
        """Returns a key that is equal for arrays over the same memory."""
        return id(value)


def block_of_bytes(data: bytearray) -> Block:
    address = ctypes.addressof((ctypes.c_char * len(data)).from_buffer(data))
    return Block(data, address, len(data), DTYPES["uint8"], (len(data),))


class _Bytes(Kind):
    """bytes, bytearray and array.array. The length may change, so it is not part of the shape."""

    def describe(self, value: Any) -> Node:
        dtype = value.typecode if isinstance(value, array.array) else type(value).__name__
        return {"type": "buffer", "dtype": dtype, "shape": [], "size": memoryview(value).nbytes}

    def view(self, value: Any) -> Block | None:
        return None

    def read(self, value: Any) -> Block:
        return block_of_bytes(bytearray(value))

    def allocate(self, node: Node, like: Any) -> Block:
        return block_of_bytes(bytearray(node["size"]))

    def build(self, node: Node, block: Block, like: Any) -> Any:
        plain = {"bytes": bytes, "bytearray": bytearray}.get(node["dtype"])
        return plain(block.owner) if plain else array.array(node["dtype"], block.owner)

    def assign(self, value: Any, block: Block) -> None:
        value[:] = self.build(self.describe(value), block, None)


class _FixedBytes(_Bytes):
    is_mutable = False


_BYTES, _FIXED_BYTES = _Bytes(), _FixedBytes()
_ARRAY_CLASSES = {"torch": "Tensor", "numpy": "ndarray", "jax": "Array"}
_kinds: dict[type, Kind | None] = {bytes: _FIXED_BYTES, bytearray: _BYTES, array.array: _BYTES}


def support(library: str) -> Any:
    """Returns Steward's module for a library, or None if the program has not imported it."""
    if library not in sys.modules:
        return None
    return importlib.import_module(f"._{library}", __package__)


def kind_of(value: Any) -> Kind | None:
    cls = type(value)
    if cls not in _kinds:
        _kinds[cls] = None
        for library, name in _ARRAY_CLASSES.items():
            if isinstance(value, getattr(sys.modules.get(library), name, ())):
                _kinds[cls] = support(library).KIND
    return _kinds[cls]


def is_array(node: Node) -> bool:
    return node["type"] == "buffer" or node["type"] in _ARRAY_CLASSES


def require(library: str) -> Any:
    """As support(), but imports the library: the stored run may have imported it mid-run."""
    try:
        importlib.import_module(library)
    except ImportError:
        raise Unsupported(f"it needs {library}, which is not installed") from None
    return support(library)


def kind_for(node: Node) -> Kind:
    return _BYTES if node["type"] == "buffer" else require(node["type"]).KIND


def require_kind(value: Any, what: str) -> Kind:
    kind = kind_of(value)
    if kind is None or isinstance(kind, _Bytes):
        raise Error(f"{what} needs an array or a tensor, not a {type(value).__name__}")
    return kind


def axis_order(strides: Shape) -> list[int]:
    """Orders the axes from the slowest to the fastest. The layout is saved because kernels round
    differently for different layouts."""
    return sorted(range(len(strides)), key=lambda axis: -abs(strides[axis]))


def inverse(order: list[int]) -> list[int]:
    return [order.index(axis) for axis in range(len(order))]
