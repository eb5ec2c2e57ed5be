import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from cli.runs import CNN, contents

EXACT = "exact: 30 steps are the same with a kill and a resume after step 13"
MISSING = "state is missing: after a resume from step 13, step {} differs"
RANDOM = "not deterministic even without a resume: step {} differs"


class Checker:
    """Runs checks in the empty folder `home`. Each must leave that, and TMPDIR, as they were."""

    def __init__(self, steward, build, tmp_path):
        self.steward = steward
        self.trainer = build / "tests/checked_trainer"
        self.home = tmp_path / "home"
        self.scratch = tmp_path / ("longer than a socket's address " * 4)
        self.home.mkdir()
        self.scratch.mkdir()
        self.env = {**os.environ, "TMPDIR": str(self.scratch)}
        self.allowed = []  # processes in `home` that the test has started itself

    def start(self, *command, flags=(), **options):
        line = [self.steward.program, "check", *flags, "--", *command]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([*map(str, line)], cwd=self.home, env=self.env, **pipes, **options)

    def __call__(self, *command, status, flags=()):
        before = contents(self.home)
        done = self.steward.finish(self.start(*command, flags=flags), status)
        assert contents(self.home) == before
        self.assert_nothing_is_left()
        return done

    def assert_nothing_is_left(self):
        assert not [*self.scratch.glob("steward-check-*")]
        for link in Path("/proc").glob("[0-9]*/cwd"):
            with suppress(OSError):
                assert link.readlink() != self.home or link.parent.name in self.allowed

    def lines(self, kind, *traits, status):
        return self(self.trainer, kind, "runs/a", *traits, status=status).stdout.splitlines()

    def error(self, *command):
        done = self(*command, status=1)
        assert done.stdout == ""
        return done.stderr

    def train(self, logdir):
        subprocess.run([self.trainer, "loop", logdir, "", "40"], cwd=self.home, check=True)
        (self.home / "after").unlink()


@pytest.fixture
def check(steward, build, tmp_path):
    return Checker(steward, build, tmp_path)


# ---- Verdicts ----


@pytest.mark.parametrize(
    ("kind", "trait", "compared"),
    [
        ("loop", "schedule", "2 tensors, loss"),
        ("loop", "mark", "3 tensors, loss"),
        ("session", "by-hand", "4 tensors, loss"),
        ("monitored", "", "4 tensors, loss"),
        ("supervisor", "", "4 tensors"),
        ("basic", "no-step", "4 tensors"),
    ],
)
def test_a_program_that_tracks_all_its_state_is_exact(check, kind, trait, compared):
    done = check(check.trainer, kind, "runs/a", trait, status=0)
    assert done.stdout.splitlines() == [EXACT, f"  compared: {compared}"]
    assert "the trainer starts" not in done.stderr


@pytest.mark.parametrize(
    ("kind", "trait", "step", "differences"),
    [
        ("session", "untracked", 14, ["weight"]),
        ("supervisor", "untracked", 14, ["weight"]),
        ("loop", "loss", 14, ["loss: 1 instead of 14"]),
        ("loop", "counter", 14, ["seen: 1 instead of 14"]),
        ("loop", "every-third", 15, ["weight", "loss"]),
    ],
)
def test_missing_state_is_found_where_it_first_shows(check, kind, trait, step, differences):
    verdict, *named = check.lines(kind, trait, status=1)
    assert verdict == MISSING.format(step)
    assert len(named) == len(differences)
    assert all(map(str.startswith, named, (f"  {name}" for name in differences)))


@pytest.mark.parametrize("seed", ["clock", "pid"])
def test_a_seed_from_outside_is_not_deterministic(check, seed):
    assert check.lines("loop", seed, status=1) == [RANDOM.format(0), "  generator"]


def test_a_value_that_differs_between_straight_runs_is_left_out(check):
    assert check.lines("loop", "timing", status=0) == [
        EXACT,
        "  compared: 2 tensors, loss",
        "  left out, since it differs between straight runs: speed",
    ]


