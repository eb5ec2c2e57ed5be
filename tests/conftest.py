import os
from pathlib import Path

import pytest

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

ROOT = Path(__file__).resolve().parent.parent


@pytest.fixture(scope="session")
def build():
    """The build folder: programs are in its tests/, and models in its fixtures/."""
    return ROOT / os.environ.get("STEWARD_BUILD", "build")
