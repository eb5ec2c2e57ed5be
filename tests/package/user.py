"""What a user does with Steward in a folder of their own."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
VERSION = re.search(r'STW_VERSION "(.*)"', (ROOT / "include/steward/api.h").read_text())[1]
GNU_LD = "-fuse-ld=bfd"  # the usual linker, and the strictest about a library's own dependencies
INHERITED = {"LD_LIBRARY_PATH", "PKG_CONFIG_PATH", "MAKEFLAGS", "BUILD", "TENSORFLOW_ROOT"}
INHERITED |= {"PYTHONPATH"}


def run(*command, cwd=None, status=0, **variables):
    """Gives the standard output, or the errors of a command that is meant to fail."""
    kept = {name: value for name, value in os.environ.items() if name not in INHERITED}
    env = kept | {name: str(value) for name, value in variables.items()}
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stderr if status else done.stdout


def library_paths(binary):
    found = re.findall(r"\(R(?:UN)?PATH\).*\[(.*)\]", run("readelf", "-d", binary, LC_ALL="C"))
    return [path for paths in found for path in paths.split(":")]


class User:
    def __init__(self, home, models):
        self.home = shutil.copytree(ROOT / "tests/package/project", home / "project")
        self.model = shutil.copytree(models / "line", self.home / "model")
        shutil.copy(models / "line.npz", self.home)

    def compile(self, name, prefix, *pkg_config, extra=()):
        flags = run("pkg-config", "--cflags", *pkg_config, PKG_CONFIG_PATH=prefix / "lib/pkgconfig")
        link = [GNU_LD, f"-Wl,-rpath,{prefix}/lib", *extra, *flags.split()]
        run("cc", "-std=c11", f"{name}.c", "-o", name, *link, cwd=self.home)
        return self.home / name

    def configure(self, *options, status=0):
        options = ["-GNinja", f"-DCMAKE_EXE_LINKER_FLAGS={GNU_LD}", *options]
        return run("cmake", "-B", "build", *options, cwd=self.home, status=status)

    def build(self, *options):
        self.configure(*options)
        run("cmake", "--build", self.home / "build")
        return self.home / "build"

    def check_loop(self, program):
        logdir = self.home / f"{program.name}-run"
        assert run(program, logdir) == "4950 100\n"
        assert run(program, logdir) == "4950 0\n"
        assert "libtensorflow" not in run("ldd", program)
        return logdir

    def check_session(self, program, steward):
        run(program, self.model, self.home / "session-run")
        self.check_slope(steward, self.home / "session-run")

    def train(self, steward, **options):
        flags = ["--logdir", "run", "--epochs", "30", "--data", "x=line.npz:x", "y=line.npz:y"]
        return run(steward, "train", self.model, *flags, cwd=self.home, **options)

    def check_command(self, steward, **variables):
        self.train(steward, **variables)
        self.check_slope(steward, self.home / "run")

    def check_slope(self, steward, logdir):
        key = "slope/.ATTRIBUTES/VARIABLE_VALUE"
        report = json.loads(run(steward, "inspect", "--json", logdir, "--tensor", key))
        assert report["values"] == [pytest.approx(3, abs=0.01)]
