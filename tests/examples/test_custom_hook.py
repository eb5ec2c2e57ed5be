import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

EXPORTER = Path(__file__).resolve().parents[2] / "examples/export_plateau_model.py"
STEPS = 1500


@pytest.fixture(scope="module")
def train(build, tmp_path_factory):
    """Runs the example, and gives the steps at which it cut the rate."""
    model = tmp_path_factory.mktemp("model")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", [str(EXPORTER), str(model)])
        runpy.run_path(str(EXPORTER))

    def run(logdir, steps):
        command = [build / "examples/custom_hook", model, logdir, str(steps)]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return [int(n) for n in re.findall(r"step (\d+): the learning rate falls", done.stderr)]

    return run


@pytest.fixture(scope="module")
def whole(train, tmp_path_factory):
    logdir = tmp_path_factory.mktemp("whole")
    return logdir, train(logdir, STEPS)


def curve(logdir, tag):
    events = EventAccumulator(str(logdir)).Reload()
    return {point.step: point.value for point in events.Scalars(tag)}


def test_each_plateau_halves_the_rate_and_the_loss_falls_again(whole):
    logdir, cuts = whole
    assert cuts
    for step, rate in curve(logdir, "learning_rate").items():
        assert rate == 0.5 / 2 ** sum(cut < step for cut in cuts)
    losses = curve(logdir, "mean_loss")
    best_before = min(loss for step, loss in losses.items() if step <= cuts[0])
    assert losses[cuts[0] + 100] < 0.8 * best_before


def test_a_run_resumed_in_the_middle_of_a_plateau_is_the_same(train, whole, tmp_path):
    logdir, cuts = whole
    assert train(tmp_path, cuts[0] - 30) == []
    assert train(tmp_path, STEPS) == cuts
    assert curve(tmp_path, "mean_loss") == curve(logdir, "mean_loss")
    wanted, got = (tf.train.load_checkpoint(f"{d}/model.ckpt-{STEPS}") for d in (logdir, tmp_path))
    for name, dtype in wanted.get_variable_to_dtype_map().items():
        if dtype != tf.string:
            np.testing.assert_array_equal(got.get_tensor(name), wanted.get_tensor(name))
