"""An exported model must train from C as it does in Keras."""

import keras
import numpy as np
import pytest
import steward_keras
import tensorflow as tf
from keras import layers

INIT = ("init", "-")
STEPS = 3


def images(rng):
    model = keras.Sequential(
        [
            keras.Input([6, 6, 1]),
            layers.Conv2D(2, 3),
            layers.BatchNormalization(),
            layers.Dropout(0.3),
            layers.Flatten(),
            layers.Dense(3, activation="softmax"),
        ]
    )
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])

    def batch(size):
        x, y = rng.random([size, 6, 6, 1], "float32"), rng.integers(0, 3, size)
        return (x, y), {"x": x, "y": y}

    return model, batch


def columns(rng):
    inputs = {"Floor area": keras.Input([2], name="area"), "age": keras.Input([1], name="age")}
    hidden = layers.Dense(4)(layers.Concatenate()(list(inputs.values())))
    outputs = [layers.Dense(1, name="price")(hidden), layers.Dense(1, name="rent")(hidden)]
    model = keras.Model(inputs, outputs)
    model.compile(keras.optimizers.SGD(0.05, momentum=0.9), ["mse", "mae"])

    def batch(size):
        area, age, price, rent = (rng.random([size, n], "float32") for n in (2, 1, 1, 1))
        x, weights = {"Floor area": area, "age": age}, rng.random(size, "float32")
        flat = dict(Floor_area=area, age=age, price=price, rent=rent, sample_weight=weights)
        return (x, (price, rent), weights), flat

    return model, batch


def sentences(rng):
    words = ["red", "green", "blue", "unheard"]
    vectorize = layers.TextVectorization(output_sequence_length=3)
    vectorize.adapt(words[:3])
    model = keras.Sequential(
        [
            keras.Input([], dtype="string"),
            vectorize,
            layers.Embedding(5, 4),
            layers.GlobalAveragePooling1D(),
            layers.Dense(1, activation="sigmoid"),
        ]
    )
    model.compile("rmsprop", "binary_crossentropy", metrics=[keras.metrics.AUC(name="auc")])

    def batch(size):
        x = tf.constant([" ".join(rng.choice(words, 3)) for _ in range(size)])
        y = rng.integers(0, 2, [size, 1]).astype("float32")
        return (x, y), {"x": x, "y": y}

    return model, batch


class AlwaysNoisy(keras.Model):
    """Unbuilt, with dropout at test time and a plain variable."""

    def __init__(self):
        super().__init__()
        self.dropout, self.dense = layers.Dropout(0.5), layers.Dense(1)
        self.offset = tf.Variable(1.0, trainable=False)

    def call(self, x):
        return self.dense(self.dropout(x[0] + x[1], training=True)) + self.offset


def write_batch(prefix, inputs):
    keys = list(inputs)
    tf.raw_ops.SaveV2(
        prefix=str(prefix),
        tensor_names=keys,
        shape_and_slices=[""] * len(keys),
        tensors=[tf.convert_to_tensor(inputs[key]) for key in keys],
    )
    return ("batch", prefix)


def values(variables):
    return [variable.numpy().tolist() for variable in variables]


def small_model():
    model = keras.Sequential([keras.Input([None, 2]), layers.Dense(1)])
    model.compile("sgd", "mse")
    return model, np.ones([2, 5, 2]), np.ones([2, 5, 1])


@pytest.mark.parametrize("make", [images, columns, sentences])
def test_c_matches_keras(make, drive, tmp_path):
    keras.utils.set_random_seed(1)
    model, batch = make(np.random.default_rng(1))
    # Keras weights the loss of each of several outputs by batch size only where that is static.
    batches = [batch(4 if make is columns else 4 + i) for i in range(STEPS)]
    before = values(model.variables)
    steward_keras.export(model, tmp_path / "model", *batch(2)[0])
    assert values(model.variables) == before

    feeds = [write_batch(tmp_path / f"batch{i}", flat) for i, (_, flat) in enumerate(batches)]
    got = drive(
        tmp_path / "model",
        INIT,
        *(command for feed in feeds for command in (feed, ("call", "train"))),
        ("call", "reset_metrics"),
        *(command for feed in feeds for command in (feed, ("call", "evaluate"))),
        ("call", "serving_default"),
        ("save", tmp_path / "trained"),
    )

    expected = {}
    for name, step in [("train", model.train_step), ("evaluate", model.test_step)]:
        for i, (data, _) in enumerate(batches):
            if name == "train" or i == 0:
                model.reset_metrics()
            for key, value in step(tf.nest.map_structure(tf.convert_to_tensor, data)).items():
                expected.setdefault(f"{name}/{key}", []).append(float(value))
    predictions = tf.nest.flatten(model(batches[-1][0][0]))
    names = ["price", "rent"] if make is columns else ["output_0"]
    for name, prediction in zip(names, predictions, strict=True):
        expected[f"serving_default/{name}"] = np.ravel(prediction)

    assert "train/loss" in got
    assert got.keys() == expected.keys()
    for name, value in expected.items():
        assert got[name] == pytest.approx(value, rel=2e-3, abs=1e-5), name
    checkpoint = tf.train.load_checkpoint(str(tmp_path / "trained"))
    assert checkpoint.get_tensor("global_step/.ATTRIBUTES/VARIABLE_VALUE") == STEPS


