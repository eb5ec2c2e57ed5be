"""The command writes safetensors, shows them, and starts runs from them."""

import resource
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from cli.keras_models import (
    WORDS,
    assert_close,
    dense,
    export,
    reader,
    stack,
    towers,
    train,
    weights,
)
from cli.runs import LINE_DATA, flip, key, tensors
from cli.test_diff import save
from keras import optimizers
from safetensors.numpy import load_file, save_file

W = np.arange(6, dtype="float32").reshape(2, 3)


def exported(steward, source, *flags):
    """Gives the tensors of a new export into the working directory."""
    path = Path.cwd() / f"{len(steward.started)}.safetensors"
    steward.log = steward("export", source, "--to", path, *flags).stderr
    return load_file(path)


def as_bytes(arrays):
    return {name: value.tobytes() for name, value in arrays.items()}


# ---- Exporting ----


def test_a_run_its_best_and_a_saved_model_are_exported_without_tensorflow(steward, here, cnn_run):
    here.program = shutil.copy(here.program, "./steward")  # without steward-tensorflow beside it
    run, model = cnn_run[0], steward.models / "cnn"
    best = run / here.inspect(run)["best"]
    for arguments, prefix in [
        ([run], run),
        ([run, "--best"], best),
        ([best], best),
        ([model], model / "variables/variables"),
    ]:
        expected = tensors(prefix)
        del expected["_CHECKPOINTABLE_OBJECT_GRAPH"]
        assert as_bytes(exported(here, *arguments, "--keys")) == expected
        assert "leaving out '_CHECKPOINTABLE_OBJECT_GRAPH'" in here.log
    by_layer = exported(here, run)
    assert by_layer["conv2d/kernel"].tobytes() == tensors(run)[key("weights/0")]
    assert len(by_layer) == 8
    error = here("export", best, "--best", "--to", "a.safetensors", status=1).stderr
    assert "is not a run directory" in error


def test_names_are_chosen_and_stripped(here):
    source = save("a", **{"m/a/w": W, "m/b[0]": W + 1, "m/adam/w": W + 2, "n": W + 3, "m/n": W + 4})
    chosen = exported(here, source, "--exclude", "*/adam/*", "--exclude=m/n", "--strip-prefix=m/")
    assert as_bytes(chosen) == as_bytes({"a/w": W, "b[0]": W + 1, "n": W + 3})
    assert set(exported(here, source, "--include=m/b[0]", "--include=?")) == {"m/b[0]", "n"}
    for flags, cause in {
        "--strip-prefix m/": "would both be named 'n'",
        "--strip-prefix n": "leaves that tensor no name",
        "--strip-prefix x/": "no chosen tensor starts with 'x/'",
        "--include w": "no tensor matches 'w'",
        "--exclude adam/*": "no tensor matches 'adam/*'",
        "--exclude *": "exclude every tensor",
    }.items():
        assert (
            cause in here("export", source, "--to=b.safetensors", *flags.split(), status=1).stderr
        )
    assert not Path("b.safetensors").exists()


def test_each_tensor_of_a_type_that_the_format_lacks_is_named(here):
    lacking = {"s": "text", "c": np.complex128(1), "q": tf.constant([1], tf.qint8)}
    assert list(exported(here, save("a", w=W, **lacking))) == ["w"]
    assert all(f"warning: leaving out '{name}'" in here.log for name in lacking)


def test_damage_in_the_last_shard_leaves_nothing(here):
    flip(Path(save("a", a=W, z=W) + ".data-00000-of-00001"), -1)
    flags = ["--to", "out/m.safetensors", "--max-shard-size", 24]
    assert "'z' fails its checksum" in here("export", "a", *flags, status=1).stderr
    assert list(Path("out").iterdir()) == []


def test_a_tensor_larger_than_memory_is_streamed(here):
    size = 64 << 20
    limit = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_DATA, (size // 2, size // 2))}
    here("export", save("a", w=np.ones(size, "uint8")), "--to", "a.safetensors", **limit)
    assert load_file("a.safetensors")["w"].sum() == size


@pytest.mark.parametrize(("size", "files"), [("2KB", 3), ("2KiB", 1), ("0.01mb", 1), ("2047", 3)])
def test_a_shards_size_has_units(here, size, files):
    source = save("a", a=np.ones(1024, "uint8"), b=np.ones(1024, "uint8"))
    here("export", source, "--to", "out/m.safetensors", "--max-shard-size", size)
    assert len(list(Path("out").iterdir())) == files
    assert "all 2 tensors are identical" in here("diff", source, "out/m.safetensors").stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("export a --to a.safetensors --model m", "not for safetensors"),
        ("export a --to out --model m --include w", "need --to FILE.safetensors"),
        ("export a --to a.safetensors --max-shard-size 5G", "takes a size"),
        ("export a --to a.safetensors --max-shard-size 0", "takes a size"),
        ("train m --logdir a --warm-exclude w", "need --warm-start"),
    ],
)
def test_wrong_usage_is_refused(here, arguments, cause):
    assert cause in here(*arguments.split(), status=2).stderr


def test_a_run_or_a_saved_model_stays_one_with_an_export_in_it(steward, here, cnn_run):
    for source, kind in (cnn_run[0], "run"), (steward.models / "line", "model"):
        shutil.copytree(source, kind)
        here("export", kind, "--to", f"{kind}/model.safetensors")
        assert here.inspect(kind)["kind"] == kind


# ---- Showing ----


