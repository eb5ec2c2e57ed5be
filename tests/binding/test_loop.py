"""The loop's methods and options, with NumPy."""

import ctypes
import itertools
import logging
import operator
import os
import signal
import subprocess
import traceback
from pathlib import Path

import numpy as np
import pytest
import steward
from safetensors.numpy import load_file, save_file
from steward import _core
from support.kills import saved_step
from support.loops import run
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

ROOT = Path(__file__).resolve().parents[2]


def count(logdir, last_step, w=None, **options):
    w = np.zeros(1) if w is None else w
    run(logdir, last_step, lambda: w.__iadd__(1), options, w=w)
    return w


def test_the_structs_are_those_of_the_headers(tmp_path):
    structs = {"tensor_info": _core.TensorInfo, "hparam": _core.Hparam, "group": _core.Group}
    structs |= {"safety": _core.Safety, "warm_start": _core.WarmStart}
    structs |= {"loop_options": _core.LoopOptions}
    checks = [f"STW_{name.upper()} == {number}" for name, number in _core.DTYPES.items()]
    for name, struct in structs.items():
        checks.append(f"sizeof(stw_{name}) == {ctypes.sizeof(struct)}")
        for field, _ in struct._fields_:
            checks.append(f"offsetof(stw_{name}, {field}) == {getattr(struct, field).offset}")
    source = "#include <steward/steward.h>\n" + "".join(f'_Static_assert({c}, "");' for c in checks)
    command = ["cc", f"-I{ROOT}/include", "-fsyntax-only", "-xc", "-"]
    assert subprocess.run(command, input=source, text=True).returncode == 0


@pytest.mark.parametrize(
    "options", [{"last_step": 1.5}, {"keep": 2**32}, {"check_nan": "no"}, {"best_metric": 1}]
)
def test_an_option_of_the_wrong_kind_is_refused(options):
    with pytest.raises((TypeError, ValueError)):
        steward.Loop("run", **options)


def test_misuse_is_named(tmp_path):
    with pytest.raises(steward.Error, match="inside `with"):
        next(steward.Loop(tmp_path))
    with steward.Loop(tmp_path, last_step=1) as loop:
        with pytest.raises(steward.Error, match="another|in use|locked"), steward.Loop(tmp_path):
            pass
        for _ in loop:
            with pytest.raises(steward.Error, match="before the first step"):
                loop.track(w=np.zeros(1))
    for late in (lambda: loop.loss(1), lambda: next(loop), loop.__enter__):
        with pytest.raises(steward.Error):
            late()


# ---- Leaving ----


def test_an_exception_keeps_its_traceback_and_saves_no_half_step(tmp_path):
    w = np.zeros(1)

    def step_that_fails():
        w[0] += 1
        return 1 / (3 - int(w[0]))

    with pytest.raises(ZeroDivisionError) as caught:
        run(tmp_path, 9, step_that_fails, {"save_steps": 1}, w=w)
    assert traceback.extract_tb(caught.tb)[-1].name == "step_that_fails"
    assert caught.value.__context__ is None
    assert steward.load(tmp_path)["w"] == 2


def test_an_exception_in_state_dict_is_the_programs_own(tmp_path):
    class Fragile:
        steps = 0

        def state_dict(self):
            return {"inverse": 1 / (3 - self.steps)}

        def load_state_dict(self, state): ...

    fragile = Fragile()
    with pytest.raises(ZeroDivisionError):
        run(tmp_path, 3, lambda: setattr(fragile, "steps", fragile.steps + 1), f=fragile)


def test_a_handler_that_raises_as_a_callback_begins_is_not_lost(tmp_path):
    """The signal is pending when the core calls back, since C has sent it just before."""

    def fail(*_):
        raise TimeoutError

    before = signal.signal(signal.SIGALRM, fail)
    try:
        with (
            pytest.raises(TimeoutError),
            steward.Loop(tmp_path, last_step=1, progress_secs=0) as loop,
        ):
            next(loop)
            calls = [(ctypes.CDLL(None)["raise"], signal.SIGALRM)]
            calls += [(_core.lib.stw_loop_next, loop._handle, None)]
            list(itertools.starmap(operator.call, calls))  # with no bytecode in between
            held_back = list(loop._callbacks.raised)
            next(loop)
    finally:
        signal.signal(signal.SIGALRM, before)
    assert len(held_back) == 1


