import shutil

import numpy as np
import tensorflow as tf
from cli.runs import contents, flip, key, tensors


def test_tensorflow_predicts_with_the_exported_weights_and_assets(steward, tmp_path):
    model = shutil.copytree(steward.models / "text", tmp_path / "model")
    (model / "assets.extra/notes").mkdir(parents=True)
    (model / "assets.extra/notes/origin.txt").write_text("made up")
    data = ["x=reviews.tfrecord", "y=reviews.npz:moods"]
    steward(
        "train",
        model,
        "--signature",
        "train",
        "--logdir",
        tmp_path / "run",
        "--data",
        *data,
        "--steps",
        20,
    )
    target = tmp_path / "serving/1"
    steward("export", tmp_path / "run", "--model", model, "--to", f"{target}/")
    shutil.rmtree(model)

    assert tensors(target / "variables/variables") == tensors(tmp_path / "run")
    assert (target / "assets.extra/notes/origin.txt").read_text() == "made up"
    assert any((target / "assets").iterdir()) and not (target / "fingerprint.pb").exists()
    assert b"steward/train" in (tmp_path / "run/model.ckpt-20.index").read_bytes()
    assert b"steward" not in (target / "variables/variables.index").read_bytes()
    assert list(target.parent.iterdir()) == [target]

    reviews = np.load(steward.models / "reviews.npz")

    def accuracy(path):
        loaded = tf.saved_model.load(str(path))
        chances = loaded.signatures["serving_default"](x=tf.constant(reviews["texts"]))["output_0"]
        return np.mean((chances.numpy() > 0.5) == reviews["moods"])

    assert accuracy(target) > 0.85 > accuracy(steward.models / "text")


def test_the_best_weights_go_into_an_empty_directory_and_over_nothing_else(
    steward, tmp_path, cnn_run
):
    logdir = cnn_run[0]
    run = steward.inspect(logdir)
    assert run["best"] != run["latest"]
    steward("export", logdir, "--model", "cnn", "--to", tmp_path, "--best")
    assert tensors(tmp_path / "variables/variables") == tensors(logdir / run["best"])
    before = contents(tmp_path)
    assert (
        "exists already"
        in steward("export", logdir, "--model", "cnn", "--to", tmp_path, status=1).stderr
    )
    assert contents(tmp_path) == before


def test_another_models_or_a_damaged_checkpoint_leaves_nothing(steward, tmp_path, cnn_run):
    logdir = shutil.copytree(cnn_run[0], tmp_path / "run")
    flags = ["--to", tmp_path / "out"]
    checkpoint = logdir / "model.ckpt-12"
    error = steward("export", checkpoint, "--model", "houses", *flags, status=1).stderr
    assert "is not a checkpoint of this model" in error

    data = logdir / "model.ckpt-12.data-00000-of-00001"
    flip(
        data,
        data.read_bytes().index(tf.train.load_variable(str(logdir), key("weights/6")).tobytes()),
    )
    error = steward("export", logdir, "--model", "cnn", *flags, status=1).stderr
    assert data.name in error and key("weights/6") in error
    assert list(tmp_path.iterdir()) == [logdir]
