"""The command trains what Python would, and resumes exactly."""

import contextlib
import fcntl
import os
import pty
import re
import shutil
import signal
import termios
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from cli.runs import CNN, LINE_DATA, column, contents, key, tensors


def record(steward, logdir, *flags):
    """Gives the rows that a run has been fed, in their order."""
    rows = column(logdir.parent / "rows.npy", range(100))
    steward("train", "recorder", "--logdir", logdir, "--data", rows, *flags)
    return [int(row) for row in steward.values(logdir, key("seen")) if row >= 0]


@pytest.fixture(scope="module")
def order(steward, tmp_path_factory):
    return record(steward, tmp_path_factory.mktemp("order") / "run", "--epochs", 3)


def cnn_inputs(folder):
    return CNN[2:], {"x": np.load(folder / "images.npy"), "y": np.load(folder / "labels.npy")}


def text_inputs(folder):
    reviews = np.load(folder / "reviews.npz")
    arrays = {"x": reviews["texts"], "y": reviews["moods"]}
    return ["x=reviews.tfrecord", "y=reviews.npz:moods"], arrays


def houses_inputs(folder):
    table = np.loadtxt(folder / "houses.csv", "float32", delimiter=",", skiprows=1)
    sources = ["house=houses.csv:age-rooms", "place=houses.csv:distance", "y=houses.csv:5"]
    return sources, {"house": table[:, :3], "place": table[:, 3:4], "y": table[:, 4:]}


def line_inputs(folder):
    return LINE_DATA, dict(np.load(folder / "line.npz"))


INPUTS = {"cnn": cnn_inputs, "text": text_inputs, "houses": houses_inputs, "line": line_inputs}


@pytest.mark.parametrize("model", INPUTS)
def test_the_curves_match_the_same_batches_in_python(steward, tmp_path, order, model):
    sources, arrays = INPUTS[model](steward.models)
    done = steward("train", model, "--logdir", tmp_path, "--data", *sources, "--epochs", 3, "-q")
    assert done.stdout == done.stderr == ""

    loaded = tf.saved_model.load(str(steward.models / model))
    batches = [
        rows for epoch in np.reshape(order, (3, 100)) for rows in np.split(epoch, [32, 64, 96])
    ]
    results = [
        loaded.signatures["train"](**{name: tf.constant(a[rows]) for name, a in arrays.items()})
        for rows in batches
    ]
    for name in results[0]:
        steps, values = zip(*steward.curve(tmp_path, name.replace("output_0", "loss")), strict=True)
        assert steps == tuple(range(1, 13))
        np.testing.assert_allclose(values, [result[name] for result in results], rtol=1e-4)


def test_a_run_stopped_halfway_ends_with_the_same_weights(steward, tmp_path):
    steward("train", *CNN, "--logdir", tmp_path / "whole", "--steps", 48)
    for steps in (24, 48):
        steward("train", *CNN, "--logdir", tmp_path / "halves", "--steps", steps)
    assert steward.values(tmp_path / "halves", key("global_step")) == [48]
    assert tensors(tmp_path / "halves") == tensors(tmp_path / "whole")


def test_restarts_keep_the_order_of_the_rows(steward, tmp_path, order):
    for steps in (7, 14, 21, 28, 30):
        seen = record(steward, tmp_path / "run", "--batch-size", 10, "--steps", steps)
    assert seen == order
    epochs = np.reshape(seen, (3, 100))
    assert (np.sort(epochs) == np.arange(100)).all()
    assert len({tuple(epoch) for epoch in epochs}) == 3


def test_without_a_shuffle_the_rows_keep_their_order_and_a_resume_may_not_shuffle(
    steward, tmp_path
):
    logdir = tmp_path / "run"
    assert record(steward, logdir, "--no-shuffle", "--epochs", 2) == [*range(100)] * 2
    flags = ["--logdir", logdir, "--data", f"x={tmp_path}/rows.npy", "--epochs", 3]
    assert "--no-shuffle is gone" in steward("train", "recorder", *flags, status=1).stderr


