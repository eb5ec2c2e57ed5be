"""DDP and FSDP2 on gloo, under torchrun."""

import os
import random
import re
import signal
import time

import pytest
import steward
import torch
from cluster.tasks import wait_for
from common import digest
from frameworks.launches import IS_SOAK, PREEMPTED, restored_step
from support.kills import saved_step

BUFFERS = "1.running_mean", "1.running_var", "1.num_batches_tracked"


@pytest.fixture
def torchrun(launches, namespace):
    return lambda ranks, *flags: launches.torchrun(namespace, ranks, "ranks.py", *flags)


def pid_of(job, rank):
    return int(job.says(rf"rank {rank} is process (\d+)\n"))


def reports(log, moment):
    """For each rank, the step and the digests of the common state and of the buffers."""
    found = sorted(re.findall(rf"rank (\d+) {moment} step (\d+): (\w+) (\w+)", log))
    return [(int(step), common, buffers) for _, step, common, buffers in found]


def stored(logdir):
    """The same for a checkpoint."""
    state = steward.load(logdir)
    buffers = {name: state["model"].pop(name) for name in BUFFERS}
    assert torch.is_tensor(state["model"]["0.weight"])
    common = digest(state["model"], state["optimizer"]["state"], state["schedule"])
    return state.step, common, digest(buffers)


def check_ends_as_plain(job, resumed_at):
    assert job.result() == job.says(r"plain: (\w+)")
    assert restored_step(job.log()) == resumed_at


def kill_a_rank(torchrun, logdir, flags, step, rng):
    """In `step` or one of the next two. The job waits in the third, if the kill is late."""
    job = torchrun(2, *flags, "--pause", step, step + 3)
    job.pauses(step)
    wait_for(lambda: saved_step(logdir) >= step - 4, job)
    victim = pid_of(job, rng.randrange(2))
    job.go_on()
    time.sleep(rng.uniform(0, 0.02))  # only to vary the moment
    os.kill(victim, signal.SIGKILL)
    job.process.stdin.close()
    assert "SIGKILL" in job.ends(1)
    job.leaves_nothing()


@pytest.mark.parametrize("strategy", ["ddp", "fsdp"])
def test_job_survives_a_killed_rank_and_signals(torchrun, launches, strategy):
    kills = 5 if IS_SOAK else 1
    killed = 10 * kills
    flags = strategy, "--steps", killed + 20
    rng = random.Random(strategy)
    for step in range(6, killed, 10):
        kill_a_rank(torchrun, launches.logdir, flags, step, rng)

    job = torchrun(2, *flags, "--pause", killed + 2)
    job.pauses(killed + 2)
    os.kill(pid_of(job, 1), signal.SIGTERM)
    job.go_on()
    assert re.search(rf"exitcode +: {PREEMPTED}", job.ends(1))
    assert restored_step(job.log()) >= killed - 8
    assert saved_step(launches.logdir) == killed + 3

    job = torchrun(2, *flags, "--pause", killed + 8)
    job.pauses(killed + 8)
    job.signal(signal.SIGTERM)
    job.says("Sending process .* closing signal", times=2)  # so the first has been sent
    job.go_on()
    job.ends(1)
    job.leaves_nothing()
    assert saved_step(launches.logdir) == killed + 9

    check_ends_as_plain(torchrun(2, *flags, "--plain"), resumed_at=killed + 9)


@pytest.mark.parametrize("strategy", ["ddp", "fsdp"])
def test_job_resumes_on_other_numbers_of_ranks(torchrun, launches, strategy):
    before = None
    for ranks, stop in [(2, 4), (3, 10), (1, 16), (2, 22)]:
        log = torchrun(ranks, strategy, "--stop-in", stop).ends(1)
        if before:
            assert reports(log, "begins with") == [before] * ranks, log
        now = stored(launches.logdir)
        assert now == reports(log, "ends with")[0], log
        assert now[0] == stop + 1
        assert now[1] != reports(log, "begins with")[0][1]
        before = now


@pytest.mark.parametrize(("ranks", "flags"), [(4, "hsdp"), (3, "ddp --find-unused-parameters")])
def test_more_ranks_resume_exactly(torchrun, ranks, flags):
    torchrun(ranks, *flags.split(), "--stop-in", 9).ends(1)
    check_ends_as_plain(torchrun(ranks, *flags.split(), "--plain"), resumed_at=10)


def test_module_inside_ddp_is_stored_once(torchrun, launches):
    torchrun(2, "ddp", "--track-inside").ends()
    names = launches.start(launches.steward, "inspect", "run/model.ckpt-30").ends().split()
    for name in ["model/0.weight", "optimizer/state/0.weight/exp_avg"]:
        assert [each for each in names if each.endswith(name)] == [name]


def test_exception_on_one_rank_ends_the_job(torchrun, launches):
    job = torchrun(2, "ddp", "--raise-in", 6)
    log = job.ends(1)
    assert re.search(r"\[rank1\]: +File .*ranks\.py.* in train", log)
    assert "[rank1]: ZeroDivisionError: a bug in the step" in log
    assert "SIGKILL" not in log, "torchrun has had to force a rank out"
    assert saved_step(launches.logdir) <= 4
    job.leaves_nothing()


def test_replicas_that_diverge_are_reported(torchrun, launches):
    log = torchrun(2, "ddp", "--diverge-in", 6).ends(1)
    assert "steward.Error: replicas differ: 'model/0.weight' on ranks 0 and 1" in log
    assert steward.load(launches.logdir).step == 4


def test_rules_for_what_ranks_share(launches, namespace):
    """The program asserts them, so that two launches do for all."""
    for ranks, launch in [(2, "begin"), (3, "resume")]:
        log = launches.torchrun(namespace, ranks, "sharing.py", launch).ends()
        assert log.count("has passed replicas_resume") == ranks
