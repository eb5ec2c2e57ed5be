"""The manual's C compiles, its programs run, and its links lead somewhere."""

import os
import re
import subprocess
import sys
import time
from collections import Counter

import pytest
import steward
from support.manual import (
    FENCE,
    PAGES,
    ROOT,
    all_blocks,
    blocks,
    needs_frameworks,
    python_programs,
    shows,
)
from support.mpi import header_flags

C, CPP = ["cc", "-std=c11", "-xc"], ["c++", "-std=c++17", "-xc++"]

# The blocks of these pages continue one another, so each page has a test of its own. Every other
# block of Python is run as a whole program: here, or in tests/frameworks/test_manual.py.
TUTORIALS = {"keras.md", "migrating.md"}
PROGRAMS = {
    name: program
    for name, program in python_programs(p for p in PAGES if p.name not in TUTORIALS).items()
    if not needs_frameworks(program)
}


def compile_block(build, compiler, source, output):
    """A whole program is linked too. Any other block holds whole declarations."""
    libraries = ["-lsteward_tensorflow"] if "steward/tensorflow.h" in source else []
    link = [f"-L{build}", f"-Wl,-rpath,{build}", *libraries, "-lsteward", "-lm"]
    command = [*compiler, "-Wall", "-Wextra", "-Werror", f"-I{ROOT}/include", "-o", output]
    command += header_flags(build) if "steward/mpi.h" in source else []
    command += [f"-I{ROOT}/tests/support/cuda"]
    command += ["-", *(link if "int main(" in source else ["-c"])]
    subprocess.run(command, input=source, text=True, check=True)
    return output


def without_installing(commands):
    """The tests use the build that is there. tests/package/ installs it."""
    return re.sub(r"^(make|sudo|pip) ?.*\n", "", commands, flags=re.MULTILINE)


@pytest.fixture
def run(build, tmp_path):
    """Runs a command in the test's folder, as if Steward were installed, and returns its output."""
    flags = f"-I{ROOT}/include -L{build} -Wl,-rpath,{build} -lsteward_tensorflow -lsteward"
    env = {
        **os.environ,
        "PYTHONPATH": f"{build}/python:{ROOT}/python",
        "PATH": f"{build}:{os.environ['PATH']}",
        "PKG_CONFIG_PATH": str(tmp_path),
    }
    (tmp_path / "steward-tensorflow.pc").write_text(
        f"Name: steward-tensorflow\nDescription: The build\nVersion: 0\nLibs: {flags}\n"
    )

    def run(*command):
        done = subprocess.run(
            command,
            cwd=tmp_path,
            env=env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert done.returncode == 0, done.stdout
        return done.stdout

    return run


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "c")], ids=lambda p: p.name)
def test_the_code_compiles_as_c(build, page, tmp_path):
    for source in blocks(page, "c"):
        assert compile_block(build, C, source, tmp_path / "block").exists()


@pytest.mark.parametrize(
    "page", ["README.md", "docs/loop.md", "docs/state.md", "docs/safetensors.md"]
)
def test_the_code_compiles_as_cpp(build, page, tmp_path):
    for source in blocks(page, "c"):
        assert compile_block(build, CPP, source, tmp_path / "block").exists()


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_python_runs(run, name):
    run(sys.executable, "-c", PROGRAMS[name])


def anchors(page):
    """GitHub's anchor for each heading. A repeated one ends in -1, -2 and so on."""
    found, seen = set(), Counter()
    for heading in re.findall(r"^#+ +(.*?) *$", FENCE.sub("", page.read_text()), re.MULTILINE):
        text = re.sub(r"\[(.*?)\]\(.*?\)", r"\1", heading)
        slug = re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-")
        found.add(f"{slug}-{seen[slug]}" if seen[slug] else slug)
        seen[slug] += 1
    return found


def broken_links(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", FENCE.sub("", page.read_text())):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield link


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_to_files_and_headings(page):
    assert list(broken_links(page)) == []


def test_the_link_check_follows_githubs_rules(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# A `tf.data` set\n## `<a/b_c.h>`\n## Again\n## Again\n```sh\n# comment\n```\n"
        "[a](#a-tfdata-set) [b](page.md#ab_ch) [c](#again-1) [d](#again-2) [e](#comment) [f](no.md)"
    )
    assert list(broken_links(page)) == ["#again-2", "#comment", "no.md"]


def test_the_readme_links_to_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [p.name for p in ROOT.glob("docs/*.md") if f"](docs/{p.name})" not in readme] == []


def test_the_c_loop_is_killed_and_ends_like_its_uninterrupted_cpp_build(build, run, tmp_path):
    [source] = [code for code in blocks("docs/loop.md", "c") if "int main(" in code]
    building, resuming = blocks("docs/loop.md", "sh")
    (tmp_path / "line.c").write_text(source)
    (tmp_path / "include").symlink_to(ROOT / "include")
    (tmp_path / "build-core").symlink_to(build)
    run("bash", "-ec", without_installing(building))

    (whole := tmp_path / "whole").mkdir()
    with subprocess.Popen(compile_block(build, CPP, source, whole / "line"), cwd=whole) as beside:
        # The page's two seconds may not reach a checkpoint on a busy machine, so one is made first.
        with subprocess.Popen("./line", cwd=tmp_path) as first:
            while (
                first.poll() is None and not (tmp_path / "runs/line/model.ckpt-1000.index").exists()
            ):
                time.sleep(0.01)
            first.kill()
        output = run("bash", "-c", resuming)
    assert beside.returncode == 0
    assert shows("docs/loop.md", output) and "y = 3.00 x + 1.00" in output, output
    assert "identical" in run("steward", "diff", "runs/line", "whole/runs/line")


def test_the_migrated_script_program_and_command_train_alike(run, tmp_path):
    page = "docs/migrating.md"
    script, export = blocks(page, "python")
    [source] = blocks(page, "c")
    assert script.endswith("\ntrain()\n")
    exporting = script.removesuffix("train()\n") + export
    run(sys.executable, "-c", f"{script}\ntf.reset_default_graph()\n{exporting}")
    (tmp_path / "line.c").write_text(source)
    run("bash", "-ec", without_installing("".join(blocks(page, "sh"))))

    def weights(step):
        paths = [tmp_path / "runs" / name for name in ["python", "line", "command"]]
        return {float(steward.load(path / f"model.ckpt-{step}", "w")["w"]) for path in paths}

    # The last weights have converged, so earlier ones say more about the batches.
    early, last = weights(250), weights(1000)
    assert len(early) == len(last) == 1
    assert last.pop() == pytest.approx(3, abs=1e-4)


def test_the_keras_page_trains_fine_tunes_and_loads_back(run):
    script = ["import keras, subprocess", "keras.utils.set_random_seed(0)"]
    for language, code in all_blocks("docs/keras.md"):
        if language == "python":
            script.append(code)
        elif language == "sh":
            script.append(
                f"subprocess.run({['bash', '-ec', without_installing(code)]}, check=True)"
            )
    output = run(sys.executable, "-c", "\n".join(script))
    assert shows("docs/keras.md", output), output
    assert "warm-started from runs/a" in output and "cold" not in output
    assert float(output.rpartition("accuracy:")[2].split()[0]) > 0.7
