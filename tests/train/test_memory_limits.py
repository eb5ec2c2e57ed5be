"""A loop that fits under a cap without Steward's copy of its state also fits by default."""

import os
import shutil
import subprocess

import pytest

DEFAULT, IN_PLACE = -1, 0
STATE = 16
REFUSAL = "training waits for each save"


@pytest.fixture
def run(build, tmp_path):
    """Sizes are in MiB. `cap` is a flag of ulimit and a size."""

    def run(cap, limit, steps, state=STATE, resumes=False, arenas=1):
        logdir = tmp_path / "run"
        shutil.rmtree(logdir, ignore_errors=True)
        command = [build / "tests/hungry_loop", logdir, str(limit), str(state)]
        if resumes:
            subprocess.run([*command, "1"], check=True, capture_output=True)
        script = f'ulimit -s 8192 && ulimit {cap[0]} {cap[1] * 1024} && exec "$@"'
        return subprocess.run(
            ["bash", "-c", script, "bash", *command, *map(str, steps)],
            # Whether a thread gets an arena of its own under a tight cap is a matter of chance.
            env={**os.environ, "MALLOC_ARENA_MAX": str(arenas)},
            capture_output=True,
            text=True,
            timeout=300,
        )

    return run


def least_cap(works):
    low, high = 0, 1024
    assert works(high)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if works(middle) else (middle, high)
    return high


@pytest.mark.parametrize(
    ("flag", "steps", "resumes"),
    [
        ("-v", [1, 1, 1], False),
        ("-v", [600, 600, 600], False),
        ("-v", [1, 600, 600], True),
        ("-v", ["+600", 1, 1], False),
        ("-d", [600, 600, 600], False),
    ],
    ids=["small steps", "large steps", "resumed", "memory that stays", "a cap on data"],
)
def test_the_default_works_under_every_cap_that_saving_in_place_does(run, flag, steps, resumes):
    def launch(cap, limit, arenas=1):
        return run((flag, cap), limit, steps, resumes=resumes, arenas=arenas)

    least = least_cap(lambda cap: launch(cap, IN_PLACE).returncode == 0)
    tight = [launch(least + spare, DEFAULT) for spare in range(1, 50, 6)]
    loose = [launch(least + spare, DEFAULT, arenas=8) for spare in range(200, 700, 60)]
    for done in tight + loose:
        assert done.returncode == 0, done.stderr
    assert tight[0].stderr.count(REFUSAL) == 1 and REFUSAL not in loose[-1].stderr


def test_the_copy_is_given_back_when_room_becomes_short(run):
    done = run(("-v", 1024), DEFAULT, [1, "+680", 1, 1], state=64)
    assert done.returncode == 0, done.stderr
    before, with_copy, after = map(int, done.stdout.split()[:3])
    assert with_copy - before >= 64 > after - 680 - before
    assert done.stderr.count(REFUSAL) == 1
