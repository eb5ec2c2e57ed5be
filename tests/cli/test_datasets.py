"""A tf.data dataset that is exported with the model."""

import gzip
import os
import shutil
import signal
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
import steward_keras
import tensorflow as tf
from cli.keras_models import ROWS, X, Y, assert_close, dense, stack, weights
from cli.runs import printed
from keras import layers

Dataset = tf.data.Dataset
FASHION = Path("/usr/share/datasets/fashion-mnist")
IS_SOAK = "STEWARD_SOAK" in os.environ


def rows():
    return Dataset.from_tensor_slices((X, Y))


def write_shards(records, count, name="part"):
    for i, shard in enumerate(np.array_split(np.array(records, object), count)):
        with tf.io.TFRecordWriter(f"{name}-{i}.tfrecord.gz", "GZIP") as writer:
            for record in shard:
                writer.write(record)


def read_shards(name="part"):
    files = Dataset.list_files(f"{name}-*.tfrecord.gz", seed=1)
    return files.interleave(
        lambda file: tf.data.TFRecordDataset(file, "GZIP"),
        cycle_length=2,
        num_parallel_calls=tf.data.AUTOTUNE,
        deterministic=False,
    )


def shards():
    write_shards([row.tobytes() for row in np.hstack([X, Y])], 4)
    values = read_shards().map(lambda r: tf.reshape(tf.io.decode_raw(r, tf.float32), [2, 4]))
    return values.map(lambda pair: (pair[0], pair[1]))


def augmented():
    seeds = Dataset.random(1, rerandomize_each_iteration=True).batch(2)
    return Dataset.zip(rows(), seeds).map(
        lambda row, seed: (row[0] + tf.random.stateless_normal([4], seed), row[1])
    )


def test_it_trains_and_evaluates_as_fit_does(here):
    training, validation = rows().batch(20), rows().take(30).batch(16)
    model = stack(dense(), optimizer="adam", metrics=["mae"])
    steward_keras.export(model, "model", training, validation_data=validation)
    done = here("train", "model", "--logdir", "run", "--epochs", 3, "--keep-best", "mae")
    history = model.fit(training, validation_data=validation, epochs=3, shuffle=False, verbose=0)
    assert_close(weights(model, "run"), model.get_weights())
    steps, values = zip(*here.curve("run", "eval/mae"), strict=True)
    assert (steps, values) == ((3, 6, 9), pytest.approx(history.history["val_mae"], rel=1e-5))

    here("export", "run", "--model", "model", "--to", "trained")
    assert printed(here("evaluate", "trained")) == printed(done)
    here("predict", "trained", "--to", "y.npy")
    assert_close([np.load("y.npy")], [model.predict(X[:30], verbose=0)])


PIPELINES = {
    "a short last batch": lambda: rows().shuffle(ROWS).batch(20).prefetch(2),
    "endless shards": lambda: shards().shuffle(16).batch(20).repeat().prefetch(2),
    "seeded augmentation": lambda: augmented().batch(20),
}


@pytest.mark.parametrize("make", PIPELINES.values(), ids=PIPELINES)
def test_a_stop_at_any_point_of_an_epoch_changes_nothing(here, make):
    steward_keras.export(stack(dense()), "model", make(), steps_per_epoch=3)
    here("train", "model", "--logdir", "whole", "--steps", 14)
    for step in (2, 6, 10, 14):
        here("train", "model", "--logdir", "cut", "--steps", step)
    here("diff", "whole", "cut")


class Recorder(keras.Model):
    """Its loss spells out the batch, a digit for each row."""

    def __init__(self):
        super().__init__()
        self.seen = self.add_weight(shape=(10,), initializer="zeros", trainable=False)
        self.compile()

    def train_step(self, x):
        self.seen.assign_add(tf.reduce_sum(tf.one_hot(x, 10), 0))
        places = 10 ** tf.range(tf.size(x, tf.int64))
        return {"loss": tf.cast(tf.reduce_sum(x * places), tf.float32)}


def test_each_epoch_and_each_seed_has_its_own_order_unless_the_dataset_fixes_it(here):
    def epochs(model, seed):
        logdir = f"{model}-{seed}"
        here("train", model, "--logdir", logdir, "--epochs", 3, "--seed", seed)
        return [str(int(value)) for _, value in here.curve(logdir, "loss")]

    digits = Dataset.range(1, 8)
    steward_keras.export(Recorder(), "model", digits.shuffle(7).batch(7))
    orders = epochs("model", 0) + epochs("model", 1)
    assert len(set(orders)) == 6 and {"".join(sorted(order)) for order in orders} == {"1234567"}

    first = digits.shuffle(7, 5, reshuffle_each_iteration=False).take(3)
    with pytest.warns(UserWarning, match="cache is left out"):
        fixed = first.concatenate(digits.take(3).shuffle(3).cache())
        steward_keras.export(Recorder(), "fixed", fixed.batch(6))
    (order,) = set(epochs("fixed", 0) + epochs("fixed", 1))
    assert order.endswith("".join(str(int(digit)) for digit in first)[::-1])


