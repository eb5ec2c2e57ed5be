"""Clusters in which nothing goes wrong."""

import json
import re
import sys
from pathlib import Path

import pytest
from cluster.tasks import BATCH, TALLY, steps_taken

FASHION = Path("/usr/share/datasets/fashion-mnist")


def fashion(kind):
    return f"x={FASHION}/{kind}-images-idx3-ubyte.gz", f"y={FASHION}/{kind}-labels-idx1-ubyte.gz"


def test_two_servers_a_chief_and_two_workers_learn_fashion_mnist(cluster):
    data = ["--data", *fashion("train"), "--eval-data", *fashion("t10k"), "--batch-size", 400]
    flags = [*data, "--epochs", 6, "--eval-steps", 900]
    log = cluster.launch("--workers 2 --ps 2 --restarts 0", "cluster/classifier", *flags).ends(0)
    accuracy = float(re.search(r"\[chief:0\] accuracy: (.*)", log)[1])
    taken = steps_taken(log)
    print(accuracy, taken)
    assert accuracy >= 0.85
    assert len(taken) == 3 and min(taken) > 900 / 6
    assert sum(taken) == cluster.saved_step() == cluster.variable("global_step")[0]


def test_all_end_by_themselves_and_so_do_latecomers(cluster):
    """With no chief listed, worker 0 leads. It starts first, and worker 3 after the end."""
    cluster.lay_out(worker=4, ps=1)
    evaluation = ["--eval-data", "x=cluster/rows.npy", "--eval-steps", 100]
    flags = [*cluster.barrier.flags, "--steps", 400, *evaluation]
    leader = cluster.train("worker:0", *flags)
    leader.says(f"waiting: {cluster.title('ps:0')} cannot be reached")
    workers = [cluster.train(f"worker:{i}", *flags) for i in (1, 2)]
    for worker in workers:
        worker.says("waiting: ")
    server = cluster.serve("ps:0")
    for worker in workers:
        worker.says("joined")
    cluster.barrier.lift()
    taken = [steps_taken(task.ends(0))[0] for task in (leader, *workers)]
    server.ends(0)

    last, seen = cluster.saved_step(), cluster.variable("seen")
    assert 400 <= last <= 402 and min(taken) > 0
    assert sum(taken) == last == cluster.variable("steps")[0]
    assert [seen[part::4].sum() / BATCH for part in range(4)] == [*taken, 0]
    assert {loss for _, loss in cluster.curve("loss")} == {0}  # each had its own counter
    evaluations = cluster.curve("loss", "eval")
    assert [step // 100 for step, _ in evaluations] == [1, 2, 3, 4]
    assert all(step == steps_in_model for step, steps_in_model in evaluations)

    before = {path: path.stat().st_mtime_ns for path in cluster.logdir.glob("model*")}
    late = [cluster.train("worker:3", *flags), cluster.serve("ps:0")]
    late[1].says("serving")
    again = cluster.train("worker:0", *flags, "--task-timeout", 2)
    assert "already finished" in late[0].ends(0)
    assert f"loss: {last}" in again.ends(0)
    late[1].ends(0)
    assert {path: path.stat().st_mtime_ns for path in cluster.logdir.glob("model*")} == before


def test_the_last_save_waits_until_every_task_has_run_out_of_data(cluster):
    cluster.lay_out(chief=1, worker=2, ps=1)
    flags = ["command/reader.pb", "--train-op", "add"]
    tasks = [cluster.train(name, *flags) for name in ("worker:0", "worker:1", "ps:0")]
    for worker in tasks[:2]:
        worker.says("waiting for the chief")
    for task in (cluster.train("chief:0", *flags), *tasks):
        task.ends(0)
    assert (cluster.saved_step(), cluster.tensor("total")) == (3 * 10, [3 * sum(range(1, 11))])


def test_a_run_moves_from_one_machine_to_a_cluster_with_an_evaluator_and_back(cluster):
    cluster.train(None, *TALLY, "--steps", 30).ends(0)
    flags = ["--steps", 200, "--save-steps", 50, "--eval-data", "x=cluster/rows.npy"]
    log = cluster.launch("--ps 2 --evaluator --restarts 0", *TALLY, *flags).ends(0)
    last = cluster.saved_step()
    assert "ckpt-30" in log and last >= 200 and cluster.variable("steps")[0] == last
    assert f"[evaluator:0] loss: {last}\n" in log
    assert cluster.curve("loss", "evaluator")[-1] == (last, last)

    cluster.train(None, *TALLY, "--steps", 250).ends(0)
    assert cluster.saved_step() == cluster.variable("steps")[0] == 250
    cluster.start(cluster.steward, "verify", cluster.logdir).ends(0)


def test_patience_ends_every_task_and_the_best_checkpoint_exports(cluster, tmp_path):
    """An evaluation gives the count of steps as its loss, so the first is the best."""
    flags = ["--eval-data", "x=cluster/rows.npy", "--eval-steps", 40, "--steps", 10**9]
    flags += ["--keep-best", "loss", "--patience", 3, "--keep", 1]
    assert "stopping early" in cluster.launch("--restarts 0", *TALLY, *flags).ends(0)
    steps, losses = zip(*cluster.curve("loss", "eval"), strict=True)
    assert steps == losses and len(steps) == 4 and steps[-1] == cluster.saved_step()

    export = ["export", cluster.logdir, "--model", "cluster/tally", "--to", tmp_path / "best"]
    cluster.start(cluster.steward, *export, "--best").ends(0)
    cluster.logdir = tmp_path / "best/variables/variables"
    assert cluster.variable("steps")[0] == steps[0]


def test_a_meta_graph_with_fused_ops_and_devices_trains_as_on_a_lone_chief(cluster, tmp_path):
    flags = ["cluster/adam.meta", "--data", "x=cluster/rows.npy", "--steps", 30]
    cluster.launch("--workers 0 --ps 2 --restarts 0", *flags).ends(0)
    keys = ["global_step", "slope", "bias", "slope/Adam_1"]
    spread = [cluster.tensor(key)[0] for key in keys]
    cluster.logdir = tmp_path / "alone"
    cluster.lay_out(chief=1)
    cluster.train("chief:0", *flags).ends(0)
    assert spread == pytest.approx([cluster.tensor(key)[0] for key in keys])
    assert spread[0] == 30 and spread[1] > 1


def test_a_master_leads_a_cluster_whose_jobs_are_objects(cluster):
    jobs = {job: {"0": cluster.reserve()} for job in ("master", "ps")}
    command = [cluster.steward, "train", *TALLY, "--steps", 5, "--logdir", cluster.logdir]
    configs = [json.dumps({"cluster": jobs, "task": {"type": job, "index": "0"}}) for job in jobs]
    master, server = (cluster.start(*command, config=config) for config in configs)
    assert "serving master:0" in master.ends(0)
    server.ends(0)
    assert cluster.saved_step() == 5


def test_a_c_program_takes_the_roles(cluster):
    program = [cluster.build / "examples/train_on_cluster", "cluster/classifier", cluster.logdir]
    launch = [cluster.steward, "launch", "--restarts", 0, "--", *program]
    for last in (150, 600, 2400, 9600):  # the run goes on until the worker has had a share
        log = cluster.start(*launch, last).ends(0)
        taken = [int(steps) for steps in re.findall(r"took (\d+) steps", log)]
        assert len(taken) == 2 and "warning" not in log
        if all(taken):
            break
    assert min(taken) > 0
    assert sum(taken) == cluster.saved_step() == cluster.variable("global_step")[0] >= last


def test_against_a_python_server(cluster, namespace):
    """In a namespace, since Python's server listens on every interface."""
    cluster.jobs = {"worker": ["127.0.0.1:2000", "127.0.0.1:2001"], "ps": ["127.0.0.1:2002"]}
    script = f"import tensorflow as tf; tf.distribute.Server({cluster.jobs}, 'ps', 0).join()"
    cluster.start(*namespace.inside, sys.executable, "-c", script)
    flags = [*cluster.barrier.flags, "--steps", 300]
    worker = cluster.train("worker:1", *flags, inside=namespace.inside)
    worker.says("waiting for the chief")
    leader = cluster.train("worker:0", *flags, inside=namespace.inside)
    worker.says("joined")
    cluster.barrier.lift()
    taken = steps_taken(leader.ends(0) + worker.ends(0))
    assert min(taken) > 0 and sum(taken) == cluster.variable("steps")[0] >= 300
