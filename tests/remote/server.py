"""A real S3 server, in a network that reaches nothing else."""

import itertools
import os
import signal
import subprocess
from pathlib import Path

from cluster.tasks import Namespace, Task, wait_for

PROGRAMS = Path(__file__).resolve().parents[2] / ".deps/storage/bin"
RCLONES = {"debian": Path("/usr/bin/rclone"), "current": PROGRAMS / "rclone"}
ADDRESS = "127.0.0.1:9000"
KEY_ID, SECRET = "dummy-key-id", "dummy-secret-key"


class Server:
    """MinIO, already started. A client runs as `server.wrap(...)` with `env=server.env`."""

    def __init__(self, directory, rclone="current"):
        for program in (PROGRAMS / "minio", *RCLONES.values()):
            assert program.exists(), f"{program} is missing: run make test-storage"
        self.directory = Path(directory)
        self.data, self.home = self.directory / "data", self.directory / "home"
        self.home.mkdir(parents=True)
        self.numbers = itertools.count()
        self.use(rclone)
        self.namespace = Namespace()
        self.start()

    def use(self, rclone):
        """Makes `env` anew, with this key of RCLONES first on its PATH. Nothing else is inherited,
        so no client sees a real key or a proxy."""
        folder = self.directory / rclone
        if not folder.exists():
            folder.mkdir()
            (folder / "rclone").symlink_to(RCLONES[rclone])
        self.env = {
            "PATH": f"{folder}:{os.environ['PATH']}",
            "HOME": str(self.home),
            "AWS_ACCESS_KEY_ID": KEY_ID,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_ENDPOINT_URL": f"http://{ADDRESS}",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def wrap(self, *command):
        """The command in the server's network. It keeps the pid, so signals reach it."""
        return [*self.namespace.inside, *map(str, command)]

    def start(self):
        environment = {name: self.env[name] for name in ("PATH", "HOME")} | {
            "AWS_EC2_METADATA_DISABLED": "true",
            "MINIO_ROOT_USER": KEY_ID,
            "MINIO_ROOT_PASSWORD": SECRET,
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
        }
        command = self.wrap(PROGRAMS / "minio", "server", "--address", ADDRESS, self.data)
        self.task = Task(command, self.directory / "minio.log", env=environment)
        self.task.says("API: ")
        wait_for(lambda: self.rclone("lsd", ":s3:", check=False).returncode == 0, self.task)

    def stop(self):
        """Connections are refused until `start`, which finds the same objects."""
        self.task.kill()

    def pause(self):
        """Connections are accepted and never answered, until `resume`."""
        self.task.signal(signal.SIGSTOP)

    def resume(self):
        self.task.signal(signal.SIGCONT)

    def revive(self):
        """Undoes `stop` or `pause`."""
        if self.task.process.poll() is None:
            self.resume()
        else:
            self.start()

    def close(self):
        self.stop()
        self.namespace.close()

    def rclone(self, *arguments, check=True, **options):
        """Runs a bare rclone, for which ":s3:BUCKET/PATH" is this server. Its output is bytes."""
        environment = self.env | {
            "RCLONE_S3_PROVIDER": "Minio",
            "RCLONE_S3_ENDPOINT": f"http://{ADDRESS}",
            "RCLONE_S3_ACCESS_KEY_ID": KEY_ID,
            "RCLONE_S3_SECRET_ACCESS_KEY": SECRET,
        }
        command = self.wrap("rclone", *arguments)
        done = subprocess.run(command, env=environment, capture_output=True, check=False, **options)
        assert not check or done.returncode == 0, done.stderr.decode()
        return done

    def make_bucket(self):
        name = f"bucket-{next(self.numbers)}"
        self.rclone("mkdir", f":s3:{name}")
        return name

    def objects(self, path):
        """The sorted names under "BUCKET/PATH"."""
        listing = self.rclone("lsf", "-R", "--files-only", f":s3:{path}").stdout
        return sorted(listing.decode().splitlines())
