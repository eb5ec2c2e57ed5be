"""Python's text format judges the state file, in both directions."""

import random
import subprocess

import pytest
import tensorflow as tf
from google.protobuf import text_format
from tensorflow.python.training.checkpoint_state_pb2 import CheckpointState

PIECES = [*"ab07 /#:,;[]'\"\\\n\r\t\x01\x7f?é日😀\u2028\x85", "\\u0041", "\\x4", "\\101", "\\N{"]


def random_paths(seed):
    rng = random.Random(seed)
    return [f"/{i}" + "".join(rng.choices(PIECES, k=rng.randrange(12))) for i in range(200)]


def tool(build, *arguments):
    return subprocess.check_output([build / "tests/bundle_tool", *arguments])


@pytest.mark.parametrize("seed", range(3))
def test_tensorflow_reads_any_name_back(build, tmp_path, seed):
    paths = random_paths(seed)
    (tmp_path / "checkpoint").write_bytes(tool(build, "format-state", *paths))
    state = tf.train.get_checkpoint_state(str(tmp_path))
    assert state.model_checkpoint_path == paths[-1]
    assert list(state.all_model_checkpoint_paths) == paths


@pytest.mark.parametrize("as_utf8", [False, True])
@pytest.mark.parametrize("style", ["as_one_line", "use_short_repeated_primitives", "indent"])
def test_reads_every_style_that_python_writes(build, tmp_path, as_utf8, style):
    paths = random_paths(style)
    state = CheckpointState(
        model_checkpoint_path=paths[-1],
        all_model_checkpoint_paths=paths,
        all_model_checkpoint_timestamps=[1.7e9 + 0.25, -1e-7, 1e300, float("inf"), float("nan")],
        last_preserved_timestamp=1.5,
    )
    text = text_format.MessageToString(state, as_utf8=as_utf8, **{style: True})
    (tmp_path / "checkpoint").write_bytes(text.encode())
    assert tool(build, "parse-state", tmp_path / "checkpoint").decode().split("\0") == [*paths, ""]
