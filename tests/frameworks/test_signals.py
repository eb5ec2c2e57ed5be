"""Signals to a whole process group, as from a terminal or a scheduler, and orphaned workers."""

import os
import signal

import pytest
from cluster.tasks import is_running, wait_for
from frameworks.launches import IS_SOAK, PREEMPTED, Launches, restored_step
from support.kills import saved_step

# The signal comes in the second epoch of three, and in the middle of a validation.
VALIDATING = 4
CASES = [
    (method, persistent, number)
    for index, method in enumerate(["fork", "spawn", "forkserver"])
    for persistent in (False, True)
    for turn, number in enumerate(["SIGINT", "SIGTERM"])
    if IS_SOAK or method == "fork" or turn == (index + persistent) % 2
]


def flags_for(method, persistent):
    return "workers.py", "--start-method", method, *["--persistent"] * persistent


@pytest.fixture(scope="module")
def plain(build, tmp_path_factory):
    """By whether the workers persist. How they are started makes no difference."""
    with Launches(build, tmp_path_factory.mktemp("plain")) as launches:
        return {
            persistent: launches.python(*flags_for("fork", persistent), "--plain").result()
            for persistent in (False, True)
        }


@pytest.mark.parametrize(("method", "persistent", "number"), CASES)
def test_signal_to_the_group_finishes_the_step(launches, plain, method, persistent, number):
    first = launches.python(*flags_for(method, persistent), "--pause", VALIDATING)
    first.pauses(VALIDATING)
    assert len(first.processes()) >= 5  # the trainer, and two workers of each loader

    os.killpg(first.process.pid, signal.Signals[number])
    first.go_on()

    log = first.ends(PREEMPTED)
    assert number in log
    assert "Traceback" not in log and "result" not in log
    assert saved_step(launches.logdir) == VALIDATING + 1
    first.leaves_nothing()
    second = launches.python(*flags_for(method, persistent))
    assert second.result() == plain[persistent]
    assert restored_step(second.log()) == VALIDATING + 1
    second.leaves_nothing()


def test_second_ctrl_c_gives_up_the_step(launches, plain):
    first = launches.python("workers.py", "--pause", VALIDATING)
    first.pauses(VALIDATING)

    def interrupt():  # two signals that come at once count as one
        os.killpg(first.process.pid, signal.SIGINT)
        return "KeyboardInterrupt" in first.log()

    wait_for(interrupt, first)

    first.ends(-signal.SIGINT)
    first.leaves_nothing()
    second = launches.python("workers.py")
    assert second.result() == plain[False]
    assert restored_step(second.log()) == 3


@pytest.mark.parametrize("persistent", [False, True])
def test_orphaned_workers_do_not_hold_the_run(launches, plain, persistent):
    first = launches.python(*flags_for("fork", persistent), "--pause", VALIDATING)
    first.pauses(VALIDATING)
    wait_for(lambda: saved_step(launches.logdir) == 3, first)
    orphans = set(first.processes()) - {first.process.pid}
    for pid in orphans:
        os.kill(pid, signal.SIGSTOP)  # or they would notice within seconds, and end
    first.kill()

    second = launches.python(*flags_for("fork", persistent))

    assert second.result() == plain[persistent]
    assert restored_step(second.log()) == 3
    assert len(orphans) == 4 and all(map(is_running, orphans))
    os.killpg(first.process.pid, signal.SIGCONT)
    first.leaves_nothing()
