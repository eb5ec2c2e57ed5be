import contextlib
import os

import numpy as np
import pytest
import tensorflow as tf
from cli.runs import CNN, column, contents, printed, tensors
from tensorboard.backend.event_processing.plugin_event_multiplexer import EventMultiplexer


def test_evaluating_leaves_every_saved_tensor_as_it_would_be(steward, tmp_path, cnn_run):
    steward("train", *CNN, "--logdir", tmp_path, "--epochs", 3)
    assert tensors(cnn_run[0]) == tensors(tmp_path)


def test_tensorboard_has_evaluation_under_the_tags_of_training(cnn_run):
    runs = EventMultiplexer().AddRunsFromDirectory(str(cnn_run[0])).Reload()
    for tag in ("loss", "accuracy"):
        assert [event.step for event in runs.Tensors("eval", tag)] == [4, 8, 12]
        assert runs.Tensors(".", tag)[-1].step == 12


def test_a_finished_run_prints_its_evaluation_again_and_saves_nothing(steward, cnn_run):
    logdir, command, first = cnn_run

    def checkpoints():
        return {path: data for path, data in contents(logdir).items() if "ckpt" in path.name}

    before = checkpoints()
    again = steward(*command)
    assert set(printed(again)) == {"loss", "accuracy"} and again.stdout == first.stdout
    assert "already at step 12" in again.stderr
    assert checkpoints() == before
    assert [step for step, _ in steward.curve(logdir / "eval", "loss")] == [4, 8, 12]


def test_a_metric_that_is_no_mean_covers_all_rows(steward, tmp_path):
    data = ["x=reviews.tfrecord", "y=reviews.npz:moods"]
    done = steward(
        "train", "text", "--logdir", tmp_path, "--data", *data, "--eval-data", *data, "--steps", 0
    )
    model = tf.saved_model.load(str(steward.models / "text"))
    reviews = np.load(steward.models / "reviews.npz")
    whole = model.signatures["evaluate"](x=tf.constant(reviews["texts"]), y=reviews["moods"])
    assert printed(done) == pytest.approx({name: float(whole[name]) for name in whole}, rel=1e-5)


def metered(steward, tmp_path, model, values):
    data = column(tmp_path / "x.npy", values)
    flags = ["--data", data, "--eval-data", data, "--batch-size", 2]
    return steward("train", model, "--logdir", tmp_path / "run", *flags)


@pytest.mark.parametrize("values", [[9, 1, 2, 4, 3], [1, 3, 2, 4, 9]])
def test_running_outputs_are_told_from_those_of_a_batch(steward, tmp_path, values):
    done = metered(steward, tmp_path, "metered", values)
    assert printed(done) == pytest.approx({"peak": 9, "mean": 3.8})
    assert "warning" not in done.stderr


def test_without_a_reset_batches_are_weighted_by_rows_with_a_warning(steward, tmp_path):
    done = metered(steward, tmp_path, "unresettable", [1, 9, 2, 4, 3])
    assert printed(done) == pytest.approx({"peak": (9 * 2 + 4 * 2 + 3) / 5, "mean": 3.8})
    assert "changes variable 'peak', and the model has no 'reset_metrics'" in done.stderr


def scripted(steward, tmp_path, results, *flags):
    """Evaluation gives `results[n - 1]` after step n, and NaN for a negative one."""
    data = [
        "--data",
        column(tmp_path / "x.npy", [0]),
        "--eval-data",
        column(tmp_path / "results.npy", results),
    ]
    return steward("train", "scripted", "--logdir", tmp_path / "run", *data, *flags)


def test_the_best_checkpoint_stays_beside_the_last_two(steward, tmp_path):
    done = scripted(
        steward, tmp_path, [5, 1, 4, -1, 3, 2], "--steps", 6, "--keep", 2, "--keep-best", "loss"
    )
    assert "warning" not in done.stderr  # this evaluation changes no variable
    assert steward.steps(tmp_path / "run") == [2, 5, 6]
    assert steward.curve(tmp_path / "run/eval", "loss")[2:5] == [(3, 4), (4, "NaN"), (5, 3)]
    assert steward.inspect(tmp_path / "run")["best"] == "model.ckpt-2"


def test_an_evaluation_off_schedule_is_ranked_but_tries_no_patience(steward, tmp_path):
    results = [0, 5, 9, 6, 1, 4, 0, 3, 0, 8, 0, 8]
    flags = ["--eval-steps", 2, "--keep-best", "accuracy", "--patience", 2, "--keep", 1]
    for steps in (3, 5, 12, 12):
        done = scripted(steward, tmp_path, results, "--steps", steps, *flags)
        run = steward.inspect(tmp_path / "run")
        assert (run["step"], run["best"]) == (min(steps, 8), "model.ckpt-3")
        assert printed(done)["accuracy"] == results[run["step"] - 1]
    assert run["state"] == "stopped early" and "not improved on 6 in 2" in done.stderr


def test_an_evaluation_gives_way_to_sigterm_and_is_made_up_for(steward, tmp_path):
    first, second, plain = (tmp_path / name for name in ("first", "second", "plain"))
    os.mkfifo(first)
    os.mkfifo(second)
    np.save(tmp_path / "train.npy", [str(plain)])
    np.save(tmp_path / "eval.npy", [str(path) for path in (first, second, plain)])
    logdir = tmp_path / "run"
    flags = ["--data", f"path={tmp_path}/train.npy", "--eval-data", f"path={tmp_path}/eval.npy"]
    command = [
        "train",
        "gated",
        "--logdir",
        logdir,
        *flags,
        "--batch-size",
        1,
        "--steps",
        3,
        "--keep-best",
        "loss",
    ]

    def is_evaluating():
        with contextlib.suppress(BlockingIOError):
            return os.read(held[0], 1)

    held = [os.open(first, os.O_RDWR | os.O_NONBLOCK)]
    process = steward.start(*command)
    steward.wait_for(process, is_evaluating)
    process.terminate()
    held.append(os.open(second, os.O_RDWR))  # the second batch waits for this
    stopped = steward.finish(process, 75)
    assert "evaluation at" not in stopped.stderr and stopped.stdout == ""
    assert steward.steps(logdir) == [0, 1]

    steward(*command)
    for descriptor in held:
        os.close(descriptor)
    assert steward.curve(logdir / "eval", "loss") == [(1, 1), (2, 2), (3, 3)]
    assert steward.inspect(logdir)["best"] == "model.ckpt-1"
