"""A transformer under AdamW, saved by Steward and by PyTorch's async_save.

Usage: torch_model.py JOB DEVICE [SIZE]; run.py calls this. It prints lines of "name value".
"""

import itertools
import math
import re
import shutil
import statistics
import sys
import threading
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import steward
import torch
import torch.distributed.checkpoint as dcp
from python_loops import ROUNDS, await_checkpoint, seconds

SIZES = {"small": (192, 3), "large": (704, 8)}  # width and layers, for 16 MiB and over 0.5 GiB
MEAN_LIFE = 60.0


class Trainer:
    """On the CPU it leaves a core to the writer, and takes few tokens, so that steps are short."""

    def __init__(self, device: str, size: str = "large") -> None:
        torch.set_num_threads(1)
        width, layers = SIZES[size]
        layer = torch.nn.TransformerEncoderLayer(width, 8, 4 * width, batch_first=True)
        self.model = torch.nn.TransformerEncoder(layer, layers).to(device)
        self.optimizer = torch.optim.AdamW(self.model.parameters(), 1e-5, fused=True)
        self.batch = torch.randn(1 if device == "cpu" else 1024, 32, width, device=device)
        self.step()

    def step(self) -> None:
        self.optimizer.zero_grad(set_to_none=False)
        self.model(self.batch).sub(self.batch).square().mean().backward()
        self.optimizer.step()
        if self.batch.is_cuda:
            torch.cuda.current_stream().synchronize()

    def usual(self) -> float:
        return statistics.median(seconds(self.step) for _ in range(3))

    def track(self, loop: steward.Loop) -> None:
        loop.track(model=self.model, optimizer=self.optimizer)

    def save_by_peer(self, number: int) -> Any:
        state = {"model": self.model.state_dict(), "optimizer": self.optimizer.state_dict()}
        shutil.rmtree(f"peer-{number - 2}", ignore_errors=True)
        return dcp.async_save(state, checkpoint_id=f"peer-{number}")


# ---- Stalls: the call that saves, and what the next step takes beyond its usual time ----


def time_stalls(trainer: Trainer, overlap: bool) -> None:
    prefix = "overlap_" if overlap else ""
    shutil.rmtree("run", ignore_errors=True)
    with steward.Loop("run", save_secs=1e9, keep=1, overlap=overlap) as loop:
        trainer.track(loop)
        next(loop)
        for attempt in range(2 * ROUNDS):
            next(loop)
            calm = trainer.usual()
            loop.save()
            held = seconds(lambda: next(loop))
            stall = held + seconds(trainer.step) - calm
            if attempt:
                print(f"{prefix}stall {stall}\n{prefix}held {held}\nstep {calm}")
            await_checkpoint(loop.step)
        loop.stop()


def stalls(device: str) -> None:
    trainer = Trainer(device)
    time_stalls(trainer, overlap=False)
    time_stalls(trainer, overlap=True)
    for attempt in range(2 * ROUNDS):
        shutil.rmtree(f"peer-{attempt - 1}", ignore_errors=True)
        calm, start = trainer.usual(), time.perf_counter()
        future = trainer.save_by_peer(attempt)
        trainer.step()
        if attempt:
            print("peer_stall", time.perf_counter() - start - calm)
        future.result()

    count = 3 * sum(parameter.numel() for parameter in trainer.model.parameters())
    source, host = torch.ones(count, device=device), torch.ones(count, pin_memory=device != "cpu")
    for _ in range(ROUNDS):
        print("copy", seconds(lambda: host.copy_(source)))


# ---- Whole runs ----


class Trace:
    """When each step has ended, and when each checkpoint has become one to resume from."""

    def __init__(self) -> None:
        self.ends = [time.perf_counter()]
        self.commits: list[tuple[float, int]] = []  # with the steps that it has

    def note_step(self) -> None:
        self.ends.append(time.perf_counter())

    def note_commit(self, steps: int) -> None:
        self.commits.append((time.perf_counter(), steps))

    def step_times(self) -> tuple[float, float]:
        """The mean over whole intervals, and that of the steps that no save was near."""
        times = [end - start for start, end in itertools.pairwise(self.ends)]
        spans = [(self.ends[steps], at + 0.2) for at, steps in self.commits]
        whole = range(self.commits[0][1], self.commits[-1][1])
        calm = [i for i in whole if not any(a <= self.ends[i] <= b for a, b in spans)]
        return statistics.mean(times[i] for i in whole), statistics.mean(
            [times[i] for i in calm] or [math.nan]
        )

    def percent_lost(self, calm: float) -> float:
        """If a kill is as likely at any moment, it loses the mean age of the newest checkpoint."""
        area = sum(
            (until - at) * ((until + at) / 2 - self.ends[steps])
            for (at, steps), (until, _) in itertools.pairwise(self.commits)
        )
        age = area / (self.commits[-1][0] - self.commits[0][0])
        speed = min(1, calm / self.step_times()[0])
        return 100 * (1 - speed * (1 - age / MEAN_LIFE))


def watch_commits(trace: Trace, first_step: int, is_over: threading.Event) -> None:
    while not is_over.wait(0.02):
        found = re.search(r"ckpt-(\d+)", Path("run/checkpoint").read_text())
        steps = int(found[1]) - first_step if found else 0
        if steps > (trace.commits[-1][1] if trace.commits else 0):
            trace.note_commit(steps)


def trace_steward(trainer: Trainer, saves: int, **options: Any) -> Trace:
    """Ends without a last save, so the next launch treats the run as killed."""
    is_over = threading.Event()
    try:
        with steward.Loop("run", overlap=True, **options) as loop:
            trainer.track(loop)
            first_step, trace = next(loop), Trace()
            threading.Thread(target=watch_commits, args=(trace, first_step, is_over)).start()
            while len(trace.commits) < saves:
                trainer.step()
                trace.note_step()
                next(loop)
            raise InterruptedError
    except InterruptedError:
        return trace
    finally:
        is_over.set()


def trace_peer(trainer: Trainer, saves: int, interval: float) -> Trace:
    trace, future = Trace(), None
    for number in range(saves):
        due = time.perf_counter() + interval
        while time.perf_counter() < due or (future and not future.done()):
            trainer.step()
            trace.note_step()
        future, steps = trainer.save_by_peer(number), len(trace.ends) - 1
        future.add_done_callback(lambda _, steps=steps: trace.note_commit(steps))
    while len(trace.commits) < saves:
        trainer.step()
        trace.note_step()
    return trace


def default_interval(device: str) -> None:
    step, calm = trace_steward(Trainer(device), 2).step_times()
    print(f"step {step}\ncalm {calm}")


def kills(device: str, size: str) -> None:
    trainer = Trainer(device, size)

    def lost(make_trace: Callable[..., Trace], *arguments: Any, **options: Any) -> float:
        trace = make_trace(trainer, 5, *arguments, **options)
        calm = trace.step_times()[1]
        return trace.percent_lost(trainer.usual() if math.isnan(calm) else calm)

    intervals = (0.5, 1, 2) if size == "small" else (2, 4)
    print("best", min(lost(trace_steward, save_secs=secs) for secs in intervals))
    print("default", lost(trace_steward))
    print("peer", min(lost(trace_peer, secs) for secs in intervals))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    jobs: list[Callable[..., None]] = [stalls, default_interval, kills]
    {job.__name__: job for job in jobs}[sys.argv[1]](*sys.argv[2:])
