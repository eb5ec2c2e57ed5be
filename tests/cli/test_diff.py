import numpy as np
import pytest
import tensorflow as tf
from cli.runs import CNN, flip, tensors


def save(prefix, **values):
    """TensorFlow writes the bundle."""
    slices = [""] * len(values)
    arrays = [tf.convert_to_tensor(value) for value in values.values()]
    tf.raw_ops.SaveV2(
        prefix=str(prefix), tensor_names=list(values), shape_and_slices=slices, tensors=arrays
    )
    return prefix


def lines(steward, a, b, status=1):
    return steward("diff", a, b, status=status).stdout.splitlines()


def test_a_resumed_run_is_identical_and_another_seed_is_not(steward, tmp_path):
    straight, resumed, other = (tmp_path / name for name in ("straight", "resumed", "other"))
    steward("train", *CNN, "--logdir", straight, "--steps", 4)
    steward("train", *CNN, "--logdir", other, "--steps", 4, "--seed", 1)
    for steps in (2, 4):
        steward("train", *CNN, "--logdir", resumed, "--steps", steps)
    a, b = tensors(straight), tensors(other)
    assert lines(steward, straight, resumed, 0) == [f"all {len(a)} tensors are identical"]

    *named, total = lines(steward, straight, other)
    assert {line.split(": ")[0] for line in named} == {name for name in a if a[name] != b[name]}
    assert total == f"{len(named)} of {len(a)} tensors differ"
    assert "the steps differ: 2 and 4" in lines(steward, resumed / "model.ckpt-2", resumed)


@pytest.mark.parametrize(
    "dtype", [tf.float16, tf.bfloat16, tf.float32, tf.float64, tf.int8, tf.uint16, tf.int64]
)
def test_the_count_the_size_and_the_place_agree_with_numpy(steward, tmp_path, dtype):
    random = np.random.default_rng(0)
    a = random.integers(0, 50, (3, 4, 5))
    b = a + random.integers(0, 50, a.shape) * (random.random(a.shape) < 0.3)
    apart = abs(a - b)
    place = ",".join(map(str, np.unravel_index(apart.argmax(), a.shape)))
    first = save(tmp_path / "a", w=tf.cast(a, dtype), same=1.5)
    assert lines(steward, first, save(tmp_path / "b", w=tf.cast(b, dtype), same=1.5)) == [
        f"w: {np.count_nonzero(apart)} of 60 differ, by up to {apart.max()} at [{place}]",
        "1 of 2 tensors differ",
    ]


def test_differences_that_subtracting_doubles_would_miss(steward, tmp_path):
    pairs = {
        "big": (np.int64(2**62), np.int64(2**62 + 1), "1 of 1 differ, by up to 1"),
        "imaginary": (np.complex64(1 + 1j), np.complex64(1 + 3j), "1 of 1 differ, by up to 2"),
        "nan": ([0, np.nan, 0], [1.0, 1, 9], "3 of 3 differ, and only one is NaN at [1]"),
        "shape": (np.zeros((2, 3)), np.zeros((3, 2)), "float64[2,3] and float64[3,2]"),
        "text": (["a", "b"], ["a", "bc"], "1 of 2 differ, first at [1]"),
        "type": (np.int32([0]), np.float32([0]), "int32[1] and float32[1]"),
        "zero": (np.zeros(1), -np.zeros(1), "1 of 1 differ, only in the bits of a zero or NaN"),
    }
    same = {"empty": np.zeros((0, 2)), "nans": [np.nan]}
    a = save(tmp_path / "a", **{name: pair[0] for name, pair in pairs.items()}, **same, left=1)
    b = save(tmp_path / "b", **{name: pair[1] for name, pair in pairs.items()}, **same, right=1)
    expected = [f"{name}: {pair[2]}" for name, pair in pairs.items()]
    expected += [f"left: only in {a}", f"right: only in {b}", "9 of 11 tensors differ"]
    assert sorted(lines(steward, a, b)) == sorted(expected)


def test_the_position_of_an_iterator_counts(steward, tmp_path):
    options = tf.data.Options()
    options.experimental_optimization.inject_prefetch = False  # whose state depends on timing
    iterator = iter(tf.data.Dataset.range(9).with_options(options))
    next(iterator)
    checkpoint = tf.train.Checkpoint(iterator=iterator)
    a = checkpoint.write(tmp_path / "a")
    checkpoint.write(tmp_path / "same")
    next(iterator)
    assert "identical" in lines(steward, a, tmp_path / "same", 0)[0]
    assert lines(steward, a, checkpoint.write(tmp_path / "b"))[0].endswith("its bytes differ")


def test_damage_and_wrong_operands_are_errors(steward, tmp_path):
    a, b = (save(tmp_path / name, w=np.ones(8)) for name in "ab")
    flip(tmp_path / "b.data-00000-of-00001", 3)
    (tmp_path / "empty").mkdir()
    for other, cause in [(b, "checksum"), (tmp_path / "empty", "no checkpoint")]:
        done = steward("diff", a, other, status=1)
        assert cause in done.stderr and done.stdout == ""
    for operands in ([a], [a, a, a]):
        assert "name two" in steward("diff", *operands, status=2).stderr
