"""The loop, as a program sees it."""

import ctypes
import logging
import math
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from types import TracebackType
from typing import Any, TypeVar

from . import _core as core
from . import _frames as frames
from . import _log
from . import _summaries as summaries
from ._arrays import Block, Sharing, support
from ._batches import Batch, Batches
from ._callbacks import Callbacks, function
from ._core import Error, lib, text
from ._frozen import find_arrays
from ._group import Group, find_ranks
from ._options import Path, WarmStart, make_options
from ._signals import Interrupts
from ._state import LoopState

_Restorer = TypeVar("_Restorer", bound=Callable[[int, bool], object])
_EXCEPTION_MESSAGE = "the program raised an exception"

_next, _loss = lib.stw_loop_next, lib.stw_loop_loss


class Preempted(SystemExit):
    """The run has saved and stopped early, as after a signal. Run it again to go on."""

    def __init__(self) -> None:
        super().__init__(75)


def preempt() -> None:
    """Makes each loop of this process finish its step, save and raise Preempted. Thread-safe."""
    lib.stw_preempt()


class Loop:
    """Supervises a training loop. Use it in a `with`, on one thread, and iterate over it.

    Iterating yields the number of completed steps, and restores the tracked state before the first
    step. `logdir` is the run directory, or None for none. An option that is None has the default of
    the field of that name in <steward/loop.h> or <steward/safety.h>.
    """

    def __init__(
        self,
        logdir: Path | None,
        *,
        last_step: int | None = None,
        save_steps: int | None = None,
        save_secs: float | None = None,
        keep: int | None = None,
        keep_every_hours: float | None = None,
        snapshot_limit: int | None = None,
        overlap: bool = False,
        best_metric: str | None = None,
        higher_is_better: bool | None = None,
        keep_best: int | None = None,
        patience: int | None = None,
        evaluates_first: bool | None = None,
        summary_steps: int | None = None,
        progress_secs: float | None = None,
        check_nan: bool | None = None,
        max_rollbacks: int | None = None,
        watchdog_secs: float | None = None,
        handle_signals: bool | None = None,
        stop_grace_secs: float | None = None,
        save_retry_secs: float | None = None,
        time_limit_secs: float | None = None,
        warm_start: WarmStart | Path | None = None,
        on_rollback: Callable[[int, int], object] | None = None,
        on_hang: Callable[[int], object] | None = None,
        group: Any = True,
    ) -> None:
        self._options = make_options(dict(locals()))
        self._callbacks = Callbacks()
        self._set_safety_callbacks(on_rollback, on_hang)
        self._wanted_group = group
        self._group: Group | None = None
        self._interrupts = Interrupts()
        self._state = LoopState()
        self._handle: int | None = None
        self._cleanup: ExitStack | None = None
        self._step = ctypes.c_int64()
        self._step_address = ctypes.addressof(self._step)
        self._steps_begun = 0  # up to 2
        self._is_stopping = False
        self._tags: set[str] | None = None  # scalar tags, if this launch has seen the whole run
        self._raised_code = 0  # the code of the status that has already been raised
        self._pending = self._state.lent, self._callbacks.raised, _log.callbacks.raised

    def _set_safety_callbacks(self, on_rollback: Any, on_hang: Any) -> None:
        safety = self._options.safety.contents
        safety.on_rollback = function("rollback") if on_rollback else None
        safety.on_hang = function("hang") if on_hang else None
        safety.user = self._callbacks.user(
            lambda call: on_rollback(call.number, call.other_number),
            lambda call: on_hang(call.number),
        )

    # ---- Opening and closing ----

    def __enter__(self) -> "Loop":
        """Locks the run directory. All ranks of a group do this together."""
        if self._cleanup is not None:
            raise Error("a Loop can be used once: make another to resume")
        with ExitStack() as cleanup:
            cleanup.callback(self._callbacks.release)
            cleanup.callback(self._state.close)
            self._join_group(cleanup)
            if self._options.safety.contents.handle_signals:
                cleanup.enter_context(self._interrupts)
            self._handle = lib.stw_loop_create(ctypes.byref(self._options))
            if not self._handle or (lib.stw_loop_status(self._handle) and not self._group):
                self._finish()
            self._cleanup = cleanup.pop_all()
        return self

    def _join_group(self, cleanup: ExitStack) -> None:
        if len(ranks := find_ranks(self._wanted_group)) > 1:
            self._group = Group(ranks, self._callbacks)
            cleanup.callback(self._group.close)
            self._options.group = ctypes.pointer(self._group.struct)
        elif self._wanted_group is not True:  # so that the core does not warn of a lost group
            self._options.group = ctypes.pointer(core.defaults(core.Group, lib.stw_group_init))

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        """Waits for the disk. After an exception, the current step is not saved."""
        assert self._cleanup is not None
        with self._cleanup:
            if error is not None and not self._raised_code:
                self._finish_after_exception()
            else:
                self._finish()
            if error is not None:
                self._interrupts.cancel_preemption()

    def _finish(self) -> None:
        self.before_update()
        handle, self._handle = self._handle, None
        status = lib.stw_loop_finish(handle)
        try:
            self._raise_result(status)
        finally:
            lib.stw_status_free(status)
        metric = (self._options.best_metric or b"loss").decode(errors="surrogateescape")
        if not status and self._tags and metric not in self._tags:
            tags = ", ".join(sorted(self._tags)[:20])
            _log.warn(f"there is no best checkpoint: no scalar was '{metric}'. They were {tags}")

    def _finish_after_exception(self) -> None:
        """Abandons the step and finishes. The program's exception propagates unchanged, so any
        other failure is only logged."""
        if self._group:
            self._group.leave()
        self.before_update()
        handle, self._handle = self._handle, None
        lib.stw_loop_fail(handle, lib.stw_status_create(core.CANCELLED, text(_EXCEPTION_MESSAGE)))
        status = lib.stw_loop_finish(handle)
        if (
            status
            and _EXCEPTION_MESSAGE not in (message := str(core.to_error(status)))
            and not self._group
        ):
            _log.log(logging.ERROR, message)
        lib.stw_status_free(status)

    def _raise_result(self, status: int | None) -> None:
        """Raises the run's result as Error or Preempted, but only once. Does not free `status`."""
        error = core.to_error(status) if status else None
        if error is None or error.code == self._raised_code:
            return self._after_callbacks()
        self._raised_code = error.code
        self._after_callbacks()
        if error.code != core.PREEMPTED:
            raise error
        cause = "SIGINT" if self._interrupts.was_received else "steward.preempt()"
        if not (self._group and self._group.struct.rank):
            _log.log(logging.INFO, str(error).replace("steward.preempt()", cause))
        raise Preempted

    def _after_callbacks(self) -> None:
        """After a call of the core that may have run callbacks: releases the buffers that were lent
        to the core, and raises any exception from a callback."""
        self._state.lent.clear()
        self._callbacks.raise_pending()
        _log.callbacks.raise_pending()

    def _open(self) -> int:
        if self._handle is None:
            raise Error("use the loop inside `with steward.Loop(...) as loop:`")
        return self._handle

    # ---- State ----

    def _setup(self, method: str) -> LoopState:
        if self._steps_begun:
            raise Error(f"call loop.{method}() before the first step, which restores the state")
        return self._state

    def _track(self, method: str, values: dict[str, Any], sharing: Sharing | None) -> None:
        for name, value in values.items():
            self._setup(method).track(name, value, sharing).caller = sys._getframe(2)

    def track(self, /, **values: Any) -> None:
        """Saves and restores each value under its name, and reads it anew for each save."""
        self._track("track", values, None)

    def track_replicas(self, /, **values: Any) -> None:
        """As track(), for values that are equal on all ranks. They are stored once, and
        compared."""
        self._track("track_replicas", values, Sharing.REPLICA)

    def track_own(self, /, **values: Any) -> None:
        """As track(), for a DDP model, or its optimizer, that is meant to differ among the
        ranks."""
        self._track("track_own", values, Sharing.OWN)

    def batches(self, loader: Iterable[Batch], name: str = "batches") -> Batches[Batch]:
        """Goes through `loader` epoch after epoch, and tracks the position under `name`."""
        return self._setup("batches").track_batches(name, loader)

    def freeze(self, *values: Any) -> None:
        """Promises that no step changes these tracked arrays, or the parameters of these modules.
        Checkpoints then share one copy."""
        self._setup("freeze").frozen.extend(find_arrays(values))

    def optional(self, name: str, init: Callable[[], object] | None = None) -> None:
        """Lets a checkpoint lack what is tracked as `name`. `init()` is then called to set it, once
        the rest is restored, and also in a new run."""
        tracked = self._setup("optional").tracked.get(name)
        if tracked is None:
            raise Error(f"cannot mark '{name}' as optional: track it first")
        tracked.is_optional, tracked.init = True, init

    def drop(self, name: str) -> None:
        """Lets a resume discard what an earlier launch tracked as `name`."""
        self._setup("drop")
        for pattern in (name, f"{name}/*", f"steward/generators/of {name}/*"):
            lib.stw_loop_drop(self._open(), text(pattern))

    def on_restore(self, callback: _Restorer) -> _Restorer:
        """Calls `callback(step, is_new_run)` each time that the tracked state has been set."""
        self._setup("on_restore").on_restore.append(callback)
        return callback

    # ---- Steps ----

    def __iter__(self) -> Iterator[int]:
        try:
            while True:
                try:
                    step = self.__next__()
                except StopIteration:
                    return
                yield step
        except GeneratorExit:
            # The code after a `break` may change the state, as by loading the best weights.
            if self._is_stopping and self._handle and frames.is_leaving_loop():
                self._interrupts.restore_handler()
                self.before_update()
                _next(self._handle, self._step_address)
                self._state.end_overlap()
                self._state.lent.clear()
            raise

    def __next__(self) -> int:
        """Ends the previous step, and returns the number of completed steps. A rollback lowers
        it."""
        if self._steps_begun < 2:
            return self._next_at_start()
        if overlap := self._state.overlap:
            overlap.end_step()
        if not _next(self._handle, self._step_address):
            self._end()
        if overlap:
            overlap.is_ranking = self._options.best_metric == b"loss"
        if any(self._pending):
            self._after_callbacks()
        return self._step.value

    def _next_at_start(self) -> int:
        handle = self._open()
        self._steps_begun += 1
        if self._steps_begun == 2:
            self._state.after_first_step()
            return next(self)
        group_size = self._group.struct.size if self._group else 1
        self._state.start(handle, self._callbacks, group_size, self._options)
        if not _next(handle, self._step_address):
            self._steps_begun = 2
            self._end()
        self._after_callbacks()
        self._state.before_first_step()
        self._tags = {"loss"} if self.step == 0 else None
        return self._step.value

    def _end(self) -> None:
        self._state.end_overlap()
        self._interrupts.restore_handler()
        self._raise_result(lib.stw_loop_status(self._open()))
        raise StopIteration

    @property
    def step(self) -> int:
        """The number of steps that are done, once the first has begun."""
        return self._step.value

    def before_update(self) -> None:
        """With `overlap`, waits until a save has copied the state. Call it if a step changes an
        optimizer's parameters or state before the optimizer's step()."""
        if self._state.overlap and self._handle:
            self._state.overlap.before_update()

    def save(self) -> None:
        """Asks for a checkpoint after the current step."""
        lib.stw_loop_save(self._open())

    def stop(self) -> None:
        """Makes the current step the last, and finishes the run. Call it before a `break`."""
        self._is_stopping = True
        lib.stw_loop_stop(self._open())

    def stop_before_step(self) -> None:
        """Finishes the run without the current step, which must have changed nothing."""
        self._is_stopping = True
        lib.stw_loop_fail(self._open(), lib.stw_status_create(core.OUT_OF_RANGE, b"no more input"))

    # ---- Values for TensorBoard ----

    def loss(self, loss: Any) -> None:
        """Checks the step's loss for NaN and infinity, shows it, and logs it as "loss". A loss on a
        GPU is read a step later, or before a save."""
        if type(loss) is float:
            _loss(self._handle or self._open(), loss)
        elif block := self._lend_loss(loss):
            device = self._state.devices.find(block.device)
            lib.stw_loop_loss_on_device(self._open(), block.dtype, block.address, device)
        else:
            _loss(self._handle or self._open(), summaries.number(loss))

    def _lend_loss(self, loss: Any) -> Block | None:
        is_on_gpu = self._state.devices and getattr(loss, "is_cuda", False)
        return support("torch").lend_loss(loss) if is_on_gpu else None

    def scalar(self, tag: str, value: Any) -> None:
        """Logs a point of the curve `tag`. A value of `best_metric` also causes a checkpoint, and
        counts for `patience`."""
        if self._state.overlap and text(tag) == self._options.best_metric:
            self._state.overlap.is_ranking = True
            self._state.overlap.discard_if_changed()  # with `evaluates_first`, the copy ends here
        lib.stw_loop_scalar(self._open(), text(tag), summaries.number(value))
        if self._tags and tag not in self._tags:
            self._tags.add(tag)
            summaries.warn_if_misspelt(tag, self._options.best_metric)
        self._after_callbacks()

    def histogram(self, tag: str, values: Any) -> None:
        """Logs the histogram of an array or a tensor."""
        block = summaries.elements(tag, values)
        lib.stw_loop_histogram(
            self._open(), text(tag), block.dtype, block.address, math.prod(block.shape)
        )

    def image(self, tag: str, image: Any) -> None:
        """Logs an image, with its channels first, last or absent, as uint8 or from 0 to 1."""
        block, *shape = summaries.pixels(tag, image)
        lib.stw_loop_image(self._open(), text(tag), block.dtype, block.address, *shape)

    def text(self, tag: str, markdown: str) -> None:
        """Logs text, which TensorBoard shows as Markdown."""
        lib.stw_loop_text(self._open(), core.text(tag), markdown.encode(errors="replace"))

    def hparams(self, values: Any, fixed: str | Iterable[str] = ()) -> None:
        """Stores hyperparameters, from a mapping or an object's attributes. A resume warns of each
        one that has changed, and fails if that one is named in `fixed`."""
        hparams = summaries.hparams(values)
        lib.stw_loop_hparams(self._open(), hparams, len(hparams))
        for name in [fixed] if isinstance(fixed, str) else fixed:
            lib.stw_loop_fix_hparam(self._open(), text(name))
