"""inspect and verify."""

import json
import os
import shutil
import subprocess

import numpy as np
import pytest
import tensorflow as tf
from cli.runs import flip, key


def test_a_model_shows_its_signatures_and_variables(steward):
    model = steward.inspect("cnn")
    train = next(signature for signature in model["signatures"] if signature["name"] == "train")
    assert train["inputs"][0] == {"name": "x", "dtype": "float32", "shape": [None, 8, 8, 1]}
    assert [output["name"] for output in train["outputs"]] == ["accuracy", "loss"]
    assert [3, 3, 1, 4] in [variable["shape"] for variable in model["variables"]]
    assert model["resume_obstacles"] == []


def test_a_model_shows_what_prevents_an_exact_resume(steward):
    text = steward("inspect", "reader.pb").stdout
    assert "total" in text and "OneShotIterator" in text.split("prevents an exact resume")[1]


def test_a_checkpoint_shows_what_tensorflow_reads(steward, cnn_run):
    prefix = cnn_run[0] / "model.ckpt-12"
    reader = tf.train.load_checkpoint(str(prefix))
    for path in (prefix, f"{prefix}.index", f"{prefix}.data-00000-of-00001"):
        shapes = {tensor["name"]: tensor["shape"] for tensor in steward.inspect(path)["tensors"]}
        assert shapes == reader.get_variable_to_shape_map()
    kernel = key("weights/0")
    assert steward.values(prefix, kernel) == reader.get_tensor(kernel).ravel().tolist()
    assert "no tensor 'w'" in steward("inspect", prefix, "--tensor", "w", status=1).stderr


def test_a_run_shows_its_state_its_best_checkpoint_and_a_plot(steward, cnn_run):
    run = steward.inspect(cnn_run[0])
    assert (run["state"], run["step"], run["batch_size"], run["rows"]) == ("finished", 12, 32, 100)
    step, value = max(steward.curve(cnn_run[0] / "eval", "loss"), key=lambda point: point[1])
    (best,) = [checkpoint for checkpoint in run["checkpoints"] if "best_rank" in checkpoint]
    assert (best["step"], best["metric"], best["value"]) == (
        step,
        "eval/loss",
        pytest.approx(value),
    )
    text = steward("inspect", cnn_run[0], "--curve", "eval/accuracy").stdout
    assert f"best: model.ckpt-{step}\n" in text and text.split("eval/accuracy:")[1].count("*") == 3
    assert "no curve 'f1'" in steward("inspect", cnn_run[0], "--curve", "f1", status=1).stderr


def test_an_event_file_of_tensorflows_is_plotted(steward, tmp_path):
    writer = tf.summary.create_file_writer(str(tmp_path))
    with writer.as_default():
        for step, value in enumerate([11, 10, 9, np.nan, 0]):
            tf.summary.scalar("cost", value, step)
    writer.close()
    (file,) = tmp_path.iterdir()
    assert steward.curve(file, "cost")[2:] == [(2, 9), (3, "NaN"), (4, 0)]
    rows = [
        line.split("|")[1] for line in steward("inspect", file).stdout.splitlines() if "|" in line
    ]
    assert [row.find("*") for row in rows] == [0, 16, 32, *[-1] * 8, 63]
    assert rows[0].find("!") == 47


def test_a_long_curve_takes_no_more_memory_than_a_short_one(steward, build, tmp_path):
    def inspect(*flags):  # The points that stay would take 7 MB even as bare doubles.
        capped = ["sh", "-c", 'ulimit -d 4096 && exec "$@"', "sh", steward.program]
        return subprocess.check_output([*capped, "inspect", tmp_path, *flags], text=True)

    subprocess.run([build / "tests/long_curve", tmp_path, "1000000"], check=True)
    assert inspect().split("loss:")[1].count("*") == 64
    run = json.loads(inspect("--json"))
    last = 899_999
    assert run["curves"] == [
        {"tag": "loss", "count": last + 1, "last_step": last, "last": last, "min": 0, "max": last}
    ]
    assert run["curve"]["steps"] == run["curve"]["values"] == list(range(last + 1))


