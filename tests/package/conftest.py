import re
from pathlib import Path

import pytest
from package.user import ROOT, VERSION, User, run


@pytest.fixture
def user(build, tmp_path):
    return User(tmp_path, build / "fixtures/command")


@pytest.fixture(scope="session")
def tensorflow_root(build):
    cache = (build / "CMakeCache.txt").read_text()
    return Path(re.search(r"^TENSORFLOW_ROOT:\w+=(.*)", cache, re.MULTILINE)[1])


@pytest.fixture(scope="session")
def named_tensorflow(tensorflow_root):
    """The TensorFlow that the build was told to use; None for the one that `make` downloads."""
    return None if tensorflow_root.samefile(ROOT / ".deps/tensorflow") else str(tensorflow_root)


@pytest.fixture(scope="session")
def packages(build, tmp_path_factory):
    """What `make package` makes."""
    if not Path("/etc/debian_version").exists():
        pytest.skip("Debian packages are made on Debian or Ubuntu")
    output = tmp_path_factory.mktemp("packages")
    run(ROOT / "scripts/package.sh", build, output)
    return output


@pytest.fixture
def source(packages, tmp_path):
    """The unpacked tarball."""
    run("tar", "-xf", packages / f"steward-{VERSION}.tar.gz", "-C", tmp_path)
    return tmp_path / f"steward-{VERSION}"


@pytest.fixture
def repository(source):
    """The URL of a git repository of the tarball's files."""
    git = ["git", "-C", source, "-c", "user.name=A user", "-c", "user.email=user@localhost"]
    run(*git, "init", "--initial-branch=main")
    run(*git, "add", ".")
    run(*git, "commit", "--no-gpg-sign", "--message=Import")
    return source.as_uri()
