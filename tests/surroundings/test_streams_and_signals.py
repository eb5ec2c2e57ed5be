"""The command outlives its readers and its terminal, and saves on a signal or at its time limit."""

import fcntl
import os
import signal
import subprocess
import time
from contextlib import closing, suppress
from pathlib import Path

import pytest
from cluster.tasks import PATIENCE, TALLY, Cluster, wait_for

ENDLESS = [*TALLY, "--steps", 10**9, "--save-steps", 20]
EVALUATED = [*TALLY, "--eval-data", "x=cluster/rows.npy"]
WARNINGS = [signal.SIGHUP, signal.SIGUSR2, signal.SIGXCPU]
AS_PID_1 = ["unshare", "-rpf", "--kill-child"]


class Tasks(Cluster):
    def start(self, *command, **options):
        """The tests themselves may have been started with signals ignored, as by nohup."""
        return super().start("env", "--default-signal", *command, **options)


@pytest.fixture
def tasks(build, tmp_path):
    with closing(Tasks(build, tmp_path)) as made:
        yield made


@pytest.fixture
def unread(tasks):
    """Starts the command with a pipe that has no reader as its standard output and error."""
    started = []

    def start(*arguments, **environment):
        reader, writer = os.pipe()
        os.close(reader)
        command = list(map(str, [tasks.steward, *arguments, "--logdir", tasks.logdir]))
        options = {"cwd": tasks.build / "fixtures", "env": {**os.environ, **environment}}
        started.append(subprocess.Popen(command, stdout=writer, stderr=writer, **options))
        os.close(writer)
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


def trains_past(step, tasks, task):
    wait_for(lambda: tasks.saved_step() > step, task)


def test_a_run_with_no_reader_finishes(tasks, unread):
    """It prints an evaluation, and TensorFlow logs too."""
    flags = [*EVALUATED, "--steps", 30]
    assert unread("train", *flags, TF_CPP_MIN_LOG_LEVEL="0").wait(PATIENCE) == 0
    assert tasks.saved_step() == 30


def test_a_cluster_with_no_reader_finishes(tasks, unread):
    flags = [*EVALUATED, "--steps", 30]
    assert unread("launch", "--workers", 0, "--", "train", *flags).wait(PATIENCE) == 0
    assert tasks.saved_step() == 30


def test_a_server_with_no_reader_goes_on(tasks):
    tasks.lay_out(chief=1, ps=1)
    os.mkfifo(pipe := tasks.directory / "pipe")
    lose_reader = ["sh", "-c", 'exec "$@" 3<>"$0" >"$0" 2>&1 3<&-', pipe]
    server = tasks.serve("ps:0", inside=lose_reader)
    tasks.train("chief:0", *TALLY, "--steps", 5).ends(0)
    assert server.ends(0) == ""


def test_ctrl_c_through_tee_saves_and_exits_75(tasks):
    script = 'trap : INT; "$@" 2>&1 | tee; exit "${PIPESTATUS[0]}"'
    shell = tasks.train(None, *ENDLESS, inside=["setsid", "bash", "-c", script, "bash"])
    try:
        trains_past(0, tasks, shell)
        os.killpg(shell.process.pid, signal.SIGINT)
        shell.ends(75)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.process.pid, signal.SIGKILL)
    assert tasks.inspect()["reason"] == "preempted"


@pytest.mark.parametrize("closed", ["<&- >&- 2>&-", ">&-", "2>&-"])
def test_closed_descriptors_damage_no_file(tasks, closed):
    """The model is so small that TensorFlow's own op saves it."""
    shell = ["sh", "-c", f'TF_CPP_MIN_LOG_LEVEL=0 exec "$@" {closed}', "sh"]
    flags = [*EVALUATED, "--steps", 20, "--save-steps", 1, "--keep", 0]
    tasks.train(None, *flags, inside=shell).ends(0)
    tasks.start(tasks.steward, "verify", tasks.logdir).ends(0)
    assert tasks.saved_step() == 20
    files = [path for path in tasks.logdir.rglob("*") if path.is_file()]
    assert not [path for path in files if b"steward: " in path.read_bytes()]


def test_escape_codes_in_a_path_do_not_reach_a_log_file(tasks):
    tasks.logdir = tasks.directory / "a\x1b[2Jb"
    log = "".join(tasks.train(None, *TALLY, "--steps", steps).ends(0) for steps in (1, 2))
    assert "a?[2Jb" in log and "\x1b" not in log


