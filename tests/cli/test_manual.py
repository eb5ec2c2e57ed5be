"""The help, the man page, the completion and the docs agree with the command."""

import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGE = (ROOT / "docs/command.md").read_text()
OPERATIONS = (ROOT / "docs/operations.md").read_text()


def complete(steward, *words):
    script = 'source "$1"; shift; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _steward "$1"'
    command = [
        "bash",
        "-c",
        script + '; echo "${COMPREPLY[@]}"',
        "-",
        ROOT / "completions/steward.bash",
    ]
    return subprocess.check_output([*command, steward.program, *words], text=True).split()


@pytest.mark.parametrize(
    "command",
    [
        "train",
        "evaluate",
        "predict",
        "inspect",
        "verify",
        "diff",
        "check",
        "export",
        "rewind",
        "serve",
        "launch",
    ],
)
def test_each_flag_is_in_the_man_page_the_docs_and_the_completion(steward, command):
    options, examples = steward(command, "--help").stdout.split("Examples:")
    assert f"steward {command} " in examples and f"  {command} " in steward("--help").stdout
    flags = set(re.findall(r"^ {2}(?:-., | {4})(--[\w-]+)", options, re.MULTILINE))
    assert set(complete(steward, command, "--")) == flags
    assert complete(steward, command[:3]) == [command]
    manual = (ROOT / "man/steward.1").read_text().replace("\\-", "-")
    for text in (manual, PAGE):
        assert flags - {"--usage"} <= set(re.findall(r"--[\w-]+", text))


def test_the_version_is_the_librarys(steward):
    version = re.search(r'STW_VERSION "(.*)"', (ROOT / "include/steward/api.h").read_text())[1]
    assert steward("--version").stdout == f"steward {version}\n"


@pytest.fixture
def job(steward, tmp_path):
    """Starts the docs' Slurm script in a folder with its files, a fake `scontrol`, and a fake
    `srun` that notes its process and adds flags."""
    script = tmp_path / "job.sh"
    script.write_text(re.search(r"```bash\n(#!/bin/bash\n#SBATCH.*?)```", OPERATIONS, re.DOTALL)[1])
    (tmp_path / "scontrol").write_text('#!/bin/sh\necho "$@" >>scontrol.log\n')
    (tmp_path / "srun").write_text('#!/bin/sh\necho $$ >step.pid\nshift\nexec "$@" $FLAGS\n')
    for fake in ("scontrol", "srun"):
        (tmp_path / fake).chmod(0o755)
    for name, target in {"model": "cnn", "x.npy": "images.npy", "y.npy": "labels.npy"}.items():
        (tmp_path / name).symlink_to(steward.models / target)
    path = f"{tmp_path}:{steward.program.parent}:{os.environ['PATH']}"
    environment = {"PATH": path, "SLURM_JOB_ID": "42"}
    options = {"cwd": tmp_path, "stderr": subprocess.PIPE, "text": True}
    return lambda flags="": subprocess.Popen(
        ["bash", script], env={**environment, "FLAGS": flags}, **options
    )


def test_the_slurm_script_passes_shellcheck(job, tmp_path):
    subprocess.run(["shellcheck", tmp_path / "job.sh"], check=True)


def test_the_slurm_script_requeues_unless_the_job_was_cancelled(steward, job, tmp_path):
    logdir, requests = tmp_path / "runs/a", tmp_path / "scontrol.log"
    for is_cancelled in (True, False):  # a preemption's GraceTime signals only the step
        process = job()
        steward.wait_for(process, (logdir / ".steward-lock").exists)
        if is_cancelled:
            process.send_signal(signal.SIGTERM)
        os.kill(int((tmp_path / "step.pid").read_text()), signal.SIGTERM)
        steward.finish(process, 75)
        assert requests.exists() == (not is_cancelled)
    assert "the time limit" in steward.finish(job("--time-limit 0.001"), 75).stderr
    steward.finish(job(), 0)
    assert steward.inspect(logdir)["state"] == "finished"
    (tmp_path / "x.npy").unlink()
    steward.finish(job(), 1)
    assert requests.read_text() == "requeue 42\n" * 2
