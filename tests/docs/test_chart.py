"""The chart of docs/performance.md shows the figures that the page has now."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def test_the_chart_is_up_to_date():
    drawn = subprocess.check_output([sys.executable, ROOT / "bench/chart.py"], text=True)
    stored = (ROOT / "docs/performance.svg").read_text()
    assert drawn == stored, "Run: python3 bench/chart.py >docs/performance.svg"
