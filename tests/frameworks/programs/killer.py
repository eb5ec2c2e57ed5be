"""killer.py KILLS STEPS PROGRAM...: launches a program again and again, and kills each launch.

The launches are forks of this process, which has done the program's imports. A kill comes from
outside, a random time after a random step has begun. Prints a line for each.
"""

import os
import random
import runpy
import signal
import sys
import time

import steward
from common import say

SLACK = 4  # steps, after which a launch waits for a kill that is late


def launch(target, pipe):
    class Watched(steward.Loop):
        first = None

        def __next__(self):
            step = super().__next__()
            self.first = step if self.first is None else self.first
            os.write(pipe, b"%d\n" % step)
            while step >= max(target, self.first + 2) + SLACK:
                signal.pause()
            return step

    steward.Loop = Watched
    runpy.run_path(sys.argv[0], run_name="__main__")
    sys.exit("the program has ended before its kill")


def kill(pid, steps, target, delay):
    """`delay` is in steps. The first step is slow, so it cannot say how long one takes."""
    first, began = int(next(steps)), time.monotonic()
    for step in map(int, steps):
        before, began = began, time.monotonic()
        if step >= max(target, first + 2):
            break
    time.sleep(delay * (began - before))  # only to vary the moment
    os.kill(pid, signal.SIGKILL)
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == -signal.SIGKILL
    os.set_blocking(steps.fileno(), False)  # orphaned workers keep the pipe open
    last = int([step, *(steps.read() or b"").split()][-1])
    say(f"killed a launch that went from step {first} to {last}")


def main():
    kills, last_step = map(int, sys.argv[1:3])
    del sys.argv[:3]
    runpy.run_path(sys.argv[0])
    if "torch" in sys.modules:
        import torch._dynamo  # noqa: F401, which the first optimizer would take a second to import
    rng = random.Random(os.path.basename(sys.argv[0]))
    share = last_step // kills
    assert share > 2 * (SLACK + 2)
    for index in range(kills):
        target, delay = index * share + rng.randrange(SLACK, share - SLACK), rng.uniform(0, 3)
        reader, writer = os.pipe()
        if not (pid := os.fork()):
            launch(target, writer)
        os.close(writer)
        with open(reader, "rb") as steps:
            kill(pid, steps, target, delay)


main()
