"""The command on a real disk that is full, in a mount namespace of the test's own."""

import subprocess

SMALL_DISK = """
disk=$1; shift
mount -t tmpfs -o size=16m tmpfs "$disk" && "$@" --steps 2 || exit 9
cat /dev/zero >"$disk/filler" 2>/dev/null
"$@" --steps 4 $FLAGS 2>&1 | while read -r line; do
    echo "$line"
    [[ $FREES && $line == *"trying again for"* ]] && rm -f "$disk/filler"
done
echo "status ${PIPESTATUS[0]}"
head -1 "$disk/run/checkpoint"
"""


def resume_on_a_full_disk(build, disk, **environment):
    train = [build / "steward", "train", "cnn", "--data", "x=images.npy", "y=labels.npy"]
    variables = [f"{name}={value}" for name, value in environment.items()]
    shell = ["env", *variables, "unshare", "-rm", "bash", "-c", SMALL_DISK, "bash", disk]
    command = [*shell, *train, "--logdir", disk / "run"]
    return subprocess.check_output(command, cwd=build / "fixtures/command", text=True, timeout=300)


def test_the_last_save_waits_for_room(build, tmp_path):
    output = resume_on_a_full_disk(build, tmp_path, FREES="yes")
    assert "No space left" in output and "saving works again" in output
    assert output.endswith('status 0\nmodel_checkpoint_path: "model.ckpt-4"\n')


def test_a_run_fails_once_its_time_to_retry_is_over(build, tmp_path):
    output = resume_on_a_full_disk(build, tmp_path, FLAGS="--save-retry 0.5")
    assert "in which no save worked" in output
    assert output.endswith('status 1\nmodel_checkpoint_path: "model.ckpt-2"\n')
