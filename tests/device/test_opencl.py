"""The device interface on a real OpenCL runtime, whose queues have threads of their own."""

import os
import random
import subprocess

import pytest
import steward
from support.kills import kill_at

COPIED, STREAMED = -1, 1 << 20  # as the snapshot limit


@pytest.fixture
def trainer(build, tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OCL_ICD_VENDORS", "libpocl.so.2")
    monkeypatch.setenv("POCL_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "pocl"))
    return lambda *words: [build / "tests/opencl_trainer", *map(str, words)]


def wrong_steps():
    names = [name for name in os.listdir("run") if name.endswith(".index")]
    assert len(names) > 1
    stored = [steward.load(f"run/{name.removesuffix('.index')}") for name in names]
    return {s.step for s in stored if (s["weights"] != s.step).any() or s["counter"] != s.step}


@pytest.mark.parametrize(
    ("held", "wait"), [("update", "wait_for_program"), ("copy", "make_program_wait")]
)
@pytest.mark.parametrize("is_left_out", [False, True])
def test_a_checkpoint_is_right_just_if_the_queues_wait_for_each_other(
    trainer, held, wait, is_left_out
):
    subprocess.run(
        trainer(4, COPIED, held, wait if is_left_out else "none"), check=True, timeout=300
    )
    assert 2 in wrong_steps() if is_left_out else not wrong_steps()


@pytest.mark.parametrize("limit", [COPIED, STREAMED])
def test_a_killed_run_resumes_exactly(trainer, tmp_path, limit):
    command, rng = trainer(24, limit, "none", "none"), random.Random(limit)
    for step in (2, 6, 10):
        kill_at(trainer(10**6, limit, "none", "none"), tmp_path / "run", step, rng.random() / 50)
        assert not wrong_steps()
    subprocess.run(command, check=True, timeout=300)
    assert steward.load("run").step >= 24 and not wrong_steps()
