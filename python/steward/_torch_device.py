"""The core's device interface, on the streams of a GPU."""

import ctypes
import functools
import weakref
from typing import Any

import torch

from . import _core as core
from ._arrays import Block
from ._callbacks import Arguments, Callbacks, function

# The bytes of each tensor that the core may be reading, by its buffer handle.
_buffers: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def lend(block: Block) -> Block:
    """Turns the block of a contiguous GPU tensor into one that the core can copy, by a handle."""
    tensor = block.owner
    block.owner = tensor.as_strided((tensor.numel(),), (1,)).view(torch.uint8)
    block.address, block.device = id(block.owner), tensor.get_device()
    _buffers[block.address] = block.owner
    return block


def _host_bytes(address: int, size: int) -> Any:
    return torch.frombuffer((ctypes.c_char * size).from_address(address), dtype=torch.uint8)


class _Copier:
    """Copies on its own stream. Whichever stream is current counts as the program's queue."""

    def __init__(self, index: int) -> None:
        self.index = index
        self._stream = torch.cuda.Stream(index)
        self._fences: dict[int, Any] = {}

    def _sides(self, call: Arguments) -> tuple[Any, Any]:
        offset, size = call.number, call.other_number
        return _buffers[call.first][offset : offset + size], _host_bytes(call.second, size)

    def _copy(self, to: Any, source: Any) -> None:
        with torch.cuda.stream(self._stream):
            to.copy_(source, non_blocking=True)

    def copy_out(self, call: Arguments) -> None:
        on_device, on_host = self._sides(call)
        self._copy(on_host, on_device)

    def copy_in(self, call: Arguments) -> None:
        self._copy(*self._sides(call))

    def wait_for_program(self, _: Arguments) -> None:
        self._stream.wait_stream(torch.cuda.current_stream(self.index))

    def make_program_wait(self, _: Arguments) -> None:
        torch.cuda.current_stream(self.index).wait_stream(self._stream)

    def record_fence(self, call: Arguments) -> None:
        event = torch.cuda.Event(blocking=True)
        event.record(self._stream)
        self._fences[id(event)] = event
        ctypes.c_void_p.from_address(call.first).value = id(event)

    def await_fence(self, call: Arguments) -> None:
        self._fences.pop(call.first).synchronize()


def _call_runtime(index: int, name: str, *arguments: int) -> None:
    with torch.cuda.device(index):
        if error := int(getattr(torch.cuda.cudart(), name)(*arguments)):
            _clear_error()
            raise core.Error(f"{name}() failed with the code {error}")


def _clear_error() -> None:
    """Consumes CUDA's last error, which PyTorch would report after the program's next kernel.
    PyTorch has no call that clears it."""
    try:
        torch.empty(1, device="cuda").zero_()
    except RuntimeError:
        return


_CALLS = [field[0] for field in core.Device._fields_[5:]]  # as python/callbacks.c numbers them


class Devices:
    """The GPUs that one loop uses, each as the core's stw_device."""

    def __init__(self, callbacks: Callbacks) -> None:
        self._callbacks = callbacks
        self._opener = callbacks.user(self._open)
        self._structs: dict[int, core.Device] = {}
        self._pins: dict[int, int] = {}  # by address, how many copiers have each pinned

    def find(self, index: int) -> Any:
        """Returns a `stw_device *` for GPU `index`."""
        if index not in self._structs:
            device = self._structs[index] = core.defaults(core.Device, core.lib.stw_device_init)
            device.index, device.queue = index, self._opener
            for name in ["open", "close", *_CALLS]:
                setattr(device, name, function(f"device_{name}"))
        return ctypes.byref(self._structs[index])

    def _open(self, call: Arguments) -> None:
        copier = _Copier(call.number)
        pinning = [functools.partial(each, copier.index) for each in (self._pin, self._unpin)]
        # await_fence comes twice: the writing thread has a handler of its own.
        handlers = [*pinning, *(getattr(copier, name) for name in _CALLS[2:]), copier.await_fence]
        ctypes.c_void_p.from_address(call.first).value = self._callbacks.user(*handlers)

    def _pin(self, index: int, call: Arguments) -> None:
        """One GPU pins the memory for all."""
        portable = 1
        if call.first not in self._pins:
            _call_runtime(index, "cudaHostRegister", call.first, call.number, portable)
        self._pins[call.first] = self._pins.get(call.first, 0) + 1

    def _unpin(self, index: int, call: Arguments) -> None:
        self._pins[call.first] -= 1
        if not self._pins[call.first]:
            del self._pins[call.first]
            _call_runtime(index, "cudaHostUnregister", call.first)
