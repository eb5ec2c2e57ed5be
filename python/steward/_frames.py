"""What only the program's stack frames can tell."""

import inspect
import opcode
import sys
from types import FrameType
from typing import Any


def read_variables(frame: FrameType) -> dict[str, Any]:
    variables = frame.f_locals
    copy = dict(variables)
    # Before Python 3.13 that is a snapshot, which the frame keeps, with a whole step's tensors.
    if (
        type(variables) is dict
        and frame.f_code.co_flags & inspect.CO_OPTIMIZED
        and not frame.f_trace
    ):
        variables.clear()
    return copy


def is_leaving_loop() -> bool:
    """For a generator that is being closed: whether a `break` or a `return` does that, and not an
    exception. They drop the iterator by an instruction that cannot raise."""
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
