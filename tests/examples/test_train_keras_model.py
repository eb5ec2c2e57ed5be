"""The demo's program from end to end, with TensorFlow and TensorBoard as the judges."""

import signal
import subprocess
import time

import pytest
import tensorflow as tf
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

v1 = tf.compat.v1
STEPS = 600  # the program saves every 200


@pytest.fixture(scope="module")
def command(build, classifier):
    return lambda logdir: [build / "examples/train_keras_model", classifier, logdir, str(STEPS)]


def finish(command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return float(done.stdout.splitlines()[-1].removeprefix("test accuracy: "))


@pytest.fixture(scope="module")
def uninterrupted(command, tmp_path_factory):
    logdir = tmp_path_factory.mktemp("uninterrupted")
    assert finish(command(logdir)) > 0.75
    return logdir


@pytest.fixture(scope="module")
def killed(command, tmp_path_factory):
    """Killed as the checkpoint of step 400 appears, committed or not, and then run again."""
    logdir = tmp_path_factory.mktemp("killed")
    with subprocess.Popen(command(logdir)) as process:
        while process.poll() is None and not (logdir / "model.ckpt-400.index").exists():
            time.sleep(0.001)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert not (logdir / f"model.ckpt-{STEPS}.index").exists()
    finish(command(logdir))
    return logdir


def saved_bits(path):
    reader = tf.train.load_checkpoint(str(path))
    return {
        name: reader.get_tensor(name) if dtype == tf.string else reader.get_tensor(name).tobytes()
        for name, dtype in reader.get_variable_to_dtype_map().items()
    }


def events_of(logdir):
    return EventAccumulator(str(logdir), size_guidance={"tensors": 0}).Reload()


def curve(logdir, tag):
    points = events_of(logdir).Tensors(tag)
    return [(point.step, tf.make_ndarray(point.tensor_proto).item()) for point in points]


def test_a_killed_run_ends_bit_identical(uninterrupted, killed):
    expected = saved_bits(uninterrupted)
    assert expected != saved_bits(uninterrupted / "model.ckpt-400")
    assert saved_bits(killed) == expected

    events = v1.train.summary_iterator(str(max(killed.glob("*tfevents*"))))
    starts = [event.step for event in events if event.session_log.status == v1.SessionLog.START]
    assert starts in ([201], [401])  # it resumed, rather than trained again from the start


def test_tensorflow_reads_the_run_directory(killed):
    assert tf.train.latest_checkpoint(str(killed)) == str(killed / f"model.ckpt-{STEPS}")
    listed = tf.train.get_checkpoint_state(str(killed)).all_model_checkpoint_paths
    assert listed == [str(killed / f"model.ckpt-{step}") for step in (0, 200, 400, STEPS)]
    shapes = tf.train.load_checkpoint(str(killed)).get_variable_to_shape_map()
    assert list(shapes.values()).count([784, 256]) == 3  # a kernel, and Adam's two moments


def test_tensorboard_finds_one_loss_a_step(uninterrupted, killed):
    losses = curve(uninterrupted, "loss")
    assert [step for step, _ in losses] == list(range(1, STEPS + 1))
    assert losses[-1][1] < losses[0][1] / 2
    assert curve(killed, "loss") == losses


def test_tensorboard_finds_the_step_rate_and_the_graph(uninterrupted):
    rates = curve(uninterrupted, "global_step/sec")
    assert [step for step, _ in rates] == [101, 201, 301, 401, 501]
    assert all(rate > 0 for _, rate in rates)
    assert "train_x" in [node.name for node in events_of(uninterrupted).Graph().node]


def test_python_opens_the_meta_graph_and_its_checkpoint_resumes_in_c(
    command, uninterrupted, tmp_path
):
    """Python restores step 400 through Steward's .meta file, and saves it with its own Saver."""
    source, logdir = uninterrupted / "model.ckpt-400", tmp_path
    with tf.Graph().as_default(), v1.Session() as session:
        saver = v1.train.import_meta_graph(f"{source}.meta")
        saver.restore(session, str(source))
        saver.save(session, str(logdir / "model.ckpt"), global_step=400)
    finish(command(logdir))
    assert curve(logdir, "loss") == curve(uninterrupted, "loss")[400:]
    assert saved_bits(logdir) == saved_bits(uninterrupted)
