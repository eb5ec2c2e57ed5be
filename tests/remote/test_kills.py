"""Each kill takes the disk with it, and the run still ends as if nothing had happened."""

import glob
import itertools
import os
import random
import signal
import time
from collections import Counter
from pathlib import Path

import pytest
from cluster.tasks import wait_for
from frameworks.launches import IS_SOAK
from mpi.jobs import OPEN_MPI
from remote.runs import tensorboard_reads, train_cnn
from remote.server import RCLONES
from support.mpi import setting

HERE = Path(__file__).resolve().parent
PYTHON = HERE.parents[1] / os.environ.get("FRAMEWORKS_PYTHON", ".deps/frameworks/bin/python")
FEW = 10 if IS_SOAK else 2
STRIDE = 40

# In this order, even two kills make a resume and interrupt it.
MOMENTS = ["uploaded", "upload", "download", "final wait", "start", "steps", "upload"]


def moment_has_come(run, launch, moment, last_step, chance):
    calls = chance.randint(1, 7)

    def uploads():
        return list(itertools.dropwhile(lambda call: "--copy-links" not in call, launch.calls()))

    def has_begun():
        return launch.steps("restored") or uploads()

    def has_saved_last():
        return glob.glob(f"{run.cache}/**/run/model.ckpt-{last_step}.index", recursive=True)

    return {
        "start": lambda: len(launch.calls()) >= calls,
        "download": lambda: len(launch.calls(r"^copy .*:s3:\S+ /")) > calls % 3 or has_begun(),
        "steps": has_begun,
        "upload": lambda: len(uploads()) >= calls,
        "uploaded": lambda: any(launch.steps("uploaded")),
        "final wait": has_saved_last,
    }[moment]


def kill_often(run, start, kills):
    """`start` takes a run directory and a last step. Gives a download and an uninterrupted run."""
    chance, counts, promised, last_step = random.Random(0), Counter(), -1, 0

    def launch_anew():
        run.wipe_cache()
        run.server.use(list(RCLONES)[len(run.launches) % 2])
        return start(run.url, last_step)

    def check_promise(launch):
        restored = launch.steps("restored")
        has_trained = restored or launch.steps("uploaded")
        assert not has_trained or min(restored, default=-1) >= promised, launch.log()
        assert "warning" not in launch.log() and "error:" not in launch.log(), launch.log()
        return max([promised, *launch.steps("uploaded")])

    for moment in itertools.cycle(MOMENTS):
        if counts.total() == kills:
            break
        last_step += STRIDE
        launch = launch_anew()
        has_come = moment_has_come(run, launch, moment, last_step, chance)
        wait_for(lambda: launch.process.poll() is not None or has_come(), launch)  # noqa: B023
        time.sleep(chance.uniform(0, 1 if moment == "final wait" else 0.1))  # to vary the moment
        launch.kill()
        launch.kill_all()
        assert launch.process.returncode in (0, -signal.SIGKILL), launch.log()
        counts[moment] += launch.process.returncode != 0
        promised = check_promise(launch)
    print("kills:", dict(counts))

    last_step += STRIDE
    local = run.directory / "local"
    launch = launch_anew()
    launch.ends()
    assert launch.calls() and launch.steps("restored") and check_promise(launch) == last_step
    start(local, last_step).ends()
    download = run.download()
    run.steward("diff", local, download)
    run.steward("verify", download)
    run.assert_tidy(download)
    run.assert_no_secret()
    events = tensorboard_reads(download)
    assert [step for step, _ in events["loss"]] == list(range(1, last_step + 1))
    assert events == tensorboard_reads(local)
    return download, local


def assert_same_best(run, download, local):
    best = run.inspect(local)["best"]
    assert run.inspect(download)["best"] == best
    run.steward("diff", local / best, f"{run.url}/{best}")


def test_a_c_loop_survives_kills(run):
    def start(logdir, last_step):
        return run.train(last_step, logdir=logdir)

    assert_same_best(run, *kill_often(run, start, 100 if IS_SOAK else 7))


def test_steward_train_survives_kills(build, run):
    def start(logdir, last_step):
        return run.start(build / "steward", *train_cnn(build, logdir, last_step))

    download, local = kill_often(run, start, FEW)
    assert_same_best(run, download, local)
    assert tensorboard_reads(download / "eval") == tensorboard_reads(local / "eval")


def test_a_pytorch_loop_survives_kills(run):
    def start(logdir, last_step):
        return run.start(PYTHON, HERE / "torch_trainer.py", logdir, last_step, OMP_NUM_THREADS="1")

    kill_often(run, start, FEW)


def with_own_cache(variable):
    return "sh", "-c", f'STEWARD_CACHE=$STEWARD_CACHE/${variable} exec "$@"', "sh"


def test_two_mpi_ranks_with_separate_caches_survive_kills(build, run):
    import tensorflow as tf

    def start(logdir, last_step):
        # It would put its own folder first, where Debian's rclone is.
        mpirun = setting(build, "MPIEXEC_EXECUTABLE"), "-n", 2, "env", f"PATH={run.search_path()}"
        trainer = build / "tests/mpi_trainer", logdir, last_step, "own", "rare-saves"
        variables = OPEN_MPI | {"OMPI_MCA_btl_vader_backing_directory": str(run.directory)}
        return run.start(*mpirun, *with_own_cache("OMPI_COMM_WORLD_RANK"), *trainer, **variables)

    readers = map(tf.train.load_checkpoint, map(str, kill_often(run, start, FEW)))
    assert len({reader.get_tensor("moment").tobytes() for reader in readers}) == 1
    assert sorted(path.name for path in run.cache.iterdir()) == ["0", "1"]


@pytest.mark.skipif(not IS_SOAK, reason="slow: make soak-storage runs it")
def test_two_ranks_of_torchrun_with_separate_caches_survive_kills(run):
    def start(logdir, last_step):
        torchrun = PYTHON, "-m", "torch.distributed.run", "--nproc-per-node=2", "--no-python"
        address = "--master-addr=127.0.0.1", "--master-port=29500"
        trainer = PYTHON, HERE / "torch_trainer.py", logdir, last_step
        variables = {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
        return run.start(*torchrun, *address, *with_own_cache("RANK"), *trainer, **variables)

    kill_often(run, start, FEW)
