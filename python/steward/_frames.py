"""Inspects the program's stack frames."""

import inspect
import opcode
import sys
from types import FrameType
from typing import Any


def read_variables(frame: FrameType) -> dict[str, Any]:
    variables = frame.f_locals
    copy = dict(variables)
    # Before Python 3.13, f_locals is a snapshot that the frame keeps. It would keep a whole step's
    # tensors alive.
    if (
        type(variables) is dict
        and frame.f_code.co_flags & inspect.CO_OPTIMIZED
        and not frame.f_trace
    ):
        variables.clear()
    return copy


def is_leaving_loop() -> bool:
    """Whether a generator is being closed by a `break` or a `return`, and not by an exception.
    Those two drop the iterator with an instruction that cannot raise."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        if opcode.opname[frame.f_code.co_code[frame.f_lasti]] in ("POP_TOP", "POP_ITER"):
            return True
        frame = frame.f_back if frame.f_code.co_flags & inspect.CO_GENERATOR else None
    return False


def is_in_module(suffix: str) -> bool:
    frame: FrameType | None = sys._getframe()
    while frame and not str(frame.f_globals.get("__name__")).endswith(suffix):
        frame = frame.f_back
    return frame is not None
