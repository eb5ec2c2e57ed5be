"""TensorFlow's writer and reader judge Steward's, in both directions."""

import itertools
import random
import subprocess

import numpy as np
import pytest
import tensorflow as tf
from format.bundles import (
    DATA_LOSS,
    UNIMPLEMENTED,
    Error,
    Steward,
    read_rows,
    snappy,
    varint,
    write_rows,
)
from tensorflow.core.protobuf.tensor_bundle_pb2 import BundleEntryProto, BundleHeaderProto

SLICEABLE = [tf.float32, tf.float64, tf.half, tf.bfloat16, tf.complex64, tf.complex128, tf.bool]
SLICEABLE += [tf.int8, tf.int32, tf.int64, tf.uint8, tf.string]
DTYPES = [*SLICEABLE, tf.int16, tf.uint16, tf.uint32, tf.uint64]
DTYPES += [tf.qint8, tf.quint8, tf.qint16, tf.quint16, tf.qint32]
DTYPES += [tf.dtypes.experimental.float8_e5m2, tf.dtypes.experimental.float8_e4m3fn]


@pytest.fixture(scope="module")
def steward(build):
    return Steward(build)


def tool(build, *arguments, under=()):
    command = [*under, build / "tests/bundle_tool", *arguments]
    return subprocess.run(command, capture_output=True, check=False)


def random_array(rng, dtype, shape):
    count = int(np.prod(shape))
    if dtype == tf.string:
        strings = [rng.randbytes(rng.choice([0, 1, 5, 127, 128, 300])) for _ in range(count)]
        return np.array(strings, object).reshape(shape)
    data = rng.randbytes(count * dtype.size)
    if dtype == tf.bool:
        data = bytes(byte & 1 for byte in data)
    return np.frombuffer(data, dtype.as_numpy_dtype).reshape(shape)


def random_tensors(rng):
    tensors = {}
    for i, dtype in enumerate(DTYPES * 3):
        name = rng.choice(["layer/kernel", "layer/", "größe ", "*", "x" * 200]) + str(i)
        shape = [rng.choice([0, 1, 2, 3, 7]) for _ in range(rng.randrange(4))]
        tensors[name] = random_array(rng, dtype, shape)
    tensors["several chunks"] = random_array(rng, tf.float32, [rng.randrange(65536, 200000)])
    tensors["many strings"] = random_array(rng, tf.string, [5000])
    return tensors


def content(tensors):
    """Compares bits, so that NaN equals itself."""
    return {
        name: (tf.as_dtype(v.dtype), v.shape, list(v.flat) if v.dtype == object else v.tobytes())
        for name, v in tensors.items()
    }


def constant(value):
    return tf.constant(value, tf.as_dtype(value.dtype))


def tf_save(prefix, *shards):
    """Each shard is a list of (name, slice specification, tensor)."""
    parts = [f"{prefix}-part{i}" for i in range(len(shards))]
    for part, shard in zip(parts, shards, strict=True):
        names, slices, tensors = zip(*shard, strict=True)
        tf.raw_ops.SaveV2(prefix=part, tensor_names=names, shape_and_slices=slices, tensors=tensors)
    tf.raw_ops.MergeV2Checkpoints(
        checkpoint_prefixes=parts, destination_prefix=str(prefix), delete_old_dirs=False
    )


def tf_restore(prefix, dtypes):
    return tf.raw_ops.RestoreV2(
        prefix=str(prefix),
        tensor_names=list(dtypes),
        shape_and_slices=[""] * len(dtypes),
        dtypes=list(dtypes.values()),
    )


def assert_tf_reads(prefix, tensors):
    dtypes = {name: tf.as_dtype(value.dtype) for name, value in tensors.items()}
    restored = {
        name: np.array(tensor.numpy(), object if dtypes[name] == tf.string else None)
        for name, tensor in zip(dtypes, tf_restore(prefix, dtypes), strict=True)
    }
    for name, value in tensors.items():  # quantised types come back as plain integers
        assert restored[name].shape == value.shape
        assert content({0: restored[name]})[0][2] == content({0: value})[0][2]


def whole(tensors):
    return [(name, "", constant(value)) for name, value in tensors.items()]


def partition(name, value, cuts):
    """`cuts` has the inner boundaries along each axis."""
    spans = [itertools.pairwise([0, *at, size]) for at, size in zip(cuts, value.shape, strict=True)]
    for box in itertools.product(*spans):
        extents = [f"{a},{b - a}" if at else "-" for (a, b), at in zip(box, cuts, strict=True)]
        specification = " ".join([*map(str, value.shape), ":".join(extents)])
        yield name, specification, constant(value[tuple(slice(*span) for span in box)])


def iterator_state(taken):
    iterator = iter(tf.data.Dataset.range(100))
    for _ in range(taken):
        next(iterator)
    return tf.raw_ops.SerializeIterator(resource_handle=iterator._iterator_resource)


@pytest.mark.parametrize("seed", range(6))
def test_reads_what_tensorflow_writes(steward, tmp_path, seed):
    tensors = random_tensors(random.Random(seed))
    shards = 1 + seed % 3
    tf_save(tmp_path / "a", *(whole(tensors)[i::shards] for i in range(shards)))
    loaded = steward.load(tmp_path / "a")
    assert content(loaded) == content(tensors)
    assert list(loaded) == sorted(tensors, key=str.encode)


