"""The CUDA example, on a real GPU. Only `make test-gpu` runs this."""

import random
import subprocess

from support.kills import kill_at


def test_killed_at_random_it_ends_as_a_run_with_no_saves_between(build, tmp_path):
    program, rng = build / "examples/regression_cuda", random.Random(0)
    subprocess.run([program, tmp_path / "plain", "2000", "2000"], check=True)
    command = [program, tmp_path / "killed", "2000", "10"]
    for step in range(100, 1100, 200):
        kill_at(command, tmp_path / "killed", step, rng.random() / 20)
    subprocess.run(command, check=True)
    subprocess.run([build / "steward", "diff", tmp_path / "plain", tmp_path / "killed"], check=True)
