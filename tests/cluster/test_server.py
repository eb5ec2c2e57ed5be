"""Where a server listens. All of it happens in namespaces, so a fault would expose nothing."""

import signal
import socket

import pytest
from cluster.tasks import TALLY, wait_for


@pytest.mark.parametrize(
    ("address", "flags", "sockets"),
    [
        ("127.0.0.2:2000", [], {"127.0.0.2:2000", "[::ffff:127.0.0.2]:2000"}),
        ("localhost:2000", [], {"127.0.0.1:2000", "[::ffff:127.0.0.1]:2000"}),
        ("[::1]:2000", [], {"[::1]:2000"}),
        ("192.0.2.1:2000", ["--trust-network"], {"192.0.2.1:2000", "[::ffff:192.0.2.1]:2000"}),
    ],
)
def test_it_listens_on_its_own_address_alone(cluster, linked, address, flags, sockets):
    network, seen = linked[0], set()
    cluster.jobs = {"chief": ["127.0.0.1:2001"], "ps": [address]}
    server = cluster.serve("ps:0", *flags, inside=network.inside)
    wait_for(lambda: seen.update(network.listeners()) or "serving" in server.log(), server)
    seen |= network.listeners()
    assert seen and seen <= sockets
    server.signal(signal.SIGTERM)
    server.ends(75)


@pytest.mark.parametrize(
    ("address", "flags", "message"),
    [
        ("192.0.2.1:2000", [], "ps:0 at 192.0.2.1:2000 is not on loopback"),
        ("0.0.0.0:2000", ["--trust-network"], "stands for every interface"),
        ("0:2000", ["--trust-network"], "write the address in numbers"),
        ("192.0.2.2:2000", ["--trust-network"], "that address is not this machine's"),
    ],
)
def test_it_refuses_to_start(cluster, linked, address, flags, message):
    cluster.jobs = {"chief": ["127.0.0.1:2001"], "ps": [address]}
    assert message in cluster.serve("ps:0", *flags, inside=linked[0].inside).ends(1)


def test_a_port_in_use(cluster):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        cluster.jobs = {"chief": [f"127.0.0.1:{taken.getsockname()[1]}"]}
        log = cluster.train("chief:0", *TALLY).ends(1)
    assert f"cannot serve {cluster.title('chief:0')}: its port is in use" in log


def test_a_malformed_or_missing_tf_config(cluster):
    train = cluster.start(cluster.steward, "train", *TALLY, "--logdir", cluster.logdir, config="{")
    assert "error: TF_CONFIG: it is not JSON" in train.ends(1) and not cluster.logdir.exists()
    assert "TF_CONFIG describes no cluster" in cluster.start(cluster.steward, "serve").ends(1)
