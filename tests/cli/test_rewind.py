import signal

import pytest
from cli.runs import CNN, column, contents, tensors
from tensorboard.backend.event_processing.plugin_event_multiplexer import EventMultiplexer


def checkpoint_files(folder):
    """But for the index of step 4, whose note a rewind to it updates."""
    paths = set(folder.glob("model.ckpt-*")) - {folder / "model.ckpt-4.index"}
    return {path.name: path.read_bytes() for path in paths}


def test_a_finished_run_goes_back_and_ends_as_before(steward, tmp_path):
    data = ["x=images.npy", "y=labels.npy"]
    flags = ["--logdir", tmp_path, "--epochs", 3, "--save-steps", 4, "--eval-data", *data]
    steward("train", *CNN, *flags)
    weights, files = tensors(tmp_path), checkpoint_files(tmp_path)
    curves = [steward.curve(folder, "loss") for folder in (tmp_path, tmp_path / "eval")]

    assert "goes on from step 4" in steward("rewind", tmp_path, "--to", 4).stderr
    assert steward.steps(tmp_path) == [0, 4]
    assert checkpoint_files(tmp_path) | checkpoint_files(tmp_path / "abandoned-1") == files
    assert steward.curve(tmp_path, "loss") == [point for point in curves[0] if point[0] <= 4]
    assert steward.curve(tmp_path / "eval", "loss") == curves[1][:1]
    board = EventMultiplexer().AddRunsFromDirectory(str(tmp_path)).Reload()
    assert max(event.step for event in board.Tensors(".", "loss")) <= 4

    steward("train", *CNN, *flags)
    assert tensors(tmp_path) == weights
    assert steward.curve(tmp_path / "eval", "loss") == curves[1]
    steps = [step for step, _ in steward.curve(tmp_path, "loss")]
    assert steps == sorted(set(steps)) and steps[-1] == 12


def test_a_run_that_stopped_early_goes_back_to_its_best(steward, tmp_path):
    run, results = tmp_path / "run", column(tmp_path / "results.npy", [5, 1, 4, 3, 2, 6, 7])
    data = ["--data", column(tmp_path / "x.npy", [0]), "--eval-data", results]
    command = ["train", "scripted", "--logdir", run, *data, "--steps", 7, "--keep", 2]
    steward(*command, "--patience", 3)
    assert steward.steps(run) == [2, 4, 5]

    steward("rewind", run, "--to", "best")
    after = steward.inspect(run)
    assert (after["step"], after["best"], steward.steps(run)) == (2, "model.ckpt-2", [2])
    steward(*command, "--patience", 3)
    assert steward.steps(run) == [2, 4, 5] and steward.inspect(run)["state"] == "stopped early"


@pytest.mark.parametrize(("metric", "sign"), [("loss", 1), ("max:loss", -1)])
def test_the_next_best_takes_the_place_of_a_deleted_one(steward, tmp_path, metric, sign):
    """Step 1 is the best until step 6, and is then deleted. Training diverges after the rewind."""
    run, data = tmp_path / "run", ["--data", column(tmp_path / "x.npy", [0])]
    results = [20 + sign * value for value in (2, 9, 5, 4, 6, 1, 10, 11, 12, 13)]
    data += ["--eval-data", column(tmp_path / "results.npy", results)]
    command = ["train", "scripted", "--logdir", run, *data, "--keep-best", metric, "--keep", 4]
    steward(*command, "--steps", 6, "--save-steps", 100)
    assert steward.steps(run) == [3, 4, 5, 6]

    assert "model.ckpt-4 takes its place" in steward("rewind", run, "--to", 5).stderr
    assert steward.inspect(run)["best"] == "model.ckpt-4"
    done = steward(*command, "--steps", 10, "--save-steps", 100, "--eval-steps", 7, "--keep", 1)
    assert steward.inspect(run)["best"] == "model.ckpt-4" and "is gone" not in done.stderr
    assert steward.steps(run) == [4, 10]


@pytest.mark.parametrize(
    ("target", "cause"),
    [(3, "no checkpoint of step 3, but of 0, 2, 4"), ("best", "none of its"), (2, "checksum")],
)
def test_a_missing_or_damaged_target_changes_nothing(steward, tmp_path, target, cause):
    steward("train", *CNN, "--logdir", tmp_path, "--steps", 4, "--save-steps", 2)
    data = tmp_path / "model.ckpt-2.data-00000-of-00001"
    data.write_bytes(bytes(byte ^ 1 for byte in data.read_bytes()))
    before = contents(tmp_path)
    assert cause in steward("rewind", tmp_path, "--to", target, status=1).stderr
    assert contents(tmp_path) == before


def test_a_mistyped_directory_is_not_made(steward, tmp_path):
    assert "No such file" in steward("rewind", tmp_path / "run", "--to", 0, status=1).stderr
    assert not any(tmp_path.iterdir())


def test_a_live_run_is_refused_and_goes_on(steward, tmp_path):
    process = steward.start("train", *CNN, "--logdir", tmp_path, "--steps", 10**9, "--quiet")
    steward.wait_for(process, (tmp_path / "checkpoint").exists)
    assert "locked by another run" in steward("rewind", tmp_path, "--to", 0, status=1).stderr
    process.send_signal(signal.SIGTERM)
    steward.finish(process, 75)
    assert steward.inspect(tmp_path)["step"] > 0