def test_odd_names_and_values_are_safe_to_show_and_valid_json(steward, tmp_path):
    saved = {
        b"clear\x1b[2J\xc2\x9b\xff": np.int64(2**62 + 1),
        "模型".encode(): np.float32([np.nan, -np.inf]),
        b"text": tf.constant([b"bell\x07\x00", b"\xfe"]),
        b"huge": np.uint64(2**64 - 1),
        b"complex": np.complex64(1 + 2j),
    }
    prefix = str(tmp_path / "odd")
    tf.raw_ops.SaveV2(
        prefix=prefix,
        tensor_names=list(saved),
        shape_and_slices=[""] * 5,
        tensors=list(saved.values()),
    )
    names = [os.fsdecode(name) for name in saved]
    assert [steward.values(prefix, name) for name in names] == [
        [2**62 + 1],
        ["NaN", "-Infinity"],
        ["bell\x07\x00", "\\xfe"],
        [str(2**64 - 1)],
        [[1, 2]],
    ]
    shown = (
        steward("inspect", prefix).stdout + steward("inspect", prefix, "--tensor", "text").stdout
    )
    flip(tmp_path / "odd.data-00000-of-00001", 0)
    shown += steward("verify", prefix, status=1).stdout
    shown += steward("inspect", prefix, "--tensor", names[0], status=1).stderr
    assert shown.replace("\n", "").isprintable() and "模型" in shown
    assert shown.count("clear\\x1b[2J\\xc2\\x9b\\xff") >= 3


def test_output_that_cannot_be_written_is_a_failure(steward, cnn_run):
    with open("/dev/full", "w") as full:
        assert "cannot write" in steward("inspect", cnn_run[0], stdout=full, status=1).stderr


def test_verify_passes_what_is_sound_and_refuses_what_has_no_checksums(steward, tmp_path, cnn_run):
    for path in (cnn_run[0], cnn_run[0] / "model.ckpt-12", "cnn"):
        assert steward("verify", path).stdout.startswith("ok ")
    assert "has no checksums" in steward("verify", tmp_path, status=1).stderr
    assert "No such file" in steward("verify", tmp_path / "gone", status=1).stderr


def test_verify_names_each_damaged_file_and_tensor(steward, tmp_path, cnn_run):
    logdir = shutil.copytree(cnn_run[0], tmp_path / "run")
    data = logdir / "model.ckpt-12.data-00000-of-00001"
    names = [key("weights/0"), key("weights/6")]
    for name in names:
        flip(data, data.read_bytes().index(tf.train.load_variable(str(cnn_run[0]), name).tobytes()))
    flip(logdir / "model.ckpt-8.index", 20)
    (logdir / "model.ckpt-4.data-00000-of-00001").unlink()
    damaged, torn = min(logdir.glob("eval/events*")), min(logdir.glob("events*"))
    flip(damaged, 200)
    os.truncate(torn, torn.stat().st_size - 3)

    lines = steward("verify", logdir, status=1).stdout.splitlines()
    report = "\n".join(line for line in lines if line.startswith("DAMAGED"))
    for part in (
        *names,
        data.name,
        "2 of 29",
        "model.ckpt-8.index",
        "model.ckpt-4.data",
        str(damaged),
    ):
        assert part in report
    assert "model.ckpt-0" not in report and str(torn) not in report


def test_an_evaluator_tasks_curves_are_shown_and_verified(steward, tmp_path, cnn_run):
    logdir = shutil.copytree(cnn_run[0], tmp_path / "run")
    (logdir / "eval").rename(logdir / "evaluator")
    assert "evaluator/loss" in steward("inspect", logdir).stdout
    flip(min(logdir.glob("evaluator/events*")), 200)
    assert "evaluator/events" in steward("verify", logdir, status=1).stdout


def test_only_models_need_tensorflow(steward, tmp_path, cnn_run):
    def run(*arguments):
        return subprocess.run([tmp_path / "steward", *arguments], capture_output=True, text=True)

    shutil.copy(steward.program, tmp_path)
    assert "libtensorflow" not in subprocess.check_output(["ldd", steward.program], text=True)
    assert run("verify", cnn_run[0]).returncode == run("inspect", cnn_run[0]).returncode == 0
    done = run("inspect", steward.models / "cnn")
    assert done.returncode == 1 and "needs TensorFlow" in done.stderr and "`make`" in done.stderr

    # A program that asks for a library which this machine lacks.
    program = (steward.program.parent / "steward-tensorflow").read_bytes()
    renamed = program.replace(b"libsteward_tensorflow.so.0", b"libtensorflow_absent.so.00")
    (tmp_path / "steward-tensorflow").write_bytes(renamed)
    (tmp_path / "steward-tensorflow").chmod(0o755)
    done = run("inspect", steward.models / "cnn")
    assert done.returncode == 1 and "libtensorflow_absent.so.00 was not found" in done.stderr
    assert "pip install" in done.stderr
