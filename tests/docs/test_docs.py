"""Every block of C in the docs compiles, and every link in them leads somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support.mpi import header_flags

ROOT = Path(__file__).resolve().parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def blocks(page):
    return re.findall(r"^```c\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def compile_block(build, source, output):
    """A whole program is linked too. Any other block holds whole declarations."""
    libraries = ["-lsteward_tensorflow"] if "steward/tensorflow.h" in source else []
    link = [f"-L{build}", f"-Wl,-rpath,{build}", *libraries, "-lsteward", "-lm"]
    command = ["cc", "-std=c11", "-Wall", "-Wextra", "-Werror", f"-I{ROOT}/include", "-o", output]
    command += header_flags(build) if "steward/mpi.h" in source else []
    command += [f"-I{ROOT}/tests/support/cuda"]
    command += ["-xc", "-", *(link if "int main(" in source else ["-c"])]
    subprocess.run(command, input=source, text=True, check=True)
    return output


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda p: p.name)
def test_the_code_compiles(build, page, tmp_path):
    for source in blocks(page):
        assert compile_block(build, source, tmp_path / "block").exists()


def test_the_guides_supervised_loop_gives_the_plain_loops_result(build, tmp_path):
    plain, supervised = [s for s in blocks(ROOT / "docs/loop.md") if "int main(" in s]

    def run(program):
        return subprocess.run(program, cwd=tmp_path, check=True, capture_output=True, text=True)

    wanted = run(compile_block(build, plain, tmp_path / "plain")).stdout
    assert wanted.startswith("y = 3.00 x + 1.00")
    program = compile_block(build, supervised, tmp_path / "supervised")
    assert run(program).stdout == wanted
    again = run(program)
    assert (again.stdout, "restored" in again.stderr) == (wanted, True)


def test_links_lead_somewhere():
    links = [
        (page, target)
        for page in PAGES
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    ]
    assert links
    assert [(page.name, to) for page, to in links if not (page.parent / to).exists()] == []


def test_the_keras_page_trains_fine_tunes_and_loads_back(build, tmp_path):
    script = ["import keras, subprocess", "keras.utils.set_random_seed(0)"]
    text = (ROOT / "docs/keras.md").read_text()
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        script.append(
            code if language == "python" else f"subprocess.run({code!r}, shell=True, check=True)"
        )
    env = {
        **os.environ,
        "PYTHONPATH": str(ROOT / "python"),
        "PATH": f"{build}:{os.environ['PATH']}",
    }
    command = [sys.executable, "-c", "\n".join(script)]
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "warm-started from runs/a" in done.stderr and "cold" not in done.stderr
    assert float(done.stdout.rpartition("accuracy:")[2]) > 0.7
