"""Runs Steward, its peers and the machine's limits side by side, and prints a Markdown table.

Usage: run.py BUILD_DIRECTORY [GROUP...]
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
FASHION = "/usr/share/datasets/fashion-mnist"
Samples = dict[str, list[float]]


class Bench:
    def __init__(self, build: Path, scratch: Path) -> None:
        self.build, self.scratch = build, scratch

    def run(self, *command: object, into: Samples | None = None) -> Samples:
        """Runs in an empty directory, and adds the whole time as "process"."""
        samples: Samples = defaultdict(list) if into is None else into
        packages = f"{self.build}/python:{ROOT}/python"
        environment = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "3", "PYTHONPATH": packages}
        os.sync()  # so that no job pays for the writes of the one before
        with tempfile.TemporaryDirectory(dir=self.scratch) as directory:
            start = time.perf_counter()
            done = subprocess.run(
                list(map(str, command)), cwd=directory, env=environment, capture_output=True
            )
            samples["process"].append(time.perf_counter() - start)
        if done.returncode != 0:
            sys.exit(f"{command} failed:\n{done.stderr.decode()}")
        for line in done.stdout.decode().splitlines():
            name, value = line.split()
            samples[name.rstrip(":")].append(float(value))
        return samples

    def loop(self, job: str, argument: object, into: Samples | None = None) -> Samples:
        return self.run(self.build / "bench/bench_loop", job, argument, into=into)

    def session(self, job: str, argument: object, into: Samples | None = None) -> Samples:
        return self.run(self.build / "bench/bench_session", job, argument, into=into)

    def ranks(self, count: int, job: str, argument: object) -> Samples:
        """Open MPI listens on every interface, so it gets a network with only loopback."""
        alone = ["unshare", "-rn", "sh", "-c", 'PATH=$PATH:/sbin ip link set lo up && "$@"', "sh"]
        mpirun = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
        mpirun += ["--mca", "pml", "ob1", "--mca", "btl", "self,vader"]
        return self.run(
            *alone, *mpirun, "-n", count, self.build / "bench/bench_ranks", job, argument
        )

    def peer(self, job: str, *arguments: object, into: Samples | None = None) -> Samples:
        return self.run(sys.executable, ROOT / "bench/peers.py", job, *arguments, into=into)

    def model(self, job: str, *arguments: object) -> Samples:
        return self.python(job, *arguments, script="torch_model.py")

    def python(self, job: str, *arguments: object, script: str = "python_loops.py") -> Samples:
        python = Path(os.environ.get("FRAMEWORKS_PYTHON", ROOT / ".deps/frameworks/bin/python"))
        return self.run(python.absolute(), ROOT / "bench" / script, job, *arguments)


def describe(values: list[float], unit: str) -> str:
    """The median, and the range if there is one."""
    middle, scale = statistics.median(values), 1.0
    if unit == "s":
        units = [(1.0, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")]
        scale, unit = next((u for u in units if abs(middle) >= u[0]), units[-1])

    def number(value: float) -> str:
        return f"{value / scale:.0f}" if abs(value / scale) >= 100 else f"{value / scale:.3g}"

    spread = f" ({number(min(values))} to {number(max(values))})" if len(values) > 1 else ""
    return f"{number(middle)} {unit}".strip() + spread


def row(
    work: str, ours: list[float], beside: str, theirs: list[float], most: float = 0, unit: str = "s"
) -> None:
    """`most` is the target for the ratio of the medians, or 0 for none."""
    ratio = statistics.median(ours) / statistics.median(theirs)
    target = f"{most:.3g}, {'met' if ratio <= most else '**missed**'}" if most else ""
    cells = [work, describe(ours, unit), f"{beside}: {describe(theirs, unit)}", f"{ratio:.3g}"]
    print("|", " | ".join([*cells, target]), "|", flush=True)


def steps(bench: Bench) -> None:
    for threads, label, is_target in [("inline", "caller's", 1), ("pool", "default", 0)]:
        peer, ours = bench.peer("steps", threads), bench.session("steps", threads)
        work = f"Trivial TensorFlow step, {label} threads"
        row(work, ours["step"], "MonitoredTrainingSession", peer["step"], is_target / 30)
        row(work, ours["step"], "bare TF_SessionRun", ours["bare"], is_target * 1.3)
    quiet, logged = bench.loop("steps", 10**9), bench.loop("steps", 1)
    row("Loop step, nothing due", quiet["step"], "clock_gettime", quiet["clock"], 3)
    row("Loop step, loss logged", logged["step"], "clock_gettime", logged["clock"])
    row("Memory after 10M steps", logged["late_mib"], "after 2M", logged["early_mib"], 1.05, "MiB")

    ours = defaultdict(list)
    for _ in range(5):
        bench.loop("scalars", 10**6, ours)
    row("One scalar", ours["scalar"], "FileWriter", bench.peer("scalars", 20000)["scalar"], 1 / 40)


def stall_rows(work: str, ours: Samples, most: float) -> None:
    """The stall, its two parts, and what a bare write costs a step."""
    row(work, ours["stall"], "one copy", ours["copy"], most)
    row("Of that, the wait", ours["held"], "one copy", ours["copy"])
    rest = [stall - held for stall, held in zip(ours["stall"], ours["held"], strict=True)]
    row("Of that, the next step", rest, "beside a bare write", ours["beside_write"])


def saves(bench: Bench) -> None:
    peer = bench.peer("saves", 1024)
    for name, program, state, restore_limit in [
        ("loop", bench.loop, "1024", 0.5),
        ("TensorFlow", bench.session, "../model-1024", 1.1),
    ]:
        ours, work = program("restores", state), f"Restore of 1 GiB, {name}"
        row(work, ours["restore"], "Checkpoint.read", peer["restore"], restore_limit)
        if "first_restore" in ours:
            first = ours["first_restore"]
            row(f"{work}, a session's first", first, "a later Checkpoint.read", peer["restore"])
        ours, work = program("saves", state), f"Stall for 1 GiB, {name}"
        stall_rows(work, ours, 1.1)
        row(work, ours["stall"], "TensorFlow blocking", peer["blocking"])
        row(work, ours["stall"], "TensorFlow asynchronous", peer["asynchronous"])
        row(f"{work}, first after a resume", ours["first_stall"], "one copy", ours["copy"], 2)
        row(f"Until durable, {name}", ours["durable"], "write and fsync", ours["write"], 1.1)
        row(f"Memory beyond one copy, {name}", ours["extra_mib"], "allowed", [32], 1, "MiB")

        ours, work = defaultdict(list), f"{work}, initial state"
        for _ in range(5):
            program("initial_save", state, bench.loop("fresh_copy", 1024, ours))
        row(work, ours["stall"], "one copy", ours["copy"], 2)
        row(work, ours["stall"], "one copy to fresh pages", ours["fresh_copy"])


def first_save(bench: Bench) -> None:
    """Times the initial save of a state small enough to be copied before the first step."""
    bench.peer("export_weights", 256)
    for name, program, state in [
        ("loop", bench.loop, "256"),
        ("TensorFlow", bench.session, "../model-256"),
    ]:
        ours, work = (
            defaultdict[str, list[float]](list),
            f"Stall for 256 MiB, {name}, initial state",
        )
        for _ in range(9):
            program("initial_save", state, bench.loop("fresh_copy", 256, ours))
        row(work, ours["stall"], "one copy", ours["copy"], 2)
        row(work, ours["stall"], "one copy to fresh pages", ours["fresh_copy"])


def one_buffer(bench: Bench) -> None:
    one, many = (defaultdict[str, list[float]](list) for _ in range(2))
    for job in ("restores", "restores", "saves"):
        bench.loop(f"{job}_of_one", 1024, one)
        bench.loop(job, 1024, many)
    for name, work in [("restore", "Restore"), ("durable", "Save"), ("stall", "Stall")]:
        row(f"{work}, 1 GiB in one buffer", one[name], "in 64", many[name], 1.1)


def marks(bench: Bench) -> None:
    for name, job in [("batches", "marked_batch_saves"), ("streaming", "marked_saves")]:
        stall_rows(f"Stall for 1 GiB with marks, {name}", bench.loop(job, 1024), 0.1)


def frozen(bench: Bench) -> None:
    ours, plain = bench.loop("tuning_saves", "frozen"), bench.loop("tuning_saves", "plain")
    work, beside = "1 GiB with 95% frozen", "none frozen"
    row(f"Written for {work}", ours["written_mib"], beside, plain["written_mib"], 0.06, "MiB")
    row(f"Stall for {work}", ours["stall"], beside, plain["stall"], 0.1)
    row("Of that, the wait", ours["held"], beside, plain["held"])


def ranks(bench: Bench) -> None:
    ours = bench.ranks(2, "steps", 10)
    row("Between two steps, 2 ranks", ours["between"], "the step", ours["step"], 0.01)
    one = bench.ranks(1, "saves", 64)["written_mib"]
    for count in (2, 8):
        written = bench.ranks(count, "saves", 64)["written_mib"]
        row(f"Written for 128 MiB by {count} ranks", written, "by one", one, 1.01, "MiB")


def python(bench: Bench) -> None:
    row("Python step, loss logged", bench.python("steps")["step"], "allowed", [5e-6], 1)
    for job, name, saver, loader in [
        ("pytorch", "PyTorch", "async_save", "dcp.load"),
        ("orbax", "JAX", "Orbax", "Orbax"),
    ]:
        for tensors in (64, 2000):
            both, work = bench.python(job, tensors), f"1 GiB in {tensors} tensors, {name}"
            row(f"Stall for {work}", both["stall"], saver, both["peer_stall"], 0.5)
            row(f"Restore of {work}", both["restore"], loader, both["peer_restore"], 0.6)

    both, work = bench.python("unverified"), "Verified restore of 1 GiB, PyTorch"
    row(work, both["restore"], "safetensors, unverified", both["peer_restore"], 1)
    row(work, both["restore"], "a bare read on all cores", both["read"])


def overlap(bench: Bench) -> None:
    both, work = bench.model("stalls", "cpu"), "Stall for a transformer's 0.5 GiB"
    row(work, both["stall"], "async_save", both["peer_stall"], 0.5)
    row(f"{work}, with overlap", both["overlap_stall"], "async_save", both["peer_stall"], 0.2)
    row("Of that, the wait", both["overlap_held"], "async_save", both["peer_stall"])
    ours = bench.model("default_interval", "cpu")
    row("Its step at the default interval", ours["step"], "between saves", ours["calm"], 1.01)


def kills(bench: Bench) -> None:
    for size, label in [("small", "16 MiB"), ("large", "0.5 GiB")]:
        both, work = bench.model("kills", "cpu", size), f"Steps lost to a kill a minute, {label}"
        for name, way in [("default", "default interval"), ("best", "best interval")]:
            row(f"{work}, {way}", both[name], "allowed", [5], 1, "%")
            row(f"{work}, {way}", both[name], "async_save at its best", both["peer"], unit="%")


def gpu(bench: Bench) -> None:
    both, work = bench.model("stalls", "cuda"), "Stall for a transformer's 0.5 GiB on a GPU"
    row(work, both["stall"], "a pinned copy", both["copy"], 1.1)
    row(f"{work}, with overlap", both["overlap_stall"], "a step", both["step"], 0.01)
    row(work, both["stall"], "async_save", both["peer_stall"], 0.5)


def whole_run(bench: Bench) -> None:
    bench.peer("export_weights", 256)
    for name, program, job, most in [
        ("batches", bench.loop, "whole_batch_run", 1.02),
        ("streaming", bench.loop, "whole_run", 1.02),
        ("TensorFlow", bench.session, "whole_run", 1.04),
    ]:
        ours: Samples = defaultdict(list)
        for _ in range(5):
            program(job, 5, ours)
        work = f"Step, saving 256 MiB every 5 s, {name}"
        row(work, ours["step"], "between saves", ours["undisturbed"], most)


def keras(bench: Bench) -> None:
    options = ["--logdir=run", "--epochs=3", "--eval-steps=1000000"]
    for flag, part in [("--data", "train"), ("--eval-data", "t10k")]:
        images, labels = f"{part}-images-idx3-ubyte.gz", f"{part}-labels-idx1-ubyte.gz"
        options += [flag, f"x={FASHION}/{images}", f"y={FASHION}/{labels}"]
    ours, plain, fused = (defaultdict[str, list[float]](list) for _ in range(3))
    for seed in range(5):
        bench.peer("export_perceptron", seed)
        command = [bench.build / "steward", "train", f"../perceptron-{seed}", f"--seed={seed}"]
        bench.run(*command, *options, into=ours)
        bench.peer("fit", seed, 1, into=plain)
        bench.peer("fit", seed, 50, into=fused)
    work = "Three epochs of a perceptron, whole process"
    row(work, ours["process"], "Keras.fit", plain["process"], 0.5)
    row(work, ours["process"], "with steps_per_execution=50", fused["process"], 1)
    row("Its test accuracy", ours["accuracy"], "Keras.fit", plain["accuracy"], unit="")


def growth(bench: Bench) -> None:
    for work, job, size, rounds in [
        ("Save and restore 10 GiB", "much_state", 10240, 3),
        ("Save and restore 100,000 tensors", "many_tensors", 100000, 9),
        ("A million steps with 100 hooks", "many_hooks", 100, 3),
        ("Resume and save 20 times among 1,000 checkpoints", "many_checkpoints", 1000, 1),
        ("Write and read a million events", "scalars", 10**6, 9),
    ]:
        large: Samples = defaultdict(list)
        small: Samples = defaultdict(list)
        for _ in range(rounds):
            bench.loop(job, size // 10, small)
            bench.loop(job, size, large)
        row(work, large["secs"], "a tenth", small["secs"], 10)
        row(f"{work}: memory", large["mib"], "a tenth", small["mib"], 10, "MiB")


def fill(bench: Bench) -> None:
    for job, work, most in [
        ("permanent_fill", "`keep` 0", 11),
        ("listed_fill", "`keep` 1,000", 11),
        ("plain_fill", "a bare program", 0),
    ]:
        large: Samples = defaultdict(list)
        small: Samples = defaultdict(list)
        for _ in range(5):
            bench.loop(job, 100, small)
            bench.loop(job, 1000, large)
        row(f"Save 1,000 checkpoints, {work}", large["secs"], "a tenth", small["secs"], most)


def storage(bench: Bench) -> None:
    def stored(job: str, *arguments: object) -> Samples:
        return bench.run(sys.executable, ROOT / "bench/storage.py", bench.build, job, *arguments)

    for mib, size, rclone, name in [
        (512, "512 MiB", "debian", "Debian's rclone"),
        (512, "512 MiB", "current", "a current rclone"),
        (1024, "1 GiB", "current", "a current rclone"),
    ]:
        both, work = stored("transfers", rclone, mib), f"{size}, {name}"
        row(f"From commit to store, {work}", both["upload"], "rclone copy", both["bare_up"], 1.2)
        row(f"Resume on an empty disk, {work}", both["resume"], "rclone copy", both["bare_down"])
        row(f"Stall with a URL, {work}", both["stall"], "a local run", both["local_stall"], 1.1)
    both = stored("starts", "current")
    for name, work in [("new", "Start of a new run"), ("resume", "Resume of a tiny run")]:
        row(f"{work}, with a URL", both[name], "one call of rclone", both["call"])


def main() -> None:
    order = [steps, saves, first_save, one_buffer, marks, frozen, ranks, python, overlap, kills]
    order += [storage, whole_run, keras, growth, fill]
    groups = {group.__name__: group for group in [*order, gpu]}
    build, wanted = Path(sys.argv[1]).resolve(), sys.argv[2:] or list(groups)[:-1]
    if unknown := set(wanted) - set(groups):
        sys.exit(f"no group {unknown.pop()}; there are {', '.join(groups)}")
    print("| Work | Steward | Beside | Ratio | Target, at most |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory(dir=build) as scratch:
        for name in wanted:
            groups[name](Bench(build, Path(scratch)))


if __name__ == "__main__":
    main()
