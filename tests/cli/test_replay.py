"""After a kill, the command compares the steps that it runs again."""

import re
import shutil
import signal
from pathlib import Path

from cli.keras_models import dense, export, stack, train
from keras import layers, optimizers


def test_a_resume_is_found_exact_and_an_accepted_change_is_not_compared(here):
    for name, rate in (("first", 0.01), ("faster", 0.5)):
        export(name, stack(dense(), layers.Dropout(0.5), optimizer=optimizers.Adam(rate)))
    flags = ["--data", "x=x.npy", "y=y.npy", "--no-shuffle", "--batch-size", 16]
    process = here.start(
        "train", "first", "--logdir", "run", "--steps", 10**9, "--save-steps", 10**9, *flags
    )
    here.wait_for(process, Path("run/checkpoint").exists)
    here.wait_for(process, lambda: here.inspect("run").get("curve"))
    here.wait_for(process, lambda: len(here.curve("run", "loss")) >= 10)
    process.kill()
    here.finish(process, -signal.SIGKILL)
    shutil.copytree("run", "copy")

    steps = min(len(here.curve("run", "loss")), 100)
    said = re.findall(r"the resume .*", train(here, "first", "run", 200))
    compared = f"{steps} logged steps, up to {steps} past the checkpoint"
    assert said == [f"the resume is exact: the loss is identical at {compared}"]

    refusal = train(here, "faster", "copy", 200, status=1)
    log = train(here, "faster", "copy", 200, *re.search(r"--accept-model \w+", refusal)[0].split())
    assert "going on with a changed model" in log and "the resume " not in log
