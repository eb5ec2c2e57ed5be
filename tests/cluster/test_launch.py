"""`steward launch` looks after its processes."""

import os
import re
import signal
import subprocess
from contextlib import suppress

import pytest
from cluster.tasks import PATIENCE, TALLY, is_running, wait_for


def children(launcher):
    return [int(pid) for pid in re.findall(r"as process (\d+)", launcher.log())]


def test_it_restarts_a_task_and_passes_a_signal_on(cluster):
    launcher = cluster.launch("", *TALLY, "--steps", 10**9, "--save-steps", 50)
    launcher.says(r"\[worker:0\] steward: joined")
    os.kill(int(launcher.says(r"started ps:0 as process (\d+)")), signal.SIGKILL)
    launcher.says(r"ps:0 was ended by signal 9 \(Killed\); restart 1 of 3")
    launcher.says(r"\[worker:0\] steward: joined", times=2)
    launcher.signal(signal.SIGINT)
    log = launcher.ends(75)
    assert "[chief:0] steward: stopped by SIGTERM" in log
    assert not (cluster.logdir / ".steward-finished").exists()
    assert len(children(launcher)) == 4 and not any(map(is_running, children(launcher)))


def test_tasks_that_are_all_preempted_at_once_still_save(cluster):
    """As under a scheduler. No save is due, so only the signal can cause one."""
    launcher = cluster.launch("--restarts 0", *TALLY, "--steps", 10**9)
    launcher.says(r"\[worker:0\] steward: joined")
    launcher.signal(signal.SIGTERM)
    for pid in children(launcher):
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGTERM)
    launcher.ends(75)
    assert cluster.saved_step() == cluster.variable("steps")[0] > 0


def test_the_chief_saves_though_nobody_reads_the_output_any_more(cluster):
    """As when Ctrl-C also ends the `tee` that it is piped to."""
    train = ["train", *TALLY, "--steps", 10**9, "--logdir", cluster.logdir]
    command = map(str, [cluster.steward, "launch", "--", *train])
    options = {"cwd": cluster.build / "fixtures", "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(list(command), **options) as launcher:
        try:
            assert any("joined" in line for line in launcher.stderr)
            launcher.stderr.close()
            launcher.send_signal(signal.SIGINT)
            assert launcher.wait(PATIENCE) == 75
        finally:
            launcher.kill()
    assert cluster.saved_step() > 0


def test_it_gives_up_at_the_limit(cluster):
    script = 'case $TF_CONFIG in *\'"type": "worker"\'*) printf unended; exit 3;; esac; sleep 200'
    command = ["launch", "--restarts", 2, "--", "sh", "-c", script]
    launcher = cluster.start(cluster.steward, *command)
    log = launcher.ends(1)
    assert log.count("[worker:0] unended\n") == 3
    assert "error: worker:0 exited with status 3, and has had its 2 restarts" in log
    assert not any(map(is_running, children(launcher)))


def test_its_tasks_die_with_it(cluster):
    launcher = cluster.launch("--workers 0", *TALLY, "--steps", 10**9)
    launcher.says("serving", times=2)
    launcher.kill()
    wait_for(lambda: not any(map(is_running, children(launcher))))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "the command is missing"),
        ("--ps 0 -- train", "--ps"),
        ("-- train model", "--logdir is missing"),
        ("-- ./absent", "cannot run './absent'"),
    ],
)
def test_wrong_usage_is_not_retried(cluster, arguments, message):
    log = cluster.start(cluster.steward, "launch", *arguments.split()).ends(2)
    assert message in log and "restart" not in log
