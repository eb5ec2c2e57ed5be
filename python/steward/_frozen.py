"""Arrays that no step changes. The core tracks each by itself, as a buffer that stays in place."""

import ctypes
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ._arrays import Kind, kind_of
from ._callbacks import Arguments, Callbacks, function
from ._core import Error, dims, lib, text


def find_arrays(value: Any) -> Iterator[Any]:
    """Yields the arrays in `value`, but not a module's buffers, which its forward pass may
    change."""
    if kind := kind_of(value):
        if not kind.is_mutable:
            raise Error("loop.freeze() takes no JAX arrays: leave a constant untracked instead")
        yield value
    elif callable(getattr(value, "parameters", None)):
        yield from value.parameters()
    elif isinstance(value, Iterable) and not isinstance(value, str):
        for part in value.values() if isinstance(value, Mapping) else value:
            yield from find_arrays(part)
    else:
        raise Error(f"loop.freeze() takes modules, tensors and arrays, not {value!r}")


class Frozen:
    def __init__(self, path: str, kind: Kind, value: Any, is_replica: bool) -> None:
        self.value = value
        self._is_replica = is_replica
        self._path = path
        self._kind = kind
        self._identity = kind.identity(value)
        self._view = view = kind.on_device(value) or kind.view(value)  # keeps the memory alive
        self.is_whole_on_host = view is not None and view.box is None and view.device is None

    def register(self, loop: int, callbacks: Callbacks, devices: Any) -> None:
        name = text(self._path)
        block = self._view or self._kind.allocate(self._kind.describe(self.value), self.value)
        shape = len(block.shape), dims(block.shape)
        if self._view:
            track = lib.stw_loop_track_replica if self._is_replica else lib.stw_loop_track
            track(loop, name, block.dtype, block.address, *shape)
            if block.device is not None:
                lib.stw_loop_set_device(loop, name, devices.find(block.device))
        else:
            copiers = function("copy_out"), function("copy_in")
            user = callbacks.user(self._copy_out, self._copy_in)
            lib.stw_loop_track_device(loop, name, block.dtype, *shape, *copiers, user)
        lib.stw_loop_freeze(loop, name)

    def check_is_at(self, value: Any) -> None:
        if self._kind.identity(value) != self._identity:
            raise Error(f"the frozen '{self._path}' has been replaced, or moved")

    def _copy_out(self, call: Arguments) -> None:
        self.check_is_at(self.value)
        block = self._kind.read(self.value)
        ctypes.memmove(call.first, block.address, call.number)

    def _copy_in(self, call: Arguments) -> None:
        block = self._kind.allocate(self._kind.describe(self.value), self.value)
        ctypes.memmove(block.address, call.first, call.number)
        self._kind.assign(self.value, block)
