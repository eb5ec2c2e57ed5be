"""inspect and verify, on several runs."""

import json
import math
import shutil
import subprocess
from pathlib import Path

import pytest
from cli.runs import CNN, flip
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter


def log(directory, **curves):
    """Makes a run that has only events. Each curve is a list of values, from step 0 on."""
    directory = Path(directory)
    directory.mkdir(parents=True, exist_ok=True)
    with open(directory / "events.out.tfevents.1.test", "wb") as file:
        writer = RecordWriter(file)
        writer.write(Event(file_version="brain.Event:2").SerializeToString())
        for tag, values in curves.items():
            for step, value in enumerate(values):
                summary = {"value": [{"tag": tag, "simple_value": value}]}
                writer.write(Event(step=step, summary=summary).SerializeToString())


def names(document):
    assert document["kind"] == "runs"
    return [run["name"] for run in document["runs"]]


def table(text):
    return [line.split() for line in text.split("runs:\n")[1].split("\n\n")[0].splitlines()]


def plot(text):
    return [line.split("|")[1] for line in text.splitlines() if "|" in line]


def legend(text):
    lines = text.split(" +---")[1].splitlines()[2:]
    return dict(line.split(maxsplit=1) for line in lines)


@pytest.fixture(scope="module")
def other_run(steward, tmp_path_factory):
    """Differs from cnn_run in its batch size, and is not evaluated."""
    logdir = tmp_path_factory.mktemp("other") / "run"
    steward("train", *CNN, "--logdir", logdir, "--batch-size", 25, "--epochs", 3)
    return logdir


@pytest.fixture
def sweep(here, cnn_run, other_run):
    shutil.copytree(cnn_run[0], "sweep/a")
    shutil.copytree(other_run, "sweep/b")
    return Path("sweep")


def test_each_run_has_what_inspecting_it_alone_shows(here, sweep):
    both, alone = here.inspect(sweep), here.inspect("sweep/a")
    assert names(both) == ["a", "b"] and both["differing"] == ["batch_size"]
    a, b = both["runs"]
    for field in ("path", "state", "step", "batch_size", "seed", "latest", "curves"):
        assert a[field] == alone[field]
    (best,) = [checkpoint for checkpoint in alone["checkpoints"] if "best_rank" in checkpoint]
    assert a["best"] == {field: best[field] for field in ("name", "step", "metric", "value")}
    assert b["best"] is None and "curve" not in a
    assert names(here.inspect("sweep/b", "sweep/a")) == ["sweep/a", "sweep/b"]


def test_the_table_has_the_differing_settings_the_best_and_the_last_values(here, sweep):
    header, a, b = table(here("inspect", sweep).stdout)
    titles = "name state step batch size best eval/loss at step loss eval/loss eval/accuracy"
    assert header == titles.split()
    run = here.inspect(sweep)["runs"][0]
    last = {curve["tag"]: curve["last"] for curve in run["curves"]}
    expected = [run["best"]["value"], run["best"]["step"], *(last[tag] for tag in header[-3:])]
    assert a[:4] == ["a", "finished", "12", "32"] and b[:4] == ["b", "finished", "12", "25"]
    assert [float(cell) for cell in a[4:]] == pytest.approx(expected)


def test_the_table_says_how_far_a_run_has_logged_past_its_checkpoint(here, sweep):
    log(sweep / "c", loss=[3, 2, 1])
    header, *_, c = table(here("inspect", sweep).stdout)
    assert "logged to loss" in " ".join(header) and c == ["c", "no", "checkpoint", "2", "1"]


def test_the_plot_has_shared_axes_and_a_legend(here):
    log("runs/long", loss=[4, 3, 2])
    log("runs/short", loss=[4, 1])
    log("runs/worse", loss=[3, math.nan])
    text = here("inspect", "runs").stdout
    rows = enumerate(plot(text))
    cells = {(y, x): mark for y, row in rows for x, mark in enumerate(row) if mark != " "}
    assert cells == {
        (0, 0): "#",
        (0, 32): "!",
        (6, 0): "+",
        (6, 32): "*",
        (13, 63): "*",
        (19, 32): "o",
    }
    marks = {"*": "long", "o": "short", "+": "worse", "#": "several runs", "!": "not finite"}
    assert legend(text) == marks


def test_a_run_that_diverged_makes_the_scale_logarithmic(here):
    log("runs/a", loss=[1, 1e3])
    log("runs/b", loss=[1, 1e9])
    text = here("inspect", "runs").stdout
    assert "loss (log scale):" in text and plot(text)[13].endswith("*")


def test_a_curve_can_be_chosen_that_only_some_runs_have(here):
    log("runs/a", loss=[2, 1])
    log("runs/a/eval", top_5=[0.25, 0.5])
    log("runs/b", loss=[3, 2])
    text = here("inspect", "runs", "--curve", "eval/top_5").stdout
    assert table(text)[0][-1] == "eval/top_5" and len(table(text)) == 3
    assert legend(text) == {"*": "a"}
    a, b = here.inspect("runs", "--curve", "eval/top_5")["runs"]
    assert a["curve"]["values"] == [0.25, 0.5] and "curve" not in b
    assert "has a curve 'f1'" in here("inspect", "runs", "--curve", "f1", status=1).stderr


def test_without_a_loss_all_runs_show_the_same_other_curve(here):
    log("runs/a", cost=[2, 1])
    log("runs/b", accuracy=[0, 1], cost=[3, 2])
    assert [row[-1] for row in table(here("inspect", "runs").stdout)] == ["cost", "1", "2"]


