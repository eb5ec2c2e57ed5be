"""Several files for one input, gzip, and formats that are not read."""

import bz2
import gzip
import itertools
import lzma
import os
import pickle
import random
import resource
import zlib
from pathlib import Path

import numpy as np
import pytest


def write_parts(*parts):
    for i, part in enumerate(parts):
        Path(f"part-{i}").write_bytes(part if isinstance(part, bytes) else part.encode())
    return "part-*"


def cut(rows, pick):
    cuts = sorted(pick.choices(range(len(rows) + 1), k=pick.randrange(1, 14)))
    return [rows[start:end] for start, end in itertools.pairwise([0, *cuts, len(rows)])]


@pytest.mark.parametrize("seed", range(40))
def test_the_same_lines_give_the_same_batches_however_they_are_split(tool, seed):
    pick = random.Random(seed)
    delimiter, mark = pick.choice([",.", ";,", "\t,", "|."])
    header = pick.choice(["", "id,a,b,kind,note\n", "A title\n\nid,a,b,kind,note\n"])
    rows = [["first", "1", "2.5", "cat", ""]]  # the only one that is sure to show the decimal mark
    for _ in range(pick.choice([3, 12, 150])):
        numbers = pick.choices(["7", "1.125", "12.250", "", "NA"], [4, 4, 4, 1, 1], k=2)
        kind = pick.choice(["cat", "dog", "Émeu", ""])
        rows.append([pick.choice(["x", "Total"]), "3", numbers[1], kind, ""])
        rows.append(["y", *numbers, kind, ""] if pick.random() < 0.9 else [""] * 5)
    pick.shuffle(rows)
    rows = [["x", "1", "2", "dog", "rare"], *rows, ["last", "1", "2", "cat", ""]]
    lines = [delimiter.join(row).replace(".", mark) + "\n" for row in rows]
    header = header.replace(",", delimiter)
    Path("whole").write_text(header + "".join(lines))
    parts = [(header + "".join(part)).encode() for part in cut(lines, pick)]
    write_parts(*(gzip.compress(part) if pick.random() < 0.3 else part for part in parts))

    def batches(name):
        inputs = [("float32", "-", f"{name}:2-3"), ("int32", "-", f"{name}:4", "--classes")]
        inputs += [("string", "-", f"{name}:5", "--missing=drop")]
        return tool.lines(inputs, batch=5, seed=seed)

    assert batches("part-*") == batches("whole")


@pytest.mark.parametrize("seed", range(5))
def test_the_same_array_gives_the_same_batches_however_it_is_split(tool, seed):
    pick = random.Random(seed)
    array = np.random.default_rng(seed).integers(10, 99, (40, 2000))
    np.save("whole", array)
    for i, part in enumerate(cut(array, pick)):
        stored = part.astype(pick.choice(["u1", ">i4", "f8"]), order=pick.choice("CF"))
        with open(f"part-{i}", "wb") as file:
            pick.choice([np.save, np.savez, np.savetxt])(file, stored)
    whole, parts = ([("float32", "-", name)] for name in ["whole.npy", "part-*"])
    assert tool.lines(parts, batch=7, seed=1) == tool.lines(whole, batch=7, seed=1)


def test_a_pattern_is_in_natural_order_and_a_list_as_typed(tool):
    write_parts(*(f"{i}\n" for i in range(12)))
    assert tool.read("part-*").tolist() == list(range(12))
    assert tool.read("part-9", flags=["--also=part-1?:1"]).tolist() == [9, 10, 11]
    Path("part-?").write_text("42\n")
    assert tool.read("part-?:1").tolist() == [42]


def test_a_pattern_may_span_directories(tool):
    for day in ["day=10", "day=9", "day=8"]:
        os.mkdir(day)
    for day in [10, 9]:
        Path(f"day={day}/rows.csv").write_text(f"a\n{day}\n")
    assert tool.read("day=*/rows.csv:a").tolist() == [9, 10]
    assert "a pattern" in tool.error("day=9")
    os.symlink("day=7", "day=7")  # root may list any directory, but not a loop of links
    assert "cannot list the directory 'day=7'" in tool.error("day=7/*.csv")
    if os.getuid() != 0:
        os.chmod("day=8", 0)
        assert "cannot list the directory 'day=8'" in tool.error("day=[89]/rows.csv")


def test_no_match_and_a_file_given_twice(tool):
    assert "no file matches" in tool.error("part-*:a")
    write_parts("1\n")
    os.link("part-0", "other")
    assert "is given twice" in tool.error("part-0", flags=["--also=part-0"])
    assert "is given twice" in tool.run([("float32", "-", "other", "--also=part-*")]).stderr
    for path, answer in [("./other", "yes"), (".", "no"), ("absent", "no")]:
        assert tool.lines([("float32", "-", "part-*", f"--has-file={path}")]) == [answer]
    np.savez("a.npz", train=[1], test=[2])
    assert tool.read("a.npz:train", flags=["--also=a.npz:test"]).tolist() == [1, 2]


