"""The wheel, and pip's own build, in empty virtual environments outside the checkout."""

import os
import re
import shutil
import signal
import sys
import zipfile
from pathlib import Path

import pytest
from package.user import ROOT, VERSION, run

pytestmark = pytest.mark.from_source

METADATA = f"steward_training-{VERSION}.dist-info"
LIBRARIES = "libprotobuf-c-dev libisal-dev libsnappy-dev libjansson-dev libpng-dev"
MANYLINUX = {"libc", "libm", "libgcc_s", "libstdc++", "libz", "ld-linux"}


class Environment:
    """Has no pip of its own, and so nothing but what a test installs."""

    def __init__(self, folder):
        run(sys.executable, "-m", "venv", "--without-pip", folder)
        self.folder = folder
        self.python = folder / "bin/python"
        self.steward = folder / "bin/steward"
        self.train = shutil.copy(ROOT / "tests/package/project/train.py", folder)

    def install(self, *what, **options):
        pip = [sys.executable, "-m", "pip", "--python", self.python]
        return run(*pip, "install", "--no-cache-dir", *what, cwd=self.folder, **options)

    def check_resume(self, runs, **variables):
        def train(name, *stop_step, status=0):
            return run(self.python, self.train, runs / name, *stop_step, status=status, **variables)

        straight = train("straight")
        assert [float(word) for word in straight.split()] == pytest.approx([3, 1], abs=0.01)
        train("resumed", "70", status=75)
        assert "model.ckpt-71" in run(self.steward, "inspect", runs / "resumed", **variables)
        # A run that began again would be stopped again.
        assert train("resumed", "70") == straight


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    output = tmp_path_factory.mktemp("wheel")
    run(ROOT / "scripts/build-wheel.sh", output)
    [path] = output.iterdir()
    return path


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    environment = Environment(tmp_path_factory.mktemp("installed") / "a venv")
    environment.install("--no-index", wheel)
    return environment


def test_one_wheel_suits_every_python_and_holds_only_what_runs(wheel):
    assert re.fullmatch(rf"steward_training-{VERSION}-py3-none-manylinux_\w+\.whl", wheel.name)
    with zipfile.ZipFile(wheel) as archive:
        names = {name for name in archive.namelist() if not name.endswith("/")}
        metadata = archive.read(f"{METADATA}/METADATA").decode()
    assert "Requires-Python: >=3.10" in metadata and "Requires-Dist" not in metadata
    assert {name for name in names if not name.startswith((METADATA, "steward_training.libs"))} == {
        *(f"steward/{module.name}" for module in ROOT.glob("python/steward/*.py")),
        "steward/py.typed",
        "steward/bin/steward",
        "steward/lib/libsteward_python.so",
    }


def test_each_bundled_library_has_its_licence(wheel):
    libraries = list(zipfile.Path(wheel, "steward_training.libs/").iterdir())
    notices = list(zipfile.Path(wheel, f"{METADATA}/licenses/").iterdir())
    assert libraries
    for library in libraries:
        [notice] = [n for n in notices if n.name.startswith(library.name.rpartition("-")[0])]
        assert b"Copyright" in notice.read_bytes()


def test_it_trains_stops_and_resumes_and_the_command_works(installed, tmp_path):
    def steward(*arguments, **options):
        path = f"{installed.folder}/bin:{os.environ['PATH']}"
        return run("steward", *arguments, cwd=tmp_path, PATH=path, **options)

    installed.check_resume(tmp_path)
    assert steward("check", "--", "python", installed.train, "checked").startswith("exact")
    steward("verify", "resumed")
    steward("diff", "straight", "resumed")
    steward("rewind", "resumed", "--to", "71")
    steward("diff", "straight", "resumed", status=1)
    steward("export", "straight", "--to", "a.safetensors")
    assert "weights" in steward("inspect", "a.safetensors")
    assert "no command 'nothing'" in steward("nothing", status=2)
    assert VERSION in run(installed.python, "-m", "steward", "--version", cwd=tmp_path)


def test_the_command_says_what_needs_tensorflow(installed, tmp_path):
    arguments = ["export", "run", "--model", "model", "--to", "trained"]
    error = run(installed.steward, *arguments, cwd=tmp_path, status=1)
    assert "steward-training does not have" in error and "make install" in error


