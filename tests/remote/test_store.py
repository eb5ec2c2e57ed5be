"""The store's calls, through each real rclone."""

import os
import re
import signal
import sys
from pathlib import Path

import pytest
from cluster.tasks import Task, is_running, wait_for
from remote.server import ADDRESS, KEY_ID, RCLONES, SECRET
from remote.tool import fails, release, succeeds

ODD = "-a b'\"$x,y:z*[é]{1}?%20#\\"
REMOTES = {
    "RCLONE_CONFIG_DISK_TYPE": "local",
    "RCLONE_CONFIG_MINE_TYPE": "s3",
    "RCLONE_CONFIG_MINE_PROVIDER": "Minio",
    "RCLONE_CONFIG_MINE_ENDPOINT": f"http://{ADDRESS}",
    "RCLONE_CONFIG_MINE_ACCESS_KEY_ID": KEY_ID,
    "RCLONE_CONFIG_MINE_SECRET_ACCESS_KEY": SECRET,
}
MEDDLING = {
    **{f"RCLONE_{name}": "true" for name in ("PROGRESS", "DRY_RUN", "INTERACTIVE", "CSV")},
    **{f"RCLONE_{name}": "1" for name in ("VERBOSE", "MAX_DEPTH", "HEAD", "MIN_SIZE")},
    "RCLONE_EXCLUDE": "*",
    "AWS_CA_BUNDLE": "/etc/ssl/certs/ca-certificates.crt",
}


def make_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def files_in(folder):
    return {str(p.relative_to(folder)): p.read_text() for p in folder.rglob("*") if p.is_file()}


@pytest.mark.parametrize("kind", ["s3", "named s3", "named disk"])
def test_every_call_works_with_odd_names_and_meddling_variables(
    server, each_rclone, tool, bucket, tmp_path, kind
):
    start = {"s3": f"s3://{bucket}", "named s3": f"rclone://mine/{bucket}"}
    url = f"{start.get(kind, f'rclone://disk/{tmp_path}')}/{ODD}"
    server.env |= REMOTES | MEDDLING
    assert tool(url, "list", "") == tool(url, "read", "absent") == ""
    tool(url, "remove", "absent")
    files = {"a/empty": "", f"a/deep/{ODD}": "odd", "ab": "old", "#c; ": "c"}
    tool(url, "put", make_files(tmp_path / "up", files))
    tool(url, "write", "ab", "new")
    assert tool(url, "read", "ab") == "new"
    assert tool(url, "list", "a") == f"3 a/deep/{ODD}\n0 a/empty\n"
    tool(url, "copy", "ab", f"a/deep/{ODD}")
    for target in ("ab", "other"):
        assert tool.fails(url, "copy", "absent", target).startswith("NOT_FOUND")
    tool(url, "get", tmp_path / "down/here", *files, "absent")
    assert files_in(tmp_path / "down/here") == files | {"ab": "new", f"a/deep/{ODD}": "new"}
    tool(url, "drop", "a")
    tool(url, "remove", "absent", "a/empty", "#c; ", f"a/deep/{ODD}")
    assert tool(url, "list", "") == "3 ab\n"
    server.use(each_rclone)
    assert server.objects(bucket) == ([] if kind == "named disk" else [f"{ODD}/ab"])


def test_more_keys_than_one_page_holds(each_rclone, tool, bucket, tmp_path):
    url, files = f"s3://{bucket}", {f"{i:04}": "x" for i in range(1010)}
    tool(url, "put", make_files(tmp_path / "up", files))
    assert tool(url, "list", "") == "".join(f"1 {name}\n" for name in files)
    some = list(files)[::100]
    tool(url, "get", tmp_path / "down", *some)
    assert sorted(files_in(tmp_path / "down")) == some
    tool(url, "remove", *some)
    assert tool(url, "list", "").count("\n") == len(files) - len(some)


def test_an_object_with_a_wrong_checksum_arrives(server, each_rclone, tool, bucket, tmp_path):
    source = make_files(tmp_path, {"file": "damaged"}) / "file"
    wrong = ["--header-upload", "X-Amz-Meta-Md5chksum: AAAAAAAAAAAAAAAAAAAAAA=="]
    server.rclone(
        "copy", source, f":s3:{bucket}", "--s3-upload-cutoff=0", "--ignore-checksum", *wrong
    )
    assert server.rclone("md5sum", f":s3:{bucket}").stdout.startswith(b"0" * 32)
    tool(f"s3://{bucket}", "get", tmp_path / "down", "file")
    assert files_in(tmp_path / "down") == {"file": "damaged"}


def test_keys_come_from_a_profile(server, each_rclone, tool, bucket, tmp_path):
    keys = f"[other]\naws_access_key_id={KEY_ID}\naws_secret_access_key={SECRET}\n"
    make_files(tmp_path, {".aws/credentials": keys})
    del server.env["AWS_ACCESS_KEY_ID"], server.env["AWS_SECRET_ACCESS_KEY"]
    tool(f"s3://{bucket}", "open", HOME=str(tmp_path), AWS_PROFILE="other")


def test_opening_names_the_cause_and_creates_nothing(server, each_rclone, tool, bucket):
    server.env |= REMOTES
    for url in ("s3://absent/run", "rclone://mine/absent", "rclone://disk/absent/run"):
        assert f"cannot open '{url}': the bucket 'absent' does not exist" in tool.fails(url, "open")
    tool(f"s3://{bucket}/run", "open")
    assert b"absent" not in server.rclone("lsd", ":s3:").stdout
    assert not server.objects(bucket) and not (server.home / "absent").exists()
    assert "rclone listremotes" in tool.fails("rclone://nobody/b", "open")

    error = tool.fails(f"s3://{bucket}", "open", AWS_SECRET_ACCESS_KEY="wrong-secret")
    assert "SignatureDoesNotMatch" in error and "check AWS_ACCESS_KEY_ID" in error
    assert not re.search(r"wrong-secret|(?i:request ?id)|\d\d:\d\d:\d\d", error)
    error = tool.fails(f"s3://{bucket}", "open", AWS_ENDPOINT_URL_S3="http://127.0.0.1:1")
    assert "connection refused: check the network" in error