def test_two_uses_of_one_shuffle_stay_in_step(here):
    tf.random.set_seed(None)
    shuffled = Dataset.range(1, 5).shuffle(4, reshuffle_each_iteration=False)
    sums = Dataset.zip(shuffled, shuffled.map(lambda digit: 5 - digit)).map(lambda a, b: a + b)
    steward_keras.export(Recorder(), "model", sums.batch(4))
    here("train", "model", "--logdir", "run")
    assert here.curve("run", "loss") == [(1, 5555)]


def test_validation_rows_that_are_trained_on_are_warned_of(here):
    shuffled, model = rows().shuffle(ROWS), stack(dense())
    training, validation = shuffled.take(40).batch(8), shuffled.skip(40).batch(8)
    with pytest.warns(UserWarning, match="a new order in each epoch"):
        steward_keras.export(model, "cut", training, validation_data=validation)
    with pytest.warns(UserWarning, match="both read"):
        steward_keras.export(model, "same", shards().batch(8), validation_data=shards().batch(4))


@pytest.mark.parametrize("files", [2, 1], ids=["by file", "by record"])
def test_each_task_of_a_cluster_reads_its_own_part(here, files):
    """A part is one batch, so its digits are always counted together."""
    write_shards([str(digit).encode() for digit in range(1, 7)], files)
    digits = read_shards().map(lambda text: tf.strings.to_number(text, tf.int64))
    steward_keras.export(Recorder(), "model", digits.shuffle(6).batch(3))
    seen, steps = [0] * 10, 0
    while np.count_nonzero(seen) < 6:  # until the worker has joined in time
        steps += 500
        assert steps < 20_000
        here("launch", "--", "train", "model", "--logdir", "run", "--steps", steps)
        seen = here.values("run", "weights/0/.ATTRIBUTES/VARIABLE_VALUE")
    (chiefs,) = {frozenset(str(int(value))) for _, value in here.curve("run", "loss")}
    workers = set("123456") - chiefs
    assert len(workers) == 3 and len({seen[int(digit)] for digit in workers}) == 1
    here("train", "model", "--logdir", "run", "--steps", steps + 10)


def test_an_endless_dataset_goes_on_from_a_clusters_step(here):
    endless = Dataset.range(1, 10).repeat().batch(1)
    steward_keras.export(Recorder(), "model", endless, steps_per_epoch=2)
    here("launch", "--workers", 0, "--", "train", "model", "--logdir", "run", "--steps", 5)
    here("train", "model", "--logdir", "run", "--steps", 8)
    assert here.curve("run", "loss") == [(step, step) for step in range(1, 9)]


def test_padded_batches_and_a_vocabulary_work(here):
    lookup = layers.StringLookup(vocabulary=["a", "b"])
    texts = Dataset.from_tensor_slices((["a", "b a", "a c b", "b b b b"], [0.0, 1, 0, 1]))
    padded = texts.map(lambda text, y: (lookup(tf.strings.split(text)), y)).padded_batch(2)
    model = keras.Sequential([layers.Embedding(3, 2), layers.GlobalMaxPooling1D(), dense(units=1)])
    model.compile("sgd", "mse")
    steward_keras.export(model, "model", padded)
    here("train", "model", "--logdir", "run", "--epochs", 2)
    model.fit(padded, epochs=2, shuffle=False, verbose=0)
    assert_close(weights(model, "run"), model.get_weights())


