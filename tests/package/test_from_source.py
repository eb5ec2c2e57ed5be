"""Steward compiled again from its tarball, by `make` and as part of a user's project."""

import pytest
from package.user import library_paths, run

pytestmark = pytest.mark.from_source


def test_the_core_installs_without_tensorflow(source, user, tmp_path):
    run("make", "install-core", "PREFIX=/usr", f"DESTDIR={tmp_path}/root", cwd=source)
    assert not (source / ".deps").exists()
    prefix = tmp_path / "root/usr"
    logdir = user.check_loop(user.compile("loop", prefix, "--libs", "steward"))
    assert "model.ckpt-100" in run(prefix / "bin/steward", "inspect", logdir)


def test_an_installation_keeps_a_named_tensorflow(source, tensorflow_root, user, tmp_path):
    prefix = tmp_path / "prefix"
    run("make", "install", f"PREFIX={prefix}", f"TENSORFLOW_ROOT={tensorflow_root}", cwd=source)
    assert not (source / ".deps").exists() and not (prefix / "lib/steward").exists()
    run("make", "clean", cwd=source)
    assert str(tensorflow_root) in library_paths(prefix / "lib/libsteward_tensorflow.so")
    user.check_command(prefix / "bin/steward")


def test_fetch_content_builds_everything(repository, tensorflow_root, user):
    built = user.build(f"-DSTEWARD_URL={repository}", f"-DMY_TENSORFLOW={tensorflow_root}")
    steward = built / "_deps/steward-build/steward"
    user.check_loop(built / "loop")
    user.check_loop(built / "static_loop")
    user.check_session(built / "session", steward)
    user.check_command(steward)
