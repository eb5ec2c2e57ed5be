import subprocess

import pytest


@pytest.fixture
def drive(build):
    """Runs programs/engine_tf.c, and gives the values of each output, call by call."""

    def run(model, *commands):
        words = [str(word) for command in commands for word in command]
        done = subprocess.run(
            [build / "tests/engine_tf", model, *words], capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        outputs = {}
        for line in done.stdout.splitlines():
            name, values = line.split(" ", 1)
            outputs.setdefault(name, []).extend(map(float, values.split(", ")))
        return outputs

    return run
