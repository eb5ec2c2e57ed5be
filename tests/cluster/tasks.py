"""Real processes for the tests of clusters. Every wait has a limit, and none outlives its test."""

import json
import os
import re
import socket
import subprocess
import time
from pathlib import Path

import numpy as np

PATIENCE = 240
BATCH = 10
ROWS = 600
TALLY = ["cluster/tally", "--data", "x=cluster/rows.npy", "--batch-size", BATCH]


def wait_for(condition, *tasks):
    deadline = time.monotonic() + PATIENCE
    while True:
        ended = [task for task in tasks if task.process.poll() is not None]
        if result := condition():
            return result
        assert not ended and time.monotonic() < deadline, "\n".join(t.log() for t in tasks)
        time.sleep(0.005)


class Task:
    def __init__(self, command, path, **options):
        self.path = path
        with path.open("w") as log:
            command = ["setpriv", "--pdeathsig", "KILL", *map(str, command)]
            self.process = subprocess.Popen(command, stdout=log, stderr=log, **options)

    def log(self):
        return self.path.read_text()

    def says(self, pattern, times=1):
        """Waits until it has said so that often, and gives the last of those matches."""
        return wait_for(lambda: re.findall(pattern, self.log())[times - 1 : times], self)[0]

    def ends(self, status=0):
        wait_for(lambda: self.process.poll() is not None, self)
        assert self.process.returncode == status, self.log()
        return self.log()

    def signal(self, number):
        self.process.send_signal(number)

    def kill(self):
        self.process.kill()
        self.process.wait()


class Barrier:
    """Holds up every step of the model in `flags` while it is shut, as it is at first. So no task
    can finish the run before another has joined."""

    def __init__(self, directory):
        self.pipe, self.reader = directory / "barrier", None
        os.mkfifo(self.pipe)
        np.save(paths := directory / "barrier.npy", [str(self.pipe)] * ROWS)
        data = ["--data", "x=cluster/rows.npy", f"path={paths}"]
        self.flags = ["cluster/gated_tally", *data, "--batch-size", BATCH]

    def lift(self):
        self.reader = self.pipe.open("r+b", buffering=0)

    def shut(self):
        """Only while no task takes steps."""
        if self.reader:
            self.reader.close()


class Cluster:
    """Starts tasks in the folder of the fixtures, with a run directory in common."""

    def __init__(self, build, directory):
        self.build = build
        self.steward = build / "steward"
        self.directory = directory
        self.logdir = directory / "run"
        self.barrier = Barrier(directory)
        self.jobs = {}
        self.started = []
        self.reserved = []

    def close(self):
        for task in self.started:
            task.kill()
        for holder in self.reserved:
            holder.close()
        self.barrier.shut()

    def reserve(self):
        """A port that stays ours, and that a server can still bind."""
        self.reserved.append(holder := socket.socket())
        holder.bind(("127.0.0.1", 0))
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        return f"127.0.0.1:{holder.getsockname()[1]}"

    def lay_out(self, **counts):
        self.jobs = {job: [self.reserve() for _ in range(n)] for job, n in counts.items()}

    def title(self, name):
        job, index = name.split(":")
        return f"{name} at {self.jobs[job][int(index)]}"

    def start(self, *command, name=None, config=""):
        if name:
            job, index = name.split(":")
            config = json.dumps({"cluster": self.jobs, "task": {"type": job, "index": int(index)}})
        path = self.directory / f"{len(self.started)}.log"
        environment = {**os.environ, "TF_CONFIG": config}
        self.started.append(Task(command, path, cwd=self.build / "fixtures", env=environment))
        return self.started[-1]

    def serve(self, name, *flags, inside=()):
        return self.start(*inside, self.steward, "serve", *flags, name=name)

    def train(self, name, *flags, inside=()):
        command = [self.steward, "train", *flags, "--logdir", self.logdir]
        return self.start(*inside, *command, name=name)

    def launch(self, options, *flags):
        command = ["train", *flags, "--logdir", self.logdir]
        return self.start(self.steward, "launch", *options.split(), "--", *command)

    def saved_step(self):
        state = self.logdir / "checkpoint"
        return int(re.search(r"ckpt-(\d+)", state.read_text())[1]) if state.exists() else -1

    def inspect(self, *flags, path=""):
        command = [self.steward, "inspect", "--json", self.logdir / path, *flags]
        return json.loads(subprocess.check_output(command))

    def tensor(self, key):
        return np.array(self.inspect("--tensor", key)["values"])

    def variable(self, name):
        return self.tensor(f"{name}/.ATTRIBUTES/VARIABLE_VALUE")

    def curve(self, tag, path=""):
        curve = self.inspect("--curve", tag, path=path)["curve"]
        return list(zip(curve["steps"], curve["values"], strict=True))


class Namespace:
    """A network of its own, with only loopback at first. `inside` runs a command in it."""

    def __init__(self, beside=None):
        is_root = os.geteuid() == 0
        as_root = [] if is_root or beside else ["--user", "--map-root-user"]
        # cat ends when the test does, and its echo says that the namespace is there.
        command = [*(beside.inside if beside else []), "unshare", *as_root, "--net", "cat"]
        self.holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        os.write(self.holder.stdin.fileno(), b"\n")
        assert self.holder.stdout.readline(), "these tests need root, or user namespaces"
        as_root = [] if is_root else ["--user", "--preserve-credentials"]
        self.inside = ["nsenter", f"--target={self.holder.pid}", *as_root, "--net"]
        self.ip("link set lo up")

    def run(self, *command):
        environment = {"PATH": os.environ["PATH"] + ":/usr/sbin:/sbin"}
        return subprocess.check_output([*self.inside, *command], text=True, env=environment)

    def ip(self, arguments):
        self.run("ip", *arguments.split())

    def listeners(self):
        return {line.split()[3] for line in self.run("ss", "-Hltn").splitlines()}

    def close(self):
        self.holder.communicate()


def steps_taken(log):
    return [int(steps) for steps in re.findall(r"has taken (\d+) of", log)]


def is_running(pid):
    try:
        return ") Z " not in Path(f"/proc/{pid}/stat").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return False
