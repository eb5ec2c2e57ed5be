from contextlib import closing

import pytest
from cluster.tasks import Cluster, Namespace


@pytest.fixture
def cluster(build, tmp_path):
    with closing(Cluster(build, tmp_path)) as made:
        yield made


@pytest.fixture
def namespace():
    with closing(Namespace()) as made:
        yield made


@pytest.fixture
def linked(namespace):
    """Two namespaces, 192.0.2.1 and 192.0.2.2, with a cable between them and to nothing else."""
    with closing(Namespace(beside=namespace)) as other:
        namespace.ip(f"link add cable type veth peer name cable netns {other.holder.pid}")
        for host, end in enumerate((namespace, other), 1):
            end.ip(f"address add 192.0.2.{host}/24 dev cable")
            end.ip("link set cable up")
        yield namespace, other
