"""PyTorch's tensors, with the shards of a DTensor."""

import sys
from typing import Any

import torch

from ._arrays import Block, Kind, Node, Shape, Unsupported, axis_order, inverse
from ._core import DTYPES
from ._torch_device import lend

INTEGERS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64, 16: torch.complex128}


def _name(value: Any) -> str:
    return str(value).removeprefix("torch.")


def _find_dtype(name: str) -> Any:
    dtype = getattr(torch, name, None) if isinstance(name, str) else None
    if not isinstance(dtype, torch.dtype):
        raise Unsupported(f"this PyTorch lacks {name}")
    return dtype


def _block_of(tensor: Any) -> Block:
    """A type that the core lacks is stored as integers of its size."""
    dtype = DTYPES.get(_name(tensor.dtype)) or DTYPES[_name(INTEGERS[tensor.element_size()])]
    return Block(tensor, tensor.data_ptr(), tensor.nbytes, dtype, tuple(tensor.shape))


# ---- DTensor ----


def _distributed() -> Any:
    return sys.modules.get("torch.distributed.tensor")


def is_distributed(value: Any) -> bool:
    return isinstance(value, getattr(_distributed(), "DTensor", ()))


def local(tensor: Any) -> Any:
    return tensor.detach().to_local() if is_distributed(tensor) else tensor.detach()


def with_local(tensor: Any, held: Any) -> Any:
    """A tensor that is split as `tensor` is, and has `held` as this rank's part."""
    if not is_distributed(tensor):
        return held
    return _distribute(held, {"shape": tensor.shape}, tensor.device_mesh, _shard_axes(tensor))


def _shard_axes(tensor: Any) -> list[int | None]:
    """For each axis of the mesh, the tensor's axis that it splits, or None for copies."""
    for placement in tensor.placements:
        if type(placement) not in (_distributed().Shard, _distributed().Replicate):
            raise Unsupported(f"its placement {placement!r} is neither Shard nor Replicate")
    return [getattr(placement, "dim", None) for placement in tensor.placements]


