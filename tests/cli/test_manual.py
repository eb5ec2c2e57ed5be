"""The help, the man page, the completion and the docs agree with the command."""

import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGE = (ROOT / "docs/command.md").read_text()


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


@pytest.mark.parametrize("command", ["train", "inspect", "verify", "export", "serve", "launch"])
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
    """Starts the docs' Slurm script in a folder with its files and a fake `scontrol`."""
    script = tmp_path / "job.sh"
    script.write_text(re.search(r"```bash\n(#!/bin/bash\n#SBATCH.*?)```", PAGE, re.DOTALL)[1])
    (tmp_path / "scontrol").write_text('#!/bin/sh\necho "$@" >>scontrol.log\n')
    (tmp_path / "scontrol").chmod(0o755)
    for name, target in {"model": "cnn", "x.npy": "images.npy", "y.npy": "labels.npy"}.items():
        (tmp_path / name).symlink_to(steward.models / target)
    path = f"{tmp_path}:{steward.program.parent}:{os.environ['PATH']}"
    options = {"env": {"PATH": path, "SLURM_JOB_ID": "42"}, "stderr": subprocess.PIPE, "text": True}
    return lambda: subprocess.Popen(["bash", script], cwd=tmp_path, **options)


def test_the_slurm_script_passes_shellcheck(job, tmp_path):
    subprocess.run(["shellcheck", tmp_path / "job.sh"], check=True)


def test_the_slurm_script_requeues_only_at_the_time_limit(steward, job, tmp_path):
    logdir, requests = tmp_path / "runs/a", tmp_path / "scontrol.log"
    for number in (signal.SIGTERM, signal.SIGUSR1):
        process = job()
        steward.wait_for(process, (logdir / ".steward-lock").exists)
        process.send_signal(number)
        steward.finish(process, 75)
        assert requests.exists() == (number == signal.SIGUSR1)
    steward.finish(job(), 0)
    assert steward.inspect(logdir)["state"] == "finished"
    (tmp_path / "x.npy").unlink()
    steward.finish(job(), 1)
    assert requests.read_text() == "requeue 42\n"
