"""The safetensors library judges Steward's reader and writer, and broken files name their cause."""

import ctypes as c
import json
import os
import random
import struct

import numpy as np
import pytest
import safetensors
import tensorflow as tf
from format.bundles import DATA_LOSS, UNIMPLEMENTED, Error, Steward
from format.test_bundle import (
    assert_tf_reads,
    content,
    partition,
    random_array,
    tf_save,
)
from safetensors.numpy import save_file

TYPES = {tf.bool: "BOOL", tf.complex64: "C64", tf.bfloat16: "BF16"}
TYPES |= {tf.as_dtype(f"float{n}"): f"F{n}" for n in (16, 32, 64)}
TYPES |= {tf.as_dtype(f"int{n}"): f"I{n}" for n in (8, 16, 32, 64)}
TYPES |= {tf.as_dtype(f"uint{n}"): f"U{n}" for n in (8, 16, 32, 64)}
TYPES |= {tf.as_dtype("float8_e5m2"): "F8_E5M2", tf.as_dtype("float8_e4m3fn"): "F8_E4M3"}
NAMES = ["h.0.attn.", "layer/kernel", "größe 😀", '"\\', "*[", "\n\t\x01", "x" * 300, "../"]


@pytest.fixture(scope="module")
def steward(build):
    return Steward(build)


class Options(c.Structure):
    _fields_ = [("size", c.c_size_t), ("names", c.c_void_p * 5), ("max_shard_size", c.c_uint64)]


def export(steward, source, path, max_shard_size=0):
    options = Options(c.sizeof(Options), max_shard_size=max_shard_size)
    with steward.open(source) as bundle:
        steward.call("safetensors_export", bytes(path), bundle, c.byref(options))
    return path


def random_tensors(rng):
    tensors = {"several chunks": random_array(rng, tf.float32, [rng.randrange(65536, 200000)])}
    for dtype in TYPES:
        for shape in [], [3, 0], [rng.choice([1, 2, 3, 7]) for _ in range(rng.randint(1, 4))]:
            tensors[rng.choice(NAMES) + str(len(tensors))] = random_array(rng, dtype, shape)
    return tensors


def judged(*paths):
    """What the library reads, in the form of content()."""
    dtypes = {name: dtype for dtype, name in TYPES.items()}
    return {
        name: (dtypes[tensor["dtype"]], tuple(tensor["shape"]), bytes(tensor["data"]))
        for path in paths
        for name, tensor in safetensors.deserialize(path.read_bytes())
    }


@pytest.mark.parametrize("seed", range(4))
def test_reads_what_the_library_writes(steward, tmp_path, seed):
    tensors = random_tensors(random.Random(seed))
    save_file({**tensors, "": np.ones(1)}, path := tmp_path / "a.safetensors", {"note": "\0"})
    loaded = steward.load(path)
    assert content(loaded) == content({**tensors, "": np.ones(1)})
    assert list(loaded) == sorted(loaded, key=str.encode)


@pytest.mark.parametrize("seed", range(4))
def test_the_library_reads_what_is_exported_and_each_tensor_is_aligned(steward, tmp_path, seed):
    tensors = random_tensors(random.Random(seed))
    steward.save(tmp_path / "a", tensors)
    path = export(steward, tmp_path / "a", tmp_path / "a.safetensors")
    assert judged(path) == content(tensors)
    with safetensors.safe_open(path, "np") as opened:
        assert opened.metadata() == {"format": "pt"}
    data = path.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:start])
    assert all((start + header[n]["data_offsets"][0]) % v.itemsize == 0 for n, v in tensors.items())


@pytest.mark.parametrize("limit", [1, 100, 5000])
def test_shards_keep_to_their_size_and_agree_with_their_index(steward, tmp_path, limit):
    tensors = random_tensors(random.Random(limit))
    save_file(tensors, tmp_path / "a.safetensors")
    folder = export(
        steward, tmp_path / "a.safetensors", tmp_path / "out/model.safetensors", limit
    ).parent
    *shards, index = sorted(folder.iterdir())
    count = len(shards)
    names = [f"model-{i + 1:05}-of-{count:05}.safetensors" for i in range(count)]
    assert count > 1 and [shard.name for shard in shards] == names
    assert json.loads(index.read_text()) == {
        "metadata": {"total_size": sum(value.nbytes for value in tensors.values())},
        "weight_map": {name: shard.name for shard in shards for name in judged(shard)},
    }
    for shard in shards:
        sizes = [len(data) for _, _, data in judged(shard).values() if data]
        assert sum(sizes) <= limit or len(sizes) == 1
    assert judged(*shards) == content(tensors)
    for path in folder, index, folder / "model.safetensors":
        assert content(steward.load(path)) == content(tensors)