def test_a_bare_break_is_an_error_that_names_the_method(tmp_path):
    with pytest.raises(steward.Error, match=r"loop\.stop\(\)"), steward.Loop(tmp_path) as loop:
        next(loop)


@pytest.mark.parametrize(("method", "last"), [("stop", 3), ("stop_before_step", 2)])
def test_a_stopped_run_stays_finished(tmp_path, method, last):
    with steward.Loop(tmp_path) as loop:
        for step in loop:
            if step == 2:
                getattr(loop, method)()
                break
    assert (saved_step(tmp_path), run(tmp_path, None)) == (last, [])


@pytest.mark.parametrize("wrap", [iter, enumerate, lambda loop: (step for step in loop)])
def test_the_code_after_a_break_is_no_part_of_the_last_step(tmp_path, wrap):
    w = np.zeros(1)
    with steward.Loop(tmp_path) as loop:
        loop.track(w=w)
        for _ in wrap(loop):
            w += 1
            loop.stop()
            break
        w += 10
    assert steward.load(tmp_path)["w"] == 1


def test_an_exception_after_a_stop_still_gives_the_step_up(tmp_path):
    with pytest.raises(KeyError), steward.Loop(tmp_path) as loop:
        for _ in loop:
            loop.stop()
            {}.pop(0)
    assert run(tmp_path, 1) == [0]


def test_a_best_metric_that_never_comes_is_reported(tmp_path, caplog):
    with steward.Loop(tmp_path, last_step=1, best_metric="val_loss") as loop:
        for _ in loop:
            loop.scalar("val/loss", 1)
            assert "'val/loss' does not count for best_metric" in caplog.text
    assert "no scalar was 'val_loss'. They were loss, val/loss" in caplog.text


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, None])
def test_a_signal_lets_the_step_finish_and_skips_the_code_after_the_loop(tmp_path, number):
    w = np.zeros(1)
    with pytest.raises(steward.Preempted) as caught, steward.Loop(tmp_path) as loop:
        loop.track(w=w)
        for _ in loop:
            signal.raise_signal(number) if number else steward.preempt()
            w += 1
        pytest.fail("the run is not finished")
    assert caught.value.code == 75
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert count(tmp_path, 3) == 3


def test_a_second_interrupt_gives_the_step_up_and_does_not_stop_the_next_run(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, 9, lambda: [signal.raise_signal(signal.SIGINT) for _ in "12"])
    assert run(tmp_path, 2) == [0, 1]


def test_an_interrupt_after_the_loop_is_an_ordinary_one(tmp_path):
    with pytest.raises(KeyboardInterrupt), steward.Loop(tmp_path, last_step=1) as loop:
        list(loop)
        signal.raise_signal(signal.SIGINT)


def test_the_time_limit_preempts(tmp_path):
    with pytest.raises(steward.Preempted):
        count(tmp_path, None, time_limit_secs=0.001)
    assert steward.load(tmp_path)["w"] == saved_step(tmp_path) > 0


# ---- Safety ----


def test_nan_is_an_error_and_is_not_saved(tmp_path):
    with pytest.raises(steward.Error, match="NaN"), steward.Loop(tmp_path, save_steps=1) as loop:
        for step in loop:
            loop.loss(np.float32("nan" if step == 2 else 1))
    assert saved_step(tmp_path) == 2


def test_a_rollback_restores_and_then_calls_back(tmp_path):
    state, seen, calls = {"rate": 1.0, "sum": 0}, [], []

    def lower(bad_step, attempt):
        calls.append((bad_step, attempt, state["sum"]))
        state["rate"] /= 2

    with steward.Loop(
        tmp_path, last_step=4, save_steps=2, max_rollbacks=1, on_rollback=lower
    ) as loop:
        loop.track(state=state)
        batches = loop.batches(range(1, 4))
        for step in loop:
            seen.append(step)
            state["sum"] += next(batches)
            loop.loss(float("inf") if step == 3 and state["rate"] == 1 else 0)
    assert (seen, calls) == ([0, 1, 2, 3, 2, 3], [(3, 1, 3)])
    assert state == {"rate": 0.5, "sum": 7}


