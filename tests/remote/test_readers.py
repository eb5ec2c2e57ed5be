"""The command, Python and TensorFlow's tools read a run in the store, or a plain download."""

import json
import sys
from contextlib import closing

import pytest
from remote.runs import Run, tensorboard_reads, train_cnn
from remote.server import ADDRESS, KEY_ID, SECRET


@pytest.fixture(scope="module")
def originals(build, shared_server, tmp_path_factory):
    """Makes each kind of run once, both locally and in the store."""
    made = {}

    def original(kind):
        if kind not in made:
            directory, bucket = tmp_path_factory.mktemp(kind), shared_server.make_bucket()
            with closing(Run(build, shared_server, bucket, directory)) as run:
                for logdir in (directory / "local", run.url):
                    if kind == "loop":
                        run.train(150, logdir=logdir).ends()
                    else:
                        run.steward(*train_cnn(build, logdir, 40))
            made[kind] = run.url, run.place, directory / "local"
        return made[kind]

    return original


@pytest.fixture
def loop(run, originals):
    """Points `run` at a run of stored_trainer that it must not change. Gives the local twin."""
    run.url, run.place, local = originals("loop")
    return local


def test_inspect_shows_a_url_as_it_does_a_directory(run, loop):
    before = run.objects()
    text = run.steward("inspect", run.url)
    assert run.url in text and "finished" in text
    remote, local = run.inspect(run.url), run.inspect(loop)
    for field in ("state", "reason", "best", "curve"):
        assert remote[field] == local[field]
    tensor = "--tensor", "base"
    assert run.inspect(run.url, *tensor)["values"] == run.inspect(loop, *tensor)["values"]
    assert run.objects() == before


def test_a_checkpoint_has_a_url(run, loop):
    best = run.inspect(loop)["best"]
    assert f"{run.url}/{best}" in run.steward("inspect", f"{run.url}/{best}")
    assert "weights" in run.steward("diff", f"{run.url}/{best}", run.url, status=1)
    assert f"{run.url}/model.ckpt-7" in run.steward("verify", f"{run.url}/model.ckpt-7", status=1)


def test_python_loads_from_a_named_remote(run, loop):
    config = run.directory / "rclone.conf"
    keys = f"access_key_id={KEY_ID}\nsecret_access_key={SECRET}"
    config.write_text(f"[mine]\ntype=s3\nprovider=Minio\nendpoint=http://{ADDRESS}\n{keys}\n")
    program = """if True:
        import sys, numpy, steward
        state = {"count": numpy.zeros(1)}
        with steward.Loop(f"{sys.argv[1]}-python", last_step=1) as loop:
            loop.track(state=state)
            for _ in loop:
                state["count"] += 1
        remote, local = (steward.load(path, best=True) for path in sys.argv[1:])
        assert remote.step == local.step < 150 and (remote["weights"] == local["weights"]).all()
    """
    url = run.url.replace("s3://", "rclone://mine/")
    launch = run.start(sys.executable, "-c", program, url, loop, RCLONE_CONFIG=str(config))
    assert f"uploaded {url}-python/model.ckpt-1" in launch.ends()


def test_a_download_is_read_by_tensorflow_tensorboard_and_steward_and_resumes(run, loop):
    import tensorflow as tf
    from cli.runs import tensors

    download = run.download()
    assert tf.train.latest_checkpoint(download).endswith("/model.ckpt-150")
    ours, theirs = tensors(download), tensors(loop)
    assert (ours["weights"], ours["base"]) == (theirs["weights"], theirs["base"])
    events = tensorboard_reads(download)
    assert len(list(download.glob("*tfevents*"))) > 2
    assert [len(events[tag]) for tag in ("loss", "note", "bytes")] == [150, 150, 7]
    assert events == tensorboard_reads(loop)
    run.steward("verify", download)
    assert run.inspect(download)["state"] == "finished"

    resumed = run.train(160, logdir=download)
    resumed.ends()
    assert resumed.steps("restored") == [150] and not (download / "checkpoints").exists()
    run.train(160, logdir="straight").ends()
    run.steward("diff", "straight", download)
    assert tensorboard_reads(download) == tensorboard_reads(run.directory / "straight")


def test_a_run_goes_on_from_where_it_is_rewound_to(run):
    run.train(30, "keep=0").ends()
    run.wipe_cache()
    assert f"{run.url}/" in run.steward("rewind", run.url, "--to", 10)
    run.wipe_cache()
    launch = run.train(20, "keep=0")
    launch.ends()
    assert launch.steps("restored") == [10]
    run.steward("verify", run.assert_as_uninterrupted(20) / "abandoned-1/model.ckpt-30")


def test_a_keras_model_is_exported_warm_started_and_loaded_from_the_store(build, run, originals):
    import keras
    import numpy as np
    import steward_keras

    run.url, run.place, local = originals("cnn")
    best = run.inspect(local)["best"]
    assert best != "model.ckpt-40"
    model = build / "fixtures/command/cnn"
    run.steward("export", run.url, "--to", "remote.safetensors")
    run.steward("export", local, "--to", "local.safetensors")
    run.steward("diff", "remote.safetensors", "local.safetensors")
    run.steward("export", run.url, "--model", model, "--to", "best", "--best")
    run.steward("export", local, "--model", model, "--to", "local-best", "--best")
    run.steward("diff", "best", "local-best")

    assert run.url in run.steward(*train_cnn(build, "warm", 1), "--warm-start", run.url)
    run.steward(*train_cnn(build, "local-warm", 1), "--warm-start", local)
    run.steward("diff", "warm", "local-warm")

    def loaded(path, **options):
        layers = keras.layers
        parts = layers.Conv2D(4, 3), layers.BatchNormalization(), layers.Flatten()
        network = keras.Sequential([keras.Input((8, 8, 1)), *parts, layers.Dense(3)])
        steward_keras.load_weights(network, path, **options)
        return np.concatenate([weight.ravel() for weight in network.get_weights()]).tolist()

    download = run.download()
    assert loaded(download) == loaded(local) != loaded(local, best=True)
    assert loaded(download, best=True) == loaded(local, best=True)


def test_a_cluster_refuses_a_url(build, run):
    jobs = {"chief": ["127.0.0.1:9100"], "ps": ["127.0.0.1:9101"]}
    config = json.dumps({"cluster": jobs, "task": {"type": "chief", "index": 0}})
    log = run.steward(*train_cnn(build, run.url, 1), status=1, TF_CONFIG=config)
    assert "need a file system that they share" in log and not run.objects()