REFUSED = {
    "calls Python": lambda: Dataset.from_generator(lambda: [1], tf.int32, []).batch(1),
    "RandomUniform": lambda: rows().map(lambda x, y: (x * tf.random.uniform([]), y)).batch(2),
    "Move such layers": lambda: Dataset.from_tensors(np.zeros((2, 4, 4, 1))).map(
        layers.RandomFlip()
    ),
    "Timestamp": lambda: rows().map(lambda x, y: (x, tf.timestamp())).batch(2),
    "call its batch": lambda: Dataset.range(4),
    "pass steps_per_epoch": lambda: rows().batch(2).repeat(),
    "never ends": lambda: rows().repeat().filter(lambda x, y: True).batch(2),
    "only this process knows": lambda: rows().shuffle(9, 1).cache().take(4).batch(2),
    "give that shuffle a seed": lambda: rows().shuffle(9, None, False).skip(4).batch(2),
    "no batches": lambda: rows().take(0).batch(2),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_could_not_run_or_resume_is_refused_at_export(here, cause):
    tf.random.set_seed(None)
    with pytest.raises(ValueError, match=cause):
        steward_keras.export(stack(dense()), "model", REFUSED[cause]())
    assert not Path("model").exists()


def test_its_files_are_found_from_the_working_directory_and_must_not_change(here, tmp_path):
    steward_keras.export(stack(dense()), "model", shards().batch(20))
    steward_keras.export(stack(dense()), "other", shards().batch(10))
    train = ["train", "model", "--logdir", "run", "--steps"]
    here(*train, 2)
    assert "exported dataset has other" in here("train", "other", *train[2:], 4, status=1).stderr
    assert "--batch-size needs --data" in here(*train, 4, "--batch-size", 2, status=1).stderr

    here.models = tmp_path / "elsewhere"
    for folder in ("model", "run"):
        shutil.copytree(folder, here.models / folder)
    assert "part-0.tfrecord.gz': No such file" in here(*train, 4, status=1).stderr
    for shard in tmp_path.glob("part-*"):
        shutil.move(shard, here.models)
    assert "restored" in here(*train, 4).stderr
    (here.models / "part-2.tfrecord.gz").write_bytes(b"")
    assert "part-2.tfrecord.gz' has 0 bytes" in here(*train, 6, status=1).stderr


# ---- Fashion-MNIST: all of it in a soak, and otherwise a twentieth ----


def fashion(name):
    def read(kind, header):
        return np.frombuffer(gzip.decompress((FASHION / f"{name}-{kind}.gz").read_bytes()), "u1")[
            header:
        ]

    images, labels = read("images-idx3-ubyte", 16), read("labels-idx1-ubyte", 8)
    count = len(labels) if IS_SOAK else len(labels) // 20
    return images.reshape(-1, 28, 28, 1)[:count], labels[:count]


def png_folder(name):
    images, labels = fashion(name)
    for i, png in enumerate(tf.io.encode_png(images).numpy()):
        Path(name, f"class {labels[i]}").mkdir(parents=True, exist_ok=True)
        Path(name, f"class {labels[i]}", f"{i}.png").write_bytes(png)
    return keras.utils.image_dataset_from_directory(
        name,
        color_mode="grayscale",
        image_size=(28, 28),
        batch_size=100 if IS_SOAK else 20,
        shuffle=name == "train",
        verbose=False,
    ).prefetch(2)


def record_shards(name):
    images, labels = fashion(name)
    write_shards([row.tobytes() for row in np.c_[labels, images.reshape(-1, 784)]], 8, name)

    def parse(record):
        values = tf.io.decode_raw(record, tf.uint8)
        return tf.reshape(tf.cast(values[1:], tf.float32), [28, 28, 1]), values[0]

    examples = read_shards(name).map(parse, tf.data.AUTOTUNE).shuffle(1000)
    return examples.batch(100 if IS_SOAK else 20).prefetch(tf.data.AUTOTUNE)


@pytest.mark.parametrize("store", [png_folder, record_shards])
def test_fashion_mnist_learns_and_ends_bit_identical_after_kills(here, store):
    hidden = [layers.Rescaling(1 / 255), layers.Flatten(), layers.Dense(128, "relu")]
    model = stack(
        *hidden,
        layers.Dense(10, "softmax"),
        optimizer="adam",
        loss="sparse_categorical_crossentropy",
        shape=(28, 28, 1),
        metrics=["accuracy"],
    )
    steward_keras.export(model, "model", store("train"), validation_data=store("t10k"))
    train = ["train", "model", "--epochs", 5, "--save-steps", 70, "--keep", 0, "--logdir"]
    result = printed(here(*train, "whole"))
    print(store.__name__, result)
    assert result["accuracy"] > (0.85 if IS_SOAK else 0.75)

    for step in range(140, 2800 if IS_SOAK else 400, 210):
        process = here.start(*train, "cut")
        here.wait_for(process, Path(f"cut/model.ckpt-{step}.index").exists)
        process.kill()
        here.finish(process, -signal.SIGKILL)
    assert printed(here(*train, "cut")) == result
    here("diff", "whole", "cut")

    predict = ["predict", "model", "--from", "cut", "--to", "classes.csv"]
    if store is record_shards:
        assert "is shuffled" in here(*predict, status=1).stderr
        return
    here(*predict)
    wanted = [f"class {label}" for label in sorted(fashion("t10k")[1])]
    assert (pd.read_csv("classes.csv").y == wanted).mean() == pytest.approx(result["accuracy"])
