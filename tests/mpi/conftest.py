from contextlib import closing

import pytest
from mpi.jobs import Mpi


@pytest.fixture
def mpi(build, namespace, tmp_path):
    """A launcher listens on every interface, so it gets a network with only loopback."""
    with closing(Mpi(build, namespace, tmp_path)) as made:
        yield made
