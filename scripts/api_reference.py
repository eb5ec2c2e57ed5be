"""Prints docs/api.md: the public headers, with the comment above each declaration as its text."""

import re
from collections.abc import Iterator
from pathlib import Path

INCLUDE = Path(__file__).resolve().parent.parent / "include"

# Whole lines: the preprocessor's frame around a header's declarations.
FRAME = re.compile(r"^(#\w+ STEWARD_\w+_H|#include .*|STW_(BEGIN|END)_DECLS)\n|^#endif\n\Z", re.M)
# A comment that starts a line, and the code up to the next such comment or a blank line outside
# braces.
ENTRY = re.compile(r"(?:^/\*((?s:.*?))\*/\n)?((?:^(?!/\*).+\n(?:\n(?= ))?)*)", re.M)
NAME = re.compile(r"`[^`]*`|(<steward/[\w/.]+>|\b(?:stw|STW)_\w+(?:\(\))?)")
DECLARED = re.compile(r"^(?:#define |\} |(?:STW_API|typedef) [^(;{]*?(?=\w+[(;]))(\w+)", re.M)


def prose(comment: str) -> str:
    """Sets names as code, except in the indented lines that are code already."""
    lines = (re.sub(r"^ \*( |$)", "", line) for line in comment.strip().splitlines())
    return "\n".join(
        line if line.startswith("    ") else NAME.sub(lambda m: f"`{m[1]}`" if m[1] else m[0], line)
        for line in lines
    )


def entry(comment: str, code: str) -> Iterator[str]:
    if section := re.fullmatch(r" ---- (.*) ---- ", comment, re.S):
        yield f"**{prose(section[1])}**"
        comment = ""
    if names := dict.fromkeys(DECLARED.findall(code)):
        yield "### " + ", ".join(f"`{name}`" for name in names)
    if code:
        yield f"```h\n{without_attributes(code)}```"
    if comment:
        yield prose(comment)


def without_attributes(code: str) -> str:
    """A prototype's later lines lose their alignment with them, and are indented instead."""

    def prototype(match: re.Match[str]) -> str:
        text = re.sub(r"\s+__attribute__\(.*\)", "", match[1], flags=re.S)
        text = re.sub(r"\*\n(?=stw_)", "*", text)
        return re.sub(r"\n +", "\n    ", text) + ";"

    return re.sub(r"^STW_API (?:STW_MUST_USE )?([^;]*);", prototype, code, flags=re.M)


def page() -> Iterator[str]:
    headers = {
        str(path.relative_to(INCLUDE)): ENTRY.findall(FRAME.sub("", path.read_text()))
        for path in sorted(INCLUDE.rglob("*.h"))
    }
    yield "# API reference"
    yield "`make api` writes this page from the headers in `include/`. Edit those."

    rows = ["| Header | About |", "|---|---|"]
    for name, entries in headers.items():
        about = re.split(r"\.(?:\s|$)", " ".join(prose(entries[0][0]).split()))[0]
        rows.append(f"| [`<{name}>`](#{re.sub('[/.]', '', name)}) | {about} |")
    yield "\n".join(rows)

    for name, entries in headers.items():
        yield f"## `<{name}>`"
        for comment, code in entries:
            yield from entry(comment, code)


if __name__ == "__main__":
    print("\n\n".join(page()))