@pytest.mark.parametrize("evaluates_first", [False, True])
def test_patience_stops_and_the_best_loads(tmp_path, evaluates_first):
    w = np.zeros(1)
    with steward.Loop(
        tmp_path, best_metric="error", patience=2, evaluates_first=evaluates_first
    ) as loop:
        loop.track(w=w)
        for _ in loop:
            w += not evaluates_first
            loop.scalar("error", abs(w[0] - 3))
            w += evaluates_first
    best = steward.load(tmp_path, best=True)
    assert (best["w"], best.step, w) == (3, 3, 5 + evaluates_first)


def test_damage_falls_back_to_the_checkpoint_before(tmp_path):
    count(tmp_path, 2, save_steps=1)
    data = tmp_path / "model.ckpt-2.data-00000-of-00001"
    data.write_bytes(data.read_bytes().replace(b"began_as", b"BEGAN_AS"))
    assert steward.load(tmp_path).step == 1
    w = np.zeros(1)
    assert run(tmp_path, 2, lambda: w.__iadd__(1), w=w) == [1] and w == 2


# ---- State ----


def test_state_is_added_and_dropped_only_on_request(tmp_path):
    count(tmp_path, 1)
    w, average = np.zeros(1), np.zeros(1)
    with pytest.raises(steward.Error, match=r"lacks 'average'.*loop\.optional"):
        run(tmp_path, 2, w=w, average=average)
    with steward.Loop(tmp_path, last_step=2) as loop:
        loop.track(w=w, average=average)
        loop.optional("average", lambda: np.copyto(average, 10 * w))
        assert (list(loop), average) == ([1], 10)
    with pytest.raises(steward.Error, match=r"'average'.*loop\.drop"):
        count(tmp_path, 3)
    with steward.Loop(tmp_path, last_step=3) as loop:
        loop.track(w=w)
        loop.drop("average")
        assert list(loop) == [2]
    assert list(steward.load(tmp_path)) == ["w"]


def test_a_restore_callback_sees_the_state_and_does_not_move_the_generators(tmp_path):
    calls, numbers = [], []
    for logdir, last_step in [("straight", 2), ("resumed", 1), ("resumed", 2)]:
        np.random.seed(0)
        w = np.zeros(1)
        with steward.Loop(tmp_path / logdir, last_step=last_step) as loop:
            loop.track(w=w)
            loop.on_restore(lambda *given, w=w: (calls.append((*given, w[0])), np.random.rand()))
            for _ in loop:
                w += 1
        numbers.append(np.random.rand())
    assert calls[1:] == [(0, True, 0), (1, False, 1)]
    assert numbers[0] == numbers[2]


@pytest.mark.parametrize("stride", [1, 2])
def test_frozen_arrays_are_shared_restored_and_watched(tmp_path, stride):
    def launch(last_step, first, change=0):
        model = {"base": np.full(2000, first)[::stride], "head": np.zeros(1)}
        with steward.Loop(tmp_path, last_step=last_step, save_steps=1) as loop:
            loop.track(model=model)
            loop.freeze(model["base"])
            for _ in loop:
                model["head"] += model["base"][0]
                model["base"] += change
        return model["head"]

    launch(2, 7.0)
    assert launch(3, 0.0) == 21
    assert len({path.stat().st_ino for path in tmp_path.glob("*.data-00001-of-00002")}) == 1
    assert steward.load(tmp_path)["model"]["base"][-1] == 7
    with pytest.raises(steward.Error, match="the frozen 'model/base' has changed"):
        launch(4, 7.0, change=1)


