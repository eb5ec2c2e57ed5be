"""Each rule of scripts/check-layers.sh can fail, and names the files that break it."""

import subprocess
from itertools import pairwise
from pathlib import Path

import pytest

SCRIPT = Path(__file__).resolve().parents[2] / "scripts/check-layers.sh"
LAYERS = [
    *["base", "format", "state", "summary", "checkpoint", "lifecycle", "session", "hooks"],
    *["monitored", "supervisor", "loop", "tensorflow", "data", "cli"],
]


def check(root, includes):
    """Checks a tree in which each file has the one include that `includes` gives it."""
    for name, header in includes.items():
        path = root / "src" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f'#include "{header}"\n')
    return subprocess.run([SCRIPT, root], capture_output=True, text=True)


def test_a_tree_that_keeps_the_rules_passes(tmp_path):
    includes = {
        "base/a.c": "base/a.h",
        "cli/a.c": "base/a.h",
        "loop/a.c": "lifecycle/a.h",
        "loop/session_adapter.c": "session/a.h",
        "tensorflow/keras/a.c": "tensorflow/c/c_api.h",
    }
    done = check(tmp_path, includes)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("name", "header"),
    [
        *[(f"{low}/a.c", f"{high}/b.h") for low, high in pairwise(LAYERS)],
        ("base/inner/a.h", "cli/b.h"),
        ("loop/a.c", "session/b.h"),
        ("loop/a.c", "hooks/b.h"),
        ("loop/a.c", "supervisor/b.h"),
        ("loop/session_adapter.h", "session/b.h"),
        ("loop/session_adapter.c", "tensorflow/b.h"),
        ("cli/tensorflow/a.c", "tensorflow/c/c_api.h"),
    ],
)
def test_a_forbidden_include_is_named(tmp_path, name, header):
    done = check(tmp_path, {name: header})
    assert done.returncode == 1
    assert f'{name}:1:#include "{header}"' in done.stderr


def test_each_circle_is_named(tmp_path):
    pair = {"base/a.c": "base/b.h", "base/b.h": "base/a.h"}
    triple = {"cli/a.c": "cli/b.h", "cli/b.c": "cli/inner/c.h", "cli/inner/c.c": "cli/a.h"}
    done = check(tmp_path, {**pair, **triple, "cli/outside.c": "cli/a.h"})
    assert done.returncode == 1
    circles = sorted(sorted(line.split()) for line in done.stderr.splitlines()[1:])
    assert circles == [["base/a", "base/b"], ["cli/a", "cli/b", "cli/inner/c"]]
