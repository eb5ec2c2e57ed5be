"""Each release's runs open whole in this one, and its programs run on today's libraries.

The releases are built from git history.
"""

import importlib.util
import os
import re
import shutil
import subprocess
from pathlib import Path

import keras
import pytest
import steward_keras
import tensorflow as tf
from cli.keras_models import (
    WORDS,
    Evaluable,
    Subclassed,
    X,
    Y,
    assert_close,
    compiled,
    dense,
    reader,
    sources,
    stack,
    weights,
)
from cli.runs import tensors
from keras import layers, optimizers
from tensorflow.core.protobuf.trackable_object_graph_pb2 import TrackableObjectGraph

ROOT = Path(__file__).resolve().parents[2]
RELEASES = {"0.1.0": "7f8002ba499e2231f0d5157858d8311effd2c14b"}


def check(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
    return done


class Release:
    """Built once, in the build folder."""

    def __init__(self, build, commit):
        source = build / "releases" / commit
        if not (source / "built").exists():
            shutil.rmtree(source, ignore_errors=True)
            source.mkdir(parents=True)
            # A shallow clone lacks the commit: run `git fetch --unshallow`.
            check("git", "-C", ROOT, "archive", "--output", source / "source.tar", commit)
            check("tar", "-xf", source / "source.tar", "-C", source)
            root = re.search("TENSORFLOW_ROOT:PATH=(.*)", (build / "CMakeCache.txt").read_text())[1]
            options = [f"-DTENSORFLOW_ROOT={root}", "-DCMAKE_BUILD_TYPE=Release", "-GNinja"]
            check("cmake", "-S", source, "-B", source / "build", *options)
            jobs = str(len(os.sched_getaffinity(0)))
            targets = ["steward_command", "perceptron", "train_keras_model"]
            check("cmake", "--build", source / "build", "-j", jobs, "--target", *targets)
            (source / "built").touch()
        self.program, self.examples = source / "build/steward", source / "build/examples"
        spec = importlib.util.spec_from_file_location(
            "released", source / "python/steward_keras.py"
        )
        self.keras = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(self.keras)

    def __call__(self, *arguments):
        return check(self.program, *map(str, arguments))


@pytest.fixture(scope="module", params=RELEASES)
def release(build, request):
    return Release(build, RELEASES[request.param])


def by_name(path):
    """Each variable's bits, under its own name, whichever key it has."""
    reader = tf.train.load_checkpoint(path)
    objects = TrackableObjectGraph.FromString(reader.get_tensor("_CHECKPOINTABLE_OBJECT_GRAPH"))
    values = [value for node in objects.nodes for value in node.attributes]
    return {value.full_name: reader.get_tensor(value.checkpoint_key).tobytes() for value in values}


def averaged():
    parts = [dense(), layers.BatchNormalization(), layers.Dropout(0.3), dense()]
    optimizer = optimizers.Adam(0.05, use_ema=True, ema_momentum=0.8)
    return stack(*parts, optimizer=optimizer, metrics=["mae"]), {"x": X, "y": Y}


def lookup():
    return reader(["red", "green", "blue"], "adam"), {"x": WORDS, "y": Y}


def sampling():
    noise = layers.GaussianNoise(0.1)
    given = keras.Input((4,))
    return compiled(keras.Model(given, dense()(noise(given, training=True))), "sgd", "mse"), {
        "x": X,
        "y": Y,
    }


class TwoAdams(Subclassed):
    def __init__(self):
        super().__init__()
        self.other = optimizers.Adam(0.02)

    def train_step(self, data):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((self(data[0]) - data[1]) ** 2)
        pairs = [*zip(tape.gradient(loss, self.weights), self.weights, strict=True)]
        self.optimizer.apply_gradients(pairs[:4])
        self.other.apply_gradients(pairs[4:])
        return {"loss": loss}


def subclassed():
    return compiled(TwoAdams(), optimizers.Adam(0.01), "mse"), {"x": X, "y": Y}


def two_optimizers():
    return compiled(Evaluable()), {"x": X}


def fresh(make):
    """As a new process would build it."""
    keras.backend.clear_session()
    return make()


@pytest.mark.parametrize("make", [averaged, lookup, sampling, subclassed, two_optimizers])
def test_a_run_resumes_to_the_same_bits_with_its_export_and_with_a_new_one(here, release, make):
    for exporter, path in [(release.keras, "then"), (steward_keras, "now")]:
        model, arrays = fresh(make)
        exporter.export(model, path, *arrays.values())
    data = sources(**arrays)
    flags = ["--data", *data, "--eval-data", *data, "--batch-size", 20, "--keep-best", "loss"]
    release("train", "then", "--logdir", "unbroken", "--steps", 9, *flags)
    release("train", "then", "--logdir", "stored", "--steps", 3, *flags)
    expected = by_name("unbroken")

    for path in ["then", "now"]:
        logdir = shutil.copytree("stored", f"{path}.run")
        for steps in [6, 9]:
            done = here("train", path, "--logdir", logdir, "--steps", steps, *flags)
            assert "warning" not in done.stderr
        resumed = by_name(logdir)
        # The main optimizer had slots then even for weights that it does not train.
        unused = expected.keys() - resumed.keys()
        assert not any(any(expected[name]) for name in unused)
        assert resumed.keys() - expected.keys() <= {"evaluation_draws"}
        assert all(resumed[name] == expected[name] for name in resumed.keys() & expected.keys())
        assert here.curve(logdir, "loss") == here.curve("unbroken", "loss")
        if path == "then" or make is not sampling:  # whose evaluation now draws for each batch
            assert here.inspect(logdir)["best"] == here.inspect("unbroken")["best"]

        here("export", "unbroken", "--model", path, "--to", f"{path}.out")
        assert_close(weights(model, f"{path}.out"), weights(model, logdir), 0)
    assert_close(weights(model, "unbroken"), weights(model, "now.run"), 0)


def test_a_run_is_still_checked_and_serves_as_a_source(here, release):
    def build(rate):
        return stack(dense(), dense("head"), optimizer=optimizers.Adam(rate, use_ema=True))

    model = build(0.1)
    sources(x=X, y=Y)
    release.keras.export(model, "then", X, Y)
    whole = ["--data", "x=x.npy", "y=y.npy", "--batch-size", len(X)]  # so the order is no matter
    release("train", "then", "--logdir", "run", "--steps", 3, *whole)

    def go_on(logdir, steps, *flags, status=0):
        flags = ["--logdir", logdir, "--steps", steps, *whole, *flags]
        return here("train", "slower", *flags, status=status).stderr

    def fit():
        model.fit(X, Y, batch_size=len(X), epochs=3, verbose=0)
        return weights(model)

    steward_keras.export(build(0.01), "slower", X, Y)

    go_on("warm", 3, "--warm-start", "run", "--warm-optimizer")
    assert_close(weights(model, "run"), fit(), 1e-4)
    model.optimizer.learning_rate = 0.01
    assert_close(weights(model, "warm"), fit(), 1e-4)

    error = go_on("run", 4, status=1)
    assert "other ops, constants or learning rate" in error
    assert "cold" not in go_on("run", 4, *re.search(r"(--accept-model) (\w+)", error).groups())
    assert here.values("run", "optimizer/1/.ATTRIBUTES/VARIABLE_VALUE") == pytest.approx([0.01])


def test_the_averages_of_a_subclass_come_through_a_new_export(here, release):
    def build():
        return compiled(Subclassed(), optimizers.SGD(0.1, use_ema=True, ema_momentum=0.5), "mse")

    model = build()
    release.keras.export(model, "then", X, Y)
    steward_keras.export(build(), "now", X, Y)
    data = ["--data", *sources(x=X, y=Y), "--batch-size", len(X)]
    release("train", "then", "--logdir", "run", "--steps", 3, *data)
    log = here(
        "train", "now", "--logdir", "warm", "--steps", 0, *data, "--warm-start", "run"
    ).stderr
    assert "taking the raw weights" in log and "cold" not in log
    with pytest.warns(UserWarning, match="taking the raw weights"):
        assert_close(weights(model, "run"), weights(model, "warm"), 0)

    here("export", "run", "--model", "now", "--to", "out")
    model.fit(X, Y, batch_size=len(X), epochs=3, verbose=0)
    assert_close(weights(model, "out"), weights(model), 1e-4)


def test_a_run_does_not_resume_with_its_layers_in_another_order(here, release):
    release.keras.export(stack(dense("a"), layers.ReLU(), dense("b")), "then", X, Y)
    steward_keras.export(stack(dense("b"), dense("a"), layers.ReLU()), "now", X, Y)
    flags = ["--logdir", "run", "--data", *sources(x=X, y=Y)]
    release("train", "then", *flags)
    assert "layer 'b' has moved" in here("train", "now", *flags, status=1).stderr


def with_todays_libraries(build, program, *arguments):
    env = {**os.environ, "LD_LIBRARY_PATH": str(build)}
    loaded = re.findall(r"libsteward\S* => (\S+)", check("ldd", program, env=env).stdout)
    assert {Path(path).parent for path in loaded} == {build}
    return check(program, *arguments, env=env)


def test_a_built_session_resumes_its_run_with_todays_libraries(here, release, build, classifier):
    program = release.examples / "train_keras_model"
    check(program, classifier, "unbroken", "40")
    check(program, classifier, "run", "20")
    assert "model.ckpt-20" in with_todays_libraries(build, program, classifier, "run", "40").stderr
    assert tensors("run") == tensors("unbroken")


def test_a_built_loop_resumes_its_killed_run_with_todays_libraries(here, release, build):
    program = release.examples / "perceptron"
    with subprocess.Popen([program, "run"], stderr=subprocess.PIPE, text=True) as process:
        here.wait_for(process, Path("run/checkpoint").exists)
        process.kill()
    assert "restored" in with_todays_libraries(build, program, "run").stderr
    check(program, "unbroken")
    assert tensors("run") == tensors("unbroken")


def test_a_check_kills_a_built_loop_whose_library_ignores_it(here, release):
    done = here("check", "--", release.examples / "perceptron", "run", status=1)
    assert "opened its real run" in done.stderr


def test_a_run_whose_input_ended_stays_ended(here, release, build):
    command = [
        "train",
        build / "fixtures/command/reader.pb",
        "--train-op",
        "add",
        "--logdir",
        "run",
    ]
    release(*command)
    assert here.inspect("run")["reason"] == "end of input"
    assert "input ended after step 10" in here(*command, "--steps", 99).stderr
    assert here.values("run", "total") == [55]
