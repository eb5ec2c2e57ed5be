"""Tasks are lost in mid-run. With -s, pytest shows how long each recovery took."""

import os
import re
import signal
import time

import numpy as np
import pytest
from cluster.tasks import BATCH, TALLY, steps_taken, wait_for

STEPS = 500
RESTORED = r"restored \S+ckpt-(\d+)"


class Run:
    """A chief, a worker and two parameter servers, in mid-run with a checkpoint behind them."""

    def __init__(self, cluster, *flags, places=None):
        self.cluster, self.flags, self.places, self.tasks = cluster, flags, places or {}, {}
        cluster.jobs or cluster.lay_out(chief=1, worker=1, ps=2)
        for name in ("worker:0", "ps:0", "ps:1"):
            self.start(name)
        self.worker.says("waiting for the chief")
        self.start("chief:0")
        joined = int(self.worker.says(r"joined at step (\d+)"))
        cluster.barrier.lift()
        wait_for(lambda: cluster.saved_step() >= joined + 30, *self.tasks.values())

    chief = property(lambda self: self.tasks["chief:0"])
    worker = property(lambda self: self.tasks["worker:0"])

    def start(self, name):
        inside = self.places.get(name, ())
        if name.startswith("ps"):
            self.tasks[name] = self.cluster.serve(name, *self.flags, inside=inside)
        else:
            flags = [*self.cluster.barrier.flags, "--steps", STEPS, "--save-steps", 50, *self.flags]
            self.tasks[name] = self.cluster.train(name, *flags, inside=inside)

    def recovers(self, cure):
        """From the newest checkpoint that was there before the `cure`, or a later one."""
        saved, since = self.cluster.saved_step(), time.monotonic()
        self.cluster.barrier.shut()
        cure()
        assert saved <= int(self.chief.says(RESTORED))
        self.worker.says("joined at step", times=2)
        self.cluster.barrier.lift()
        print(f"all train again after {time.monotonic() - since:.1f} s")

    def finishes(self):
        for task in self.tasks.values():
            task.ends(0)
        last = self.cluster.saved_step()
        taken = steps_taken(self.chief.log() + self.worker.log())
        assert STEPS <= last <= STEPS + 1
        assert sum(taken) == pytest.approx(last, abs=2)
        # Both servers hold every step that was counted, and each task went on where it had been.
        # A checkpoint also has the steps that were taken while it was being cut.
        seen = self.cluster.variable("seen")
        assert last <= self.cluster.variable("steps")[0] < last + 50
        for part, steps in enumerate(taken):
            assert steps - 1 <= seen[part::2].sum() / BATCH < steps + 50
            assert np.ptp(seen[part::2]) <= 3


@pytest.mark.parametrize("name", ["ps:0", "ps:1"])
def test_a_killed_parameter_server(cluster, name):
    run = Run(cluster)
    run.tasks[name].kill()
    for task in (run.chief, run.worker):
        task.says(f"waiting: {cluster.title(name)} cannot be reached")
    run.recovers(lambda: run.start(name))
    run.finishes()


def test_a_killed_worker_costs_the_others_nothing(cluster):
    run = Run(cluster)
    run.worker.kill()
    run.chief.signal(signal.SIGSTOP)  # or it might finish alone
    since = time.monotonic()
    run.start("worker:0")
    assert int(run.worker.says(r"joined at step (\d+)")) >= cluster.saved_step() > 0
    print(f"all train again after {time.monotonic() - since:.1f} s")
    run.chief.signal(signal.SIGCONT)
    run.finishes()
    assert "restored" not in run.chief.log()


def test_a_killed_chief(cluster):
    run = Run(cluster)
    run.chief.kill()
    run.worker.says("waiting for the chief, .* to finish")  # all steps are done, but not saved
    run.recovers(lambda: run.start("chief:0"))
    run.finishes()
    assert "the resume " not in run.chief.log()  # the workers' steps come in no fixed order


def test_a_frozen_chief_costs_no_step(cluster):
    run = Run(cluster)
    run.chief.signal(signal.SIGSTOP)
    run.worker.says("waiting for the chief, .* to finish")
    run.chief.signal(signal.SIGCONT)
    run.finishes()
    assert "restored" not in run.chief.log()


def test_a_frozen_parameter_server(cluster):
    run = Run(cluster, "--task-timeout", 2)
    frozen = run.tasks["ps:1"]
    frozen.signal(signal.SIGSTOP)
    since = time.monotonic()
    for task in (run.chief, run.worker):
        task.says(f"{cluster.title('ps:1')} has not answered for 2 s")
    print(f"noticed after {time.monotonic() - since:.1f} s")
    run.recovers(lambda: frozen.signal(signal.SIGCONT))
    run.finishes()


