"""Run directories that pass between Steward, Python's TensorFlow and TensorBoard."""

import os
import shutil
import subprocess

import pytest
import tensorflow as tf
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

v1 = tf.compat.v1
TRAINING_SESSION, SUPERVISOR = 0, 2


@pytest.fixture(scope="module")
def steward(build):
    def train(logdir, last_step, *, api=TRAINING_SESSION, keep=5, kill_after=None):
        arguments = [api, logdir, last_step, keep] + ([kill_after] if kill_after else [])
        command = [build / "tests/trainer_tf", *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, env=os.environ | {"LC_ALL": "C"})
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout.decode()

    return train


@pytest.fixture(scope="module")
def python(build):
    def train(logdir, last_step, meta_graph=build / "fixtures/durability/model.meta"):
        """Gives the step that it started from."""
        with tf.Graph().as_default():
            saver = v1.train.import_meta_graph(str(meta_graph))
            with v1.train.MonitoredTrainingSession(
                checkpoint_dir=str(logdir),
                scaffold=v1.train.Scaffold(saver=saver),
                save_checkpoint_steps=10,
            ) as session:
                first = session.run(v1.train.get_global_step())
                for _ in range(first, last_step):
                    session.run("train")
        return first

    return train


@pytest.fixture(scope="module")
def uninterrupted(python, tmp_path_factory):
    logdir = tmp_path_factory.mktemp("uninterrupted")
    python(logdir, 40)
    return weights(logdir)


def weights(logdir):
    return tf.train.load_variable(str(logdir), "w").tobytes()


def steps(logdir):
    return sorted(int(path.stem.split("-")[1]) for path in logdir.glob("*.index"))


def contents(logdir):
    return {path.name: path.read_bytes() for path in logdir.iterdir()}


def logged_steps(logdir):
    events = EventAccumulator(str(logdir), tensor_size_guidance={"scalars": 0})
    return [point.step for point in events.Reload().Tensors("loss")]


@pytest.mark.parametrize("api", [TRAINING_SESSION, SUPERVISOR])
def test_takeover_and_hand_back(steward, python, uninterrupted, tmp_path, api):
    python(tmp_path, 20)
    assert f"restored {tmp_path}/model.ckpt-20" in steward(tmp_path, 30, api=api, keep=3)
    # The supervisor has its default interval, so it keeps by age.
    assert steps(tmp_path) == ([0, 20, 30] if api == SUPERVISOR else [10, 20, 30])
    assert python(tmp_path, 35, meta_graph=tmp_path / "model.ckpt-30.meta") == 30
    assert f"restored {tmp_path}/model.ckpt-35" in steward(tmp_path, 40, api=api, keep=2)
    assert steps(tmp_path) == [35, 40]
    assert weights(tmp_path) == uninterrupted


def test_tensorflows_absolute_paths(steward, python, uninterrupted, tmp_path):
    a, b, c = (tmp_path / name for name in "abc")
    python(a, 20)
    assert f'"{a}/model.ckpt-20"' in (a / "checkpoint").read_text()
    shutil.copytree(a, c)
    original = contents(a)
    assert f"restored {c}/model.ckpt-20" in steward(c, 40, keep=1)
    assert steps(c) == [40]
    assert contents(a) == original

    a.rename(b)
    assert f"restored {b}/model.ckpt-20" in steward(b, 40)
    assert weights(b) == weights(c) == uninterrupted


def test_a_damaged_directory_of_tensorflows(steward, python, uninterrupted, tmp_path):
    python(tmp_path, 30)
    (tmp_path / "checkpoint").unlink()
    with open(tmp_path / "model.ckpt-30.data-00000-of-00001", "r+b") as data:
        data.write(b"rot")
    assert f"restored {tmp_path}/model.ckpt-20" in steward(tmp_path, 40)
    assert weights(tmp_path) == uninterrupted


def test_any_text_in_the_path(steward, uninterrupted, tmp_path):
    logdir = tmp_path / "café 模型" / 'run "1"'
    steward(logdir, 20)
    assert f"restored {logdir}/model.ckpt-20" in steward(logdir, 40)
    assert weights(logdir) == uninterrupted
    assert len(logged_steps(logdir)) >= 4


def test_tensorboard_shows_each_step_once(steward, tmp_path):
    steward(tmp_path / "whole", 200)
    expected = logged_steps(tmp_path / "whole")
    assert len(expected) >= 20 and expected == sorted(set(expected))

    steward(tmp_path / "killed", 200, kill_after=150)
    assert logged_steps(tmp_path / "killed")[-1] >= 140
    assert "model.ckpt-100" in steward(tmp_path / "killed", 200)
    assert logged_steps(tmp_path / "killed") == expected
