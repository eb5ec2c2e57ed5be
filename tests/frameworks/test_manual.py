"""The programs of docs/python.md and docs/gpu.md."""

import re
from pathlib import Path

import pytest


@pytest.mark.parametrize("start", ["import torch", "import jax"])
def test_the_manuals_programs_learn(tmp_path, monkeypatch, start):
    page = (Path(__file__).resolve().parents[2] / "docs/python.md").read_text()
    [program] = re.findall(f"^```python\n({start}.*?)^```", page, re.DOTALL | re.MULTILINE)
    monkeypatch.chdir(tmp_path)
    exec(program, names := {})
    assert names["loss"] < 0.01


def test_the_program_with_overlap_runs(tmp_path, monkeypatch):
    page = (Path(__file__).resolve().parents[2] / "docs/gpu.md").read_text()
    [program] = re.findall("^```python\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    monkeypatch.chdir(tmp_path)
    exec(program, names := {})
    stored = names["steward"].load("runs/overlap")
    assert stored.step == 100 and stored["model"]["weight"].equal(names["model"].weight)