def test_a_partition_that_heals(cluster, linked):
    near, far = linked
    cluster.jobs = {
        "chief": ["192.0.2.1:2000"],
        "worker": ["192.0.2.1:2001"],
        "ps": ["192.0.2.1:2002", "192.0.2.2:2003"],
    }
    places = dict.fromkeys(["chief:0", "worker:0", "ps:0"], near.inside) | {"ps:1": far.inside}
    run = Run(cluster, "--trust-network", "--task-timeout", 2, places=places)
    ends = [(near, "192.0.2.2"), (far, "192.0.2.1")]
    for end, peer in ends:  # frames for an address that nobody has vanish without a word
        end.ip(f"neighbour replace {peer} lladdr 02:00:00:00:00:01 dev cable")
    since = time.monotonic()
    for task in (run.chief, run.worker):
        task.says("ps:1 at 192.0.2.2:2003 has not answered for 2 s")
    print(f"noticed after {time.monotonic() - since:.1f} s")
    run.recovers(lambda: [end.ip(f"neighbour delete {peer} dev cable") for end, peer in ends])
    run.finishes()


def test_a_task_that_stays_frozen_is_named(cluster):
    cluster.lay_out(chief=1, ps=1)
    server = cluster.serve("ps:0")
    server.says("serving")
    flags = ["--steps", 10**9, "--save-steps", 10, "--task-timeout", 2, "--max-wait", 1]
    chief = cluster.train("chief:0", *TALLY, *flags)
    wait_for(lambda: cluster.saved_step() > 0, chief)
    server.signal(signal.SIGSTOP)
    error = f"error: gave up after waiting 1 s: {cluster.title('ps:0')} has not answered"
    assert error in chief.ends(1)
    assert not (cluster.logdir / ".steward-finished").exists()


def test_a_frozen_worker_leaves_time_to_save_after_a_signal(cluster):
    cluster.lay_out(chief=1, worker=1, ps=1)
    flags = [*cluster.barrier.flags, "--steps", 10**9, "--save-steps", 10]
    server, worker, chief = (cluster.train(f"{job}:0", *flags) for job in ("ps", "worker", "chief"))
    worker.says("joined")
    worker.signal(signal.SIGSTOP)
    cluster.barrier.lift()
    wait_for(lambda: cluster.saved_step() > 0, chief)
    for task in (chief, server):
        task.signal(signal.SIGTERM)
    log = chief.ends(75)
    assert f"going on without {cluster.title('worker:0')}" in log
    assert cluster.saved_step() >= steps_taken(log)[0] > 0
    server.ends(75)


def test_a_signal_while_the_chief_waits_for_a_workers_input(cluster):
    cluster.lay_out(chief=1, worker=1, ps=1)
    flags = ["command/reader.pb", "--train-op", "add"]
    server, idle = cluster.serve("ps:0"), cluster.serve("worker:0")
    idle.says("serving")
    chief = cluster.train("chief:0", *flags)
    chief.says("waiting for the workers to run out")
    chief.signal(signal.SIGTERM)
    chief.ends(75)
    assert cluster.saved_step() == 10

    idle.kill()
    worker = cluster.train("worker:0", *flags)
    worker.says("waiting for the chief")
    for task in (cluster.train("chief:0", *flags), worker, server):
        task.ends(0)
    assert steps_taken(worker.log()) == [10]


def test_a_chief_whose_last_step_failed_does_not_finish_the_run(cluster):
    cluster.lay_out(chief=1, ps=1)
    for name in ("chief:0", "ps:0"):
        cluster.serve(name)
    command = [cluster.build / "tests/careless_chief_tf", "cluster/tally", cluster.logdir]
    assert "the last step failed" in cluster.start(*command, name="chief:0").ends(0)
    assert not (cluster.logdir / ".steward-finished").exists()


def test_the_servers_give_up_on_a_chief_whose_server_outlives_it(cluster):
    cluster.lay_out(chief=1, ps=1)
    own = cluster.serve("chief:0")
    program = [cluster.build / "examples/train_on_cluster", "cluster/classifier", cluster.logdir]
    chief = cluster.start(*program, 10**9, name="chief:0")
    chief.says(f"waiting: {cluster.title('ps:0')} cannot be reached")
    server = cluster.serve("ps:0", "--max-wait", 3)
    server.says("serving")
    since = time.monotonic()
    wait_for(lambda: cluster.saved_step() > 0 and time.monotonic() > since + 4, server, chief)
    chief.kill()
    assert f"{cluster.title('chief:0')} has a server, but its program is not" in server.ends(1)
    assert own.process.poll() is None


