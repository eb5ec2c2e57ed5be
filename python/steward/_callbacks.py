"""Calls from the core into Python. python/callbacks.c is the other side."""

import ctypes
from collections.abc import Callable, Generator
from ctypes import c_bool, c_int64, c_void_p
from typing import Any

from ._core import CANCELLED, Error, lib


class Arguments(ctypes.Structure):
    _fields_ = [
        ("first", c_void_p),
        ("second", c_void_p),
        ("number", c_int64),
        ("other_number", c_int64),
        ("result", c_void_p),
        ("has_returned", c_bool),
    ]


Handler = Callable[[Arguments], object]
_FUNCTION = ctypes.CFUNCTYPE(None, ctypes.POINTER(Arguments))


def _serve(handler: Handler, raised: list[BaseException]) -> Generator[None, Any, None]:
    """Calls `handler` for each value that is sent.

    An Error is returned to the core as a status, and the core may recover from it. Any other
    exception is appended to `raised`, to be raised to the program once the core has returned.
    """
    while True:
        try:
            call = (yield).contents
            try:
                handler(call)
            except Error as error:
                call.result = _to_status(error.code, str(error))
            except Exception as error:
                raised.append(error)
                call.result = _to_status(CANCELLED, f"{type(error).__name__}: {error}")
            call.has_returned = True
        except GeneratorExit:
            return
        except BaseException as error:
            raised.append(error)


def _to_status(code: int, message: str) -> int:
    status: int = lib.stw_status_create(code, message.encode(errors="replace"))
    return status


class Callbacks:
    """Keeps the callbacks of one user of the core alive."""

    def __init__(self) -> None:
        self.raised: list[BaseException] = []  # held until the core has returned
        self._alive: list[object] = []

    def raise_pending(self) -> None:
        if self.raised:
            first = self.raised[0]
            self.raised.clear()
            raise first

    def release(self) -> None:
        """Frees the callbacks. Call it once the core can make no more calls."""
        self._alive.clear()

    def user(self, *handlers: Handler) -> int:
        """Returns the `user` pointer through which a function of callbacks.c calls `handlers`."""
        servers = [_serve(handler, self.raised) for handler in handlers]
        for server in servers:
            next(server)
        table = (_FUNCTION * len(servers))(*(_FUNCTION(server.send) for server in servers))
        self._alive.append(table)
        return ctypes.addressof(table)


def function(name: str) -> int | None:
    """The address of a function of callbacks.c."""
    return ctypes.cast(getattr(lib, f"stw_python_{name}"), c_void_p).value
