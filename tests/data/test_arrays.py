"""The binary formats, conversions, shapes and the shuffle. NumPy and TensorFlow are the judges."""

import gzip
import os
import re
import struct
from fractions import Fraction
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

INTEGERS = ["bool", *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64))]
STORED = [*INTEGERS, "float16", "float32", "float64"]


def saved(array, name="a.npy", version=None):
    with open(name, "wb") as file:
        np.lib.format.write_array(file, np.asanyarray(array), version)
    return name


def written(name, contents):
    Path(name).write_bytes(contents)
    return name


def idx(array):
    code = {"u1": 8, "i1": 9, "i2": 11, "i4": 12, "f4": 13, "f8": 14}[array.dtype.str[1:]]
    header = struct.pack(f">HBB{array.ndim}I", 0, code, array.ndim, *array.shape)
    return header + array.astype(array.dtype.newbyteorder(">")).tobytes()


@pytest.mark.parametrize("dtype", STORED)
def test_npy_in_every_layout(tool, dtype):
    array = (np.random.default_rng(0).random((3, 7, 2, 45)) * 100).astype(int).astype(dtype)
    for version, byte_order, order in [(1, "<", "C"), (2, ">", "C"), (3, "<", "F"), (1, ">", "F")]:
        stored = array.astype(array.dtype.newbyteorder(byte_order), order=order)
        assert_array_equal(tool.read(saved(stored, version=(version, 0)), dtype), array)
        assert_array_equal(tool.read("a.npy", "float64"), array)


def edge_values(dtype):
    if dtype == "bool":
        return np.array([False, True])
    whole = [0, 1, 2, -1, 65519, 65520]
    whole += [
        s * 2**b + d for b in (7, 8, 15, 16, 31, 32, 63, 64) for s in (1, -1) for d in (-1, 0)
    ]
    if dtype in INTEGERS:
        return np.array(
            [n for n in whole if np.iinfo(dtype).min <= n <= np.iinfo(dtype).max], dtype
        )
    reals = [2.5, -0.0, 1e-7, 1e-300, 3.39e38, 3.4e38, 3.5e38, np.nan, np.inf, -np.inf]
    return np.array([*map(float, whole), *reals]).astype(dtype)


def fits(value, dtype):
    if dtype not in INTEGERS:
        return bool(np.isfinite(value.astype(dtype)))
    low, high = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    exact = Fraction(value.item()) if np.isfinite(value) else Fraction(1, 2)
    return exact.denominator == 1 and low <= exact <= high


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("stored", STORED)
def test_a_value_converts_as_in_numpy_or_is_refused(tool, stored):
    values = edge_values(stored)
    for wanted in [*STORED, "bfloat16"]:
        good = np.array([fits(value, wanted) for value in values])
        result = tool.read(saved(values[good]), wanted)
        assert result.tobytes() == values[good].astype(wanted).tobytes(), wanted
        bad = np.unique(values[~good])
        for value in [*bad[bad < 0][-1:], *bad[bad > 0][:2], *bad[-1:]]:
            assert wanted in tool.error(saved([value]), wanted)


