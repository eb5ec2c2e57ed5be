"""Kills and signals at random moments. STEWARD_INTERRUPTIONS says how many."""

import os
import random
import signal
import time

import pytest
from mpi.jobs import FOREVER
from support.kills import saved_step

EVENTS = [
    ("rank", signal.SIGKILL),
    ("launcher", signal.SIGKILL),
    ("rank", signal.SIGUSR1),
    ("launcher", signal.SIGUSR1),
    ("rank", signal.SIGTERM),
]
RUNS = int(os.environ.get("STEWARD_INTERRUPTIONS", 20)) // len(EVENTS)


def interrupt(job, logdir, saved, event, chance):
    """Gives the newest step that is known to be saved."""
    pids, step = job.began()
    assert step >= saved, job.log
    if chance.random() < 0.7:
        job.wait_for(lambda: saved_step(logdir) > step)
    time.sleep(chance.uniform(0, 0.03))  # only to vary the moment
    target, number = event
    os.kill(chance.choice(pids) if target == "rank" else job.launcher.pid, number)
    if number == signal.SIGKILL:
        assert job.wait() not in (0, 75), job.log
    else:
        assert job.finish(75).lines("ended") == [(saved_step(logdir), 75)] * job.size, job.log
    job.close()
    return saved_step(logdir)


@pytest.mark.parametrize("seed", range(RUNS))
def test_interruptions_change_nothing(mpi, tmp_path, seed):
    """Every other run has state of a rank's own. The rest change their size at each launch."""
    chance, logdir, saved = random.Random(seed), tmp_path / "run", 0
    words = ["own"] if seed % 2 else []
    size = chance.randint(2, 8)
    if seed % 4 == 3:  # the usual pause, in which the ranks that outlive a kill get SIGTERM
        mpi.environment["OMPI_MCA_odls_base_sigkill_timeout"] = "1"
    for event in chance.sample(EVENTS, len(EVENTS)):
        saved = interrupt(mpi.train(size, logdir, FOREVER, *words), logdir, saved, event, chance)
        size = size if words else chance.randint(2, 8)
    # A kill may leave a whole checkpoint that the state file does not list yet.
    newest = max(int(index.stem.rpartition("-")[2]) for index in logdir.glob("*.index"))
    mpi.assert_as_uninterrupted(size, logdir, newest + 5, *words)
    mpi.steward("verify", logdir)