def test_one_epoch_is_the_default_and_the_seed_changes_its_order(steward, tmp_path, order):
    seen = record(steward, tmp_path / "run", "--seed", 1)
    assert sorted(seen) == list(range(100)) and seen != order[:100]


def test_after_sigterm_and_sigkill_the_same_command_ends_bit_identical(steward, tmp_path):
    flags = [*CNN, "--steps", 1500, "--save-steps", 100, "--keep", 0, "--threads", 1]
    steward("train", *flags, "--logdir", tmp_path / "whole")
    logdir = tmp_path / "cut"
    command = ["train", *flags, "--logdir", logdir]

    def interrupt(step, number, status):
        process = steward.start(*command)
        steward.wait_for(process, (logdir / f"model.ckpt-{step}.index").exists)
        assert steward.inspect(logdir)["state"] == "running or killed"
        process.send_signal(number)
        steward.finish(process, status)
        return steward.inspect(logdir)

    run = interrupt(100, signal.SIGTERM, 75)
    assert (run["state"], run["reason"]) == ("stopped", "preempted")
    assert run["curve"]["steps"] == list(range(1, run["step"] + 1))  # no step is lost
    interrupt(run["step"] + 100, signal.SIGKILL, -signal.SIGKILL)
    steward(*command)
    assert steward.inspect(logdir)["state"] == "finished"
    assert tensors(logdir) == tensors(tmp_path / "whole")
    assert steward.curve(logdir, "loss") == steward.curve(tmp_path / "whole", "loss")


def test_sigterm_while_starting_exits_75(steward, tmp_path):
    process = steward.start("train", *CNN, "--logdir", tmp_path, "--steps", 10**9)
    steward.wait_for(process, lambda: os.readlink(f"/proc/{process.pid}/exe").endswith("flow"))
    process.terminate()
    steward.finish(process, 75)


def test_a_bare_graph_resumes_after_a_kill_with_no_python(steward, tmp_path):
    flags = ["--train-op", "descend", "--loss", "cost", "--metric", "mae", "--save-steps", 500]
    command = ["train", "line.pb", "--logdir", tmp_path, "--data", *LINE_DATA, *flags]
    process = steward.start(*command, "--steps", 10**9, "--keep", 0, env={})
    steward.wait_for(process, (tmp_path / "model.ckpt-500.index").exists)
    with open(f"/proc/{process.pid}/maps") as maps:
        libraries = maps.read()
    process.kill()
    steward.finish(process, -signal.SIGKILL)
    assert "libtensorflow" in libraries and "libpython" not in libraries

    saved = steward.inspect(tmp_path)["step"]
    done = steward(
        *command, "--steps", saved + 3000, "--eval-data", *LINE_DATA, "--eval-steps", 10**9, env={}
    )
    assert f"model.ckpt-{saved}\n" in done.stderr and "mae: " in done.stdout
    assert [step for step, _ in steward.curve(tmp_path, "mae")] == list(range(1, saved + 3001))
    assert tf.train.load_variable(str(tmp_path), "slope") == pytest.approx(3, abs=0.01)


def test_a_meta_graph_names_its_own_train_op_and_loss(steward, tmp_path):
    flags = ["--data", "x:0=line.npz:x", "--data", "y=line.npz:y", "--init-op", "solve"]
    done = steward("train", *flags, "line.meta", "--logdir", tmp_path)
    assert "training takes one epoch" in done.stderr
    assert steward.curve(tmp_path, "loss") == [(step, 0) for step in range(1, 5)]


