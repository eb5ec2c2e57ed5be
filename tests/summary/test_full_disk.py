"""A loop that saves nothing logs to a real disk, which is full for a while.

The test runs this file as a program, in a mount namespace of its own.
"""

import ctypes as c
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest

STEPS = 20000  # in each of three phases; enough to wake the flusher


class Options(c.Structure):
    _fields_ = (
        ("struct_size", c.c_size_t),
        ("logdir", c.c_char_p),
        ("last_step", c.c_int64),
        ("save_steps", c.c_int64),
    )


def fill(path):
    with pytest.raises(OSError, match="No space left"), path.open("wb", buffering=0) as file:
        while True:
            file.write(bytes(4096))


def train(library, disk, fills_at):
    warned, recovered = threading.Event(), threading.Event()

    @c.CFUNCTYPE(None, c.c_void_p, c.c_int, c.c_char_p)
    def log(_user, _level, message):
        print(message.decode())
        if b"No space left" in message:
            warned.set()
        if b"again, after" in message:
            recovered.set()

    library.stw_log_set_handler(log, None)
    library.stw_loop_create.restype = library.stw_loop_finish.restype = c.c_void_p
    library.stw_loop_next.restype = c.c_bool
    if fills_at is None:
        fill(disk / "filler")
    options = Options(c.sizeof(Options), bytes(disk / "run"), 3 * STEPS, 0)
    loop, step = c.c_void_p(library.stw_loop_create(c.byref(options))), c.c_int64()
    while library.stw_loop_next(loop, c.byref(step)):
        library.stw_loop_loss(loop, c.c_double(step.value))
        if step.value == fills_at:
            fill(disk / "filler")
        if step.value == 2 * STEPS:
            assert warned.wait(60)
            (disk / "filler").unlink()
            assert recovered.wait(60)
    assert library.stw_loop_finish(loop) is None


def main(library, folder, when):
    disk = Path(folder, "disk")
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", disk], check=True)
    train(c.CDLL(library), disk, STEPS if when == "midway" else None)
    shutil.copytree(disk / "run", Path(folder, "run"))


@pytest.mark.parametrize("when", ["midway", "from the start"])
def test_the_curve_has_every_point_once(build, tmp_path, when):
    from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

    if subprocess.run(["unshare", "-rm", "true"]).returncode != 0:
        pytest.skip("this system allows no mount namespace")
    command = ["unshare", "-rm", sys.executable, __file__, build / "libsteward.so", tmp_path, when]
    log = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, timeout=300).stdout
    assert log.count("No space left") == log.count("again, after") == 1

    run = tmp_path / "run"
    assert len(list(run.glob("*tfevents*"))) == (2 if when == "midway" else 1)
    subprocess.run([build / "steward", "verify", run], check=True)
    points = EventAccumulator(str(run), size_guidance={"tensors": 0}).Reload().Tensors("loss")
    assert [point.step for point in points] == list(range(1, 3 * STEPS + 1))


if __name__ == "__main__":
    main(*sys.argv[1:])
