"""Each program of the manual that needs PyTorch or JAX. tests/docs/test_docs.py runs the others."""

import os
import subprocess
import sys
import time

import pytest
from support.manual import PAGES, blocks, needs_frameworks, python_programs, shows

PROGRAMS = {name: code for name, code in python_programs(PAGES).items() if needs_frameworks(code)}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_program_runs(name):
    exec(PROGRAMS[name], names := {})
    if name.startswith(("README.md", "python.md")):
        assert names["loss"] < 0.01


def test_the_program_with_overlap_saves_its_last_weights():
    [program] = [code for code in blocks("docs/gpu.md", "python") if "overlap=True" in code]
    exec(program, names := {})
    stored = names["steward"].load("runs/overlap")
    assert stored.step == 100 and stored["model"]["weight"].equal(names["model"].weight)


def test_the_first_program_is_killed_resumed_and_exported(build, tmp_path):
    program = blocks("docs/python.md", "python")[0]
    _, resuming, exporting = blocks("docs/python.md", "sh")
    (tmp_path / "train.py").write_text(program)
    path = f"{build}:{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
    env = {**os.environ, "PATH": path, "PYTHONPATH": str(build / "python")}

    (whole := tmp_path / "whole").mkdir()
    with subprocess.Popen([sys.executable, "../train.py"], cwd=whole, env=env) as beside:
        with subprocess.Popen([sys.executable, "train.py"], env=env) as first:
            while first.poll() is None and not os.path.exists("runs/a/model.ckpt-300.index"):
                time.sleep(0.01)
            first.kill()
        assert first.returncode < 0
    assert beside.returncode == 0

    commands = f"exec 2>&1\n{resuming}{exporting}steward diff runs/a whole/runs/a"
    done = subprocess.run(["bash", "-ec", commands], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert shows("docs/python.md", done.stdout) and "mean weight: 1.0\n" in done.stdout
    assert (tmp_path / "trained/model.safetensors").exists()
