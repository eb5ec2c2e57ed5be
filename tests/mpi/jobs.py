"""Real jobs under mpirun, each in a network of its own. None outlives its test."""

import os
import re
import select
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from support.mpi import setting

PATIENCE = 240
FOREVER = 10**9

OPEN_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_odls_base_sigkill_timeout": "0",  # or each failure takes two seconds
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",  # containers forbid the others
    "HWLOC_COMPONENTS": "-opencl",  # PoCL, if it is installed, would take mpirun's SIGUSR1
}
MPICH = {"UCX_TLS": "self,posix", "HYDRA_IFACE": "lo"}


def family(pid):
    """A process and all that descend from it."""
    parents = {}
    for process in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            fields = Path(f"/proc/{process}/stat").read_bytes().rpartition(b")")[2].split()
            parents[int(process)] = int(fields[1])
    members = [pid]
    for member in members:
        members += [child for child, parent in parents.items() if parent == member]
    return members


class Job:
    def __init__(self, command, size, log, **options):
        self.size, self.path, self.handles = size, log, {}
        with log.open("w") as file:
            streams = {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file}
            self.launcher = subprocess.Popen(list(map(str, command)), **streams, **options)

    @property
    def log(self):
        return self.path.read_text()

    def lines(self, word):
        """The numbers that follow the rank, in the order of the ranks."""
        found = re.findall(rf"{word} (\d+) (-?\d+) (\d+)\n", self.log)
        return [numbers[1:] for numbers in sorted(tuple(map(int, line)) for line in found)]

    def wait_for(self, condition):
        deadline = time.monotonic() + PATIENCE
        while True:
            has_ended = self.launcher.poll() is not None
            if condition():
                return
            assert not has_ended and time.monotonic() < deadline, self.log
            time.sleep(0.002)

    def began(self):
        """Waits for the ranks, and gives their process ids and the step that all start from."""
        self.wait_for(lambda: len(self.lines("began")) == self.size)
        pids, steps = zip(*self.lines("began"), strict=True)
        self.hold_processes(*pids)  # those on another host do not descend from the launcher
        assert len(set(steps)) == 1, self.log
        return pids, steps[0]

    def hold_processes(self, *ranks):
        """A descriptor still means the same process once that is an orphan, or has ended."""
        if self.launcher.poll() is not None:
            return
        for pid in [*family(self.launcher.pid), *ranks]:
            with suppress(ProcessLookupError):
                self.handles[pid] = self.handles.get(pid) or os.pidfd_open(pid)

    def wait(self):
        with suppress(subprocess.TimeoutExpired):
            return self.launcher.wait(PATIENCE)
        raise AssertionError(f"the job hangs:\n{self.log}")

    def finish(self, status=0):
        assert self.wait() == status, self.log
        return self

    def close(self):
        self.hold_processes()
        for handle in self.handles.values():
            with suppress(ProcessLookupError):
                signal.pidfd_send_signal(handle, signal.SIGKILL)
        while self.handles:
            _, handle = self.handles.popitem()
            assert select.select([handle], [], [], PATIENCE)[0]
            os.close(handle)
        self.launcher.wait()


class Mpi:
    def __init__(self, build, network, scratch):
        self.build, self.inside, self.scratch, self.jobs = build, network.inside, scratch, []
        self.mpirun = setting(build, "MPIEXEC_EXECUTABLE")
        self.is_mpich = "HYDRA" in subprocess.check_output([self.mpirun, "--version"], text=True)
        # A killed job leaves its files behind.
        folders = dict.fromkeys(["TMPDIR", "OMPI_MCA_btl_vader_backing_directory"], str(scratch))
        self.environment = os.environ | folders | (MPICH if self.is_mpich else OPEN_MPI)
        self.flags = []

    def start(self, size, *command):
        command = [*self.inside, *command]
        log = self.scratch / f"job-{len(self.jobs)}.log"
        self.jobs.append(Job(command, size, log, env=self.environment, cwd=self.scratch))
        return self.jobs[-1]

    def run(self, size, program, *arguments):
        launcher = [self.mpirun, *self.flags, "-n", size]
        return self.start(size, *launcher, self.build / program, *arguments)

    def train(self, size, logdir, last_step, *words):
        return self.run(size, "tests/mpi_trainer", logdir, last_step, *words)

    def steward(self, *arguments, status=0):
        done = subprocess.run([self.build / "steward", *arguments], capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    def assert_as_uninterrupted(self, size, logdir, last_step, *words):
        """Finishes the run, and compares it with one that had a single launch."""
        job = self.train(size, logdir, last_step, *words).finish()
        straight = logdir.with_name(f"{logdir.name}-straight")
        self.train(size if "own" in words else 1, straight, last_step, *words).finish()
        self.steward("diff", straight, logdir)
        return job

    def close(self):
        for job in self.jobs:
            job.close()