@pytest.mark.parametrize("half", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.filterwarnings("ignore:invalid value")
def test_every_half_and_every_tie_between_two_rounds_as_in_numpy(tool, half):
    exact = np.arange(2**16, dtype=np.uint16).view(half).astype(np.float64)
    exact = np.sort(exact[np.isfinite(exact)])
    values = np.concatenate([exact, (exact[1:] + exact[:-1]) / 2])
    assert tool.read(saved(values), half.__name__).tobytes() == values.astype(half).tobytes()
    if half is np.float16:
        assert_array_equal(tool.read(saved(exact.astype(half)), "float64"), exact)


@pytest.mark.parametrize("order", "CF")
def test_a_misfit_is_named_with_its_place(tool, order):
    array = np.zeros((400, 2, 3), order=order)
    array[300, 1, 1] = 2.5
    assert (
        "row 301, column 5 (counted from 1) is 2.5; expected a whole number from 0 to 255 (uint8)"
    ) in tool.error(saved(array), "uint8")


@pytest.mark.parametrize("dtype", ["<U9", ">U9", "S20"])
@pytest.mark.parametrize("order", "CF")
def test_string_arrays_give_their_text(tool, dtype, order):
    words = np.array([["", "café", "模型Ā"], ["a\0b", "😀", "123456789"]])
    encoded = np.char.encode(words)
    stored = (encoded if dtype[0] == "S" else words).astype(dtype, order=order)
    assert tool.read(saved(stored), "string").tolist() == encoded.tolist()
    assert "holds string values; expected numbers" in tool.error("a.npy")


@pytest.mark.parametrize(
    "stored, dims, result",
    [
        ((784,), "28,28", (28, 28)),
        ((784,), "-1,28,1", (28, 28, 1)),
        ((28, 28), "784", (784,)),
        ((4, 6), "4,6,1", (4, 6, 1)),
        ((1, 4, 6), "-1,-1", (4, 6)),
        ((), "1", (1,)),
        ((), "-1", (1,)),
        ((1,), "", ()),
        ((4, 6), "6,4", None),
        ((3, 4, 4), "4,4,3", None),
        ((4, 6), "-1", None),
        ((24,), "-1,-1", None),
        ((25,), "4,6", None),
        ((2,), "", None),
    ],
)
def test_rows_are_reshaped_only_where_that_is_harmless(tool, stored, dims, result):
    array = np.random.default_rng(0).random((2, *stored), np.float32)
    if result is None:
        assert "each row has shape [" in tool.error(saved(array), dims=f"-1,{dims}")
    else:
        actual = tool.read(saved(array), dims=f"-1,{dims}")
        assert_array_equal(actual, array.reshape(2, *result), strict=True)


@pytest.mark.parametrize(
    "array, message",
    [
        (np.array([{}, 1], object), "pickled"),
        (np.zeros(2, [("a", "f4")]), "structured array"),
        (np.zeros(2, complex), "type '<c16'"),
        (np.zeros(2, "datetime64[s]"), "type '<M8[s]'"),
        (np.zeros((0, 3)), "no rows"),
        (np.zeros((3, 0)), "rows have no values"),
        (np.array(1.0), "a single value"),
    ],
)
def test_unusable_arrays_are_refused_with_the_cause(tool, array, message):
    assert message in tool.error(saved(array))


def test_unusable_inputs_and_paths(tool):
    saved(np.zeros(3))
    assert "expected strings" in tool.error("a.npy", "string")
    assert "the input is complex64" in tool.error("a.npy", "complex64")
    assert "the first is the batch" in tool.error("a.npy", dims="")
    assert "drop 'x'" in tool.error("a.npy:x")
    assert "No such file" in tool.error("b.npy")
    assert "directory" in tool.error(".")
    os.mkfifo("pipe")
    assert "pipe" in tool.error("pipe")
    assert "does not start as a .npy" in tool.error(written("b.npy", b"1\n2\n"))
    assert "nothing after it" in tool.error(written("b.npy", Path("a.npy").read_bytes() * 2))
    result = tool.run([("float32", "-1", "a.npy"), ("float32", "-1", saved([1, 2], "b.npy"))])
    assert re.search("'b.npy' .* has 2 rows, but 'a.npy' .* has 3", result.stderr)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_an_npz_member_is_picked_by_its_name(tool, save):
    save("12:30.npz", x=[[1, 2]], **{"y:0": [3]})
    assert tool.read("12:30.npz:x").tolist() == [[1, 2]]
    assert tool.read("12:30.npz:y:0").tolist() == [3]
    assert "name one as FILE:MEMBER: 'x', 'y:0'" in tool.error("12:30.npz")
    assert "no member 'z'; its members are 'x', 'y:0'" in tool.error("12:30.npz:z")
    save("one.npz", [4, 5])
    os.rename("one.npz", "no:suffix")
    assert tool.read("no:suffix").tolist() == [4, 5]


@pytest.mark.parametrize("dtype", ["u1", "i1", "i2", "i4", "f4", "f8"])
def test_idx_files_give_their_values(tool, dtype):
    array = np.random.default_rng(0).integers(-300, 300, (50, 3, 2)).astype(dtype)
    plain = idx(array)
    for contents in [
        plain,
        gzip.compress(plain),
        gzip.compress(plain[:9]) + gzip.compress(plain[9:]),
    ]:
        assert_array_equal(tool.read(written("images", contents)), array)


def test_each_record_is_a_row(tool):
    import tensorflow as tf

    records = [b"x" * 0x8B1F, b"", b"\0\xff", b"last"]  # the first length reads as gzip's signature
    with tf.io.TFRecordWriter("records") as writer:
        for record in records:
            writer.write(record)
    assert tool.read("records", "string", "-1").tolist() == records
    whole = Path("records").read_bytes()
    assert re.search("row 4: .* cut short", tool.error(written("cut", whole[:-1]), "string"))
    assert "checksum" in tool.error(written("bad", whole.replace(b"last", b"lost")), "string")
    with tf.io.TFRecordWriter("packed", "GZIP") as writer:
        for record in records:
            writer.write(record)
    assert tool.read("packed", "string", "-1").tolist() == records
    with tf.io.TFRecordWriter("zlib.tfrecord", "ZLIB") as writer:
        writer.write(b"a")
    assert "GZIP in place of ZLIB" in tool.error("zlib.tfrecord", "string")


def test_a_file_cut_or_flipped_anywhere_is_refused(tool):
    array = np.arange(12, dtype="u1").reshape(4, 3)
    np.savez("a.npz", array)
    npy, npz = Path(saved(array)).read_bytes(), Path("a.npz").read_bytes()
    packed = gzip.compress(idx(array), compresslevel=0)
    for whole in [npy, npz, idx(array), packed]:
        for size in range(6, len(whole), 3):
            assert "truncated" in tool.error(written("cut", whole[:size]))
    assert "truncated at row 3 of 4" in tool.error(written("cut", npy[:-4]))
    for whole in [npz, packed]:
        assert "corrupt" in tool.error(written("flipped", whole.replace(b"\7\10\11", b"\7\0\11")))


def test_claimed_sizes_are_refused_without_unpacking(tool):
    def claim(*dims):
        return struct.pack(f">HBB{len(dims)}I", 0, 8, len(dims), *dims)

    assert "impossible size" in tool.error(written("a", claim(*[2**32 - 1] * 3)))
    assert "limit is 4 GiB" in tool.error(written("a", gzip.compress(claim(2**20, 2**20))))
    assert "cannot unpack" in tool.error(written("a", gzip.compress(claim(2**30))))
    endless = gzip.compress(claim(4)) + gzip.compress(bytes(2**22)) * 2**11  # 8 GiB
    assert "nothing after it" in tool.error(written("a", endless))
    np.savez_compressed("a.npz", [1])
    archive = bytearray(Path("a.npz").read_bytes())
    struct.pack_into("<I", archive, archive.rindex(b"PK\1\2") + 24, 2**31)
    assert "cannot unpack" in tool.error(written("a.npz", archive))


def test_the_fingerprint_is_of_the_values(tool):
    array = np.arange(10, 34, dtype="u1").reshape(4, 2, 3)
    np.savez("a.npz", array.astype(">f8", order="F"))
    np.savetxt("a.csv", array.reshape(4, 6), delimiter=",", newline="\r\n")
    for source in [saved(array), "a.npz", "a.csv", written("idx", idx(array))]:
        # Checkpoints hold fingerprints, so this may never change.
        assert tool.fingerprint(source, dims="-1,2,3") == "b54e37e42698022e"
    others = [array[::-1], array[:3], *(array + (array == n) for n in array.flat)]
    assert len({tool.fingerprint(saved(each)) for each in [array, *others]}) == len(others) + 1
    assert tool.fingerprint(saved(["ab", "c"]), "string") == "777b6d94e03bab3b"
    assert tool.fingerprint(saved(["a", "bc"]), "string") != "777b6d94e03bab3b"


def test_a_large_file_is_sampled_down_to_its_last_row(tool):
    array = np.lib.format.open_memmap("a.npy", "w+", "u1", (2**11 + 2, 2**19))  # sparse
    before = tool.lines([("uint8", "-", "a.npy")], batch=1, steps=0)
    for row, changes in [(1, False), (-1, True)]:
        array[row, 5] = 1
        array.flush()
        assert (tool.lines([("uint8", "-", "a.npy")], batch=1, steps=0) != before) == changes


def test_the_order_never_changes(tool):
    source = saved(np.arange(10))
    batches = tool.tensors([("int64", "-1", source)], batch=4, seed=0, steps=6)
    assert [batch.tolist() for batch in batches] == [
        [9, 4, 7, 0],
        [8, 1, 5, 2],
        [6, 3],
        [9, 8, 0, 1],
        [7, 2, 3, 5],
        [4, 6],
    ]


@pytest.mark.parametrize(
    "rows, size, seed, part, parts",
    [(1, 3, 0, 0, 1), (64, 8, 1, 0, 1), (65, 8, 2**64 - 1, 0, 1), (1000, 32, 7, 2, 3)],
)
def test_the_documented_python_gives_the_same_batches(tool, rows, size, seed, part, parts):
    page = (Path(__file__).parents[2] / "docs" / "data.md").read_text()
    documented = {}
    exec(re.search("```python\n(.*?)```", page, re.DOTALL)[1], documented)
    inputs = [("int64", "-1", saved(np.arange(rows)))]
    batches = tool.tensors(inputs, batch=size, seed=seed, part=part, parts=parts, steps=25)
    expected = [documented["batch_rows"](step, rows, size, seed, part, parts) for step in range(25)]
    assert [batch.tolist() for batch in batches] == expected