@pytest.mark.parametrize(
    ("kind", "trait", "cause"),
    [
        ("loop", "nothing", "tracks nothing"),
        ("loop", "no-saving", "saving off"),
        ("loop", "no-logdir", "no run directory"),
        ("supervisor", "no-saving", "saving off"),
    ],
)
def test_a_program_that_saves_nothing_is_not_exact(check, kind, trait, cause):
    (verdict,) = check.lines(kind, trait, status=1)
    assert verdict.startswith("state is missing: ") and cause in verdict


def test_a_large_buffer_that_changes_before_the_mark_is_named(check):
    error = check.error(check.trainer, "loop", "runs/a", "late-mark")
    assert "'large' changed before stw_loop_before_update()" in error


def test_of_several_runs_the_first_is_checked(check):
    script = '"$0" loop runs/a nothing 5; "$0" loop runs/b'
    assert "tracks nothing" in check("sh", "-c", script, check.trainer, status=1).stdout


def test_a_new_directory_for_each_launch_is_not_exact(check):
    assert check("sh", "-c", '"$0" loop runs/$$', check.trainer, status=1).stdout == (
        "state is missing: after a kill at step 13, the same command starts again at step 0\n"
    )


@pytest.mark.parametrize(
    ("arguments", "steps", "kill"), [(["session", "", 12], 12, 5), (["loop", "input-ends"], 3, 1)]
)
def test_a_short_run_is_checked_to_its_end_and_no_further(check, arguments, steps, kill):
    assert check.lines(*arguments, status=0)[0] == (
        f"exact: {steps} steps are the same with a kill and a resume after step {kill}"
    )


def test_a_resumed_run_must_end_where_the_others_do(check):
    assert check.lines("loop", "stops", status=1) == [
        "state is missing: after a resume from step 1, step 6 differs",
        "  the first run had ended before it",
    ]


# ---- Kinds of program ----

CTYPES = """
import ctypes, sys
from ctypes import byref, c_char_p, c_double, c_int64, c_size_t, c_void_p
steward = ctypes.CDLL(sys.argv[1])
options = (c_char_p * 64)()
steward.stw_loop_options_init(options, c_size_t(16))
options[1] = b"runs/a"
steward.stw_loop_create.restype, steward.stw_loop_next.restype = c_void_p, ctypes.c_bool
loop, weight, step = c_void_p(steward.stw_loop_create(options)), c_double(1), c_int64()
steward.stw_loop_track_bytes(loop, b"weight", byref(weight), c_size_t(8))
while steward.stw_loop_next(loop, byref(step)):
    weight.value += step.value
"""


def test_ctypes_in_a_session_of_its_own_behind_a_script(check, build):
    script = 'setsid --wait sh -c \'"$@"; touch inner\' - "$@"; touch outer'
    command = ["sh", "-c", script, "-", sys.executable, "-c", CTYPES, build / "libsteward.so"]
    done = check(*command, flags=["--steps", 8], status=0)
    assert done.stdout.startswith(
        "exact: 8 steps are the same with a kill and a resume after step 3"
    )


def test_the_train_command_with_its_evaluation(check, steward):
    for name in ("cnn", "images.npy", "labels.npy"):
        (check.home / name).symlink_to(steward.models / name)
    flags = ["--eval-data", *CNN[2:], "--keep-best", "loss", "--epochs", 3, "--logdir", "run"]
    done = check(steward.program, "train", *CNN, *flags, status=0)
    assert done.stdout.startswith("exact: 12 steps")


# ---- The real run ----


def test_a_live_run_is_left_alone_and_a_warm_start_reads_its_source(check, steward):
    check.train("other")
    live = subprocess.Popen([check.trainer, "loop", "runs/a", "stuck"], cwd=check.home)
    try:
        steward.wait_for(live, (check.home / "stuck").exists)
        live.send_signal(signal.SIGSTOP)  # it keeps its lock, and writes no more
        os.waitpid(live.pid, os.WUNTRACED)
        check.allowed = [str(live.pid)]
        assert check.lines("loop", "warm", status=0)[0] == EXACT
    finally:
        live.kill()
        live.wait()


