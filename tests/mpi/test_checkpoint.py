"""The example, and what other programs make of the checkpoint of a group."""

import gzip
import json
import re
import signal

import numpy as np
import pytest
import tensorflow as tf
from safetensors.numpy import load_file
from support.kills import saved_step

EXAMPLE = "examples/perceptron_mpi"


def accuracy_of(saved):
    def read(name, header):
        with gzip.open(f"/usr/share/datasets/fashion-mnist/t10k-{name}-ubyte.gz") as file:
            return np.frombuffer(file.read()[header:], np.uint8)

    def apply(name, values):
        return values @ saved[name][:-1] + saved[name][-1]

    hidden = apply("hidden", read("images-idx3", 16).reshape(-1, 784) / 255).clip(0)
    return (apply("output", hidden).argmax(axis=1) == read("labels-idx1", 8)).mean()


def exported(mpi, logdir):
    mpi.steward("export", logdir, "--to", logdir.with_suffix(".safetensors"))
    return load_file(logdir.with_suffix(".safetensors"))


def test_the_example_learns_the_same_weights_on_any_number_of_ranks(mpi, tmp_path):
    straight, moved = tmp_path / "straight", tmp_path / "moved"
    accuracy = float(re.search(r"accuracy: (.*)", mpi.run(2, EXAMPLE, straight).finish().log)[1])
    assert accuracy >= 0.85

    job = mpi.run(3, EXAMPLE, moved)
    job.wait_for(lambda: saved_step(moved) >= 100)
    job.launcher.send_signal(signal.SIGUSR1)
    job.finish(75)
    assert "restored" in mpi.run(1, EXAMPLE, moved).finish().log
    mpi.steward("diff", straight, moved)
    mpi.steward("verify", straight)
    assert "adam/hidden/mean" in mpi.steward("inspect", straight / "model.ckpt-1500")

    # On one rank the moments are whole, so TensorFlow has to put the slices together as those.
    reader, whole = tf.train.load_checkpoint(str(straight)), exported(mpi, moved)
    assert whole["adam/hidden/mean"].shape == (785, 64) and whole["adam/hidden/mean"].any()
    for name, values in exported(mpi, straight).items():
        assert reader.get_tensor(name).tobytes() == values.tobytes() == whole[name].tobytes()
    assert accuracy_of(whole) == pytest.approx(accuracy, abs=1e-3)


def test_the_command_puts_together_columns_of_float16(mpi, tmp_path):
    eight, two = tmp_path / "eight", tmp_path / "two"
    mpi.train(8, eight, 10, "rare-saves").finish()
    mpi.train(2, two, 20, "rare-saves").finish()
    wanted = np.arange(1024, 1045, dtype=np.float16).reshape(3, 7)

    mpi.steward("verify", eight)
    report = json.loads(mpi.steward("inspect", "--json", eight, "--tensor", "halves"))
    assert np.ravel(report["values"]).tolist() == wanted.ravel().tolist()
    np.testing.assert_array_equal(exported(mpi, eight)["halves"], wanted, strict=True)
    mpi.steward("diff", eight, two / "model.ckpt-10")
    differences = mpi.steward("diff", eight, two, status=1)
    assert "moment" in differences and "halves" not in differences
