from contextlib import closing

import pytest
from remote.runs import Run
from remote.server import RCLONES, Server
from remote.tool import Tool


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory):
    with closing(Server(tmp_path_factory.mktemp("server"))) as made:
        yield made


@pytest.fixture
def server(shared_server):
    """With the current rclone. A test may change its `env`, and leave it stopped or paused."""
    shared_server.use("current")
    shared_server.revive()
    return shared_server


@pytest.fixture(params=RCLONES)
def each_rclone(request, server):
    """Runs the test once with each rclone."""
    server.use(request.param)
    return request.param


@pytest.fixture
def bucket(server):
    """The name of an empty bucket."""
    return server.make_bucket()


@pytest.fixture
def tool(build, server):
    with closing(Tool(build, server)) as made:
        yield made


@pytest.fixture
def run(build, server, bucket, tmp_path):
    with closing(Run(build, server, bucket, tmp_path)) as made:
        yield made
