import random
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from support.kills import kill_at
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

ROOT = Path(__file__).resolve().parents[2]
SOURCE = (ROOT / "examples/language_model.c").read_text()
TRACKED = re.findall(r'track\w*\(loop, "([^"]+)"', SOURCE)
KILLS = 50


def write_texts(folder, sizes):
    chance = random.Random(1)
    words = ["the", "a", "cat", "dog", "sees", "hears", "sleeps", "and", "under", "tree", "house"]
    paths = [folder / f"part-{i}.txt" for i in range(len(sizes))]
    for path, size in zip(paths, sizes, strict=True):
        path.write_text(" ".join(chance.choices(words, k=size))[:size])
    return paths


def tensors(logdir):
    reader = tf.train.load_checkpoint(str(logdir))
    return {name: reader.get_tensor(name).tobytes() for name in reader.get_variable_to_shape_map()}


def losses(logdir):
    events = EventAccumulator(str(logdir), size_guidance={"tensors": 0}).Reload()
    return [float(tf.make_ndarray(event.tensor_proto)) for event in events.Tensors("loss")]


def test_fifty_kills_change_nothing(build, tmp_path):
    texts = write_texts(tmp_path, [9000, 20011, 4003, 15002])
    program, straight, killed = build / "examples/language_model", tmp_path / "a", tmp_path / "b"
    subprocess.run([program, straight, *texts], check=True)
    moments = random.Random(7)
    for kill in range(KILLS):
        kill_at([program, killed, *texts], killed, kill * 50, moments.uniform(0, 0.005))
    subprocess.run([program, killed, *texts], check=True)

    assert sorted(tensors(killed)) == sorted(TRACKED)
    assert tensors(killed) == tensors(straight)
    assert losses(killed) == losses(straight)
    assert losses(killed)[0] > 5 and np.mean(losses(killed)[-100:]) < 1
    assert len({path.stat().st_ino for path in killed.glob("*.data-00001-of-00002")}) == 1


def check(build, folder, source):
    (folder / "model.c").write_text(source)
    link = [f"-L{build}", f"-Wl,-rpath,{build}", "-lsteward", "-lm"]
    subprocess.run(["cc", f"-I{ROOT}/include", "model.c", *link], cwd=folder, check=True)
    texts = write_texts(folder, [203, 301, 152, 254])
    command = [build / "steward", "check", "--", "./a.out", "run", *texts]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert not (folder / "run").exists()
    return done


def test_its_resume_is_exact(build, tmp_path):
    done = check(build, tmp_path, SOURCE)
    assert (done.returncode, done.stdout[:5]) == (0, "exact")


@pytest.mark.parametrize("name", TRACKED)
def test_check_catches_each_entry_that_is_left_out(build, tmp_path, name):
    done = check(build, tmp_path, re.sub(rf'.*\(loop, "{name}".*\n', "", SOURCE))
    assert done.returncode == 1
    assert "state is missing" in done.stdout
