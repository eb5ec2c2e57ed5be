"""Draws docs/performance.svg from the table "At a glance" in docs/performance.md.

Usage: python3 bench/chart.py >docs/performance.svg
"""

import math
from html import escape
from pathlib import Path
from typing import NamedTuple

PAGE = Path(__file__).resolve().parent.parent / "docs/performance.md"
WIDTH, TOP, ROW_HEIGHT = 900, 64, 38  # in pixels, as are the next two
PARITY = 760  # where a ratio of 1 lies
DECADE = 130  # the length of a factor of ten
LESS, MORE, INK, FAINT = "#2a6fb0", "#c8551b", "#1f2328", "#59636e"


class Row(NamedTuple):
    work: str
    steward: str
    peer: str
    ratio: str


def read_rows(page: str) -> list[Row]:
    section = page.split("\n## At a glance\n")[1].split("\n## ")[0]
    lines = [line for line in section.splitlines() if line.startswith("|")][2:]  # past the header
    return [
        Row(*(cell.strip() for cell in line.replace("`", "").split("|")[1:5])) for line in lines
    ]


def position(ratio: float) -> int:
    """The scale is logarithmic, so half the time and twice the time get bars of one length."""
    return round(PARITY + DECADE * math.log10(ratio))


def text(x: int, y: int, words: str, anchor: str = "start", color: str = INK) -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{color}">{escape(words)}</text>'


def box(x: int, y: int, width: int, height: int, color: str) -> str:
    return f'<rect x="{x}" y="{y}" width="{width}" height="{height}" fill="{color}"/>'


def draw_row(row: Row, y: int) -> list[str]:
    """Two lines of label, and a bar from parity to the ratio with the ratio at its tip."""
    tip = position(float(row.ratio))
    is_less = tip < PARITY
    return [
        text(16, y + 15, row.work),
        text(16, y + 30, f"beside {row.peer.rpartition(':')[0]}", color=FAINT),
        box(min(tip, PARITY), y + 10, abs(tip - PARITY), 18, LESS if is_less else MORE),
        text(tip + (-6 if is_less else 6), y + 24, row.ratio, "end" if is_less else "start"),
    ]


def draw(rows: list[Row]) -> str:
    height = TOP + ROW_HEIGHT * len(rows) + 16
    parts = [
        box(0, 0, WIDTH, height, "#ffffff"),  # so that the text can be read on a dark page
        text(16, 26, "Steward's cost divided by the peer's, on a log scale. Below 1 is better."),
    ]
    for ratio in (0.01, 0.1, 1):
        parts.append(box(position(ratio), TOP - 4, 1, height - TOP - 8, "#d1d9e0"))
        parts.append(text(position(ratio), TOP - 10, str(ratio), "middle", FAINT))
    for index, row in enumerate(sorted(rows, key=lambda row: float(row.ratio))):
        parts += draw_row(row, TOP + ROW_HEIGHT * index)
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        f'viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="13">'
    )
    return "\n".join([opening, *parts, "</svg>"])


if __name__ == "__main__":
    print(draw(read_rows(PAGE.read_text())))
