"""Short runs of the Python package, in the test's own process."""

import steward


def run(logdir, last_step, step=lambda: None, options=(), /, **tracked):
    """Returns the steps that this launch took."""
    taken = []
    with steward.Loop(logdir, last_step=last_step, progress_secs=0, **dict(options)) as loop:
        loop.track(**tracked)
        for number in loop:
            taken.append(number)
            step()
    return taken


def through_a_checkpoint(logdir, value, first=None):
    """What a resume makes of `value`, which a step has put in the place of `first`."""
    state = {"value": first}
    run(logdir, 1, lambda: state.update(value=value), state=state)
    resumed = {"value": first}
    assert run(logdir, 1, state=resumed) == []
    return resumed["value"]
