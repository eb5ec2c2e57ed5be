"""Runs the programs of programs/ as real processes. None outlives its test."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from cluster.tasks import Task, wait_for

PROGRAMS = Path(__file__).resolve().parent / "programs"
EXAMPLES = PROGRAMS.parents[2] / "examples"
IS_SOAK = os.environ.get("STEWARD_SOAK") == "1"
PREEMPTED = 75


class Launch(Task):
    """It leads a process group, as a shell's job does."""

    def __init__(self, command, path, environment):
        self.mark = f"STEWARD_TEST_LAUNCH={path}"
        super().__init__(
            ["env", "--default-signal", self.mark, *command],
            path,
            env=environment,
            cwd=path.parent,
            stdin=subprocess.PIPE,
            start_new_session=True,
        )

    def pauses(self, step):
        self.says(f"paused in step {step}\n")

    def go_on(self):
        os.write(self.process.stdin.fileno(), b"\n")

    def result(self):
        """The digest of the state that it ends with."""
        (digest,) = re.findall(r"result: (\w+)", self.ends())
        return digest

    def processes(self):
        """Those that it has started inherit its mark, and keep it when they are orphans."""
        found = []
        for path in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if self.mark.encode() in (path / "environ").read_bytes().split(b"\0"):
                    found.append(int(path.name))
        return found

    def leaves_nothing(self):
        wait_for(lambda: not self.processes())

    def close(self):
        self.kill()
        self.process.stdin.close()
        for pid in self.processes():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)


class Launches:
    """They have a working directory in common, and the programs keep their run in its run/."""

    def __init__(self, build, directory):
        self.steward = build / "steward"
        self.directory = directory
        self.logdir = directory / "run"
        self.environment = {
            **os.environ,
            "PYTHONPATH": os.pathsep.join(map(str, [build / "python", PROGRAMS, EXAMPLES])),
            "GLOO_SOCKET_IFNAME": "lo",
        }
        self._started = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for launch in self._started:
            launch.close()

    def start(self, *command):
        log = self.directory / f"launch-{len(self._started)}.log"
        self._started.append(Launch(command, log, self.environment))
        return self._started[-1]

    def python(self, program, *arguments):
        return self.start(sys.executable, PROGRAMS / program, *arguments)

    def torchrun(self, namespace, ranks, program, *arguments):
        """Its store listens on all interfaces, so it gets a network with only loopback."""
        launcher = sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"
        address = "--master-addr=127.0.0.1", "--master-port=29500"
        return self.start(*namespace.inside, *launcher, *address, PROGRAMS / program, *arguments)


def restored_step(log):
    (step,) = re.findall(r"restored \S*ckpt-(\d+)", log)
    return int(step)
