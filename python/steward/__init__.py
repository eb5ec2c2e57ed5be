"""Keeps a PyTorch, JAX or NumPy training loop alive.

    with steward.Loop("runs/a", last_step=10_000) as loop:
        loop.track(model=model, optimizer=optimizer)
        batches = loop.batches(loader)
        for step in loop:
            x, y = next(batches)
            ...
            loop.loss(loss)

Kill it at any moment, run it again, and it ends as if it had never been interrupted.
"""

from ._batches import Batches
from ._core import Error
from ._load import State, load
from ._loop import Loop, Preempted, preempt
from ._options import WarmStart

__all__ = ["Batches", "Error", "Loop", "Preempted", "State", "WarmStart", "load", "preempt"]