def test_only_a_bare_server_does_without_a_pulse(cluster):
    """Its chief may be Python, or a plain session."""
    cluster.lay_out(chief=1, ps=2)
    cluster.serve("chief:0").says("serving")
    bare = cluster.serve("ps:0", "--max-wait", 1)
    bare.says("serving")
    assert "its program is not training" in cluster.train("ps:1", *TALLY, "--max-wait", 2).ends(1)
    assert bare.process.poll() is None


def test_nan_from_a_workers_batch_is_rolled_back_and_never_saved(cluster, tmp_path):
    rows = np.arange(600, dtype="float32")
    rows[1] = 3e38  # in the worker's part; its gradient overflows
    np.save(tmp_path / "rows.npy", rows)
    flags = ["--data", f"x={tmp_path}/rows.npy", "--steps", 10**9, "--save-steps", 5]
    launcher = cluster.launch("--restarts 0", "cluster/adam.meta", *flags, "--rollbacks", 1)
    log = launcher.ends(1)
    assert "[chief:0] steward: restored" in log and "gave up after 1 rollback" in log
    assert len(re.findall(r"\[worker:0\].*rollback attempt 1 of 1", log)) == 1
    assert np.isfinite([cluster.tensor(key) for key in ("slope", "bias", "slope/Adam_1")]).all()


def stop_worker_in_mid_update(cluster, *overflows):
    """Gives the chief, whose save has found the worker's step half done. The barrier holds it."""
    columns = {"path": [os.devnull, str(cluster.barrier.pipe)]}  # the chief's row, and the worker's
    for name in ("to_moment", "to_weight", "to_loss"):
        columns[name] = np.array([1, 3e38 if name in overflows else 1], "float32")
    flags = ["cluster/overflow", "--batch-size", 1, "--steps", 10**9, "--save-steps", 1, "--data"]
    for name, column in columns.items():
        np.save(path := cluster.directory / f"{name}.npy", column)
        flags.append(f"{name}={path}")
    cluster.lay_out(chief=1, worker=1, ps=1)
    chief, *_ = (cluster.train(f"{job}:0", *flags) for job in ("chief", "worker", "ps"))
    chief.says("moment.* is infinite, so the workers rest")
    return chief


@pytest.mark.parametrize(
    ("overflow", "message"),
    [("to_weight", "has become NaN"), ("to_loss", "worker:0 had a NaN loss")],
)
def test_half_of_a_workers_bad_step_is_not_saved(cluster, overflow, message):
    chief = stop_worker_in_mid_update(cluster, "to_moment", overflow)
    cluster.barrier.lift()
    assert message in chief.ends(1)
    assert np.isfinite([cluster.variable("moment"), cluster.variable("weight")]).all()


def test_an_infinite_variable_is_saved_if_no_step_was_bad(cluster):
    chief = stop_worker_in_mid_update(cluster, "to_moment")
    saved = cluster.saved_step()
    cluster.barrier.lift()
    wait_for(lambda: cluster.saved_step() > saved + 2, chief)
    chief.signal(signal.SIGTERM)
    assert chief.ends(75).count("is infinite") == 1
    assert cluster.variable("moment") == ["Infinity"]


def test_a_slow_step_is_left_alone(cluster, tmp_path):
    """The step blocks the server's only thread in open() for several timeouts, and for longer
    than the parameter server would wait for a chief."""
    os.mkfifo(pipe := tmp_path / "pipe")
    np.save(tmp_path / "paths.npy", [str(pipe)])
    cluster.lay_out(chief=1, ps=1)
    flags = ["--data", f"path={tmp_path}/paths.npy", "--threads", 1, "--task-timeout", 2]
    chief = cluster.train("chief:0", "command/gated", *flags)
    chief.says("waiting: ")
    server = cluster.serve("ps:0", "--task-timeout", 1, "--max-wait", 3)
    wait_for(lambda: cluster.saved_step() == 0, chief)
    time.sleep(5)  # time itself is the subject
    assert cluster.saved_step() == 0
    with pipe.open("r+b", buffering=0):
        assert not re.search("recovery|restored", chief.ends(0))
    server.ends(0)
    assert cluster.variable("steps") == [1]


def test_without_a_chief_the_tasks_time_out_and_name_it(cluster):
    cluster.lay_out(chief=1, worker=1, ps=1)
    server = cluster.serve("ps:0")
    server.says("serving")
    worker = cluster.train("worker:0", *TALLY, "--max-wait", 3)
    evaluator = cluster.train(
        "evaluator:0", *TALLY, "--eval-data", "x=cluster/rows.npy", "--max-wait", 1
    )
    chief = cluster.title("chief:0")
    assert f"waiting 3 s for the chief, {chief}, to make the model ready" in worker.ends(1)
    server.kill()
    for task in (evaluator, cluster.serve("ps:0", "--max-wait", 1)):
        assert f"waiting 1 s for the chief: {chief} cannot be reached" in task.ends(1)
