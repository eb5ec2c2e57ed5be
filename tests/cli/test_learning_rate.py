"""Lowering the learning rate, and what a run shows as it goes and ends."""

import re
import signal
from pathlib import Path

import keras
import numpy as np
import pytest
from cli.keras_models import X, Y, assert_close, dense, export, stack, train, weights
from cli.runs import printed

EVALUATED = ["--eval-data", "x=x.npy", "y=other.npy"]


def test_a_plateau_lowers_the_rate_as_keras_does_also_across_resumes(here):
    model = export("model", stack(dense(), optimizer=keras.optimizers.SGD(0.5)))
    np.save("other", -Y)
    flags = [*EVALUATED, "--lr-patience", 2, "--lr-factor", 0.5, "--min-lr", 0.1]
    train(here, "model", "whole", 36, *flags)
    for step in (4, 9, 17, 36):
        train(here, "model", "cut", step, *flags)
    here("diff", "whole", "cut")

    callback = keras.callbacks.ReduceLROnPlateau(factor=0.5, patience=2, min_lr=0.1)
    options = {"batch_size": 16, "epochs": 12, "shuffle": False, "verbose": 0}
    history = model.fit(X, Y, validation_data=(X, -Y), callbacks=[callback], **options).history
    assert_close(weights(model, "whole"), model.get_weights())
    rates = [rate for _, rate in here.curve("whole", "learning_rate")]
    assert rates[:-1] == history["learning_rate"][1:] and len(set(rates)) == 4


def test_a_schedule_cannot_be_lowered(here):
    schedule = keras.optimizers.schedules.CosineDecay(0.1, 10)
    export("model", stack(dense(), optimizer=keras.optimizers.SGD(schedule)))
    log = train(here, "model", "run", 3, "--eval-split", 0.2, "--lr-patience", 1, status=1)
    assert "a fixed rate in place of a schedule" in log


class Fragile(keras.Model):
    """Adds up its rates. At some steps it fails unless the rate is low enough."""

    def __init__(self, rate=1.0):
        super().__init__()
        self.total = self.add_weight(shape=(), initializer="zeros")
        self.compile(keras.optimizers.SGD(rate))

    def train_step(self, data):
        ops, optimizer = keras.ops, self.optimizer
        optimizer.apply([ops.array(-1.0)], [self.total])
        step = optimizer.iterations
        limit = ops.where(step == 731, 0.3, ops.where(step == 1800, 0.2, 1.0))
        return {"loss": ops.where(optimizer.learning_rate > limit, np.nan, self.total)}


def test_the_rate_after_a_rollback_does_not_depend_on_saves_or_kills(here):
    model = export("model", Fragile())
    flags = ["--rollbacks", 3, "--rollback-lr-factor", 0.5]
    log = train(here, "model", "rare", 2000, *flags, "--save-steps", 500)
    assert re.findall(r"to (\S+) after step (\d+)", log)[-1] == ("0.125", "1699")
    assert weights(model, "rare") == [630 + (1699 - 630) / 4 + (2000 - 1699) / 8]

    flags += ["--save-steps", 7, "--keep", 1]
    train(here, "model", "often", 700, *flags)
    for number in (1, 2):
        command = ["train", "model", "--logdir", "often", "--data", "x=x.npy", "y=y.npy"]
        process = here.start(*command, "--no-shuffle", "--batch-size", 16, "--steps", 2000, *flags)
        here.wait_for(process, Path(f"often/abandoned-{number}").exists)
        process.kill()
        here.finish(process, -signal.SIGKILL)
    log = train(here, "model", "often", 2000, *flags)
    here("diff", "rare", "often")
    assert here.curve("often", "loss") == here.curve("rare", "loss")
    assert len(here.steps("often")) <= 4 and "no checkpoint is as old" not in log


@pytest.mark.parametrize("interval", [7, 500])
def test_a_rollback_stops_at_an_accepted_change(here, interval):
    flags = ["--rollbacks", 3, "--rollback-lr-factor", 0.25, "--save-steps", interval, "--keep", 1]
    export("slow", Fragile(0.125))
    train(here, "slow", "run", 690, *flags)
    model = export("fast", Fragile())
    accepted = re.search(r"--accept-model \w+", train(here, "fast", "run", 800, status=1))[0]
    train(here, "fast", "run", 800, *flags, *accepted.split())
    assert weights(model, "run") == [690 / 8 + 110 / 4]


def test_progress_has_the_epoch_and_the_metrics_and_an_early_stop_prints_the_best(here):
    export("model", stack(dense(), metrics=["mae"]))
    np.save("other", -Y)
    flags = ["--data", "x=x.npy", "y=y.npy", *EVALUATED, "--epochs", 50, "--patience", 3]
    done = here("train", "model", "--logdir", "run", *flags)
    shown = re.search(r"step 8/100  epoch 4/50  loss \S+  mae (\S+) ", done.stderr)
    latest = [value for _, value in here.curve("run", "mae")[-5:]]
    assert float(shown[1]) == pytest.approx(np.mean(latest), rel=1e-3)
    step, best = min(here.curve("run", "eval/loss"), key=lambda point: point[1])
    result = printed(done)
    assert (result["best step"], result["best loss"]) == (step, pytest.approx(best))
    assert printed(here("train", "model", "--logdir", "run", *flags)) == result
