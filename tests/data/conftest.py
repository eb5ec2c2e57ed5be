import resource
import subprocess

import ml_dtypes  # noqa: F401 (it gives NumPy bfloat16)
import numpy as np
import pytest


class DataTool:
    """Runs tests/programs/data_tool.c. An input is (dtype, dims, source, *flags)."""

    def __init__(self, program):
        self.program = program

    def run(self, inputs, batch=10**6, seed="-", part=0, parts=1, steps="-", limit=None):
        """`limit` is a resource and its limit."""
        words = [batch, seed, part, parts, steps, *(word for each in inputs for word in each)]
        return subprocess.run(
            [self.program, *map(str, words)],
            capture_output=True,
            text=True,
            errors="replace",
            preexec_fn=limit and (lambda: resource.setrlimit(limit[0], (limit[1], limit[1]))),
        )

    def lines(self, inputs, **plan):
        result = self.run(inputs, **plan)
        assert result.returncode == 0, result.stderr
        return result.stdout.splitlines()

    def tensors(self, inputs, **plan):
        arrays = []
        for i, line in enumerate(self.lines(inputs, **plan)[1:]):
            shape, *values = line.split(" ")
            dtype, values = inputs[i % len(inputs)][0], [bytes.fromhex(v) for v in values]
            flat = np.array(values, object) if dtype == "string" else np.frombuffer(*values, dtype)
            arrays.append(flat.reshape([int(n) for n in shape.split(",")]))
        return arrays

    def read(self, source, dtype="float32", dims="-", flags=()):
        return self.tensors([(dtype, dims, source, *flags)])[0]

    def fingerprint(self, source, dtype="float32", dims="-", flags=()):
        return self.lines([(dtype, dims, source, *flags)], steps=0)[0]

    def describe(self, inputs):
        """The files' number of rows, the rows that are served, and the classes."""
        rows, *classes = self.lines([*inputs, ["--describe"]])
        count, *served = map(int, rows.split())
        return count, served, classes

    def error(self, source, dtype="float32", dims="-", flags=(), **plan):
        result = self.run([(dtype, dims, source, *flags)], **plan)
        assert result.returncode == 2, result.stdout + result.stderr
        assert f"'{source}' for input 'x'" in result.stderr
        return result.stderr


@pytest.fixture
def tool(build, tmp_path, monkeypatch):
    """The tool, with an empty current directory."""
    monkeypatch.chdir(tmp_path)
    return DataTool(build / "tests" / "data_tool")
