import os
import subprocess
import sys
from pathlib import Path

import pytest

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

ROOT = Path(__file__).resolve().parent.parent


@pytest.fixture(scope="session")
def build():
    """The build folder: programs are in its tests/, and models in its fixtures/."""
    return ROOT / os.environ.get("STEWARD_BUILD", "build")


@pytest.fixture(scope="session")
def classifier(tmp_path_factory):
    """The untrained model of examples/export_classifier.py. Tests share it: do not change it."""
    model = tmp_path_factory.mktemp("classifier") / "model"
    command = [sys.executable, ROOT / "examples/export_classifier.py", model]
    subprocess.run(command, env={**os.environ, "PYTHONPATH": str(ROOT / "python")}, check=True)
    return model
