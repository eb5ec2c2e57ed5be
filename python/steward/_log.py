"""Sends the core's messages to the logger "steward"."""

import atexit
import ctypes
import logging
import re
import sys
from contextlib import suppress

from ._callbacks import Arguments, Callbacks, function
from ._core import in_python_terms, lib

_logger = logging.getLogger("steward")
_LEVELS = {logging.INFO: "", logging.WARNING: "warning: ", logging.ERROR: "error: "}

# Control characters are replaced, so that a name from a file cannot send commands to a terminal.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def log(level: int, message: str) -> None:
    """Logs `message`. If the program has not set logging up, prints it, as a C program would."""
    message = _CONTROLS.sub("?", message)
    if _logger.hasHandlers():
        _logger.log(level, "%s", message)
    elif level >= _logger.level:
        with suppress(OSError, ValueError):  # a lost reader is no reason to stop training
            print(f"steward: {_LEVELS[level]}{message}", file=sys.stderr, flush=True)


def warn(message: str) -> None:
    log(logging.WARNING, message)


def warn_on_first_rank(message: str) -> None:
    """Warns of something that holds for all ranks. In a callback, the core logs only on rank 0."""
    lib.stw_log(list(_LEVELS).index(logging.WARNING), b"%s", message.encode())


def _log_for_core(call: Arguments) -> None:
    log(list(_LEVELS)[call.number], in_python_terms(ctypes.string_at(call.first)))


callbacks = Callbacks()
lib.stw_log_set_handler(function("log"), callbacks.user(_log_for_core))
atexit.register(lib.stw_log_set_handler, None, None)