@pytest.mark.parametrize("seed", range(6))
def test_writes_the_rows_and_bytes_that_tensorflow_does(steward, tmp_path, seed):
    tensors = random_tensors(random.Random(seed))
    steward.save(tmp_path / "ours", tensors)
    assert_tf_reads(tmp_path / "ours", tensors)
    tf_save(tmp_path / "theirs", whole(tensors))
    assert read_rows(tmp_path / "ours") == read_rows(tmp_path / "theirs")
    ours, theirs = (path.read_bytes() for path in sorted(tmp_path.glob("*.data-*")))
    assert ours == theirs


def test_an_index_of_many_blocks(steward, tmp_path):
    tensors = {f"{i * 7919 % 10007}/{'w' * (i % 90)}": np.array(i) for i in range(6000)}
    steward.save(tmp_path / "ours", tensors)
    assert_tf_reads(tmp_path / "ours", tensors)
    tf_save(tmp_path / "theirs", whole(tensors))
    assert (tmp_path / "theirs.index").stat().st_size > 256 << 10
    assert content(steward.load(tmp_path / "theirs")) == content(tensors)


@pytest.mark.parametrize("seed", range(6))
def test_partitioned_variables_are_read_whole_and_copied(steward, tmp_path, seed):
    rng = random.Random(seed)
    shapes = [(d, [rng.randint(1, 6) for _ in range(rng.randint(1, 4))]) for d in SLICEABLE]
    shapes += [(tf.float64, [300, 701]), (tf.int8, [3_000_000])]  # longer numbers in the keys
    tensors, slices = {}, []
    for i, (dtype, shape) in enumerate(shapes):
        tensors[f"v{i}"] = random_array(rng, dtype, shape)
        cuts = [sorted(rng.sample(range(1, n), min(n - 1, rng.randrange(4)))) for n in shape]
        slices += partition(f"v{i}", tensors[f"v{i}"], cuts)
    rng.shuffle(slices)
    tf_save(tmp_path / "a", slices[::2], slices[1::2])
    assert content(steward.load(tmp_path / "a")) == content(tensors)
    steward.copy(tmp_path / "a", tmp_path / "b")
    assert content(steward.load(tmp_path / "b")) == content(tensors)
    # TensorFlow saves slices of half and of strings, but cannot join them.
    joinable = {n: v for n, v in tensors.items() if v.dtype not in (np.float16, object)}
    assert_tf_reads(tmp_path / "b", joinable)


def test_a_slice_far_into_a_huge_variable_is_listed_but_not_read_whole(steward, tmp_path):
    starts = [63, 64, 8191, 8192, 2**34, 2**48, 2**55 - 1, 2**55, 2**62]
    one = tf.ones([1], tf.int8)
    tf_save(tmp_path / "a", [(f"v{n}", f"{n + 1} {n},1", one) for n in starts])
    with steward.open(tmp_path / "a") as bundle:
        assert steward.entries(bundle) == {f"v{n}": (tf.int8, [n + 1]) for n in starts}
    with pytest.raises(Error, match="leave a gap"):
        steward.load(tmp_path / "a")


def test_overlapping_slices_are_refused(steward, tmp_path):
    two = tf.ones([2])
    tf_save(tmp_path / "a", [("v", "4 0,2", two), ("v", "4 1,2", two)])
    with pytest.raises(Error, match="overlap"):
        steward.load(tmp_path / "a")


def test_variants_are_listed_verified_and_passed_through(steward, tmp_path):
    state = iterator_state(7)
    tf_save(tmp_path / "a", [("iterator", "", state)])
    with steward.open(tmp_path / "a") as bundle:
        assert steward.entries(bundle) == {"iterator": (tf.variant, list(state.shape))}
        steward.call("bundle_verify", bundle, b"iterator")
        with pytest.raises(Error, match="only TensorFlow") as error:
            steward.make("bundle_read", bundle, b"iterator")
        assert error.value.code == UNIMPLEMENTED

    steward.copy(tmp_path / "a", tmp_path / "b")
    iterator = iter(tf.data.Dataset.range(100))
    [restored] = tf_restore(tmp_path / "b", {"iterator": tf.variant})
    tf.raw_ops.DeserializeIterator(resource_handle=iterator._iterator_resource, serialized=restored)
    assert next(iterator) == 7


def test_snappy_blocks(steward, tmp_path):
    tensors, prefix = random_tensors(random.Random(1)), tmp_path / "a"
    tf_save(prefix, whole(tensors))
    write_rows(prefix, read_rows(prefix), snappy)
    assert_tf_reads(prefix, tensors)
    assert content(steward.load(prefix)) == content(tensors)