@pytest.mark.parametrize("cuts", [[[2, 3], []], [[], [1]], [[4], [2]]])
def test_a_partitioned_variable_is_exported_whole(steward, tmp_path, cuts):
    value = random_array(random.Random(0), tf.float32, [6, 3])
    tf_save(tmp_path / "a", list(partition("v", value, cuts))[::-1])
    path = export(steward, tmp_path / "a", tmp_path / "a.safetensors")
    assert judged(path) == content({"v": value})

    tf_save(tmp_path / "b", list(partition("v", value, cuts))[:-1])
    with pytest.raises(Error, match="leave a gap"):
        export(steward, tmp_path / "b", tmp_path / "b.safetensors")


def test_a_copy_into_a_bundle_gets_checksums(steward, tmp_path):
    tensors = {"w": np.arange(6.0).reshape(2, 3), "n": np.array(5)}
    save_file(tensors, tmp_path / "a.safetensors")
    steward.copy(tmp_path / "a.safetensors", tmp_path / "b")
    assert_tf_reads(tmp_path / "b", tensors)


# ---- Files that the library would not write ----


def tensor(start, end, shape=None, dtype="U8"):
    shape = [end - start] if shape is None else shape
    return {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}


def file(header, size):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + bytes(range(size))


def test_a_type_that_steward_lacks_is_listed_and_passed_through(steward, tmp_path):
    header = {"a": tensor(0, 2, [4], "F4"), "b": tensor(2, 5), "c": tensor(5, 6, [1], "F8_E8M0")}
    (path := tmp_path / "a.safetensors").write_bytes(file(header, 6))
    with steward.open(path) as bundle:
        assert list(steward.read(bundle, "b", tf.uint8, [3])) == [2, 3, 4]
        with pytest.raises(Error, match="'a' in .* has the type F4") as error:
            steward.read(bundle, "a", tf.uint8, [2])
    assert error.value.code == UNIMPLEMENTED
    copy = export(steward, path, tmp_path / "b.safetensors")
    ours, theirs = (dict(safetensors.deserialize(p.read_bytes())) for p in (copy, path))
    assert ours == theirs and len(ours) == 3


ONE = json.dumps(tensor(0, 1)).encode()
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"
BROKEN = {
    "hole of 2 bytes before 'b'": file({"a": tensor(0, 2), "b": tensor(4, 6)}, 6),
    "hole of 1 bytes before 'a'": file({"a": tensor(1, 2)}, 2),
    "'a' and 'b' overlap": file({"a": tensor(0, 4), "b": tensor(2, 6)}, 6),
    "'.' and '.' overlap": file({"a": tensor(0, 4), "b": tensor(0, 4)}, 4),
    "3 trailing bytes": file({"a": tensor(0, 2)}, 5),
    'has a name twice.*"a"': file(b'{"a":%s,"a":%s}' % (ONE, ONE), 1),
    "shape of 'a' overflows": file({"a": tensor(0, 0, [2**32, 2**32])}, 0),
    "shape of 'b' overflows": file({"b": tensor(0, 0, [2**62], "F32")}, 0),
    "too big integer": file({"a": tensor(0, 0, [2**64])}, 0),
    "shape of 'a' is not a list": file({"a": tensor(0, 1, [-1, -1])}, 1),
    "shape of 'b' is not a list": file({"b": tensor(0, 1, [1.0])}, 1),
    "up to 254 sizes": file({"a": tensor(0, 1, [1] * 255)}, 1),
    r"float32\[2\], which takes 8 bytes, and it has 4": file({"a": tensor(0, 4, [2], "F32")}, 4),
    "data_offsets of 'a'": file({"a": tensor(2, 0, [2])}, 2),
    "data_offsets of 'b'": file({"b": tensor(2**63 - 2, 2**63 - 1)}, 1),
    "'a' has no dtype": file({"a": 5}, 0),
    "not a JSON object": file([], 0),
    "NUL byte": file({"a\0": tensor(0, 1)}, 1),
    "unable to decode byte": file(b'{"\xff":%s}' % ONE, 1),
    "not in the safetensors format": struct.pack("<Q", 100_000_001) + b"{}",
    "Git LFS pointer": POINTER,
    "web page": b"<!DOCTYPE html><html>",
    "ZIP archive": b"PK\3\4\0\0\x08\x08" + bytes(30),
}


