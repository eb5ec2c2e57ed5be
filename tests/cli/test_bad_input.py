"""Each fails before step 1, with no run directory made. tests/data goes deeper into the formats."""

import numpy as np
import pytest
from cli.runs import LINE_DATA, tensors

CNN = "cnn --data x=images.npy y=labels.npy"
SCRIPTED = "scripted --data x=line.npz:x --eval-data x=line.npz:x"

REFUSALS = {
    "cnn --data x=images.npy": ["input 'y'", "missing", "x float32[?,8,8,1], y int64[?]"],
    f"{CNN} z=labels.npy": ["no input 'z'", "x float32[?,8,8,1], y int64[?]"],
    f"{CNN} y=labels.npy": ["input 'y'", "is given twice"],
    f"{CNN} --eval-data x=images.npy": ["--eval-data y=FILE"],
    "{}/model.safetensors": ["weights and no graph", "--warm-start"],
    f"{CNN} --classes label": ["--classes", "no input 'label'"],
    "cnn --data x=images.npy y={}/short.npy": ["short.npy", "99", "100"],
    "cnn --data x={}/wide.npy y=labels.npy": ["wide.npy", "9,9", "8,8,1"],
    "cnn --data x={}/cut.npy y=labels.npy": ["cut.npy", "truncated at row"],
    "cnn --data x=images.npy y={}/pickled.npy": ["pickled.npy", "pickle"],
    "line --data x={0}/gap.csv:x y={0}/gap.csv:y": ["gap.csv", "line 3", "empty"],
    "serving_only --data x=line.npz:x": ["no training signature", "serving_default", "--train-op"],
    "line --data x=line.npz:x y=line.npz:y --eval-data x=line.npz:x": ["no evaluation signature"],
    "line.pb --train-op descend --data x=line.npz:x": ["input 'y' of train op 'descend'"],
    "reader.pb --train-op add --epochs 2": ["--epochs needs --data"],
    f"{SCRIPTED} --keep-best auc": ["no metric 'auc'", "acceleration, accuracy, loss"],
    f"{SCRIPTED} --keep-best acceleration": ["min:acceleration or max:acceleration"],
}


@pytest.fixture(scope="module")
def bad_files(steward, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bad")
    np.save(folder / "short.npy", np.zeros(99, np.int64))
    np.save(folder / "wide.npy", np.zeros((100, 9, 9)))
    np.save(folder / "pickled.npy", np.array([{}] * 100))
    (folder / "cut.npy").write_bytes((steward.models / "images.npy").read_bytes()[:-1])
    (folder / "model.safetensors").write_bytes(b"\2\0\0\0\0\0\0\0{}")
    (folder / "gap.csv").write_text("x,y\n1,2\n3,\n5,6\n")
    return folder


@pytest.mark.parametrize("arguments", REFUSALS)
def test_the_error_names_the_cause(steward, tmp_path, bad_files, arguments):
    words = [word.format(bad_files) for word in arguments.split()]
    error = steward("train", *words, "--logdir", tmp_path / "run", status=1).stderr
    assert [part for part in REFUSALS[arguments] if part not in error] == [], error
    assert not (tmp_path / "run").exists()


def test_a_spreadsheets_csv_gives_the_result_of_the_clean_data(steward, tmp_path):
    line = np.load(steward.models / "line.npz")
    rows = [
        f'"{x:.9g}";{y:.9g}'.replace(".", ",") for x, y in zip(line["x"], line["y"], strict=True)
    ]
    text = "\r\n".join(["A line", "", '"x";"y"', *rows, ";", ""])
    (tmp_path / "sheet.csv").write_bytes(text.encode("utf-8-sig"))
    sheet = [f"{name}={tmp_path}/sheet.csv:{name}" for name in "xy"]
    for name, data in (("clean", LINE_DATA), ("sheet", sheet)):
        steward("train", "line", "--logdir", tmp_path / name, "--data", *data)
    assert tensors(tmp_path / "sheet") == tensors(tmp_path / "clean")


MISUSES = {
    "": "COMMAND",
    "learn": "no command 'learn'",
    "train --logdir run": "MODEL is missing",
    "train cnn": "--logdir is missing",
    "train cnn line --logdir run": "give one MODEL",
    "train cnn --logdir run --data images.npy": "INPUT=FILE",
    "train cnn --logdir run --steps 1e3": "whole number",
    "train cnn --logdir run --steps 99999999999999999999": "at most",
    "train cnn --logdir run --batch-size 0": "1 or more",
    "train cnn --logdir run --save-secs nan": "seconds above 0",
    "train cnn --logdir run --steps 1 --epochs 1": "not both",
    "train cnn --logdir run --keep-best loss": "need --eval-data",
    "train cnn --logdir run --fast": "--fast",
    "train cnn --logdir run --feed rate": "INPUT=VALUE",
    "train cnn --logdir run --eval-feed rate=1": "need --eval-data",
    "train cnn --logdir run --warm-skip head": "need --warm-start",
    "train cnn --logdir run --warm-start cnn --warm-rename head": "LAYER=OLD",
    "train cnn --logdir run --data x=a --eval-split 10": "between 0 and 1",
    "train cnn --logdir run --lr-patience 2": "need --eval-data",
    "train cnn --logdir run --rollback-lr-factor 0.5": "needs --rollbacks",
    "evaluate cnn --best": "needs --from",
    "predict cnn": "--to is missing",
    "predict cnn --to out.txt": "FILE.npy or FILE.csv",
    "inspect": "PATH is missing",
    "verify a b": "give one PATH",
    "export run --model cnn": "--to is missing",
}


@pytest.mark.parametrize("arguments", MISUSES)
def test_wrong_usage_exits_2(steward, arguments):
    assert MISUSES[arguments] in steward(*arguments.split(), status=2).stderr
