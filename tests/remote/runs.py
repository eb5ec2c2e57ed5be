"""Real launches of a run in a server's bucket. None outlives its test."""

import json
import os
import re
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

from cluster.tasks import wait_for
from frameworks.launches import Launch
from remote.server import SECRET

# It stands first on the PATH, and becomes the rclone that comes next there.
RECORDER = """#!/bin/sh
echo "$*" >>"$RECORDED_CALLS"
PATH=${PATH#*:} exec rclone "$@"
"""


class RemoteLaunch(Launch):
    def calls(self, pattern=""):
        """The arguments of each rclone that it has started."""
        path = self.path.with_suffix(".calls")
        lines = path.read_text().splitlines() if path.exists() else []
        return [line for line in lines if re.search(pattern, line)]

    def steps(self, verb):
        """Of the checkpoints that it has "restored" or "uploaded"."""
        return [int(step) for step in re.findall(rf"{verb} \S+/model.ckpt-(\d+)", self.log())]

    def signal_all(self, number, but=None):
        """Gives those that it found."""
        found = []
        for pid in self.processes():
            with suppress(ProcessLookupError, FileNotFoundError):
                if Path(f"/proc/{pid}/comm").read_text().strip() != but:
                    os.kill(pid, number)
                    found.append(pid)
        return found

    def kill_all(self):
        """Spares rclone, which must go by itself."""
        wait_for(lambda: not self.signal_all(signal.SIGKILL, but="rclone"))
        self.process.wait()
        self.leaves_nothing()


class Run:
    """Every launch has the same cache, and the same working directory."""

    def __init__(self, build, server, bucket, directory):
        self.build, self.server, self.directory = build, server, directory
        self.url, self.place = f"s3://{bucket}/runs/a", f":s3:{bucket}/runs/a"
        self.cache = directory / "the-cache"
        self.launches = []
        (recorder := directory / "recorder/rclone").parent.mkdir()
        recorder.write_text(RECORDER)
        recorder.chmod(0o755)

    def close(self):
        for launch in self.launches:
            launch.close()

    def search_path(self):
        return f"{self.directory}/recorder:{self.server.env['PATH']}"

    def start(self, *command, **variables):
        log = self.directory / f"launch-{len(self.launches)}.log"
        environment = self.server.env | {
            "PATH": self.search_path(),
            "RECORDED_CALLS": str(log.with_suffix(".calls")),
            "STEWARD_CACHE": str(self.cache),
            "PYTHONPATH": str(self.build / "python"),
            "TMPDIR": str(self.directory),
        }
        self.launches.append(RemoteLaunch(self.server.wrap(*command), log, environment | variables))
        return self.launches[-1]

    def train(self, last_step, *words, logdir=None, **variables):
        program = self.build / "tests/stored_trainer"
        return self.start(program, logdir or self.url, last_step, *words, **variables)

    def steward(self, *arguments, status=0, **variables):
        """Gives its output and its errors, in which the cache must have no part."""
        log = self.start(self.build / "steward", *arguments, **variables).ends(status)
        assert self.cache.name not in log and ".cache" not in log, log
        return log

    def inspect(self, *arguments):
        return json.loads(self.steward("inspect", "--json", *arguments))

    def wipe_cache(self):
        subprocess.run(["rm", "-rf", self.cache], check=True)

    def objects(self):
        return self.server.objects(self.place.removeprefix(":s3:"))

    def download(self):
        shutil.rmtree(folder := self.directory / "download", ignore_errors=True)
        self.server.rclone("copy", self.place, folder)
        return folder

    def corrupt(self, pattern):
        """Changes one byte of the one object that matches."""
        (name,) = (name for name in self.objects() if re.search(pattern, name))
        data = bytearray(self.server.rclone("cat", f"{self.place}/{name}").stdout)
        data[len(data) // 2] ^= 1
        self.server.rclone("rcat", f"{self.place}/{name}", input=data)

    def assert_as_uninterrupted(self, last_step, *words):
        """Of stored_trainer's run. Gives a download."""
        local, download = self.directory / "local", self.download()
        self.train(last_step, *words, logdir=local).ends()
        self.steward("diff", local, download)
        assert self.inspect(download)["curve"] == self.inspect(local)["curve"]
        return download

    def assert_tidy(self, download):
        """It has the checkpoints that count, its events, and the marks of one launch."""
        prefixes = [
            f"{Path(checkpoint['name']).name}."
            for checkpoint in self.inspect(download)["checkpoints"]
        ]
        files = [path.relative_to(download) for path in download.rglob("*") if path.is_file()]
        saved = [path for path in files if path.parent.parent.name == "checkpoints"]
        assert all(path.name.startswith(tuple(prefixes)) for path in saved), saved
        assert len({path.parent for path in saved}) == len(prefixes), saved
        rest = [path for path in files if path not in saved and "tfevents" not in path.name]
        kinds = [re.sub(r"^checkpoints/[-\w]+", "", str(path)) for path in rest]
        kinds = sorted(kind for kind in kinds if kind != "graph.pb")
        assert kinds == [".closed", ".json", ".launch", "checkpoint"], rest

    def assert_no_secret(self):
        """In a log, a command line, the cache or a download."""
        for path in filter(Path.is_file, self.directory.rglob("*")):
            assert SECRET.encode() not in path.read_bytes(), path


def train_cnn(build, logdir, last_step):
    """The arguments of `steward`. Its best checkpoint is an early one."""
    models = build / "fixtures/command"
    data = [f"x={models}/images.npy", f"y={models}/labels.npy"]
    flags = ["--data", *data, "--eval-data", *data, "--keep-best", "max:loss", "--eval-steps", 20]
    flags += ["--steps", last_step, "--save-steps", 10, "--keep", 2, "--threads", 1]
    return ["train", models / "cnn", "--logdir", logdir, *flags]


def tensorboard_reads(directory):
    """The steps and values of each tag."""
    from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

    events = EventAccumulator(str(directory), size_guidance={"tensors": 0}).Reload()
    return {
        tag: [(event.step, event.tensor_proto.SerializeToString()) for event in events.Tensors(tag)]
        for tag in events.Tags()["tensors"]
        if "/sec" not in tag and tag != "__run_graph__"  # these differ from run to run
    }