def test_damage_to_shards_slices_variants_and_snappy_never_gives_a_wrong_value(steward, tmp_path):
    rng, prefix = random.Random(2), tmp_path / "a"
    tensors = {"v": random_array(rng, tf.half, [4, 4]), "s": random_array(rng, tf.string, [3])}
    slices = [*partition("v", tensors["v"], [[1], [3]]), *partition("s", tensors["s"], [[1]])]
    tf_save(prefix, slices[::2], [*slices[1::2], ("iterator", "", iterator_state(1))])
    write_rows(prefix, read_rows(prefix), snappy)

    for path in sorted(tmp_path.iterdir()):
        good = path.read_bytes()
        for at in range(len(good)):
            flipped = good[:at] + bytes([good[at] ^ 1 << rng.randrange(8)]) + good[at + 1 :]
            for bad in good[:at], flipped:
                path.unlink()
                path.write_bytes(bad)
                try:
                    assert content(steward.load(prefix)) == content(tensors)
                    assert path.suffix == ".index" and bad is flipped  # in bytes that nothing reads
                except Error as error:
                    assert error.code == DATA_LOSS and path.name in str(error)
        path.write_bytes(good)


@pytest.mark.parametrize("size", [1, 40_000, 65 << 20])
def test_tensorflow_reads_an_index_with_a_note(build, tmp_path, size):
    rng, prefix = random.Random(size), tmp_path / "a"
    tensors = {"v": random_array(rng, tf.int32, [4, 4]), "step": np.array(5)}
    tf_save(prefix, list(partition("v", tensors["v"], [[1], []])), whole({"step": tensors["step"]}))
    note = rng.randbytes(size)
    (tmp_path / "note").write_bytes(note)
    assert tool(build, "set-note", prefix, tmp_path / "note", tmp_path / "new").returncode == 0
    (tmp_path / "new").replace(f"{prefix}.index")

    assert tool(build, "get-note", prefix).stdout == note
    assert_tf_reads(prefix, tensors)
    reader = tf.train.load_checkpoint(str(prefix))
    assert reader.get_variable_to_shape_map() == {"v": [4, 4], "step": []}
    assert reader.get_tensor("step") == 5


@pytest.mark.parametrize("name", ["old", "old-?????-of-00002"])
def test_v1_is_refused_with_the_cure(steward, tmp_path, name):
    path = str(tmp_path / name.replace("?", "0"))
    tf.raw_ops.SaveSlices(filename=path, tensor_names=["v"], shapes_and_slices=[""], data=[[1.0]])
    with pytest.raises(Error, match="V1.*save it again") as error:
        steward.load(tmp_path / name)
    assert error.value.code == UNIMPLEMENTED


def header(num_shards=1, **fields):
    return b"", BundleHeaderProto(num_shards=num_shards, **fields).SerializeToString()


def entry(dtype, dims, name=b"v", **fields):
    shape = {"dim": [{"size": size} for size in dims]}
    return name, BundleEntryProto(dtype=dtype, shape=shape, **fields).SerializeToString()


@pytest.mark.parametrize(
    ("row", "cause"),
    [(header(endianness="BIG"), "big-endian"), (header(version={"min_consumer": 2}), "version 2")],
)
def test_foreign_bundles_are_refused(steward, tmp_path, row, cause):
    write_rows(tmp_path / "a", [row])
    with pytest.raises(Error, match=cause) as error:
        steward.load(tmp_path / "a")
    assert error.value.code == UNIMPLEMENTED


ALIASES = [entry("DT_INT8", [64], b"v%d" % i, size=64) for i in range(9)]
LIES = {
    "size": ([header(), entry("DT_FLOAT", [2**40], size=2**42)], None, "truncated"),
    "offset": ([header(), entry("DT_INT8", [1], size=1, offset=2**63 - 1)], None, "truncated"),
    "shape": ([header(), entry("DT_FLOAT", [2**40], size=4)], None, "impossible"),
    "overflow": ([header(), entry("DT_FLOAT", [2**32, 2**32], size=0)], None, "impossible"),
    "rank": ([header(), entry("DT_INT8", [1] * 300, size=1)], None, "impossible"),
    "strings": ([header(), entry("DT_STRING", [2**30], size=64)], None, "impossible"),
    "string length": ([header(), entry("DT_STRING", [1], size=64)], None, "checksum"),
    "shards": ([header(2**31 - 1), entry("DT_INT8", [1], size=1)], None, "shards"),
    "shard": ([header(), entry("DT_INT8", [1], size=1, shard_id=9)], None, "impossible"),
    "slice": ([header(), entry("DT_INT8", [2**40], slices=[{"extent": [{}]}])], None, "slice 0"),
    "shared bytes": ([header(), *ALIASES], None, "truncated"),
    "snappy": ([header()], lambda body: varint(100 << 20) + body, "impossible size"),
}


@pytest.mark.parametrize("lie", LIES)
def test_a_huge_claim_is_refused_under_a_memory_cap(build, tmp_path, lie):
    rows, compress, cause = LIES[lie]
    write_rows(tmp_path / "a", rows, compress)
    (tmp_path / "a.data-00000-of-00001").write_bytes(varint(2**40).ljust(64, b"x"))
    result = tool(build, "read", tmp_path / "a", under=["prlimit", f"--as={48 << 20}"])
    assert result.returncode == DATA_LOSS
    assert cause in result.stderr.decode()