def test_a_fixed_hyperparameter_cannot_change(tmp_path, caplog):
    def launch(last_step, **values):
        with steward.Loop(tmp_path, last_step=last_step) as loop:
            loop.hparams(values, fixed="batch")
            list(loop)

    launch(1, batch=8, rate=0.1, path=None)
    launch(2, batch=8, rate=0.2, path=None)
    assert "'rate' was 0.1, and is now 0.2" in caplog.text
    with pytest.raises(steward.Error, match="batch"):
        launch(3, batch=16, rate=0.2, path=None)


def test_a_warm_start_takes_only_arrays_and_only_in_a_new_run(tmp_path):
    source, rng = {"w": np.ones(4)[::2], "count": 5}, np.random.default_rng(0)
    run(tmp_path / "source", 1, rng.random, state=source, rng=rng)
    for last_step, wanted in [(1, 2), (2, 3)]:
        state, rng = {"w": np.zeros(4)[::2], "count": 0}, np.random.default_rng(0)
        options = {"warm_start": tmp_path / "source"}
        run(
            tmp_path / "run",
            last_step,
            lambda s=state: s["w"].__iadd__(1),
            options,
            state=state,
            rng=rng,
        )
        assert (state["w"].tolist(), state["count"]) == ([wanted] * 2, 0)
        assert rng.random() == np.random.default_rng(0).random()


def test_safetensors_go_in_and_out_by_a_prefix(tmp_path, build):
    save_file({"fc.weight": np.ones(2)}, tmp_path / "in.safetensors")
    model = {"fc.weight": np.zeros(2)}
    with pytest.raises(steward.Error, match="'model/' as the `add_prefix`"):
        run(tmp_path / "run", 1, None, {"warm_start": tmp_path / "in.safetensors"}, model=model)
    source = steward.WarmStart(tmp_path / "in.safetensors", add_prefix="model/")
    run(tmp_path / "run", 1, lambda: None, {"warm_start": source}, model=model)
    out = tmp_path / "out.safetensors"
    subprocess.run([build / "steward", "export", tmp_path / "run", "--to", out], check=True)
    assert {k: v.tolist() for k, v in load_file(out).items()} == {"model/fc.weight": [1, 1]}
    assert steward.load(out)["model/fc.weight"].tolist() == [1, 1]


def test_load_reads_only_what_is_named(tmp_path):
    run(tmp_path, 1, a=np.ones(1), b={})
    assert list(steward.load(tmp_path, "a")) == ["a"]
    with pytest.raises(steward.Error, match="lacks 'c', and has a, b"):
        steward.load(tmp_path, "c")


# ---- Output ----


def test_tensorboard_reads_the_summaries(tmp_path):
    with steward.Loop(tmp_path, last_step=1) as loop:
        for _ in loop:
            loop.loss(np.float32(2))
            loop.scalar("rate", np.array([0.5]))
            loop.histogram("weights", np.arange(6.0).reshape(2, 3).T)
            loop.image("first", np.zeros((3, 5, 7)))
            loop.image("grey", np.zeros((5, 7), np.uint8))
            loop.text("note", "é")
    [path] = tmp_path.glob("events.*")
    events = LegacyEventFileLoader(str(path)).Load()
    values = {value.tag: value for event in events for value in event.summary.value}
    assert {"loss", "rate", "weights", "first", "grey", "note"} <= values.keys()
    assert (values["loss"].simple_value, values["rate"].simple_value) == (2, 0.5)
    assert (values["weights"].histo.num, values["weights"].histo.max) == (6, 5)
    assert (values["first"].image.height, values["first"].image.width) == (5, 7)


def test_messages_go_through_logging(tmp_path, caplog, capfd):
    count(tmp_path, 1)
    with caplog.at_level(logging.INFO, "steward"):
        count(tmp_path, 2)
    assert ("steward", logging.INFO, f"restored {tmp_path}/model.ckpt-1") in caplog.record_tuples
    assert capfd.readouterr().err == ""


def test_a_forked_child_gets_the_interrupt_back(tmp_path):
    with steward.Loop(tmp_path):
        if not (child := os.fork()):
            os._exit(signal.getsignal(signal.SIGINT) is signal.default_int_handler)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 1