def test_evaluating_does_not_change_training(drive, tmp_path):
    model, x, y = AlwaysNoisy(), np.ones([8, 4], "float32"), np.ones([8, 1], "float32")
    model.compile("adam", "mse")
    steward_keras.export(model, tmp_path / "model", [x, x], y)
    feed, train = write_batch(tmp_path / "batch", {"x_0": x, "x_1": x, "y": y}), ("call", "train")
    plain = drive(tmp_path / "model", INIT, feed, train, train)
    evaluated = drive(tmp_path / "model", INIT, feed, train, ("call", "evaluate"), train)
    assert evaluated["train/loss"] == plain["train/loss"]


def test_a_trained_model_keeps_its_state_and_its_open_dimensions(tmp_path):
    model, x, y = small_model()
    model.train_on_batch(x, y)
    state = [*model.variables, *model.optimizer.variables, *model.metrics_variables]
    before = values(state)
    steward_keras.export(model, tmp_path / "model", x, y)
    assert values(state) == before

    loaded = tf.saved_model.load(str(tmp_path / "model"))
    specs = loaded.signatures["train"].structured_input_signature[1]
    assert specs["x"] == tf.TensorSpec([None, None, 2], tf.float32, "x")
    assert specs["y"] == tf.TensorSpec([None, None, 1], tf.float32, "y")


def test_bad_arguments_are_refused(tmp_path):
    model, x, y = small_model()
    with pytest.raises(ValueError, match="not compiled"):
        steward_keras.export(keras.Sequential([layers.Dense(1)]), tmp_path / "model", x, y)
    with pytest.raises(ValueError, match="more than one input is called 'y'"):
        steward_keras.export(model, tmp_path / "model", {"y": x}, y)
    with pytest.raises(ValueError, match="pass a sample of them as y"):
        steward_keras.export(model, tmp_path / "model", x)
    with pytest.raises(ValueError, match="one batch of arrays"):
        steward_keras.export(model, tmp_path / "model", iter([(x, y)]))
    with pytest.raises(ValueError, match="not both"):
        steward_keras.export(model, tmp_path / "model", x, y, y, class_weight={0: 2})

    def in_python(y_true, y_pred):
        error = tf.py_function(lambda a, b: (a - b) ** 2, [y_true, y_pred], tf.float32)
        return tf.ensure_shape(error, y_pred.shape)

    pythonic = small_model()[0]
    pythonic.compile("sgd", in_python)
    with pytest.raises(ValueError, match="the training step calls Python"):
        steward_keras.export(pythonic, tmp_path / "model", x, y)

    class Rounding(keras.optimizers.SGD):
        def finalize_variable_values(self, variables):
            for variable in variables:
                variable.assign(keras.ops.round(variable))

    rounded = small_model()[0]
    rounded.compile(Rounding(), "mse")
    with pytest.raises(ValueError, match="Rounding changes the weights at the end of fit"):
        steward_keras.export(rounded, tmp_path / "model", x, y)
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(FileExistsError, match="not a SavedModel"):
        steward_keras.export(model, tmp_path, x, y, overwrite=True)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_the_directory_is_replaced_whole_or_not_at_all(tmp_path, monkeypatch):
    model, x, y = small_model()
    target = tmp_path / "a [model]"
    target.mkdir()
    (target / "saved_model.pb").write_text("old")
    with pytest.raises(FileExistsError, match="overwrite=True"):
        steward_keras.export(model, target, x, y)

    def fail_late(*arguments, save=tf.saved_model.save, **options):
        save(*arguments, **options)
        raise OSError("disk full")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="disk full"):
        patch.setattr(tf.saved_model, "save", fail_late)
        steward_keras.export(model, target, x, y, overwrite=True)
    assert (target / "saved_model.pb").read_text() == "old"

    steward_keras.export(model, target, x, y, overwrite=True)
    assert (target / "variables/variables.index").exists()
    assert list(tmp_path.iterdir()) == [target]
