"""The recipes of the manual, processes with no group, and a job on two hosts."""

import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from cluster.tasks import wait_for
from mpi.jobs import FOREVER
from support.kills import saved_step

PAGE = (Path(__file__).resolve().parents[2] / "docs/ranks.md").read_text()


def write_script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


@pytest.fixture
def recipe(mpi, tmp_path):
    """Starts the script under a heading, with stand-ins for Slurm's commands."""
    write_script(tmp_path / "mpirun", f'exec {mpi.mpirun} "$@"')
    write_script(tmp_path / "srun", 'shift; exec mpirun -n 4 "$@"')
    write_script(tmp_path / "scontrol", 'echo "$@" >>scontrol.log')
    write_script(tmp_path / "train", f'exec {mpi.build}/tests/mpi_trainer "$1" {FOREVER} $WORDS')
    mpi.environment |= {"PATH": f"{tmp_path}:{os.environ['PATH']}", "SLURM_JOB_ID": "42"}

    def start(heading):
        script = tmp_path / "job.sh"
        script.write_text(re.search(rf"### {heading}\n.*?```bash\n(.*?)```", PAGE, re.DOTALL)[1])
        subprocess.run(["shellcheck", script], check=True)
        return mpi.start(4, "bash", script)

    return start


def test_the_mpirun_script_saves_on_sigterm(recipe, tmp_path):
    job = recipe("mpirun")
    job.began()
    job.launcher.terminate()
    assert job.finish(75).lines("ended") == [(saved_step(tmp_path / "runs/a"), 75)] * 4


def test_the_slurm_script_requeues_at_the_time_limit_and_not_when_cancelled(mpi, recipe, tmp_path):
    job = recipe("srun")
    pids, _ = job.began()
    for pid in (job.launcher.pid, pids[-1]):
        os.kill(pid, signal.SIGTERM)
    job.finish(75)
    assert not (tmp_path / "scontrol.log").exists()

    mpi.environment["WORDS"] = "time-limit"
    assert "the time limit" in recipe("srun").finish(75).log
    assert (tmp_path / "scontrol.log").read_text() == "requeue 42\n"


def test_a_process_with_no_group_is_warned_and_trains(mpi, tmp_path):
    second = [":", "-n", 1, mpi.build / "tests/mpi_trainer", tmp_path / "b", 5, "alone"]
    job = mpi.train(1, tmp_path / "a", 5, "alone", "no-group", *second).finish()
    assert job.log.count("says that this process is one of 2, and its loop has no group") == 1
    mpi.steward("diff", tmp_path / "a", tmp_path / "b")


def spread_over(mpi, other, tmp_path):
    """Puts half of four ranks on the other host, which a stand-in for ssh enters."""
    enter = f"nsenter --target={other.holder.pid} --net unshare --uts"
    shell = write_script(tmp_path / "remote", f'shift; exec {enter} sh -c "hostname other; $*"')
    hosts = "192.0.2.1:2,192.0.2.2:2"
    if mpi.is_mpich:
        mpi.flags = ["-hosts", hosts, "-launcher", "rsh", "-launcher-exec", shell]
        # Only its launcher uses the cable, since over TCP MPICH 4.0 may hang in MPI_Finalize().
        mpi.environment |= {"HYDRA_IFACE": "cable"}
    else:
        mpi.flags = ["--host", hosts, "--mca", "plm_rsh_agent", shell]
        mpi.environment |= {"OMPI_MCA_btl": "self,vader,tcp"}


def test_a_job_on_two_hosts_stops_and_resumes_as_one(mpi, linked, tmp_path):
    logdir = tmp_path / "run"
    wait_for(lambda: all("state UP" in end.run("ip", "link", "show", "cable") for end in linked))
    spread_over(mpi, linked[1], tmp_path)
    for number in (signal.SIGKILL, signal.SIGTERM):
        job = mpi.train(4, logdir, FOREVER, "own")
        pids, step = job.began()
        assert len({os.readlink(f"/proc/{pid}/ns/net") for pid in pids}) == 2
        job.wait_for(lambda step=step: saved_step(logdir) > step)
        os.kill(pids[-1], number)
        status = job.wait()
        assert status != 0 and (status == 75) == (number == signal.SIGTERM), job.log
        job.close()
    mpi.assert_as_uninterrupted(4, logdir, saved_step(logdir) + 5, "own")
