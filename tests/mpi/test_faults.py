import pytest
from support.kills import saved_step


@pytest.mark.parametrize(
    ("word", "last_step"),
    [("freeze-step", 1000), ("freeze-save", 1000), ("freeze-save", 18)],
    ids=["in a step", "in a background save", "in the last save"],
)
def test_a_frozen_rank_ends_the_job_with_an_error(mpi, tmp_path, word, last_step):
    for _ in range(10):  # on a busy machine the watchdog may end a launch before the freeze
        job = mpi.train(3, tmp_path / "run", last_step, "rare-saves", word)
        assert job.wait() not in (0, 75), job.log
        if "freezing" in job.log:
            break
    assert "freezing" in job.log and "ends the job, since a rank hangs" in job.log
    assert saved_step(tmp_path / "run") <= 10
    mpi.assert_as_uninterrupted(2, tmp_path / "run", 30, "rare-saves")


@pytest.mark.parametrize("is_missing", [False, True], ids=["damaged", "missing"])
def test_one_bad_shard_makes_all_ranks_fall_back(mpi, tmp_path, is_missing):
    logdir, words = tmp_path / "run", ["own", "rare-saves"]
    mpi.train(3, logdir, 20, *words).finish()
    shard = logdir / "model.ckpt-20.data-00002-of-00003"
    if is_missing:
        shard.unlink()
    else:
        shard.write_bytes(bytes(byte ^ 1 for byte in shard.read_bytes()))
    mpi.steward("verify", logdir, status=1)
    assert mpi.assert_as_uninterrupted(3, logdir, 30, *words).began()[1] == 10


def test_a_ranks_own_state_is_refused_on_another_number(mpi, tmp_path):
    mpi.train(3, tmp_path / "run", 10, "own").finish()
    job = mpi.train(2, tmp_path / "run", 20, "own").finish(1)
    assert "generator" in job.log
    assert job.lines("ended") == [(-1, 1)] * 2