def test_a_model_that_reads_its_own_input_ends_with_it_and_stays_ended(steward, tmp_path):
    for _ in range(2):
        done = steward("train", "reader.pb", "--train-op", "add", "--logdir", tmp_path)
        assert "input ended after step 10" in done.stderr
        assert steward.values(tmp_path, "total") == [55]
        run = steward.inspect(tmp_path)
        assert (run["state"], run["reason"]) == ("finished", "end of input")
    steward("train", "reader.pb", "--train-op", "add", "--logdir", tmp_path, "--steps", 99)
    assert steward.values(tmp_path, "total") == [55]


def test_a_variable_that_the_model_lacks_is_dropped_only_on_request(steward, tmp_path):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        for name in ("slope", "slope/Momentum", "slope/average"):
            tf.Variable(1.0, name=name)
        session.run(tf.compat.v1.global_variables_initializer())
        tf.compat.v1.train.Saver().save(session, str(tmp_path / "model.ckpt"), 0)
    command = ["train", "line.pb", "--train-op", "descend", "--logdir", tmp_path, "--data"]
    error = steward(*command, *LINE_DATA, status=1).stderr
    assert "'slope/average', which this run does not save" in error and "--drop" in error
    steward(*command, *LINE_DATA, "--drop", "slope/average")
    assert steward.steps(tmp_path) == [0, 4]


def test_a_resume_with_other_settings_says_what_changed_and_touches_nothing(
    steward, tmp_path, cnn_run
):
    logdir = shutil.copytree(cnn_run[0], tmp_path / "run", ignore=shutil.ignore_patterns("eval"))
    before = contents(logdir)
    labels = np.load(steward.models / "labels.npy")
    np.save(tmp_path / "y.npy", labels[::-1])
    data = ["x=images.npy", f"y={tmp_path}/y.npy"]
    flags = [
        "--batch-size",
        16,
        "--seed",
        7,
        "--data",
        *data,
        "--eval-data",
        *data,
        "--patience",
        1,
    ]
    error = steward("train", "cnn", "--logdir", logdir, *flags, status=1).stderr
    assert (
        "--batch-size was 32 and is now 16, --seed was 0 and is now 7, input 'y' has other" in error
    )
    assert "--eval-data" in error and "input 'x'" not in error
    assert f"new --logdir and --warm-start '{logdir}'" in error

    np.savez(tmp_path / "few.npz", x=np.zeros((9, 8, 8)), y=labels[:9])
    data = [f"{name}={tmp_path}/few.npz:{name}" for name in "xy"]
    error = steward("train", "cnn", "--logdir", logdir, "--data", *data, status=1).stderr
    assert "the number of rows was 100 and is now 9" in error
    assert contents(logdir) == before


CHANGES = {
    "activation": r"the Tanh op '.*dense.*' is new.*the Relu op '.*' is gone",
    "dropout": r"the constant '.*dropout.*' was 0\.1 and is now 0\.2",
    "rate": r"the learning rate '.*learning_rate' was 0\.25 and is now 0\.125\. ",
}


@pytest.mark.parametrize("change", CHANGES)
def test_another_model_with_the_same_shapes_neither_resumes_nor_exports(steward, tmp_path, change):
    logdir, other = tmp_path / "run", f"lookalikes/{change}"
    flags = ["--logdir", logdir, "--data", *LINE_DATA, "--steps"]
    steward("train", "lookalikes/plain", *flags, 1)
    before = contents(tmp_path)
    assert re.search(CHANGES[change], steward("train", other, *flags, 2, status=1).stderr)
    export = ["export", logdir, "--to", tmp_path / "out", "--model"]
    assert "trained another model" in steward(*export, other, status=1).stderr
    assert contents(tmp_path) == before

    steward("train", "lookalikes/again", *flags, 2)
    steward(*export, "lookalikes/plain")
    steward("train", tmp_path / "out", *flags, 3)
    assert steward.steps(logdir) == [0, 1, 2, 3]