def test_the_command_is_the_process_that_was_started(installed, tmp_path):
    """Python's own signal settings must not reach it, or the program that it checks."""
    script = """readlink /proc/$STARTED/exe >program; grep SigIgn /proc/$$/status >ignored
        kill $STARTED; exec tail -f /dev/null"""
    command = [installed.steward, "check", "--", "sh", "-c", script]
    with_pid = ["sh", "-c", 'export STARTED=$$; exec "$@"', "sh"]
    assert "interrupted" in run(*with_pid, *command, cwd=tmp_path, status=128 + signal.SIGTERM)
    assert (tmp_path / "program").read_text().endswith("site-packages/steward/bin/steward\n")
    ignored = (tmp_path / "ignored").read_text().split()[1]
    assert [s for s in (signal.SIGPIPE, signal.SIGXFSZ) if int(ignored, 16) >> (s - 1) & 1] == []


def test_it_loads_only_its_own_libraries_and_those_of_manylinux(installed, build, tmp_path):
    """LD_LIBRARY_PATH offers another libsteward, and files with the names of the wheel's own."""
    [program] = installed.folder.glob("lib/*/site-packages/steward/bin/steward")
    site = program.parents[2]
    decoys = tmp_path / "decoys"
    decoys.mkdir()
    for name in ["libsteward.so.0", *(library.name for library in site.rglob("lib*.so*"))]:
        shutil.copy(build / "libsteward.so", decoys / name)

    script = """if True:
        import ctypes
        def mapped(): return {row.split(None, 5)[-1].strip() for row in open("/proc/self/maps")}
        before = mapped()
        import steward
        print(*(p for p in mapped() - before if ".so" in p and ".cpython-" not in p), sep="\\n")"""
    in_python = run(installed.python, "-c", script, cwd=tmp_path, LD_LIBRARY_PATH=decoys)
    in_command = re.findall(r"=> (.*) \(0x", run("ldd", program, LD_LIBRARY_PATH=decoys))
    for listed in (in_python.splitlines(), in_command):
        loaded = {Path(path).resolve() for path in listed}
        assert site / "steward/lib/libsteward_python.so" in loaded
        assert {p.name.split(".")[0] for p in loaded if site not in p.parents} <= MANYLINUX
    installed.check_resume(tmp_path, LD_LIBRARY_PATH=decoys)


def test_it_calls_no_libsteward_that_was_loaded_first(installed, build, tmp_path):
    options = {"LD_PRELOAD": build / "libsteward.so", "LD_DEBUG": "bindings"}
    run(installed.python, installed.train, "run", cwd=tmp_path, LD_DEBUG_OUTPUT="log", **options)
    [log] = tmp_path.glob("log.*")
    bound = re.findall(r"libsteward_python\.so \[0\] to .*/(\S+) \[0\]", log.read_text())
    assert "libc.so.6" in bound and "libsteward.so" not in bound


def test_a_git_url_says_what_it_lacks_and_then_installs(repository, tmp_path):
    environment = Environment(tmp_path / "venv")
    nowhere = tmp_path / "nowhere"
    hidden = f"-DCMAKE_FIND_ROOT_PATH={nowhere} -DCMAKE_FIND_ROOT_PATH_MODE_LIBRARY=ONLY"
    error = environment.install(
        f"git+{repository}", status=1, CMAKE_ARGS=hidden, PKG_CONFIG_LIBDIR=nowhere
    )
    assert error.count("CMake Error") == 1
    assert f"sudo apt-get install {LIBRARIES}\n" in error

    environment.install(f"git+{repository}")
    environment.check_resume(tmp_path)


@pytest.mark.parametrize("headers", ["NEVER", "ONLY"], ids=["with headers", "without"])
def test_missing_tools_are_listed_with_the_libraries(headers, tmp_path):
    configure = ["cmake", "-GNinja", "-S", ROOT, "-B", tmp_path]
    hidden = [
        f"-DCMAKE_MAKE_PROGRAM={shutil.which('ninja')}",
        f"-DCMAKE_FIND_ROOT_PATH={tmp_path}/nowhere",
        "-DCMAKE_FIND_ROOT_PATH_MODE_PROGRAM=ONLY",
        f"-DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE={headers}",
    ]
    error = run(*configure, *hidden, CC="false", status=1)
    libraries = LIBRARIES.split() if headers == "ONLY" else []
    listed = re.search("sudo apt-get install (.*)", error)[1].split()
    assert listed == ["build-essential", "pkg-config", "protobuf-c-compiler", *libraries]

    # Nothing of that is remembered once they are there.
    assert "Generating done" in run(*configure, "-DCMAKE_FIND_ROOT_PATH=")


def test_the_tarball_has_every_file_of_the_top_folder(source):
    tracked = {path.split("/")[0] for path in run("git", "ls-files", cwd=ROOT).splitlines()}
    assert {path.name for path in source.iterdir()} == tracked
