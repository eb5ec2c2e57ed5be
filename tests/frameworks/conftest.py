import os
import sys

import pytest
from frameworks.launches import PROGRAMS, Launches

sys.path.append(str(PROGRAMS))

# Sums depend on the number of threads, and the tests run side by side.
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["HF_HUB_OFFLINE"] = "1"


@pytest.fixture
def launches(build, tmp_path):
    with Launches(build, tmp_path) as made:
        yield made
