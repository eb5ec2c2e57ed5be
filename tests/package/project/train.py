"""Fits a line with nothing but Python: train.py LOGDIR [STEP TO GET SIGTERM IN]"""

import array
import random
import signal
import sys

import steward

random.seed(0)
weights, state = array.array("d", [0, 0]), {"rate": 0.2}

with steward.Loop(sys.argv[1], last_step=200, save_steps=50) as loop:
    loop.track(weights=weights, state=state)
    for step in loop:
        x = random.gauss(0, 1)
        error = weights[0] * x + weights[1] - (3 * x + 1)
        weights[0] -= state["rate"] * error * x
        weights[1] -= state["rate"] * error
        state["rate"] *= 0.99
        loop.loss(error**2)
        if sys.argv[2:] == [str(step)]:
            signal.raise_signal(signal.SIGTERM)

print(*weights)
