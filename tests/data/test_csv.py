import csv
import random
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

CLEAN = "name,age,floor-area,price\nOak,12,80.5,1.125\nCafé,7,120.25,-2300\nElm,0,64,0.5\n"
NUMBERS = [[12, 80.5, 1.125], [7, 120.25, -2300], [0, 64, 0.5]]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def written(contents):
    Path("a.csv").write_bytes(contents if isinstance(contents, bytes) else contents.encode())
    return "a.csv"


def quoted(text, delimiter):
    return "\n".join('"' + line.replace(delimiter, '","') + '"' for line in text.splitlines())


SAME = {
    "clean": CLEAN,
    "no last line end": CLEAN.strip(),
    "bom": "\ufeff" + CLEAN,
    "unicode text": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "utf-16be": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "doubled cr": CLEAN.replace("\n", "\r\r\n"),
    "quotes": quoted(CLEAN, ","),
    "semicolons": CLEAN.replace(",", ";"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": EUROPEAN,
    "quoted decimal commas": quoted(EUROPEAN, ";"),
    "sep": "sep=;\r\n" + EUROPEAN,
    "blank rows": "\n" + CLEAN.replace("\n", '\n,,,\n  \n""\n\n'),
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "padding": CLEAN.replace(",", " ,  "),
    "padding and tabs": CLEAN.replace(",", " \t "),
    "title": "Houses, by age\n\n" + CLEAN,
    "padded titles": "Houses;;;\nSource;a survey;;\n;;;\n" + EUROPEAN,
    "many titles": "a\nb\nc\nd\ne\n" + CLEAN,
}


@pytest.mark.parametrize("contents", SAME.values(), ids=SAME)
def test_every_way_of_saving_gives_the_same_table(tool, contents):
    written(contents)
    for columns in ["age-price", "2-4"]:
        assert tool.read(f"a.csv:{columns}").tolist() == NUMBERS
    for column in ["name", "1"]:
        assert tool.read(f"a.csv:{column}", "string").tolist() == [b"Oak", "Café".encode(), b"Elm"]


@pytest.mark.parametrize(
    "columns, indices",
    [
        ("floor-area", 1),
        ("price,2", [2, 0]),
        ("floor-area-price", [1, 2]),
        ("2-floor-area, 4", [0, 1, 2]),
        ("3-", [1, 2]),
        ("AGE", 0),
    ],
)
def test_columns_are_picked_by_name_number_or_range(tool, columns, indices):
    assert_array_equal(tool.read(f"{written(CLEAN)}:{columns}"), np.array(NUMBERS)[:, indices])


@pytest.mark.parametrize("delimiter", ",;\t ")
@pytest.mark.parametrize("has_header", [False, True])
def test_what_numpy_saves(tool, delimiter, has_header):
    random = np.random.default_rng(0)
    array = random.normal(size=(300, 6)) * 10.0 ** random.integers(-30, 30, (300, 6))
    np.savetxt("a.txt", array, delimiter=delimiter, header=delimiter.join("abcdef") * has_header)
    assert_array_equal(tool.read("a.txt", "float64"), array)
    assert_array_equal(tool.read("a.txt", dims="-1,2,3"), array.astype("f4").reshape(-1, 2, 3))
    if has_header:
        assert_array_equal(tool.read("a.txt:a", "float64"), array[:, 0])


@pytest.mark.parametrize("delimiter", ",;\t")
def test_text_that_python_saves(tool, delimiter):
    pick = random.Random(0)
    texts = [
        f"<{''.join(pick.choices('a1 ,;|é' + chr(9) + chr(10) + chr(34), k=9))}>"
        for _ in range(200)
    ]
    with open("a.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=delimiter).writerows(enumerate(texts))
    assert tool.read("a.csv:2", "string").tolist() == [text.encode() for text in texts]
    assert tool.read("a.csv:1", "uint8").tolist() == list(range(200))


@pytest.mark.parametrize(
    "contents, columns, dtype, values",
    [
        (
            "9223372036854775807\n-9223372036854775808\n3.0\n1e3",
            "",
            "int64",
            [2**63 - 1, -(2**63), 3, 1000],
        ),
        ("18446744073709551615\n-0\n", "", "uint64", [2**64 - 1, 0]),
        ("ok\nTRUE\nfalse\n1\n\n\n", "", "bool", [True, False, True]),
        (",a\n0,1.234\n1,5\n", "a", "float64", [1.234, 5]),
        ("a;b\n1,234;0,5\n", "a", "float64", [1.234]),
        ("a,note\n1,\n2,\n3,x\n", "1", "int8", [1, 2, 3]),
        ('"a,b",c\n1,2\n', "a,b", "int8", [1]),
        ("a,b\nCafé,1\n".encode("cp1252"), "b", "int8", [1]),
        ('a\r\n"x\r\ny"\r\n', "a", "string", [b"x\ny"]),
    ],
)
def test_cells_give_their_exact_values(tool, contents, columns, dtype, values):
    assert tool.read(f"{written(contents)}:{columns}", dtype).tolist() == values


@pytest.mark.parametrize(
    "contents, columns, dtype, message",
    [
        (
            CLEAN,
            "rooms",
            "float32",
            "no column 'rooms'; line 1 names columns 1 to 4: 'name', 'age'",
        ),
        (CLEAN, "0", "float32", "no column '0'"),
        (CLEAN, "2-5", "float32", "no column '2-5'"),
        (CLEAN, "price-age", "float32", "runs backwards"),
        (CLEAN, "", "float32", "line 2, column 1 'name' is 'Oak': expected a finite number"),
        (CLEAN, "3", "int32", "line 2, column 3 'floor-area' is '80.5': expected a whole number"),
        (CLEAN + "Total,19,264.75,0\n", "age", "float32", "line 5, the last, looks like a row of"),
        (CLEAN.encode("cp1252"), "name", "string", "line 3, column 1"),
        (b"a\n\xf4\x90\x80\x80\n", "a", "string", "expected UTF-8"),  # above U+10FFFF
        (CLEAN.encode("utf-16-le"), "age", "float32", "zero bytes"),
        (CLEAN.encode("utf-16")[:-1], "age", "float32", "not valid UTF-16"),
        ("1,2\n3,4\n", "a", "float32", "it has no header"),
        ("a,a\n1,2\n", "a", "float32", "more than one column"),
        ("a,b\n", "", "float32", "no rows"),
        ("\n,\n", "", "float32", "no rows"),
        ("a,b\r\n\r\n1,\r\n", "", "float32", "line 3, column 2 'b' is empty"),
        ('a,b\n"x\ny",1\nz,300\n', "b", "uint8", "line 4, column 2 'b' is '300'"),
        ("a,b\n1,2\n3\n4,5\n", "a", "float32", "line 3 has 1 cell(s); expected 2"),
        ("1,2\n3,4\n5,6,7\n", "1", "float32", "line 3 has 3 cell(s); expected 2"),
        ("1\n2,3\n4,5\n", "", "float32", "line 1 has 1 cell(s)"),
        ('a,b\n1,"x\n2,y\n', "a", "float32", "line 2 has a stray or unclosed quote"),
        ("a\n1\n\n2\n", "", "float32", "line 3 is blank"),
        ("a\n\n1\n2\n", "", "float32", "line 2 is blank"),
        ('a\n1\n""\n', "", "float32", "line 3, column 1 'a' is empty"),
        ("NA,NA\n1,2\n", "", "float32", "line 1, column 1 is 'NA'"),
        ("nan\n1\n", "", "float32", "line 1, column 1 is 'nan'"),
        ("1e39\n", "", "float32", "in the range of float32"),
        ("1.23457E+17\n", "", "int64", "in plain digits"),
        ("a;b\n1,234;5\n", "", "float32", "',' may mark decimals or thousands"),
        ("a;b\n1.234;5\n", "", "float32", "'.' may mark decimals or thousands"),
        ("a\tb\n1.234\t5,5\n", "a", "float32", "'.' may mark decimals or thousands"),
        ('a,b\n"1,234",0.5\n', "", "float32", "',' may mark decimals or thousands"),
        ('a,b\n"1,234.5",1\n', "", "float32", "no unit or thousands separator"),
        ("price\n1,5\n2,5\n", "", "float32", "line 1 has 1 of the 2 cells"),
        ("id,2019\n1,2\n", "2", "float32", "line 1 may be a header or data"),
        ("text\nhello\n", "", "string", "line 1 may be a header or data"),
        ("0,1,2\n0.5,1,2\n", "", "float32", "as it counts 0, 1, 2"),
        ("0,1,2\n7,3,0.5\n", "", "float32", "as it counts 0, 1, 2"),
        (",0\n0,5\n", "2", "float32", "as it counts 0, 1, 2"),
    ],
)
def test_bad_or_ambiguous_files_name_the_cause(tool, contents, columns, dtype, message):
    assert message in tool.error(f"{written(contents)}:{columns}", dtype)


@pytest.mark.parametrize(
    "contents, columns, dtype, flag, values",
    [
        ("text\nhello\n", "", "string", "--header", [b"hello"]),
        ("text\nhello\n", "", "string", "--no-header", [b"text", b"hello"]),
        ("id,2019\n1,2\n", "2", "float32", "--header", [2]),
        ("id,2019\n1,2\n", "2", "float32", "--no-header", [2019, 2]),
        ("0,1,2\n0.5,1,2\n", "1-2", "float32", "--header", [[0.5, 1]]),
        (",kind\n0,cat\n1,dog\n", "2", "string", "--header", [b"cat", b"dog"]),
        ("a;b\n1,125;5\n", "", "float32", "--decimal=,", [[1.125, 5]]),
        ("a;b\n1.125;5\n", "", "float32", "--decimal=.", [[1.125, 5]]),
        ("price\n1,5\n2,5\n", "", "float32", "--decimal=,", [1.5, 2.5]),
        ("1:2\n3:4\n", "", "float32", "--delimiter=:", [[1, 2], [3, 4]]),
        ("a b  1\nc d  2\n", "3", "float32", "--delimiter= ", [1, 2]),
    ],
)
def test_a_refusal_names_the_flag_that_reads_the_file(tool, contents, columns, dtype, flag, values):
    source = f"{written(contents)}:{columns}"
    assert flag.split("=")[0] in tool.error(source, dtype)
    assert tool.read(source, dtype, flags=[flag]).tolist() == values


def test_a_stated_decimal_mark_is_the_only_one(tool):
    assert "line 2, column 1" in tool.error(written("1,5;2\n1.234;5\n"), flags=["--decimal=,"])


@pytest.mark.parametrize("header", ["", "a b kind\n"])
def test_spaces_split_numbers_beside_one_column_of_text(tool, header):
    written(header + "1.5  2 cat\n3    4 dog\n")
    assert tool.read("a.csv:1-2").tolist() == [[1.5, 2], [3, 4]]
    assert tool.read("a.csv:3", "string").tolist() == [b"cat", b"dog"]


def test_spaces_do_not_split_a_column_that_is_picked_by_name(tool):
    written("date of birth\n1 May 1990\n")
    assert tool.read("a.csv:date of birth", "string").tolist() == [b"1 May 1990"]


def test_a_header_may_start_like_a_signature(tool):
    assert tool.read(written("PAR1,PAR2\n1,2\n")).tolist() == [[1, 2]]


def test_a_cell_or_a_row_past_the_limit_is_refused(tool):
    assert "limit of 16 MiB" in tool.error(written('1,"' + "x" * 2**24 + "y" * 2**16))
    assert "limit of 1000000 columns" in tool.error(written("sep=,\n" + "1," * 10**6 + "1"))
