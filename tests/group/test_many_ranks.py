import subprocess

import tensorflow as tf


def test_the_coordination_and_the_index_grow_linearly_up_to_1024_ranks(build, tmp_path):
    def measure(ranks):
        folder = tmp_path / str(ranks)
        folder.mkdir()
        output = subprocess.check_output([build / "tests/many_ranks", str(ranks)], cwd=folder)
        return *map(int, output.split()), (folder / "run/model.ckpt-2.index").stat().st_size

    small, large = measure(128), measure(1024)
    assert large[0] == small[0]
    assert large[1] == 8 * small[1]
    assert large[2] <= 8.8 * small[2]  # the numbers in the names get longer

    run = tmp_path / "1024/run"
    few_files = ["prlimit", "--nofile=256", build / "steward", "verify", run]
    subprocess.run(few_files, check=True, capture_output=True)
    reader = tf.train.load_checkpoint(str(tmp_path / "128/run"))
    assert reader.get_tensor("shard").tolist() == list(range(0, 256, 2))
    assert reader.get_tensor("steward/rank-127/own") == -254
