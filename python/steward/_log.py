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

# A name from a file must not give commands to a terminal.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def log(level: int, message: str) -> None:
    """A program that has not set logging up still sees the progress, as a C program does."""
    message = _CONTROLS.sub("?", message)
    if _logger.hasHandlers():
        _logger.log(level, "%s", message)
    elif level >= _logger.level:
        with suppress(OSError, ValueError):  # a lost reader is no reason to stop training
            print(f"steward: {_LEVELS[level]}{message}", file=sys.stderr, flush=True)


def warn(message: str) -> None:
    log(logging.WARNING, message)


def warn_once(message: str) -> None:
    """Of what holds for all ranks. In a callback, the core lets only rank 0 speak."""
    lib.stw_log(list(_LEVELS).index(logging.WARNING), b"%s", message.encode())


def _log_for_core(call: Arguments) -> None:
    log(list(_LEVELS)[call.number], in_python_terms(ctypes.string_at(call.first)))


callbacks = Callbacks()
lib.stw_log_set_handler(function("log"), callbacks.user(_log_for_core))
atexit.register(lib.stw_log_set_handler, None, None)
