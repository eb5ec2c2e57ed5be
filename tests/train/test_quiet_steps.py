import signal
import subprocess


def take_steps(build, logdir, save_steps):
    return subprocess.run([build / "tests/quiet_steps", logdir, str(save_steps)]).returncode


def test_a_step_with_nothing_due_makes_no_allocation_and_no_system_call(build, tmp_path):
    assert take_steps(build, tmp_path, save_steps=1000) == 0


def test_a_step_that_saves_is_caught_making_one(build, tmp_path):
    assert take_steps(build, tmp_path, save_steps=50) in (3, -signal.SIGSYS)
