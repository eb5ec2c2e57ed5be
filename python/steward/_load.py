"""Reads a checkpoint without a loop."""

import itertools
import sys
from collections.abc import Iterator
from typing import Any

from . import _containers as containers
from . import _log
from ._arrays import Node, Unsupported
from ._callbacks import Arguments, Callbacks, function
from ._core import DTYPES, Error, check, lib, text
from ._decode import Decoding, Finish, read_document
from ._encode import VALUES
from ._options import Path, path_bytes

_FIRST_RANK = "steward/rank-0/"
_DTYPE_NAMES = {number: name for name, number in DTYPES.items()}


class State(dict[str, Any]):
    """What a checkpoint has under each tracked name. `step` is None if it does not say."""

    step: int | None = None


class _Loading(Decoding):
    """Decodes without a program's values as examples. Where it cannot make the stored type, it
    gives the nearest one."""

    verb = "load"

    def plan_array(self, path: str, node: Node, like: Any) -> Finish:
        if node["type"] != "buffer" and node["type"] not in sys.modules:
            node = {**node, "type": "numpy"}
        ignored = "device", "parameter", "requires_grad"
        return super().plan_array(path, {k: v for k, v in node.items() if k not in ignored}, None)

    def plan_object(self, path: str, node: Node, like: Any) -> Finish:
        if (
            node["type"] == "generator"
            and node["kind"].startswith("torch.")
            and "torch" not in sys.modules
        ):
            return self.plan(path, node["state"], None)
        return super().plan_object(path, node, like)

    def build_value(self, node: Node, like: Any) -> Any:
        if node["type"].startswith("torch.") and "torch" not in sys.modules:
            return node.get("text", node.get("shape"))
        try:
            return super().build_value(node, like)
        except Unsupported:
            if node["type"] not in ("enum", "function"):
                raise
            return node.get("member")

    def build_container(self, path: str, node: Node, items: containers.Items, like: Any) -> Any:
        try:
            return super().build_container(path, node, items, like)
        except Unsupported:
            return dict(items)


def _list_entries(bundle: int) -> Iterator[tuple[str, Node]]:
    for index in itertools.count():
        entry = lib.stw_bundle_entry(bundle, index)
        if not entry:
            return
        info = entry.contents
        dtype, shape = _DTYPE_NAMES.get(info.dtype), info.dims[: info.rank]
        node = {"type": "torch" if dtype == "bfloat16" else "numpy", "dtype": dtype, "shape": shape}
        yield info.name.decode(errors="surrogateescape"), node


def _read(bundle: int, names: tuple[str, ...]) -> dict[str, Any]:
    entries = dict(_list_entries(bundle))
    stored_as = {name.removeprefix(_FIRST_RANK): name for name in entries}
    stored_as = {k: v for k, v in stored_as.items() if not k.startswith("steward/")}
    nodes = {}
    for name, stored in stored_as.items():
        if name.endswith(f"/{VALUES}"):
            document = read_document(
                bundle, stored.removesuffix(f"/{VALUES}"), entries[stored]["shape"][0]
            )
            nodes[name.removesuffix(f"/{VALUES}")] = document["value"]
    if not nodes:  # another language wrote it
        nodes = {k: entries[v] for k, v in stored_as.items() if entries[v]["dtype"]}
    if lacking := [name for name in names if name not in nodes]:
        raise Error(f"it lacks '{lacking[0]}', and has {', '.join(list(nodes)[:20])}")
    loading = _Loading()
    planned = {name: loading.plan_whole(name, nodes[name], None) for name in names or nodes}
    for path, block in loading.blocks.items():
        entry = text(stored_as.get(path, path))
        check(lib.stw_bundle_read_into(bundle, entry, block.address, block.size))
    return {name: finish() for name, finish in planned.items()}


def load(path: Path, *names: str, best: bool = False) -> State:
    """Reads and verifies the latest or the `best` checkpoint of a run, which may be live.

    `path` may also be one checkpoint, or safetensors. With `names`, it reads only those. An object
    comes as its state_dict(), and tensors are on the CPU. Thread-safe.
    """
    state = State()

    def read(call: Arguments) -> None:
        state.update(_read(call.first, names))
        state.step = call.number if call.number >= 0 else None

    callbacks = Callbacks()
    status = lib.stw_load_with(path_bytes(path), best, function("read"), callbacks.user(read))
    if callbacks.raised or _log.callbacks.raised:
        lib.stw_status_free(status)
        callbacks.raise_pending()
        _log.callbacks.raise_pending()
    check(status)
    return state