def test_a_warm_start_leaves_the_new_models_learning_rate(steward, tmp_path):
    flags = ["--logdir", tmp_path, "--data", *LINE_DATA, "--steps", 0]
    steward("train", "lookalikes/rate", *flags, "--warm-start", "lookalikes/plain")
    assert steward.values(tmp_path, key("optimizer/1")) == [0.125]
    kernel = key("weights/0")
    assert steward.values(tmp_path, kernel) == steward.values("lookalikes/plain", kernel)


def test_a_warm_start_takes_the_weights_and_not_the_step(steward, tmp_path, cnn_run):
    steward(
        "train", *CNN, "--logdir", tmp_path, "--warm-start", cnn_run[0], "--seed", 7, "--steps", 0
    )
    started, source = tensors(tmp_path), tensors(cnn_run[0])
    exported = tensors(steward.models / "cnn/variables/variables")
    for name in source:
        assert started[name] == (source if name.startswith("weights/") else exported)[name], name
    assert started[key("weights/0")] != exported[key("weights/0")]
    assert steward.steps(tmp_path) == [0]


def test_a_nan_loss_is_retried_as_asked_and_never_saved(steward, tmp_path):
    data = column(tmp_path / "x.npy", [3e38] * 4)
    flags = ["--data", data, "--steps", 3, "--rollbacks", 2]
    error = steward("train", "scripted", "--logdir", tmp_path / "run", *flags, status=1).stderr
    assert "NaN loss" in error and error.count("restored") == 2
    assert steward.steps(tmp_path / "run") == [0]


def test_the_watchdog_ends_a_process_whose_step_hangs(steward, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    np.save(tmp_path / "paths.npy", [str(tmp_path / "pipe")])
    flags = ["--data", f"path={tmp_path}/paths.npy", "--watchdog", 0.3]
    error = steward("train", "gated", "--logdir", tmp_path / "run", *flags, status=1).stderr
    assert "step 1 has hung" in error and "giving up on step 1" in error


def test_a_blocked_step_is_given_up_after_the_grace_period(steward, tmp_path):
    def is_pipe(descriptor):
        with contextlib.suppress(FileNotFoundError):  # it has just been closed
            return descriptor.samefile(tmp_path / "pipe")

    os.mkfifo(tmp_path / "pipe")
    np.save(tmp_path / "paths.npy", [str(tmp_path / "pipe")])
    flags = ["--data", f"path={tmp_path}/paths.npy", "--stop-grace", 0.3]
    with open(tmp_path / "pipe", "r+b", buffering=0) as pipe:
        pipe.write(bytes(fcntl.fcntl(pipe, fcntl.F_GETPIPE_SZ)))  # so that the step's write blocks
        process = steward.start("train", "gated", "--logdir", tmp_path / "run", *flags)
        descriptors = Path(f"/proc/{process.pid}/fd")
        steward.wait_for(process, lambda: any(is_pipe(fd) for fd in descriptors.iterdir()))
        process.terminate()
        assert "step 1 did not end within 0.3 s" in steward.finish(process, 75).stderr


@pytest.mark.parametrize("columns, parts", [(120, [b"/100000 [", b"steps/s"]), (80, [])])
def test_progress_is_a_bar_on_a_terminal_and_plain_lines_elsewhere(
    steward, tmp_path, cnn_run, columns, parts
):
    lines = cnn_run[2].stderr.splitlines()
    assert all(line.startswith("steward: ") and line.isprintable() for line in lines)
    assert lines[-1].startswith("steward: step 12/12  epoch 3/3  loss ")

    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, columns))
    process = steward.start("train", *CNN, "--logdir", tmp_path, "--steps", 10**5, stderr=terminal)
    os.close(terminal)
    shown = b""
    while shown.count(b"\r") < 3:  # two whole lines
        shown += os.read(screen, 4096)
    process.terminate()
    steward.finish(process, 75)
    os.close(screen)
    assert all(part in shown for part in (*parts, b"epoch ", b"loss ", b"accuracy ", b" left"))
