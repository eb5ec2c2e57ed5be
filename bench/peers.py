"""The same work in TensorFlow and Keras, and the models for Steward to do it on.

Usage: peers.py JOB ARGUMENT...; run.py calls this. It prints lines of "name value", and leaves
models in the directory above.
"""

import gzip
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

v1 = tf.compat.v1
ROUNDS = 5
TENSORS = 64
FASHION = Path("/usr/share/datasets/fashion-mnist")


def seconds(call: Callable[[], object], times: int = 1) -> float:
    start = time.perf_counter()
    for _ in range(times):
        call()
    return (time.perf_counter() - start) / times


def report(name: str, measure: Callable[[], float]) -> None:
    measure()  # warms up
    for _ in range(ROUNDS):
        print(name, measure())


def steps(threads: str) -> None:
    with tf.Graph().as_default() as graph:
        train = tf.group(v1.train.get_or_create_global_step().assign_add(1), name="train")
        loss = tf.identity(tf.Variable(1.0, name="w"), name="loss")
        v1.summary.scalar("loss_summary", loss)
        v1.global_variables_initializer()
        Path("../trivial.pb").write_bytes(graph.as_graph_def().SerializeToString())
        v1.train.export_meta_graph("../trivial.meta")

        with v1.train.MonitoredTrainingSession(
            checkpoint_dir="run",
            hooks=[v1.train.StopAtStepHook(last_step=10**9), v1.train.NanTensorHook(loss)],
            config=v1.ConfigProto(inter_op_parallelism_threads=-1 if threads == "inline" else 0),
        ) as session:
            report("step", lambda: seconds(lambda: session.run([train, loss]), 3000))


def scalars(count: str) -> None:
    with tf.Graph().as_default():
        writer = v1.summary.FileWriter("run")

        def write() -> None:
            for step in range(int(count)):
                value = v1.Summary.Value(tag="loss", simple_value=0.5)
                writer.add_summary(v1.Summary(value=[value]), step)
            writer.flush()

        report("scalar", lambda: seconds(write) / int(count))


def export_weights(mebibytes: str) -> Any:
    values = np.random.default_rng(0).random(int(mebibytes) * 2**18, dtype=np.float32)
    module = tf.Module()
    module.weights = [tf.Variable(part) for part in np.split(values, TENSORS)]
    module.global_step = tf.Variable(0, dtype=tf.int64, name="global_step")
    module.gradient = tf.Variable(tf.ones(len(values) // TENSORS), trainable=False)

    def train() -> Any:
        for weight in module.weights:
            weight.assign_add(module.gradient, read_value=False)
        return {"step": module.global_step.assign_add(1)}

    module.train = tf.function(train, input_signature=[])
    tf.saved_model.save(module, f"../model-{mebibytes}", signatures={"train": module.train})
    return module


def saves(mebibytes: str) -> None:
    module = export_weights(mebibytes)
    usual = float(np.median([seconds(module.train) for _ in range(ROUNDS + 1)]))

    def time_stalls(name: str, options: Any) -> None:
        checkpoint = tf.train.Checkpoint(weights=module.weights)

        def stall() -> float:
            taken = seconds(lambda: (checkpoint.write(f"run/{name}", options), module.train()))
            checkpoint.sync()
            return taken - usual

        report(name, stall)

    time_stalls("blocking", tf.train.CheckpointOptions())
    time_stalls("asynchronous", tf.train.CheckpointOptions(enable_async=True))
    reader = tf.train.Checkpoint(weights=module.weights)
    report("restore", lambda: seconds(lambda: reader.read("run/blocking")))


def read_idx(name: str) -> Any:
    is_images = "images" in name
    values = np.frombuffer(gzip.decompress((FASHION / name).read_bytes()), np.uint8)
    return values[16:].reshape(-1, 28, 28) if is_images else values[8:]


def perceptron(seed: str, steps_per_execution: int) -> Any:
    keras = tf.keras
    keras.utils.set_random_seed(int(seed))
    model = keras.Sequential(
        [
            keras.Input((28, 28)),
            keras.layers.Rescaling(1 / 255),
            keras.layers.Flatten(),
            keras.layers.Dense(256, activation="relu"),
            keras.layers.Dense(10, activation="softmax"),
        ]
    )
    loss = "sparse_categorical_crossentropy"
    model.compile("adam", loss, metrics=["accuracy"], steps_per_execution=steps_per_execution)
    return model


def export_perceptron(seed: str) -> None:
    import steward_keras

    sample: tuple[Any, Any] = np.zeros((1, 28, 28), np.uint8), np.zeros(1, np.uint8)
    steward_keras.export(perceptron(seed, 1), f"../perceptron-{seed}", *sample)


def fit(seed: str, steps_per_execution: str) -> None:
    model = perceptron(seed, int(steps_per_execution))
    callbacks = tf.keras.callbacks
    model.fit(
        read_idx("train-images-idx3-ubyte.gz"),
        read_idx("train-labels-idx1-ubyte.gz"),
        batch_size=32,
        epochs=3,
        verbose=0,
        callbacks=[callbacks.BackupAndRestore("backup"), callbacks.TensorBoard("run")],
    )
    test = read_idx("t10k-images-idx3-ubyte.gz"), read_idx("t10k-labels-idx1-ubyte.gz")
    print("accuracy", model.evaluate(*test, batch_size=32, verbose=0)[1])


if __name__ == "__main__":
    jobs: list[Any] = [steps, scalars, saves, export_weights, export_perceptron, fit]
    {job.__name__: job for job in jobs}[sys.argv[1]](*sys.argv[2:])
