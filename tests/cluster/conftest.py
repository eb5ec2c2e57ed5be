from contextlib import closing

import pytest
from cluster.tasks import Cluster


@pytest.fixture
def cluster(build, tmp_path):
    with closing(Cluster(build, tmp_path)) as made:
        yield made