def test_inspect_verify_and_diff(here):
    save_file({"w": W, "e": np.zeros(2, "uint8")}, "a.safetensors")
    data = Path("a.safetensors").read_bytes()
    Path("b.safetensors").write_bytes(data.replace(b'"U8"', b'"F4"'))
    Path("c.safetensors").write_bytes(data.replace(b'"U8"', b'"F5"'))
    assert here.inspect("b.safetensors")["tensors"] == [
        {"name": "e", "dtype": "F4", "shape": [2]},
        {"name": "w", "dtype": "float32", "shape": [2, 3]},
    ]
    assert here.values("b.safetensors", "w") == list(W.flat)
    here("diff", "b.safetensors", "b.safetensors")
    assert (
        "1 of 2 tensors differ" in here("diff", "b.safetensors", "c.safetensors", status=1).stdout
    )

    flip(Path("a.safetensors"), -3)
    assert "safetensors has no checksums" in here("verify", "a.safetensors").stdout
    assert "w: 1 of 6 differ" in here("diff", "a.safetensors", save("d", w=W), status=1).stdout
    Path("a.safetensors").write_bytes(data[:-1])
    assert "is truncated" in here("verify", "a.safetensors", status=1).stdout


# ---- Warm starts ----


def start_line(steward, model, tmp_path, values, *flags, status=0):
    save_file(values, source := tmp_path / "source.safetensors")
    flags = ["--data", *LINE_DATA, "--steps", 0, "--warm-start", source, *flags]
    return steward("train", model, "--logdir", tmp_path / "run", *flags, status=status).stderr


@pytest.mark.parametrize(
    ("model", "name", "saved"),
    [
        ("line", "slope", key("slope")),
        ("line", key("slope"), key("slope")),
        ("line.meta", "slope", "slope"),
    ],
)
def test_a_tensorflow_variable_goes_by_its_key(steward, tmp_path, model, name, saved):
    values = {f"net.{name}": np.array(2.5, "float32"), "other": W}
    start_line(steward, model, tmp_path, values, "--warm-strip-prefix", "net.")
    assert steward.values(tmp_path / "run", saved) == [2.5]


def test_another_type_is_not_converted(steward, tmp_path):
    log = start_line(steward, "line", tmp_path, {"slope": np.array(2.5)}, status=1)
    assert "'slope' as float64[], and the model as float32[]" in log


def test_a_cluster_starts_from_them(steward, tmp_path):
    save_file({"slope": np.array(2.5, "float32")}, source := tmp_path / "source.safetensors")
    flags = ["--data", *LINE_DATA, "--steps", 0, "--warm-start", source]
    steward("launch", "--workers", 0, "--", "train", "line", "--logdir", tmp_path / "run", *flags)
    assert steward.values(tmp_path / "run", key("slope")) == [2.5]


def test_a_partitioned_variable_is_refused(here):
    v1 = tf.compat.v1
    with tf.Graph().as_default():
        parts = v1.get_variable("v", [2, 3], partitioner=v1.fixed_size_partitioner(2))
        v1.train.GradientDescentOptimizer(0.1).minimize(tf.reduce_sum(parts))
        v1.train.export_meta_graph("model.meta")
    save_file({"v": W}, "a.safetensors")
    flags = ["--logdir", "run", "--steps", 0, "--warm-start", "a.safetensors"]
    assert "'v' is partitioned" in here("train", "model.meta", *flags, status=1).stderr


def test_a_keras_model_gets_its_averaged_weights_back_by_layer(here):
    def deep(**options):  # with more than ten names, their order as text is not that of the layers
        return stack(*(dense() for _ in range(11)), dense("head"), **options)

    source = export("source", deep(optimizer=optimizers.SGD(0.5, use_ema=True)))
    train(here, "source", "first", 3)
    here("export", "first", "--to", "out/model.safetensors", "--max-shard-size", 200)
    averaged = weights(source, "first")
    raw = exported(here, "first/model.ckpt-3")
    assert not np.array_equal(raw["head/kernel"], averaged[-2])

    model = export("model", deep())
    assert "cold" not in train(here, "model", "second", 0, "--warm-start", "out")
    assert_close(weights(model, "second"), averaged, 0)


def test_layers_that_keras_lists_out_of_order_go_by_their_numbers(here):
    source, model = export("source", towers([0, 2])), export("model", towers([0, 2]))
    here("export", "source", "--to", "a.safetensors")
    train(here, "model", "run", 0, "--warm-start", "a.safetensors")
    assert_close(weights(model, "run"), source.get_weights(), 0)


def test_a_keras_model_takes_only_what_fits_by_name(here):
    def start(*flags, source="a.safetensors", status=1):
        return train(here, "model", "run", 0, "--warm-start", source, *flags, status=status)

    model = export("model", stack(dense("a"), dense("head")))
    kernel = np.full((4, 4), 2, "float32")
    save_file({"net.old/kernel": kernel, "net.head/kernel": W}, "a.safetensors")
    assert "none of the model's weights" in start()
    flags = ["--warm-strip-prefix", "net.", "--warm-rename", "a=old"]
    assert "the kernel of layer 'head' is float32[4,4]" in start(*flags)
    assert "only with safetensors" in start(*flags, source="model")
    assert "starting cold: a/bias, head" in start(*flags, "--warm-exclude", "*head*", status=0)
    assert_close(weights(model, "run"), [kernel, *model.get_weights()[1:]], 0)
    for choice in ["--warm-include", "net.old/*"], ["--warm-skip", "head"]:
        shutil.rmtree("run")
        assert "starting cold: a/bias, head" in start(*flags, *choice, status=0)


def test_a_vocabulary_is_named_as_left_out(here):
    export("model", reader(["red", "green", "blue"]), x=WORDS)
    assert list(exported(here, "model")) == ["embed/embeddings"]
    assert "leaving out 'words/vocabulary'" in here.log