def test_numbers_in_names_are_ordered_by_value(here):
    ordered = ["lr=3e-4", "lr=0.001", "lr=0.25", "lr=0.5", "run2", "run10"]
    for name in ordered:
        log(f"runs/{name}")
    assert names(here.inspect("runs/")) == ordered


def test_nested_runs_are_found_five_folders_down(here):
    found = ["1/2/3/4/5", "lr=0.1/seed=1", "lr=0.1/seed=2"]
    for name in (*found, "a/b/c/d/e/f"):
        log(f"runs/{name}", loss=[1])
    done = here("inspect", "--json", "runs")
    assert names(json.loads(done.stdout)) == found and "runs/a/b/c/d/e/f" in done.stderr


def test_links_are_followed_but_no_run_is_shown_twice(here):
    for path in ("runs/group/z", "elsewhere", "unrelated"):
        log(path, loss=[1])
    links = {"group/loop": "..", "up": "..", "best": "group/z", "far": "../elsewhere", "me": "me"}
    for name, target in links.items():
        Path("runs", name).symlink_to(target)
    assert names(here.inspect("runs")) == ["far", "group/z"]


def test_models_data_and_a_runs_own_folders_are_not_runs(here, steward, sweep):
    shutil.copytree(steward.models / "cnn", sweep / "model")
    shutil.copytree(sweep / "b", sweep / "a/abandoned-1")
    for path in ("c/eval", "c/evaluator", "c/abandoned-1", ".hidden"):
        log(sweep / path, loss=[1])
    (sweep / "data").mkdir()
    (sweep / "data/rows.csv").touch()
    assert names(here.inspect(sweep)) == ["a", "b", "c"]


def test_a_run_that_is_empty_or_has_only_events_stays_a_run(here):
    Path("empty").mkdir()
    Path("bare/plots").mkdir(parents=True)
    for path in ("events", "events/extra", "evaluated/eval"):
        log(path, loss=[1])
    for path in ("empty", "bare", "events", "evaluated"):
        assert here.inspect(path)["kind"] == "run"


def test_events_without_curves_above_the_runs_do_not_hide_them(here):
    log("runs")
    log("runs/a", loss=[1])
    assert names(here.inspect("runs")) == ["a"]


def test_empty_damaged_and_unreadable_runs_do_not_hide_the_others(here, sweep):
    flip(sweep / "b/model.ckpt-12.index", 20)
    (sweep / "empty").mkdir()
    log(sweep / "unreadable")
    (sweep / "unreadable/events.out.tfevents.2.loop").symlink_to("events.out.tfevents.2.loop")
    a, b, empty, unreadable = here.inspect(sweep)["runs"]
    assert (a["state"], a["damage"], a["error"]) == ("finished", [], None)
    assert "model.ckpt-12.index" in b["damage"][0] and b["step"] < 12
    assert empty["state"] == "no checkpoint" and "2.loop" in unreadable["error"]
    problems = here("inspect", sweep).stdout.split("problems:")[1]
    assert "model.ckpt-12.index" in problems and "2.loop" in problems


def test_hundreds_of_runs_need_few_files_and_little_memory(here, build):
    for number in range(300):
        log(f"runs/{number}", loss=[number + 1, number + 2])
    subprocess.run([build / "tests/long_curve", "runs/long", "1000000"], check=True)
    capped = ["sh", "-c", 'ulimit -n 32 && ulimit -d 6144 && exec "$@"', "sh", here.program]
    text = subprocess.check_output([*capped, "inspect", "runs"], text=True)
    assert len(table(text)) == 1 + 301 and "problems" not in text
    assert legend(text)["="] == "7" and legend(text)["."] == "the other 293 runs"
    assert "".join(plot(text)).count(".") >= 63


def test_odd_and_long_names_are_safe_to_show_and_the_plot_fits_80_columns(here):
    log("runs/clear\x1b[2J\udcff", loss=[1, 2])
    log("runs/clear\x1b[2J\udcff/eval", **{"bell\x07": [1]})
    log(f"runs/{'long' * 30}-end", loss=[2, 1])
    text = here("inspect", "runs").stdout
    assert text.replace("\n", "").isprintable() and "eval/bell\\x07" in text
    assert legend(text)["*"] == "clear\\x1b[2J\\xff" and legend(text)["o"].endswith("long-end")
    assert max(map(len, text.split("loss:")[1].splitlines())) <= 80
    assert names(here.inspect("runs"))[0] == "clear\\x1b[2J\\xff"


def test_only_runs_can_be_compared(here, steward, sweep):
    for other in ("sweep/b/model.ckpt-12", steward.models / "cnn"):
        assert "is not a run directory" in here("inspect", "sweep/a", other, status=1).stderr
    assert "No such file" in here("inspect", "sweep/a", "gone", status=1).stderr
    assert "one PATH" in here("inspect", "sweep/a", "sweep/b", "--tensor", "w", status=2).stderr
    assert "folder of runs" in here("inspect", sweep, "--tensor", "w", status=1).stderr


@pytest.mark.parametrize("beside", [None, "sweep", "sweep/eval"])
def test_verify_checks_each_run_of_a_folder_whatever_lies_beside_them(here, sweep, beside):
    if beside:
        log(beside, loss=[1])
    (sweep / "empty").mkdir()
    text = here("verify", sweep).stdout
    assert "sweep/a/model.ckpt-12" in text and "not checked: sweep/empty" in text
    assert not beside or text.count(f"ok       {beside}/events") == 1
    flip(sweep / "b/model.ckpt-12.index", 20)
    assert "DAMAGED  sweep/b/model.ckpt-12" in here("verify", sweep, status=1).stdout
