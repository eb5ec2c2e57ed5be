"""Class names, missing values, and rows that are held out."""

import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

CLASSES, DROP, NAN = ["--classes"], ["--missing=drop"], ["--missing=nan"]
NAMES = ["b", "é", "Z", "b", "10", "2"]


def written(contents, name="a.csv"):
    Path(name).write_text(contents)
    return name


def column(names):
    return written("kind\n" + "".join(f'"{name}"\n' for name in names)) + ":kind"


def listed(*names):
    return [f"--class={name}" for name in names]


@pytest.mark.parametrize("dtype", ["uint8", "int64", "float16"])
def test_classes_are_sorted_as_label_encoder_sorts_them(tool, dtype):
    classes, indices = np.unique(NAMES, return_inverse=True)
    np.savez("a.npz", NAMES)
    np.save("a.npy", np.char.encode(NAMES)[:, None])
    for source in [column(NAMES), "a.npz", "a.npy"]:
        assert_array_equal(tool.read(source, dtype, "-1", CLASSES), indices)
        assert_array_equal(tool.read(source, dtype, "-1,1", CLASSES), indices[:, None])
        assert_array_equal(tool.read(source, dtype, "-1,5", CLASSES), np.eye(5)[indices])
        assert tool.describe([(dtype, "-1", source, *CLASSES)])[2] == classes.tolist()


def test_a_list_gives_the_order_and_may_name_a_spelling_of_missing(tool):
    source = column(["low", "None", "high"])
    flags = listed("None", "low", "mid", "high")
    assert tool.read(source, "int8", flags=flags).tolist() == [1, 0, 3]
    assert "line 4, column 1 'kind' is 'high': expected one of the classes 'None', 'low'" in (
        tool.error(source, flags=flags[:2])
    )
    assert "lists 'low' twice" in tool.error(source, flags=listed("low", "low"))


def test_classes_that_do_not_fit_the_input(tool):
    assert "has 4 values, but there are 5" in tool.error(column(NAMES), "float32", "-1,4", CLASSES)
    assert "leave out --classes x" in tool.error(column(NAMES), "string", flags=CLASSES)
    for dtype, most in [("bool", 2), ("int8", 128), ("bfloat16", 257)]:
        assert len(set(tool.read(column(range(most)), dtype, flags=CLASSES))) == most
        assert "cannot hold" in tool.error(column(range(most + 1)), dtype, flags=CLASSES)
    assert "limit of 100000 classes" in tool.error(column(range(100_001)), flags=CLASSES)
    assert "needs one column" in tool.error(written("a,b\n1,x\n"), flags=CLASSES)
    np.save("a.npy", [1, 2])
    assert "--classes needs names" in tool.error("a.npy", flags=CLASSES)


def test_text_in_a_numeric_input_names_the_flag(tool):
    np.save("a.npy", NAMES)
    assert "--classes x" in tool.error("a.npy")
    assert "give --classes x" in tool.error(column(NAMES))
    assert "without this one" in tool.error(written("a,b\n1,x\n"))


@pytest.mark.parametrize("gap", ["", '""', "NA", "N/A", "NaN", "null", "None", "#N/A", "<NA>", "?"])
@pytest.mark.parametrize("header", ["", "a,b\n"])
def test_a_gap_is_refused_dropped_or_nan(tool, gap, header):
    source = written(f"{header}{gap},1\n2,3\n4,{gap}\n")
    assert re.search("--missing drop.*--missing nan", tool.error(source))
    assert tool.read(source, "int8", flags=DROP).tolist() == [[2, 3]]
    assert_array_equal(tool.read(source, flags=NAN), [[np.nan, 1], [2, 3], [4, np.nan]])
    assert "--missing drop" in tool.error(source, "int8", flags=NAN)


