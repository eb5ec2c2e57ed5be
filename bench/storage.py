"""A run in object storage beside a bare rclone, against the tests' server in its own network.

Usage: storage.py BUILD_DIRECTORY JOB RCLONE [MIB]
"""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
from remote.server import Server  # noqa: E402

ROUNDS = 5
Figures = dict[str, float]


def report(name: str, value: float) -> None:
    print(name, value, flush=True)


class Store:
    def __init__(self, build: Path, server: Server) -> None:
        self.program, self.server = build / "bench/bench_loop", server
        self.bucket = server.make_bucket()
        self.url = f"s3://{self.bucket}/run"

    @contextmanager
    def launch(self, job: str, mib: int, logdir: str) -> Iterator[subprocess.Popen[str]]:
        environment = self.server.env | {"BENCH_LOGDIR": logdir, "STEWARD_CACHE": "cache"}
        command, pipe = self.server.wrap(self.program, job, mib), subprocess.PIPE
        with subprocess.Popen(command, env=environment, stdin=pipe, stdout=pipe, text=True) as loop:
            yield loop
            loop.communicate()
        assert loop.returncode == 0

    def time_start(self, mib: int, url: str) -> float:
        shutil.rmtree("cache", ignore_errors=True)
        self.wait_for_cleanup()
        with self.launch("stored_start", mib, url) as loop:
            return read_until(loop, "start")["start"]

    def time_rclone(self, *arguments: object) -> float:
        self.wait_for_cleanup()
        start = time.perf_counter()
        self.server.rclone(*arguments)
        return time.perf_counter() - start

    def wait_for_cleanup(self) -> None:
        """Lets a run delete its old checkpoint, so that neither side pays for the other."""
        while sum(name.endswith(".index") for name in self.server.objects(self.url[5:])) > 1:
            time.sleep(0.1)
        os.sync()


def read_until(loop: subprocess.Popen[str], last: str) -> Figures:
    assert loop.stdout
    figures: Figures = {}
    while last not in figures:
        name, value = loop.stdout.readline().split()
        figures[name] = float(value)
    return figures


def save(store: Store, loop: subprocess.Popen[str]) -> Figures:
    store.wait_for_cleanup()
    print(file=loop.stdin, flush=True)
    return read_until(loop, "saved")


def transfers(store: Store, mib: int) -> None:
    bare = f":s3:{store.bucket}/bare"
    with (
        store.launch("stored_saves", mib, store.url) as remote,
        store.launch("stored_saves", mib, "run") as local,
    ):
        read_until(remote, "saved")
        read_until(local, "saved")
        for turn in range(ROUNDS):
            ours = save(store, remote)
            report("upload", ours["upload"])
            report("stall", ours["stall"])
            report("local_stall", save(store, local)["stall"])
            if turn > 0:
                store.server.rclone("delete", bare)
            report("bare_up", store.time_rclone("copy", "--include=model.ckpt-*", "run", bare))
    shutil.rmtree("run")
    for _ in range(ROUNDS):
        report("resume", store.time_start(mib, store.url))
        report("bare_down", store.time_rclone("copy", bare, "download"))
        shutil.rmtree("download")


def starts(store: Store) -> None:
    with store.launch("stored_saves", 0, store.url):
        pass
    for turn in range(ROUNDS):
        report("new", store.time_start(0, f"s3://{store.bucket}/new-{turn}"))
        report("resume", store.time_start(0, store.url))
        report("call", store.time_rclone("lsf", f":s3:{store.bucket}/empty/"))


def main() -> None:
    build, job, rclone, *sizes = sys.argv[1:]
    with closing(Server(Path("server").absolute(), rclone)) as server:
        store = Store(Path(build), server)
        if job == "starts":
            starts(store)
        else:
            transfers(store, int(sizes[0]))


if __name__ == "__main__":
    main()
