"""The package `steward`, and PyTorch's and Orbax's savers, on the same work.

Usage: python_loops.py JOB ARGUMENT...; run.py calls this. It prints lines of "name value". A stall
is the save call, and what the next update takes beyond its usual time.
"""

import os
import shutil
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import steward

ROUNDS = 7
FLOATS = 2**28  # 1 GiB
Action = Callable[[], object]


def seconds(call: Action) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def usual(update: Action) -> float:
    return statistics.median(seconds(update) for _ in range(3))


def steps() -> None:
    count = 200_000
    for attempt in range(ROUNDS):
        with steward.Loop(f"run-{attempt}", last_step=count) as loop:
            loop.track(state=[0])
            next(loop)
            start = time.perf_counter()
            for step in loop:
                loop.loss(0.5)
                if step == count - 1:
                    print("step", (time.perf_counter() - start) / count)


def await_checkpoint(step: int) -> None:
    """A save is over when its staging directory is gone, after the old checkpoint is deleted."""
    run = Path("run")
    while f'ckpt-{step}"' not in (run / "checkpoint").read_text() or any(run.glob(".*staging*")):
        time.sleep(0.05)


def time_steward(state: dict[str, Any], update: Action) -> None:
    """The first save maps the memory of the copy, and is left out as the peers' first is."""
    with steward.Loop("run", save_secs=1e9, snapshot_limit=0, last_step=0) as loop:
        loop.track(state=state)
        list(loop)
    with steward.Loop("run", save_secs=1e9, keep=1) as loop:
        loop.track(state=state)
        next(loop)
        for attempt in range(ROUNDS + 1):
            next(loop)
            calm = usual(update)
            loop.save()
            stall = seconds(lambda: next(loop)) + seconds(update) - calm
            if attempt:
                print("stall", stall)
            await_checkpoint(loop.step)
        loop.stop()
    for attempt in range(ROUNDS + 1):
        with steward.Loop("run", save_secs=1e9) as loop:
            loop.track(state=state)
            taken = seconds(lambda: list(loop))
        if attempt:
            print("restore", taken)


def time_peer(save: Callable[[int], Action], restore: Action, update: Action) -> None:
    """`save` returns a function that waits for the save to end."""
    for attempt in range(ROUNDS + 1):
        calm, start = usual(update), time.perf_counter()
        wait = save(attempt)
        update()
        if attempt:
            print("peer_stall", time.perf_counter() - start - calm)
        wait()
    restore()
    for _ in range(ROUNDS):
        print("peer_restore", seconds(restore))


def pytorch(tensors: str) -> None:
    import torch
    import torch.distributed.checkpoint as dcp

    torch.set_num_threads(1)
    state = {f"w{i}": torch.rand(FLOATS // int(tensors)) for i in range(int(tensors))}

    def update() -> None:
        for tensor in state.values():
            tensor.add_(1)

    def save(attempt: int) -> Any:
        future = dcp.async_save(state, checkpoint_id=f"peer-{attempt}")

        def wait() -> None:
            future.result()
            shutil.rmtree(f"peer-{attempt - 1}", ignore_errors=True)

        return wait

    time_steward(state, update)
    time_peer(save, lambda: dcp.load(state, checkpoint_id=f"peer-{ROUNDS}"), update)


def unverified() -> None:
    """Each side fills tensors that exist already, from the page cache."""
    import torch
    from safetensors.torch import load_file, save_file

    state = {f"w{i}": torch.rand(FLOATS // 64) for i in range(64)}
    save_file(state, "peer.safetensors")

    def restore() -> float:
        with steward.Loop("run", last_step=0) as loop:
            loop.track(state=state)
            return seconds(lambda: list(loop))

    def peer_restore() -> None:
        for name, stored in load_file("peer.safetensors").items():
            state[name].copy_(stored)

    def read(index: int) -> None:
        view = state[f"w{index}"].numpy()
        os.preadv(file.fileno(), [view], index * view.nbytes)

    restore(), restore()
    os.sync()
    with open("peer.safetensors", "rb") as file, ThreadPoolExecutor(os.cpu_count()) as pool:
        for _ in range(2 * ROUNDS):
            print("restore", restore())
            print("peer_restore", seconds(peer_restore))
            print("read", seconds(lambda: list(pool.map(read, range(64)))))


def orbax(tensors: str) -> None:
    import jax
    import numpy as np
    import orbax.checkpoint as ocp

    rng, size = np.random.default_rng(0), FLOATS // int(tensors)
    state = {f"w{i}": jax.numpy.array(rng.random(size, np.float32)) for i in range(int(tensors))}
    add_one = jax.jit(lambda tree: jax.tree.map(lambda leaf: leaf + 1, tree), donate_argnums=0)

    def update() -> None:
        state.update(jax.block_until_ready(add_one(state)))

    def save(attempt: int) -> Any:
        manager.save(attempt, args=ocp.args.StandardSave(state))
        return manager.wait_until_finished

    time_steward(state, update)
    options = ocp.CheckpointManagerOptions(max_to_keep=1)
    with ocp.CheckpointManager(Path("peer").resolve(), options=options) as manager:
        time_peer(
            save, lambda: manager.restore(ROUNDS, args=ocp.args.StandardRestore(state)), update
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    jobs: dict[str, Callable[..., None]] = {"steps": steps, "pytorch": pytorch, "orbax": orbax}
    jobs["unverified"] = unverified
    jobs[sys.argv[1]](*sys.argv[2:])
