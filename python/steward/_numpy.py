"""NumPy's arrays, scalars and generators."""

import sys
from typing import Any

import numpy as np

from ._arrays import Block, Kind, Node, Unsupported, axis_order, inverse
from ._core import DTYPES


def describe_dtype(dtype: Any) -> Any:
    if dtype.hasobject:
        raise Unsupported("an array of Python objects would need pickle")
    is_named = dtype.name in DTYPES or dtype.type.__module__ == "ml_dtypes"
    return dtype.name if is_named and dtype.isnative else np.lib.format.dtype_to_descr(dtype)


def _as_tuples(fields: Any) -> Any:
    if isinstance(fields, str):
        return fields
    return [(name, _as_tuples(inner), *map(tuple, shape)) for name, inner, *shape in fields]


def find_dtype(described: Any) -> Any:
    extra = getattr(sys.modules.get("ml_dtypes"), str(described), None)
    try:
        dtype = np.dtype(extra) if extra else np.lib.format.descr_to_dtype(_as_tuples(described))
    except TypeError:
        raise Unsupported(f"NumPy lacks {described}: import torch, jax or ml_dtypes") from None
    if dtype.hasobject:
        raise Unsupported("it holds Python objects")
    return dtype


def block_of(value: Any) -> Block:
    """A type that the core lacks is stored as bytes, along one more axis."""
    dtype, shape = DTYPES.get(value.dtype.name) if value.dtype.isnative else None, value.shape
    if dtype is None:
        dtype, shape = DTYPES["uint8"], (*shape, value.itemsize)
    return Block(value, value.ctypes.data, value.nbytes, dtype, shape)


class _Arrays(Kind):
    def describe(self, value: Any) -> Node:
        if type(value) not in (np.ndarray, np.memmap):
            raise Unsupported(f"a {type(value).__name__} is more than its elements")
        node = {"type": "numpy", "dtype": describe_dtype(value.dtype), "shape": list(value.shape)}
        if not value.flags.c_contiguous:
            node["order"] = axis_order(value.strides)
        return node

    def view(self, value: Any) -> Block | None:
        return block_of(value) if value.flags.c_contiguous and value.flags.writeable else None

    def read(self, value: Any) -> Block:
        return block_of(np.asarray(value, order="C"))

    def allocate(self, node: Node, like: Any) -> Block:
        return block_of(np.empty(node["shape"], find_dtype(node["dtype"])))

    def build(self, node: Node, block: Block, like: Any) -> Any:
        order = node.get("order")
        return (
            block.owner.transpose(order).copy().transpose(inverse(order)) if order else block.owner
        )

    def assign(self, value: Any, block: Block) -> None:
        if value.flags.writeable:
            value[...] = block.owner
        elif value.tobytes() != block.owner.tobytes():
            raise Unsupported("it is read-only, and the checkpoint has other values")

    def identity(self, value: Any) -> Any:
        return value.ctypes.data, value.shape, value.strides, value.dtype


KIND = _Arrays()


def describe_value(value: Any) -> Node | None:
    if isinstance(value, np.generic):
        dtype = describe_dtype(value.dtype)
        return {"type": "numpy.generic", "dtype": dtype, "hex": value.tobytes().hex()}
    if isinstance(value, np.dtype):
        return {"type": "numpy.dtype", "dtype": describe_dtype(value)}
    return None


def build_value(node: Node) -> Any:
    dtype = find_dtype(node["dtype"])
    if node["type"] == "numpy.dtype":
        return dtype
    return (
        np.frombuffer(bytearray.fromhex(node["hex"]), dtype)[0] if dtype.itemsize else dtype.type()
    )
