"""Readers of a run that replaces its only checkpoint at every step."""

import pytest
import tensorflow as tf
from cli.runs import LINE_DATA, key


@pytest.fixture
def live_run(steward, tmp_path):
    logdir = tmp_path / "run"
    flags = ["--data", *LINE_DATA, "--steps", 10**9, "--save-steps", 1, "--keep", 1]
    with open(tmp_path / "log", "w") as log:
        process = steward.start("train", "line", "--logdir", logdir, *flags, stderr=log)
    steward.wait_for(process, (logdir / "checkpoint").exists)
    steward.wait_for(process, lambda: steward.inspect(logdir)["step"])
    yield logdir
    process.terminate()
    steward.finish(process, status=75)


def test_export_takes_a_later_checkpoint_when_the_first_is_gone(steward, live_run, tmp_path):
    for attempt in range(3):
        target = tmp_path / f"export-{attempt}"
        done = steward("export", live_run, "--model", "line", "--to", target)
        assert "warning" not in done.stderr
        assert tf.train.load_variable(f"{target}/variables/variables", key("slope")) > 0
    assert not list(tmp_path.glob(".steward-export-*"))


def test_inspect_and_verify_never_take_retention_for_damage(steward, live_run):
    for _ in range(100):
        assert steward.values(live_run, key("slope"))[0] > 0
        run = steward.inspect(live_run)
        assert run["latest"] and not any(each["damage"] for each in run["checkpoints"])
        assert "model.ckpt-" in steward("verify", live_run).stdout
