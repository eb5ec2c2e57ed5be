import gzip
import random
import subprocess

import numpy as np
import pytest
import tensorflow as tf
from support.kills import kill_at
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

STEPS = 9375
KILLS = 50


def train(build, logdir):
    command = [build / "examples/perceptron", logdir]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def weights(logdir):
    reader = tf.train.load_checkpoint(str(logdir))
    return {name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map()}


@pytest.fixture(scope="module")
def straight(build, tmp_path_factory):
    logdir = tmp_path_factory.mktemp("straight")
    return logdir, float(train(build, logdir).removeprefix("test accuracy: "))


def test_it_links_no_tensorflow(build):
    libraries = subprocess.check_output(["ldd", build / "examples/perceptron"], text=True)
    names = [line.split()[0] for line in libraries.splitlines()]
    assert "libsteward.so.0" in names
    assert not [name for name in names if "tensorflow" in name or "python" in name]


def test_tensorflow_reads_weights_that_reach_the_accuracy(straight):
    logdir, accuracy = straight
    assert accuracy >= 0.85

    def read(name, header):
        with gzip.open(f"/usr/share/datasets/fashion-mnist/t10k-{name}-ubyte.gz") as file:
            return np.frombuffer(file.read(), np.uint8, offset=header)

    saved = weights(logdir)
    images = read("images-idx3", 16).reshape(-1, 784) / 255
    hidden = 0.9 * np.maximum(images @ saved["hidden"][:-1] + saved["hidden"][-1], 0)
    classes = (hidden @ saved["output"][:-1] + saved["output"][-1]).argmax(axis=1)
    assert (classes == read("labels-idx1", 8)).mean() == pytest.approx(accuracy, abs=1e-3)


def test_fifty_kills_change_nothing(build, straight, tmp_path):
    command, moments = [build / "examples/perceptron", tmp_path], random.Random(5)
    for kill in range(KILLS):
        kill_at(command, tmp_path, kill * 150, moments.uniform(0, 0.04))
        assert len(list(tmp_path.glob("*.index"))) <= 6
    assert train(build, tmp_path) == f"test accuracy: {straight[1]:.4f}\n"

    wanted = weights(straight[0])
    assert {k: v.tobytes() for k, v in weights(tmp_path).items()} == {
        k: v.tobytes() for k, v in wanted.items()
    }

    def files(logdir):
        return sorted(path.name for path in logdir.iterdir() if "tfevents" not in path.name)

    assert files(tmp_path) == files(straight[0])

    def curve(logdir):
        events = EventAccumulator(str(logdir), size_guidance={"tensors": 0}).Reload()
        return [(e.step, e.tensor_proto.SerializeToString()) for e in events.Tensors("loss")]

    assert [step for step, _ in curve(tmp_path)] == list(range(1, STEPS + 1))
    assert curve(tmp_path) == curve(straight[0])
