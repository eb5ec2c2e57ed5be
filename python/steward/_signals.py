"""Lets a step finish after a signal: in this process, and in the workers that load its data."""

import ctypes
import importlib
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

from . import _frames as frames
from ._core import LoopOptions, defaults, lib

_STOP_SIGNALS = {
    signal.SIGTERM,
    signal.SIGINT,
    signal.SIGHUP,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGXCPU,
}

_open_loops = 0  # that handle signals
_closing: list[Any] = []  # the two ends of a pipe to the workers
_forking = threading.local()
_is_shielded = False


class Interrupts:
    """Turns SIGINT into a preemption. The core handles only signals that are at their default, and
    Python always installs a handler for SIGINT."""

    def __init__(self) -> None:
        self.was_received = False

    def _on_interrupt(self, number: int, frame: FrameType | None) -> None:
        if self.was_received:
            raise KeyboardInterrupt
        self.was_received = True
        lib.stw_preempt()

    def __enter__(self) -> None:
        global _open_loops
        _open_loops += 1
        _swap_interrupt_handler(signal.default_int_handler, self._on_interrupt)

    def restore_handler(self) -> None:
        """Restores Python's SIGINT handler, once there is no step left to finish."""
        _swap_interrupt_handler(self._on_interrupt, signal.default_int_handler)

    def __exit__(self, *_: object) -> None:
        global _open_loops
        _open_loops -= 1
        _announce_closing()
        self.restore_handler()

    def cancel_preemption(self) -> None:
        """Clears the interrupt after an exception has ended the loop, so that it does not stop a
        notebook's next run. The core keeps the request until a loop has ended with it, so this runs
        an empty loop."""
        if self.was_received and lib.stw_is_preempted():
            options = defaults(LoopOptions, lib.stw_loop_options_init)
            options.logdir = b""
            loop = lib.stw_loop_create(ctypes.byref(options))
            lib.stw_loop_next(loop, None)
            lib.stw_status_free(lib.stw_loop_finish(loop))


def _swap_interrupt_handler(old: Any, new: Any) -> None:
    is_main = threading.current_thread() is threading.main_thread()
    if is_main and signal.getsignal(signal.SIGINT) == old:
        signal.signal(signal.SIGINT, new)


# ---- Workers ----
#
# A terminal or a scheduler signals the workers too, and the death of one fails the step. They
# cannot ignore the signals, since PyTorch installs a handler, and ends them by SIGTERM. So they
# start with the signals blocked, and a thread of each acts on one only once the loop is closed.


def find_closing() -> Any:
    """A connection that becomes readable as the last loop closes, or None if there is none."""
    if _open_loops and not _closing:
        _closing.extend(importlib.import_module("multiprocessing").Pipe(duplex=False))
    return _closing[0] if _closing else None


def _announce_closing() -> None:
    if _closing and not _open_loops:
        with _closing.pop() as writer, _closing.pop():
            writer.send_bytes(b"")


@contextmanager
def blocked_for_workers() -> Iterator[None]:
    before = signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS if _open_loops else ())
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _await_end(closing: Any) -> None:
    signal.sigwait(_STOP_SIGNALS)
    closing.poll(None)
    os._exit(0)


def shield_worker(closing: Any) -> None:
    global _is_shielded
    if not _is_shielded:
        _is_shielded = True
        signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
        threading.Thread(target=_await_end, args=[closing], daemon=True).start()


def _before_fork() -> None:
    """Shields the workers of loaders that loop.batches() does not know, as one for validation."""
    _forking.closing = find_closing() if _open_loops and frames.is_in_module("dataloader") else None
    if _forking.closing:
        _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)


def _after_fork_in_parent() -> None:
    if _forking.closing:
        signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)


def _after_fork_in_child() -> None:
    global _open_loops, _is_shielded
    _open_loops, _is_shielded = 0, False
    _closing.clear()
    if isinstance(getattr(signal.getsignal(signal.SIGINT), "__self__", None), Interrupts):
        signal.signal(signal.SIGINT, signal.default_int_handler)
    if _forking.closing:
        shield_worker(_forking.closing)


os.register_at_fork(
    before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_after_fork_in_child
)
