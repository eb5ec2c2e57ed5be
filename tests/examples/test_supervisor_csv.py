import random
import re
import subprocess
import sys
from pathlib import Path

import pytest

EXPORTER = Path(__file__).parents[2] / "examples/export_csv_model.py"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("csv_model") / "linear.meta"
    subprocess.run([sys.executable, EXPORTER, path], check=True)
    return path


@pytest.fixture
def train(build, model, tmp_path):
    def run(rows):
        data = tmp_path / "data.csv"
        data.write_text("\n".join(["x1,x2,y", *rows, ""]))
        command = [build / "examples/supervisor_csv", model, data, tmp_path / "run"]
        return subprocess.run(command, capture_output=True, text=True, timeout=100)

    return run


def test_it_learns_the_weights_until_the_input_ends_and_resumes(train, tmp_path):
    uniform = random.Random(0).uniform
    points = [(uniform(-1, 1), uniform(-1, 1)) for _ in range(100)]
    rows = [f"{a},{b},{2 * a - 3 * b + 0.5}" for a, b in points]

    for steps in (200, 400):  # 20 epochs of 100 rows, in batches of 10
        result = train(rows)
        assert result.returncode == 0, result.stderr
        fit = re.fullmatch(
            r"after (\d+) steps: y = (.+) \* x1 \+ (.+) \* x2 \+ (.+)\n", result.stdout
        )
        assert [float(x) for x in fit.groups()] == pytest.approx([steps, 2, -3, 0.5], abs=0.01)
        assert (tmp_path / f"run/model.ckpt-{steps}.index").exists()


def test_a_bad_row_is_an_error_and_not_the_end_of_the_input(train):
    result = train(["1,2,3", "1,two,3"])
    assert result.returncode == 1
    assert "two" in result.stderr
    assert result.stdout == ""
