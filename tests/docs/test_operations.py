"""Each message that docs/operations.md explains is one that the source really has."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGE = (ROOT / "docs/operations.md").read_text()
MESSAGES = re.findall(r"^#### `(.*)`$", PAGE, re.MULTILINE)

# Comments and character constants are matched too, so that a quote in one starts no string.
LITERAL = r'"((?:[^"\\\n]|\\.)*)"'
TOKEN = re.compile(
    rf"/\*.*?\*/|//[^\n]*|'(?:[^'\\]|\\.)+'|(?P<string>(?:{LITERAL}\s*(?:(?:PRI|STW_)\w+\s*)?)+)",
    re.DOTALL,
)


def strings_of(source):
    """The strings of C source, with adjacent literals joined as the compiler joins them."""
    found = (token["string"] for token in TOKEN.finditer(source))
    return ["".join(re.findall(LITERAL, literals)) for literals in found if literals]


def python_strings_of(source):
    """The f-strings of Python source, with adjacent literals joined."""
    nodes = ast.walk(ast.parse(source))
    return [ast.unparse(node) for node in nodes if isinstance(node, ast.JoinedStr)]


def is_among(message, strings):
    """Whether one string has all of the message's words in order, with anything for a `...`."""
    pattern = re.compile(".*".join(re.escape(part.strip()) for part in message.split("...")))
    return any(pattern.search(string) for string in strings)


@pytest.fixture(scope="module")
def strings():
    readers = {"src/**/*.c": strings_of, "python/steward/*.py": python_strings_of}
    return [
        string
        for pattern, read in readers.items()
        for path in ROOT.glob(pattern)
        for string in read(path.read_text())
    ]


@pytest.mark.parametrize("message", MESSAGES)
def test_the_message_is_in_the_source(message, strings):
    assert is_among(message, strings)


def test_no_message_escapes_the_check():
    assert len(MESSAGES) == PAGE.count("\n#### ") > 0


def test_split_strings_are_joined_and_comments_do_not_count():
    strings = strings_of('/* "old words" */ f(\'"\', "step %" PRId64 " has "\n  "hung", "twice");')
    assert is_among("step ... has hung", strings)
    assert not is_among("old words", strings)
    assert not is_among("hung ... twice", strings)