def test_a_bucket_that_goes_is_an_error_and_stays_away(server, each_rclone, tool, bucket, tmp_path):
    calls = [("list", ""), ("write", "a", "x"), ("put", make_files(tmp_path, {"a": "x"}))]
    held = [tool.hold(f"s3://{bucket}/run", *call) for call in calls]
    server.rclone("rmdir", f":s3:{bucket}")
    for process in held:
        assert "or create it" in fails(process)
    assert f"{bucket}/" not in server.rclone("lsf", ":s3:").stdout.decode()


@pytest.mark.parametrize("outage", ["stop", "pause"])
def test_every_call_fails_without_a_server(server, tool, bucket, tmp_path, outage):
    names = [str(i) for i in range(100)]
    folder = make_files(tmp_path / "up", dict.fromkeys(names, "x"))
    calls = [("list", ""), ("read", "a"), ("write", "a", "x"), ("put", folder), ("drop", "")]
    calls += [("get", tmp_path / "down", *names), ("remove", *names), ("copy", "a", "b")]
    held = []
    for rclone in RCLONES:
        server.use(rclone)
        held += [tool.hold(f"s3://{bucket}", *call, RCLONE_TIMEOUT="500ms") for call in calls]
    getattr(server, outage)()
    if outage == "pause":
        opening = tool.start(f"s3://{bucket}", "open")
    for process in held:
        os.write(process.stdin.fileno(), b"\n")
    for process in held:
        assert re.match(f"UNKNOWN: cannot .* 's3://{bucket}.*check the network", fails(process))
    if outage == "pause":
        assert "no answer in 20 s" in fails(opening)


@pytest.fixture
def stuck(server, tool, bucket):
    """A write that waits for a paused server, and the pid of its rclone."""
    process = tool.hold(f"s3://{bucket}", "write", "a", "text")
    server.pause()
    return process, release(process)


def test_rclone_shows_no_secret_and_dies_with_its_parent(stuck):
    process, pid = stuck
    assert SECRET not in Path(f"/proc/{pid}/cmdline").read_text()
    process.kill()
    wait_for(lambda: not is_running(pid))


def test_ctrl_c_does_not_reach_rclone(server, stuck):
    process, pid = stuck
    assert os.getsid(pid) == pid
    os.killpg(process.pid, signal.SIGINT)
    server.resume()
    succeeds(process)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_killed_rclone_runs_again(server, each_rclone, bucket, stuck, number):
    process, pid = stuck
    os.kill(pid, number)
    wait_for(lambda: not is_running(pid))
    server.resume()
    succeeds(process)
    assert server.rclone("cat", f":s3:{bucket}/a").stdout == b"text"


def test_cancelling_ends_the_call_and_rclone(stuck):
    process, pid = stuck
    process.send_signal(signal.SIGUSR1)
    assert fails(process).startswith("CANCELLED") and not is_running(pid)


@pytest.fixture
def mock(server, each_rclone, tmp_path):
    command = server.wrap(sys.executable, Path(__file__).with_name("mock_s3.py"))
    task = Task(command, tmp_path / "requests")
    server.env["AWS_ENDPOINT_URL"] = "http://127.0.0.1:" + task.says(r"port (\d+) is")
    yield task
    task.kill()


def test_opening_and_uploading_make_no_needless_request(mock, tool, tmp_path):
    tool("s3://b/run", "put", make_files(tmp_path / "up", {"a/b": "x"}))
    assert mock.log().splitlines()[1:] == ["GET /b run/.steward-probe/", "PUT /b/run/a/b "]


def test_an_upload_survives_failed_parts(mock, tool, tmp_path):
    folder = make_files(tmp_path / "up", {"big": "x" * (40 << 20)})
    tool("s3://b/run", "put", folder, RCLONE_S3_UPLOAD_CUTOFF="1M")
    assert mock.log().count("PUT") == 6


def test_only_the_pieces_inside_the_folder_are_dropped(mock, tool):
    tool("s3://b/run", "drop", "a")
    assert re.findall(r"DELETE (\S+)", mock.log()) == ["/b/run/a/big"]
    tool("s3://b/run", "drop", "")
    assert "DELETE /b/run/b/big" in mock.log() and "DELETE /b/run2" not in mock.log()


def test_a_missing_rclone_is_explained(server, tool, tmp_path):
    server.env["PATH"] = str(tmp_path)
    (tmp_path / "nsenter").symlink_to("/usr/bin/nsenter")
    assert re.match("FAILED_PRECONDITION: .* install rclone", tool.fails("s3://b", "open"))
    tool("disk:b/run", "spelling", **REMOTES)


def test_the_spelling_of_rclone_is_refused_only_for_a_remote(server, each_rclone, tool):
    server.env |= REMOTES
    error = tool.fails("disk:b/run", "spelling")
    assert "'rclone://disk/b/run'" in error and "'./disk:b/run'" in error
    (server.home / "disk:here").mkdir(exist_ok=True)
    for path in ("run", "./disk:b", "dis:b", "12:30/run", "disk:here/run"):
        tool(path, "spelling")
