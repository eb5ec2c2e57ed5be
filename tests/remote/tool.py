"""Runs tests/programs/store_tool.c in a server's network."""

import os
import subprocess
from pathlib import Path

from cluster.tasks import PATIENCE, wait_for


class Tool:
    def __init__(self, build, server):
        self.program, self.server = build / "tests/store_tool", server
        self.started = []

    def start(self, *words, **variables):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = subprocess.Popen(
            self.server.wrap(self.program, *words),
            env=self.server.env | variables,
            cwd=self.server.home,
            encoding="utf-8",
            start_new_session=True,
            **pipes,
        )
        self.started.append(process)
        return process

    def __call__(self, *words, **variables):
        return succeeds(self.start(*words, **variables))

    def fails(self, *words, **variables):
        return fails(self.start(*words, **variables))

    def hold(self, *words, **variables):
        """Returns once the store is open. The call waits for `release`, `succeeds` or `fails`."""
        process = self.start(*words, STORE_TOOL_HOLD="1", **variables)
        assert process.stdout.readline() == "open\n", process.stderr.read()
        return process

    def close(self):
        for process in self.started:
            with process:
                process.kill()


def succeeds(process):
    output, errors = process.communicate(timeout=PATIENCE)
    assert process.returncode == 0, errors
    return output


def fails(process):
    _, errors = process.communicate(timeout=PATIENCE)
    assert process.returncode == 1 and errors.count("\n") == 1, errors
    return errors


def release(process):
    """Lets the call begin, and gives the pid of its rclone."""
    os.write(process.stdin.fileno(), b"\n")
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
    pid = int(wait_for(children.read_text))
    wait_for(lambda: Path(f"/proc/{pid}/cmdline").read_text().startswith("rclone"))
    return pid
