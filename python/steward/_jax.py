"""JAX's arrays, keys and trees."""

from typing import Any

import jax
import numpy as np

from ._arrays import Block, Kind, Node, Unsupported
from ._numpy import block_of, find_dtype

_WEAK_TYPES = {"f": float, "i": int, "c": complex}


def _is_key(value: Any) -> bool:
    return bool(jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key))


def _data(value: Any) -> Any:
    return jax.random.key_data(value) if _is_key(value) else value


class _Arrays(Kind):
    is_mutable = False

    def describe(self, value: Any) -> Node:
        if value.is_deleted():
            raise Unsupported("it was donated: assign each step's results to what is tracked")
        if not value.is_fully_addressable:
            raise Unsupported("it is spread over several processes")
        data = _data(value)
        node = {"type": "jax", "dtype": data.dtype.name, "shape": list(data.shape)}
        if _is_key(value):
            node["key"] = str(jax.random.key_impl(value))
        elif value.weak_type:
            node["weak"] = True
        return node

    def view(self, value: Any) -> Block | None:
        return None

    def read(self, value: Any) -> Block:
        # np.asarray() makes the array cache its host copy. On a CPU that copy is a view, which
        # prevents buffer donation.
        data = _data(value)
        if len(data.devices()) == 1 and data.device.platform == "cpu" and data.dtype.kind in "fiu":
            return block_of(np.asarray(np.from_dlpack(data), order="C"))
        return block_of(np.asarray(data, order="C"))

    def allocate(self, node: Node, like: Any) -> Block:
        """Allocates aligned memory, which JAX on a CPU uses without a copy."""
        dtype = find_dtype(node["dtype"])
        if jax.dtypes.canonicalize_dtype(dtype) != dtype:
            raise Unsupported(f"it is {dtype}, so it needs jax_enable_x64")
        size, alignment = int(np.prod(node["shape"])) * dtype.itemsize, 64
        room = np.empty(size + alignment, np.uint8)
        start = -room.ctypes.data % alignment
        return block_of(room[start : start + size].view(dtype).reshape(node["shape"]))

    def build(self, node: Node, block: Block, like: Any) -> Any:
        is_placed = isinstance(like, jax.Array) and like.committed
        sharding = like.sharding if is_placed and _data(like).shape == block.owner.shape else None
        if "key" in node:
            return jax.device_put(jax.random.wrap_key_data(block.owner, impl=node["key"]), sharding)
        value = jax.device_put(block.owner, sharding)
        if node.get("weak"):  # it takes the other operand's type, as a Python number does
            return jax.numpy.full(value.shape, _WEAK_TYPES[value.dtype.kind]()).at[...].set(value)
        return value


KIND = _Arrays()


def _key_text(key: Any) -> str:
    return str(next((getattr(key, n) for n in ("name", "key", "idx") if hasattr(key, n)), key))


def flatten_node(value: Any) -> tuple[dict[str, Any], Any] | None:
    """The children and the definition of a class that is registered with JAX, or None."""
    if jax.tree_util.all_leaves([value]):
        return None
    calls = iter([False])
    children, definition = jax.tree_util.tree_flatten_with_path(value, lambda _: next(calls, True))
    return {_key_text(path[0]): child for path, child in children}, definition