@pytest.mark.parametrize("number", WARNINGS)
def test_a_warning_signal_saves(tasks, number):
    task = tasks.train(None, *ENDLESS)
    trains_past(0, tasks, task)
    task.signal(number)
    assert f"stopped by {number.name}" in task.ends(75)
    assert tasks.inspect()["reason"] == "preempted"


def has(pid, field, number):
    """Whether a process blocks, catches or has pending a signal."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split(f"{field}:")[1].split()[0], 16) >> (number - 1) & 1


@pytest.mark.parametrize("number", WARNINGS)
def test_a_warning_signal_while_it_starts_gives_75(tasks, number):
    task = tasks.train(None, *ENDLESS)
    wait_for(lambda: any(has(task.process.pid, f, number) for f in ("SigBlk", "SigCgt")), task)
    task.signal(number)
    task.ends(75)


@pytest.mark.parametrize("number", WARNINGS)
def test_launch_passes_a_warning_signal_on(tasks, number):
    launcher = tasks.launch("--workers 0", *ENDLESS)
    trains_past(0, tasks, launcher)
    launcher.signal(number)
    assert "[chief:0] steward: stopped by SIGTERM" in launcher.ends(75)


@pytest.mark.parametrize("command", ["train", "launch --workers 0 -- train"])
def test_under_nohup_it_trains_on(tasks, command):
    task = tasks.start("nohup", tasks.steward, *command.split(), *ENDLESS, "--logdir", tasks.logdir)
    trains_past(0, tasks, task)
    task.signal(signal.SIGHUP)
    trains_past(tasks.saved_step() + 100, tasks, task)
    task.signal(signal.SIGTERM)
    assert "stopped by SIGTERM" in task.ends(75)


def only_child(task):
    children = Path(f"/proc/{task.process.pid}/task/{task.process.pid}/children")
    return int(wait_for(children.read_text, task))


def test_as_pid_1_a_sigint_saves(tasks):
    task = tasks.train(None, *ENDLESS, inside=AS_PID_1)
    trains_past(0, tasks, task)
    os.kill(only_child(task), signal.SIGINT)
    assert "stopped by SIGINT" in task.ends(75)


def test_as_pid_1_a_second_sigint_ends_a_blocked_step(tasks):
    barrier = tasks.barrier
    barrier.lift()
    barrier.reader.write(bytes(fcntl.fcntl(barrier.reader, fcntl.F_GETPIPE_SZ)))  # now it is full
    task = tasks.train(None, *barrier.flags, "--stop-grace", 10**6, inside=AS_PID_1)
    pid = only_child(task)

    def is_in_step():
        with suppress(OSError):
            return any(fd.samefile(barrier.pipe) for fd in Path(f"/proc/{pid}/fd").iterdir())

    wait_for(is_in_step, task)
    os.kill(pid, signal.SIGINT)
    task.says("SIGINT: waiting")
    os.kill(pid, signal.SIGINT)
    task.ends(128 + signal.SIGINT)


def test_each_launch_that_is_out_of_time_gets_further(tasks):
    step = 0
    for _ in range(2):
        log = tasks.train(None, *ENDLESS, "--time-limit", 0.001).ends(75)
        assert "stopped by the time limit" in log and tasks.saved_step() > step
        step = tasks.saved_step()


def test_a_cluster_ends_at_the_time_limit(tasks):
    log = tasks.launch("", *ENDLESS, "--time-limit", 0.001).ends(75)
    assert "[chief:0] steward: stopped by the time limit" in log and "restart" not in log


@pytest.mark.parametrize("limit", ["0", "3600", "3:50:00", "1-0", "0-1:30", "1-00:00:00"])
def test_a_run_that_has_time_finishes(tasks, limit):
    slurm = ["env", f"SLURM_JOB_END_TIME={int(time.time()) + 2}"]
    tasks.train(None, *TALLY, "--steps", 300, "--time-limit", limit, inside=slurm).ends(0)


@pytest.mark.parametrize("limit", ["3:50", "", "-1", "nan", "inf", "1h", "1-", "1:2:3:4", "1:-2:3"])
def test_a_limit_that_is_unclear_is_refused(tasks, limit):
    assert "--time-limit takes" in tasks.train(None, *TALLY, "--time-limit", limit).ends(2)
