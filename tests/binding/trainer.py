"""Softmax regression with dropout and momentum. Usage: trainer.py LOGDIR|plain [forgetful]"""

import hashlib
import itertools
import random
import sys

import numpy as np

STEPS = 6000
np.random.seed(0)
random.seed(0)
rng = np.random.default_rng(0)
x = rng.normal(size=(500, 20))
y = np.eye(4)[x[:, :4].argmax(1)]
w, state = np.zeros((20, 4)), {"velocity": np.zeros((20, 4)), "losses": []}


class Loader:
    def __iter__(self):
        return iter(np.array_split(np.random.permutation(len(x)), 17))


def train(step, rows):
    inputs = x[rows] * (rng.random(x[rows].shape) > 0.1)
    odds = np.exp(inputs @ w)
    error = odds / odds.sum(1, keepdims=True) - y[rows]
    state["velocity"] = 0.9 * state["velocity"] + inputs.T @ error / len(rows)
    w[:] -= random.uniform(0, 0.01) * state["velocity"]
    state["losses"] = [*state["losses"][-9:], (step, (error**2).mean())]
    return state["losses"][-1][1]


if sys.argv[1] == "plain":
    epochs = itertools.chain.from_iterable(itertools.repeat(Loader()))
    for step in range(STEPS):
        train(step, next(epochs))
else:
    import steward

    with steward.Loop(sys.argv[1], last_step=STEPS, save_steps=50, progress_secs=0) as loop:
        loop.track(w=w, rng=rng, **({} if "forgetful" in sys.argv else {"state": state}))
        batches = loop.batches(Loader())
        for step in loop:
            loop.loss(train(step, next(batches)))
print(hashlib.sha256(w.tobytes() + repr(state["losses"]).encode()).hexdigest())