@pytest.mark.parametrize("cause", BROKEN)
def test_a_broken_file_is_refused_with_its_cause(steward, tmp_path, cause):
    (path := tmp_path / "a.safetensors").write_bytes(BROKEN[cause])
    with pytest.raises(Error, match=f"a.safetensors' .*{cause}") as error:
        steward.load(path)
    assert error.value.code == DATA_LOSS


def test_a_header_whose_size_reads_like_another_format_is_no_such_thing(steward, tmp_path):
    header = (b'{"a":%s}' % ONE).ljust(int.from_bytes(b"PK\3\4", "little"))
    (path := tmp_path / "a.safetensors").write_bytes(file(header, 1))
    assert list(steward.load(path)) == ["a"]


def test_a_file_cut_anywhere_is_called_truncated(steward, tmp_path):
    whole = file({"a": tensor(0, 4), "b": tensor(4, 9)}, 9)
    for size in range(len(whole)):
        (path := tmp_path / "a.safetensors").write_bytes(whole[:size])
        with pytest.raises(Error, match=f"is truncated: it has {size} bytes"):
            steward.load(path)


# ---- Indexes and folders ----


@pytest.fixture
def model(tmp_path):
    """A sharded model, beside a file that its index must not reach."""
    (folder := tmp_path / "model/sub").mkdir(parents=True)
    save_file({"a": np.ones(1), "b": np.ones(2)}, folder.parent / "1.safetensors")
    for place in folder / "2.safetensors", tmp_path / "2.safetensors":
        save_file({"c": np.ones(3)}, place)
    return write_index(folder.parent)


def write_index(folder, **changes):
    files = {"a": "1.safetensors", "b": "1.safetensors", "c": "sub/2.safetensors", **changes}
    weight_map = {name: file for name, file in files.items() if file}
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))
    return folder


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"c": "../2.safetensors"}, "leads out of its folder"),
        ({"c": "sub/../../2.safetensors"}, "leads out of its folder"),
        ({"c": "/2.safetensors"}, "leads out of its folder"),
        ({"d": "1.safetensors"}, "puts 'd' in '1.safetensors', which lacks it"),
        ({"b": None}, "'1.safetensors' has 'b', which its weight_map does not put there"),
        ({"b": "sub/2.safetensors"}, "'1.safetensors' has 'b'"),
        ({"d": "./1.safetensors"}, "'./1.safetensors' has '[ab]'"),
        ({"c": 5}, "has no file for 'c'"),
        ({"c": "sub"}, "not a regular file"),
        ({"c": "3.safetensors"}, "reading a shard of .*3.safetensors.*No such file"),
    ],
)
def test_a_bad_weight_map_is_refused(steward, model, changes, cause):
    assert list(steward.load(model)) == ["a", "b", "c"]
    with pytest.raises(Error, match=cause):
        steward.load(write_index(model, **changes))


@pytest.mark.parametrize(
    ("text", "cause"),
    [(POINTER, "Git LFS"), (b'{"weight_map": {"a": "1.sa', "truncated"), (b"{}", "no weight_map")],
)
def test_a_bad_index_is_refused(steward, model, text, cause):
    (model / "model.safetensors.index.json").write_bytes(text)
    with pytest.raises(Error, match=cause):
        steward.load(model)


def test_an_index_over_the_limit_is_not_read(steward, model):
    os.truncate(model / "model.safetensors.index.json", 100_000_001)
    with pytest.raises(Error, match="the limit is 100000000"):
        steward.load(model)


def test_a_folder_is_not_guessed_at(steward, model):
    with pytest.raises(Error, match="name a file in it, such as '2.safetensors'"):
        steward.load(model / "sub")
    save_file({"z": np.ones(1)}, model / "model.safetensors")
    with pytest.raises(Error, match="has both"):
        steward.load(model)
    assert list(steward.load(model / "model.safetensors")) == ["z"]


def test_a_cache_of_links_opens(steward, tmp_path, model):
    cache = tmp_path / "models--org--name"
    for folder in "blobs", "refs", "snapshots/0abc/sub":
        (cache / folder).mkdir(parents=True)
    (cache / "refs/main").write_text("0abc")
    for i, path in enumerate([path for path in model.rglob("*") if path.is_file()]):
        link = cache / "snapshots/0abc" / path.relative_to(model)
        link.symlink_to(os.path.relpath(path.rename(cache / f"blobs/{i}"), link.parent))
    assert list(steward.load(cache)) == list(steward.load(cache / "snapshots/0abc")) == [*"abc"]
