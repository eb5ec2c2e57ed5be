"""Whole Python programs, with NumPy."""

import random
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support.kills import kill_at, saved_step

HERE = Path(__file__).resolve().parent
TRAINER = [sys.executable, HERE / "trainer.py"]


@pytest.fixture(autouse=True)
def package(build, monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONPATH", str(build / "python"))
    monkeypatch.chdir(tmp_path)


def output(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def test_twenty_kills_end_with_the_bits_of_the_plain_loop(tmp_path):
    moments = random.Random(0)
    for step in sorted(moments.sample(range(50, 3000, 50), 20)):
        kill_at([*TRAINER, "run"], tmp_path / "run", step, moments.uniform(0, 0.005))
    assert saved_step(tmp_path / "run") < 6000
    assert output(*TRAINER, "run") == output(*TRAINER, "plain")


@pytest.mark.parametrize(("how", "verdict"), [("", "exact"), ("forgetful", "state is missing")])
def test_check_finds_forgotten_state(build, tmp_path, how, verdict):
    command = [build / "steward", "check", "--", *TRAINER, "run", how]
    assert subprocess.run(command, capture_output=True, text=True).stdout.startswith(verdict)
    assert not (tmp_path / "run").exists()


def test_it_imports_no_framework_and_unseeded_generators_make_no_difference(build):
    program = """if True:
        import steward, sys
        with steward.Loop(sys.argv[1], last_step=3) as loop:
            loop.track(seen=(seen := []))
            batches = loop.batches("ab")
            for step in loop:
                seen.append(next(batches))
        print(steward.load(sys.argv[1]), {"numpy", "torch", "jax"} & sys.modules.keys())"""
    for logdir in "ab":
        printed = output(sys.executable, "-c", program, logdir)
        assert "'seen': ['a', 'b', 'a']" in printed and printed.endswith("set()\n")
    assert "identical" in output(build / "steward", "diff", "a", "b")


def test_the_manuals_numpy_program_runs():
    page = (HERE.parents[1] / "docs/python.md").read_text()
    [program] = re.findall(r"^```python\n(import numpy.*?)^```", page, re.DOTALL | re.MULTILINE)
    weights = [float(w) for w in output(sys.executable, "-c", program).strip("[] \n").split()]
    assert weights == pytest.approx([1] * 8, abs=0.1)
