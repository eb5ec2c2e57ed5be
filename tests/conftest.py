import os
import signal
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from cluster.tasks import Namespace

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

# A shell's background job ignores SIGINT, and so would each process that a test starts.
signal.signal(signal.SIGINT, signal.default_int_handler)

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / os.environ.get("STEWARD_BUILD", "build")

# The package `steward` is whole only in the build, beside its libraries.
sys.path.insert(0, str(BUILD / "python"))


@pytest.fixture(scope="session")
def build():
    """The build folder: programs are in its tests/, and models in its fixtures/."""
    return BUILD


@pytest.fixture(scope="session")
def classifier(tmp_path_factory):
    """The untrained model of examples/export_classifier.py. Tests share it: do not change it."""
    model = tmp_path_factory.mktemp("classifier") / "model"
    command = [sys.executable, ROOT / "examples/export_classifier.py", model]
    subprocess.run(command, env={**os.environ, "PYTHONPATH": str(ROOT / "python")}, check=True)
    return model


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
