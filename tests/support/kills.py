import re
import signal
import subprocess
import time


def saved_step(logdir):
    state = logdir / "checkpoint"
    return int(re.search(r"ckpt-(\d+)", state.read_text())[1]) if state.exists() else -1


def kill_at(command, logdir, step, jitter):
    """Kills a launch soon after it has saved `step`, or resumed past it."""
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        if saved_step(logdir) >= 0:
            assert "restored" in process.stderr.readline()
        while saved_step(logdir) < step:
            assert process.poll() is None
            time.sleep(0.001)
        time.sleep(jitter)  # only to vary the moment
        process.kill()
    assert process.returncode == -signal.SIGKILL