def _find_box(whole: Shape, mesh: Any, axes: list[int | None]) -> tuple[Shape, Shape]:
    """This rank's offsets and lengths. Each split is as torch.chunk() makes it."""
    offsets, lengths = [0] * len(whole), list(whole)
    for axis, parts, index in zip(axes, mesh.shape, mesh.get_coordinate(), strict=True):
        if axis is not None:
            chunk = -(-lengths[axis] // parts)
            start = min(index * chunk, lengths[axis])
            offsets[axis] += start
            lengths[axis] = min(chunk, lengths[axis] - start)
    return tuple(offsets), tuple(lengths)


def _as_shard(block: Block, whole: Shape, mesh: Any, axes: list[int | None]) -> Block:
    if all(axis is None for axis in axes):
        return block
    offsets, lengths = _find_box(whole, mesh, axes)
    if block.shape != lengths and (block.size or 0 not in lengths):
        raise Unsupported("its shards are not split as torch.chunk() does")
    block.shape, block.box = lengths, (whole, offsets)
    coordinates = zip(axes, mesh.get_coordinate(), strict=True)
    block.is_duplicate = any(axis is None and index > 0 for axis, index in coordinates)
    return block


def _place(block: Block, value: Any) -> Block:
    if not is_distributed(value):
        return block
    return _as_shard(block, tuple(value.shape), value.device_mesh, _shard_axes(value))


def _axes_to_restore(node: Node, like: Any) -> list[int | None] | None:
    """An optimizer's state is split as its parameter is now, however it was stored."""
    if not is_distributed(like):
        return None
    return _shard_axes(like) if list(like.shape) == node["shape"] else node.get("shard_axes")


def _distribute(tensor: Any, node: Node, mesh: Any, axes: list[int | None]) -> Any:
    api = _distributed()
    placements = [api.Replicate() if axis is None else api.Shard(axis) for axis in axes]
    whole = torch.empty(node["shape"], device="meta")
    return api.DTensor.from_local(
        tensor, mesh, placements, shape=whole.shape, stride=whole.stride()
    )


# ---- Any tensor ----


def _check_is_dense(tensor: Any) -> None:
    if torch.nn.parameter.is_lazy(tensor):
        raise Unsupported("its module is lazy: run it once before the loop")
    if tensor.is_meta:
        raise Unsupported("it is on the meta device, so it has no values")
    if tensor.layout is not torch.strided or tensor.is_quantized or tensor.is_nested:
        raise Unsupported("it is not a dense tensor")
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        raise Unsupported(f"a {type(tensor).__name__} is more than its elements")


def _is_plain(tensor: Any) -> bool:
    return tensor.is_contiguous() and not (tensor.is_conj() or tensor.is_neg())


def lend_loss(loss: Any) -> Block | None:
    """Returns a block for a loss that is one number on a GPU, or else None."""
    if is_distributed(loss) or loss.numel() != 1:
        return None
    return KIND.on_device(loss if loss.dtype is torch.float64 else loss.detach().float())


class _Tensors(Kind):
    def describe(self, value: Any) -> Node:
        node: Node = {"type": "torch"}
        held = value
        if is_distributed(value):
            node["shard_axes"], held = _shard_axes(value), local(value)
        _check_is_dense(held)
        node.update(dtype=_name(value.dtype), shape=list(value.shape))
        if not held.is_cpu:
            node["device"] = held.device.type
        if not held.is_contiguous():
            node["order"] = axis_order(held.stride())
        if value.requires_grad:
            node["requires_grad"] = True
        if isinstance(value, torch.nn.Parameter):
            node["parameter"] = True
        return node

    def view(self, value: Any) -> Block | None:
        held = local(value)
        return _place(_block_of(held), value) if held.is_cpu and _is_plain(held) else None

    def on_device(self, value: Any) -> Block | None:
        if not value.is_cuda:
            return None
        held = local(value)
        return _place(lend(_block_of(held)), value) if _is_plain(held) and held.numel() else None

    def read(self, value: Any) -> Block:
        if block := self.view(value):
            return block
        held = local(value)
        copy = torch.empty(held.shape, dtype=held.dtype, device="cpu").copy_(held)
        return _place(_block_of(copy), value)

    def allocate(self, node: Node, like: Any) -> Block:
        whole, axes = tuple(node["shape"]), _axes_to_restore(node, like)
        shape = _find_box(whole, like.device_mesh, axes)[1] if axes else whole
        block = _block_of(torch.empty(shape, dtype=_find_dtype(node["dtype"]), device="cpu"))
        return _as_shard(block, whole, like.device_mesh, axes) if axes else block

    def build(self, node: Node, block: Block, like: Any) -> Any:
        tensor = block.owner
        if order := node.get("order"):
            tensor = tensor.permute(order).contiguous().permute(inverse(order))
        if "device" in node:
            is_there = isinstance(like, torch.Tensor) and like.device.type == node["device"]
            tensor = tensor.to(like.device if is_there else node["device"])
        if axes := _axes_to_restore(node, like):
            tensor = _distribute(tensor, node, like.device_mesh, axes)
        requires_grad = bool(node.get("requires_grad"))
        if node.get("parameter"):
            return torch.nn.Parameter(tensor, requires_grad)
        return tensor.requires_grad_(requires_grad)

    def assign(self, value: Any, block: Block) -> None:
        if block.size:
            local(value).copy_(block.owner)

    def identity(self, value: Any) -> Any:
        held = local(value)
        return held.device, held.data_ptr(), held.shape, held.stride(), held.dtype


KIND = _Tensors()


def describe_value(value: Any) -> Node | None:
    if isinstance(value, torch.dtype | torch.device):
        return {"type": f"torch.{type(value).__name__}", "text": _name(value)}
    return {"type": "torch.Size", "shape": list(value)} if isinstance(value, torch.Size) else None


def build_value(node: Node) -> Any:
    if node["type"] == "torch.Size":
        return torch.Size(node["shape"])
    return (_find_dtype if node["type"] == "torch.dtype" else torch.device)(node["text"])
