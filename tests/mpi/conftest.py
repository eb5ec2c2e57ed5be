from contextlib import closing

import pytest
from cluster.tasks import Namespace
from mpi.jobs import Mpi


@pytest.fixture
def mpi(build, tmp_path):
    """A launcher listens on every interface, so it gets a network with only loopback."""
    with closing(Namespace()) as network, closing(Mpi(build, network, tmp_path)) as made:
        yield made