@pytest.mark.parametrize(
    "first, second, message",
    [
        ("a,b\n1,x\n", "b,a\n2,y\n", "line 1 is not the header of 'part-0': column 1 is 'b'"),
        ("a,b\n1,x\n", "a,b,c\n2,y,z\n", "line 1 is not the header"),
        ("a,b\n1,x\n", "2,y\n3,z\n", "line 1 is not the header"),
        ("a,b\n1,x\n", "y,\n", "it lacks the header"),
        ("1,x\n2,y\n", "a,b\n3,z\n", "line 1 looks like a header, but 'part-0' has none"),
        ("a,b\n1,x\n", "a,b\n2,y\n3\n", "line 3 has 1 cell(s)"),
        ("a,b\n1,x\n", "a,b\nTotal,y\n", "line 2, the last, looks like a row of totals"),
    ],
)
def test_an_error_names_the_shard_and_its_line(tool, first, second, message):
    assert f"'part-1': {message}" in tool.error(write_parts(first, second, "") + ":2", "string")


def test_shards_may_have_no_rows_unless_all_do(tool):
    assert "no rows" in tool.error(write_parts("", "a\n", gzip.compress(b""), "a\n"))
    Path("part-9").write_text("a\n5\n")
    assert tool.read("part-*").tolist() == [5]


def test_arrays_need_one_row_shape(tool):
    np.save("0", np.zeros((1, 2, 3)))
    np.save("1", np.zeros((1, 3, 2)))
    assert "'1.npy': each row has shape [3,2]; expected shape [2,3]" in tool.error("?.npy")


def test_ten_thousand_shards_need_few_descriptors(tool):
    write_parts(*(f"a\n{i}\n" for i in range(10_000)))
    (batch,) = tool.tensors([("int32", "-", "part-*")], limit=(resource.RLIMIT_NOFILE, 32))
    assert batch.tolist() == list(range(10_000))


def test_too_many_files_are_refused(tool):
    os.mkdir("all")
    for i in range(317):  # the square is just past the limit
        Path(f"all/{i}").touch()
        os.symlink("all", f"link-{i}")
    assert "limit of 100000 files" in tool.error("link-*/*")


def test_gzip_members_may_end_anywhere(tool):
    text = "".join(f"{i}\n" for i in range(100_000)).encode()
    members = [gzip.compress(part, 1) for part in [text[:5], b"", text[5:300_001], text[300_001:]]]
    packed = b"".join(members)
    assert tool.read(write_parts(packed), "int32").tolist() == list(range(100_000))
    assert "truncated" in tool.error(write_parts(packed[:-1]))
    assert "corrupt" in tool.error(write_parts(packed[:-8] + bytes(4) + packed[-4:]))


def test_gzip_headers_may_have_names_and_extra_fields(tool):
    plain = gzip.compress(b"1\n2\n")
    extra, name, comment = b"\6\0BC\2\0\0\0", b"a.csv\0", b"note\0"  # `extra` as in bgzip
    header = plain[:3] + b"\x1e" + plain[4:10] + extra + name + comment
    member = header + zlib.crc32(header).to_bytes(4, "little")[:2] + plain[10:]
    assert tool.read(write_parts(member * 3)).tolist() == [1, 2] * 3
    for size in range(2, len(member)):
        assert "gzip data is" in tool.error(write_parts(member + member[:size]))


@pytest.mark.parametrize("gibibytes, message", [(64, "limit of 4 GiB"), (1, "must fit in memory")])
def test_a_gzip_file_that_is_too_large_is_refused_without_its_memory(tool, gibibytes, message):
    source = write_parts(gzip.compress(b"1\n" * 2**23) * 64 * gibibytes)
    assert message in tool.error(source, limit=(resource.RLIMIT_AS, 256 << 20))


OTHER_FORMATS = {
    "Parquet": b"PAR1\x15\4\x15\0",
    "Feather": b"ARROW1\0\0",
    "HDF5": b"\x89HDF\r\n\x1a\n\0",
    "PNG": b"\x89PNG\r\n\x1a\n\0",
    "JPEG": b"\xff\xd8\xff\xe0\0\x10JFIF",
    "zstd": b"\x28\xb5\x2f\xfd\4\0",
    "bzip2": bz2.compress(b"1,2\n"),
    "xz": lzma.compress(b"1,2\n"),
    "zlib": zlib.compress(b"1,2\n"),
    "pickle": pickle.dumps([1]),
    "tar": gzip.compress(b"a.csv".ljust(257, b"\0") + b"ustar"),
}


@pytest.mark.parametrize("name", OTHER_FORMATS)
def test_other_formats_are_named(tool, name):
    assert name in tool.error(write_parts(OTHER_FORMATS[name]) + ":a")
