"""A run meets what goes wrong with a real server, and with its own machine."""

import os
import signal
import sys

import pytest
from cluster.tasks import wait_for
from frameworks.launches import IS_SOAK, PREEMPTED


def test_training_goes_on_while_the_server_is_restarted(server, run):
    launch = run.train(60, "pause=5", "pause=45")
    launch.says("uploaded .*ckpt-0")
    server.stop()
    launch.go_on()
    launch.pauses(45)
    launch.says("connection refused.*trying again")
    server.start()
    launch.go_on()
    assert "work again" in launch.ends() and launch.steps("uploaded")[-1] == 60
    run.assert_tidy(run.assert_as_uninterrupted(60))
    run.assert_no_secret()


def test_verify_finds_a_corrupt_object_and_a_resume_sets_it_aside(run):
    run.train(30, "keep=0").ends()
    run.corrupt(r"ckpt-30\.data-00000")
    run.steward("inspect", run.url, "--tensor", "weights")  # the cache is good
    assert f"{run.url}/model.ckpt-30" in run.steward("verify", run.url, status=1)

    run.wipe_cache()
    launch = run.train(40, "keep=0")
    assert run.cache.name not in launch.ends()
    assert launch.steps("restored") == [20]
    download = run.assert_as_uninterrupted(40)
    assert (download / "damaged-1/model.ckpt-30.data-00000-of-00002").exists()


def test_a_run_with_more_keys_than_one_page_holds_resumes_and_is_pruned(server, run):
    """What an earlier launch has left fills the first page, so the manifest is on the second."""
    run.train(1, "bare").ends()
    (left := run.directory / "left").mkdir()
    for shard in range(1010):
        (left / f"model.ckpt-9.data-{shard:05}-of-01010").touch()
    folder = f"{run.place}/checkpoints/00000000-00000000-00000001-ranks"
    server.rclone("copy", "--no-check-dest", "--s3-no-head", "--transfers=16", left, folder)
    run.wipe_cache()
    launch = run.train(2, "bare")
    launch.ends()
    assert launch.steps("restored") == [1]
    assert len(run.objects()) < 20


@pytest.mark.skipif(not IS_SOAK, reason="slow: make soak-storage runs it")
def test_a_run_that_keeps_all_of_many_checkpoints_resumes(run):
    run.train(505, "bare", "keep=0").ends()
    run.wipe_cache()
    launch = run.train(507, "bare", "keep=0")
    launch.ends()
    assert launch.steps("restored") == [505]
    assert len(run.inspect(run.url)["checkpoints"]) == 508
    run.assert_tidy(run.download())


@pytest.mark.skipif(not IS_SOAK, reason="slow: make soak-storage runs it")
def test_shards_that_are_sent_copied_and_fetched_in_parts_are_whole(each_rclone, run):
    program = """if True:
        import sys, numpy, steward
        weights, base = numpy.arange(3 << 20, dtype=float).reshape(2, -1)
        with steward.Loop(sys.argv[1], last_step=int(sys.argv[2]), save_steps=1) as loop:
            loop.track(weights=weights, base=base)
            loop.freeze(base)
            for _ in loop:
                weights += 1
    """
    limits = "S3_COPY_CUTOFF", "S3_UPLOAD_CUTOFF", "S3_CHUNK_SIZE", "MULTI_THREAD_CUTOFF"
    small = {f"RCLONE_{limit}": "5M" for limit in limits}
    for last_step in (1, 2):
        run.wipe_cache()
        launch = run.start(sys.executable, "-c", program, run.url, last_step, **small)
        assert "warning" not in launch.ends()
    assert launch.calls("^copyto")
    run.steward("verify", run.url, **small)


def test_a_store_that_cannot_be_used_fails_the_start_and_nothing_is_created(server, run, bucket):
    launches = {
        "connection refused": run.train(1, "pause=0", AWS_ENDPOINT_URL="http://127.0.0.1:1"),
        "check AWS_ACCESS_KEY_ID": run.train(1, "pause=0", AWS_SECRET_ACCESS_KEY="wrong-secret"),
        "bucket 'absent' does not exist": run.train(1, "pause=0", logdir="s3://absent/run"),
    }
    for cause, launch in launches.items():
        (line,) = launch.ends(1).splitlines()
        assert cause in line and "wrong-secret" not in line
    assert not run.cache.exists() and not server.objects(bucket)
    assert b"absent" not in server.rclone("lsd", ":s3:").stdout


@pytest.mark.parametrize(
    ("send", "number"), [(os.kill, signal.SIGTERM), (os.killpg, signal.SIGINT)], ids=["term", "int"]
)
def test_a_signal_in_an_upload_ends_the_run_with_its_last_step_in_the_store(
    server, run, send, number
):
    launch = run.train(1000, "pause=13")
    wait_for(lambda: launch.calls("--copy-links"), launch)
    server.pause()
    launch.pauses(13)
    send(launch.process.pid, number)
    server.resume()
    launch.go_on()
    assert "warning" not in launch.ends(PREEMPTED)
    launch.leaves_nothing()
    report = run.inspect(run.assert_as_uninterrupted(14))
    assert (report["state"], report["reason"]) == ("stopped", "preempted")


def test_rclone_does_not_outlive_a_killed_run(server, run):
    launch = run.train(1000, "pause=0", RCLONE_TIMEOUT="1h")
    launch.pauses(0)
    server.pause()
    launch.go_on()
    wait_for(lambda: len(launch.processes()) > 1, launch)
    launch.kill()
    launch.leaves_nothing()


def test_an_older_launch_that_wakes_in_an_upload_stops_and_harms_nothing(run):
    older = run.train(1000, "pause=5", "pause=15")
    wait_for(lambda: older.steps("uploaded"), older)
    wait_for(lambda: older.calls("^rcat .*/checkpoint$"), older)
    uploads = len(older.calls("--copy-links"))
    older.go_on()
    wait_for(lambda: len(older.calls("--copy-links")) > uploads, older)
    older.signal_all(signal.SIGSTOP)
    promised = older.steps("uploaded")

    newer = run.train(30)
    newer.ends()
    assert newer.steps("restored")[0] >= promised[-1]
    older.go_on()
    older.signal_all(signal.SIGCONT)
    assert f"another launch has taken '{run.url}' over" in older.ends(1)
    run.steward("verify", run.assert_as_uninterrupted(30))