@pytest.mark.parametrize("order", "CF")
def test_a_dropped_row_goes_from_every_input(tool, order):
    array = np.arange(12.0).reshape(6, 2).copy(order)
    array[1, 1] = np.nan
    np.save("a.npy", array)
    written("n,kind,text\n0,b,\n1,a,t\n2,NA,t\n,a,t\n4,c,NA\n5,b,t\n")
    inputs = [("int32", "-", "a.npy", *DROP), ("int32", "-", "a.csv:n")]
    inputs += [("int32", "-", "a.csv:kind", *CLASSES), ("string", "-", "a.csv:text")]
    assert tool.describe(inputs) == (6, [0, 4, 5], ["b", "c"])
    assert [batch.tolist() for batch in tool.tensors(inputs)] == [
        [[0, 1], [8, 9], [10, 11]],
        [0, 4, 5],
        [0, 1, 0],
        [b"", b"NA", b"t"],
    ]
    np.save("kept.npy", array[[0, 4, 5]])
    assert tool.lines(inputs)[0].split()[0] == tool.fingerprint("kept.npy", "int32")
    assert "--missing drop" in tool.error("a.csv:kind", flags=CLASSES + NAN)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_every_nan_has_the_same_fingerprint(tool, dtype):
    np.save("a.npy", np.array([1, -np.nan], "float32"))
    assert np.isnan(tool.read("a.npy", dtype, flags=NAN)).tolist() == [False, True]
    assert tool.fingerprint("a.npy", dtype, flags=NAN) == (
        tool.fingerprint(written('a\n1\n""\n'), dtype, flags=NAN)
    )


@pytest.mark.parametrize("flags", [DROP, NAN])
def test_infinity_is_not_missing(tool, flags):
    np.save("a.npy", [np.nan, np.inf])
    assert "row 2" in tool.error("a.npy", flags=flags)
    assert "line 2" in tool.error(written("1\ninf\n"), flags=flags)


def test_dropping_every_row_is_an_error(tool):
    assert "leaves none" in tool.run([("float32", "-", written("a,b\n1,\n"), *DROP)]).stderr


@pytest.mark.parametrize("header", ["", "a,b\n", "Title,\n,\na,b\n"])
def test_a_row_of_delimiters_counts_only_under_the_flag(tool, header):
    source = written(header + ",\n1,2\n\n,\n")
    assert tool.read(source).tolist() == [[1, 2]]
    assert tool.describe([("float32", "-", source, *DROP)]) == (3, [1], [])
    assert np.isnan(tool.read(source, flags=NAN)).all(axis=1).tolist() == [True, False, True]


@pytest.mark.parametrize("header", ["", ",age,deck\n"])
def test_a_last_column_that_is_mostly_empty(tool, header):
    source = written(header + "0,,\n1,22.0,\n2,38.0,3\n3,26.0,\n4,35.0,\n") + ":2-3"
    assert tool.read(source, flags=DROP).tolist() == [[38, 3]]


@pytest.mark.parametrize(
    "rows, fraction, seed", [(2, 0.5, 0), (10, 0.25, 0), (150, 0.2, 7), (999, 0.9, 2**64 - 1)]
)
def test_the_documented_python_holds_out_the_same_rows(tool, rows, fraction, seed):
    page = (Path(__file__).parents[2] / "docs" / "data.md").read_text()
    documented = {}
    exec(re.search("```python\n(.*?)```", page, re.DOTALL)[1], documented)
    held = documented["held_out_rows"](rows, fraction, seed)
    np.save("a.npy", [np.nan if row == 2 else row for row in range(rows)])
    whole = ["int32", "-", "a.npy", *DROP, f"--split={fraction}", f"--split-seed={seed}"]
    for side, chosen in [([*whole, "--held-out"], held), (whole, np.delete(range(rows), held))]:
        expected = [row for row in chosen if row != 2]
        assert tool.describe([side])[:2] == (rows, expected)
        np.save("side.npy", expected)
        alone = [("int32", "-", "side.npy")]
        assert tool.lines([side], batch=4, seed=3) == tool.lines(alone, batch=4, seed=3)


def test_the_split_never_changes_and_leaves_no_side_empty(tool):
    np.save("a.npy", np.arange(10))
    assert tool.read("a.npy", flags=["--split=0.3", "--held-out"]).tolist() == [1, 7, 9]
    for fraction in [0.04, 0.96, "nan"]:
        assert "leaves none" in tool.run([("int32", "-", "a.npy", f"--split={fraction}")]).stderr