def test_an_export_goes_to_the_scratch_directory(check, steward, cnn_run):
    script = '"$0" export "$1" --model "$2" --to out && ls "$STEWARD_CHECK_DIR/files$PWD/out"'
    error = check.error("sh", "-c", script, steward.program, cnn_run[0], steward.models / "cnn")
    assert "saved_model.pb" in error


def test_what_cannot_go_to_the_scratch_directory_is_refused(check, steward):
    check.train("other")
    assert "would change '" in check.error(check.trainer, "loop", "runs/a", "rewind")
    assert "would use the server" in check.error(check.trainer, "session", "runs/a", "server")
    check.env["TF_CONFIG"] = (
        '{"cluster": {"chief": ["127.0.0.1:1"], "ps": ["127.0.0.1:2"]},'
        ' "task": {"type": "ps", "index": 0}}'
    )
    assert "would join the cluster" in check.error(steward.program, "serve")


def test_a_library_that_ignores_the_check_is_killed(check, steward):
    process = check.start("env", "-u", "STEWARD_CHECK_DIR", check.trainer, "loop", "runs/a")
    assert f"opened its real run '{check.home}/runs/a'" in steward.finish(process, 1).stderr
    check.assert_nothing_is_left()


# ---- Trouble ----


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["loop", "runs/a", "error"], "failed in its first launch: a bad batch"),
        (["loop", "runs/a", "crash"], "failed in its first launch: it was ended by signal 6"),
        (["session", "runs/a", "standstill"], "the global step stays at 0"),
    ],
)
def test_a_failure_is_shown_with_the_programs_output(check, arguments, cause):
    error = check.error(check.trainer, *arguments)
    assert cause in error and "the trainer starts" in error


@pytest.mark.parametrize("kind", ["loop", "session"])
def test_a_url_is_checked_without_touching_any_store(check, kind):
    assert "exact: " in check(check.trainer, kind, "rclone://no-such-remote/run", status=0).stdout


def test_commands_that_cannot_be_checked(check, steward):
    assert "no loop or session that saves" in check.error("true")
    assert "cannot run 'no-such-program'" in check.error("no-such-program")
    assert "ends after 1 of the 2 steps" in check.error(check.trainer, "loop", "runs/a", "", 1)
    both = '"$0" loop runs/a & "$0" loop runs/b'
    assert (
        "several processes"
        in check("sh", "-c", both, check.trainer, flags=["--steps", 1000000], status=1).stderr
    )
    assert "the command is missing" in steward("check", status=2).stderr
    assert "2 or more" in check("true", flags=["--steps", 1], status=2).stderr
    check.env["TMPDIR"] = "nowhere"
    assert "cannot make a scratch directory in 'nowhere'" in check.error("true")


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_check_that_is_stopped_leaves_nothing_behind(check, steward, number, status):
    script = '"$0" loop runs/a stuck; touch outer'
    process = check.start("sh", "-c", script, check.trainer, start_new_session=True)
    steward.wait_for(process, (check.home / "stuck").exists)
    assert [path.name for path in check.scratch.rglob("*.index")] == ["model.ckpt-3.index"]
    os.killpg(process.pid, number)
    assert "interrupted" in steward.finish(process, status).stderr
    assert not [*check.scratch.iterdir()] and os.listdir(check.home) == ["stuck"]


def test_a_program_whose_check_is_gone_fails(check):
    env = {**os.environ, "STEWARD_CHECK_DIR": str(check.scratch)}
    command = [check.trainer, "loop", "runs/a"]
    done = subprocess.run(command, cwd=check.home, env=env, capture_output=True, text=True)
    assert done.returncode == 1 and "`steward check` does not answer" in done.stderr
