"""A program that is killed at random ends with the bits of the same loop without Steward."""

import gzip
import re
import struct
from pathlib import Path

import pytest
import steward
import torch  # noqa: F401, so that steward.load() gives tensors
from common import digest
from frameworks.launches import EXAMPLES, IS_SOAK, PROGRAMS, restored_step

FASHION = Path("/usr/share/datasets/fashion-mnist")
KILLS = 20 if IS_SOAK else 4


def finish_after_kills(launches, last_step, *program):
    """The last launch is an ordinary process."""
    killer = launches.python("killer.py", KILLS, last_step, *program)
    killer.process.wait(timeout=1200)
    spans = re.findall(r"went from step (\d+) to (\d+)", killer.ends())
    firsts, lasts = ([int(step) for step in steps] for steps in zip(*spans, strict=True))
    print("launches:", *map("-".join, spans))
    assert len(spans) == KILLS
    assert all(first < last < last_step for first, last in zip(firsts, lasts, strict=True))
    assert len(set(firsts)) > KILLS / 2, "too few launches have got anywhere"
    finish = launches.python(*program)
    assert 0 < restored_step(finish.ends()) <= lasts[-1]
    return finish


@pytest.mark.parametrize("program", ["gpt2.py", "adapter.py", "jax_model.py"])
def test_model_ends_as_without_steward(launches, program):
    last_step = 30 * KILLS
    command = PROGRAMS / program, "--steps", last_step
    plain = launches.python(*command, "--plain").result()
    assert finish_after_kills(launches, last_step, *command).result() == plain


def copy_first_rows(directory, rows):
    directory.mkdir()
    for source in FASHION.glob("*-ubyte.gz"):
        with gzip.open(source) as file:
            magic, _ = struct.unpack(">4sI", file.read(8))
            rest = file.read(8 + rows * 28 * 28 if "images" in source.name else rows)
        (directory / source.name).write_bytes(gzip.compress(magic + struct.pack(">I", rows) + rest))
    return directory


def test_cnn_example_ends_as_without_steward(launches, tmp_path):
    rows, least_accuracy = (60000, 0.88) if IS_SOAK else (3000, 0.7)
    data = FASHION if IS_SOAK else copy_first_rows(tmp_path / "data", rows)
    last_step = 3 * -(-rows // 128)
    flags = "run", "--data", data, "--save-steps", 3
    plain = launches.python("plain_cnn.py", *flags)
    plain.process.wait(timeout=1200)

    finish = finish_after_kills(launches, last_step, EXAMPLES / "fashion_mnist_torch.py", *flags)

    state = steward.load(launches.logdir)
    assert state.step == last_step
    assert digest(state["model"], state["optimizer"], state["schedule"]) == plain.result()
    accuracy = finish.says(r"test accuracy: (\S+)")
    print("test accuracy:", accuracy)
    assert accuracy == plain.says(r"test accuracy: (\S+)")
    assert float(accuracy) >= least_accuracy
