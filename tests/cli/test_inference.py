"""Tables as pandas writes them, from `train` to `evaluate` and `predict`."""

import csv
import resource
import signal
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
import steward_keras
from cli.keras_models import LABELS, WORDS, X, Y, assert_close, dense, export, fit, stack, train
from cli.keras_models import weights as weights_of
from cli.runs import LINE_DATA, printed
from keras import layers, ops

NAMES = np.array(["=1+1", 'Chin, "strap"', "Gentoo é"])
TABLE = ["--data", "x=birds.csv:a-d", "y=birds.csv:species"]


def classifier(*first):
    loss, head = "sparse_categorical_crossentropy", layers.Dense(3, "softmax")
    return stack(*first, dense(), head, optimizer="adam", loss=loss, metrics=["accuracy"])


@pytest.fixture
def birds(here):
    table = pd.DataFrame(X, columns=[*"abcd"]).assign(species=NAMES[LABELS])
    table.loc[[0, 7, len(X) - 1], "b"] = np.nan
    table.loc[9, [*"abcd"]] = np.nan
    table.to_csv("birds.csv")
    return table


def run(here, *flags, logdir="run", **options):
    plan = ["--epochs", 3, "--batch-size", 16, "--no-shuffle"]
    return here("train", "model", "--logdir", logdir, *plan, *flags, **options)


def test_class_names_and_dropped_rows_give_what_keras_does(here, birds):
    model = classifier()
    steward_keras.export(model, "model", X[:2], LABELS[:2])
    assert "--missing drop" in run(here, *TABLE, status=1).stderr
    assert "--classes y" in run(here, *TABLE, "--missing", "drop", status=1).stderr
    log = run(here, *TABLE, "--missing", "drop", "--classes", "y").stderr
    assert "dropped 4 of 48 rows" in log
    kept = birds.dropna().index
    fit(model, 3, X[kept], LABELS[kept])
    assert_close(weights_of(model, "run"), model.get_weights())
    assert here.inspect("run")["classes"] == {"y": [*NAMES]}

    wanted = model.evaluate(X[kept], LABELS[kept], return_dict=True, verbose=0)
    trained = ["model", "--from", "run", "--missing", "drop"]
    assert printed(here("evaluate", *trained, *TABLE)) == pytest.approx(wanted, rel=1e-5)
    np.savez("indices", x=X[kept], y=LABELS[kept])
    indices = ["--data", "x=indices.npz:x", "y=indices.npz:y"]
    assert printed(here("evaluate", *trained, *indices)) == pytest.approx(wanted, rel=1e-5)

    here("predict", *trained, *TABLE[:2], "--to", "scores.npy")
    scores = np.load("scores.npy")
    assert_close([scores[kept]], [model.predict(X[kept], verbose=0)])
    assert np.isnan(np.delete(scores, kept, 0)).all() and len(scores) == len(birds)

    here("export", "run", "--model", "model", "--to", "trained")
    here("predict", "trained", *TABLE[:2], "--missing", "drop", "--to", "out/birds.csv")
    table = pd.read_csv("out/birds.csv", dtype={f"y/{name}": "float32" for name in NAMES})
    assert [*table] == ["y", *(f"y/{name}" for name in NAMES)]
    np.testing.assert_array_equal(table.iloc[:, 1:], scores)
    shown = np.array(["'=1+1", *NAMES[1:]])  # which a spreadsheet does not run
    assert [*table.y[kept]] == [*shown[scores[kept].argmax(1)]] and "'=1+1" in [*table.y]


def test_gaps_reach_the_model_as_nan_on_request(here, birds):
    model = classifier(layers.Lambda(lambda x: ops.nan_to_num(x, nan=-3)))
    steward_keras.export(model, "model", X[:2], LABELS[:2])
    run(here, *TABLE, "--missing", "nan", "--classes", "y")
    fit(model, 3, birds[[*"abcd"]].to_numpy(), LABELS)
    assert_close(weights_of(model, "run"), model.get_weights())


def test_the_stored_classes_outlast_files_that_lack_some_and_refuse_others(here, birds):
    steward_keras.export(classifier(), "model", X[:2], LABELS[:2])
    birds = birds.dropna()
    birds.to_csv("birds.csv")
    birds[birds.species == NAMES[2]].to_csv("last.csv")
    last = ["x=last.csv:a-d", "y=last.csv:species"]
    result = printed(run(here, *TABLE, "--classes", "y", "--eval-data", *last))
    evaluate = ["evaluate", "model", "--data", *last, "--classes"]
    assert printed(here(*evaluate, "y", "--from", "run")) == result
    assert "trained with" in here(*evaluate, "y=a,b,c", "--from", "run", status=1).stderr
    assert "y=A,B,C" in here(*evaluate, "y", status=1).stderr
    birds.replace(NAMES[2], "Zebra").to_csv("birds.csv")
    assert "class names are others" in run(here, *TABLE, "--classes", "y", status=1).stderr

    warm = ["--data", *last, "--warm-start", "run", "--classes"]
    assert "have other numbers" in run(here, *warm, "y", logdir="warm", status=1).stderr
    assert "does not fit" in run(here, *warm, f"y={NAMES[2]}", logdir="warm").stderr
    assert "warning" not in run(here, *warm, f"y=a,b,{NAMES[2]}", logdir="same").stderr


def test_columns_in_another_order_than_in_training_are_refused(here):
    export("model", stack(dense()))
    table = pd.DataFrame(X, columns=[*"abcd"])
    table.to_csv("train.csv", index=False)
    table[[*"abdc"]].to_csv("test.csv", index=False)
    data, swapped = ["--data", "x=train.csv", "y=y.npy"], ["x=test.csv", "y=y.npy"]
    refusal = "another order than in training, which had [a, b, c, d]"
    assert refusal in run(here, *data, "--eval-data", *swapped, status=1).stderr
    result = printed(run(here, *data, "--eval-data", "x=test.csv:a,b,c,d", "y=y.npy"))
    assert printed(here("evaluate", "model", "--from", "run", *data)) == result
    assert (
        refusal in here("evaluate", "model", "--from", "run", "--data", *swapped, status=1).stderr
    )
    here("export", "run", "--model", "model", "--to", "trained")
    predict = ["predict", "trained", "--data", "x=test.csv", "--to", "out.npy"]
    assert refusal in here(*predict, status=1).stderr


def test_a_run_resumes_on_the_same_rows_under_other_column_names(here):
    model = stack(dense())
    export("model", model)
    data = ["--data", "x=train.csv", "y=y.npy"]
    for epochs, header in enumerate([False, [*"abcd"], [*"efgh"], False], 1):
        pd.DataFrame(X).to_csv("train.csv", index=False, header=header)
        run(here, *data, "--epochs", epochs)
    run(here, *data, "--epochs", 4, logdir="whole")
    assert_close(weights_of(model, "run"), weights_of(model, "whole"), tolerance=0)


def test_a_row_of_empty_cells_never_shifts_the_predictions(here):
    export("model", stack(dense()))
    Path("a.csv").write_text("a,b,c,d\n1,2,3,4\n,,,\n5,6,7,8\n")
    predict = ["predict", "model", "--data", "x=a.csv", "--to", "out.npy"]
    assert "line 3 has only empty cells" in here(*predict, status=1).stderr
    here(*predict, "--missing", "drop")
    assert [*np.isnan(np.load("out.npy")[:, 0])] == [False, True, False]


@pytest.mark.parametrize("from_logits", [False, True])
def test_a_lone_score_names_its_class_by_the_losss_threshold(here, from_logits):
    head = layers.Dense(1, None if from_logits else "sigmoid")
    model = stack(head, loss=keras.losses.BinaryCrossentropy(from_logits))
    np.save("x", X)
    steward_keras.export(model, "model", X[:2], LABELS[:2], class_names=["no", "yes"])
    here("predict", "model", "--data", "x=x.npy", "--to", "out.csv")
    wanted = model.predict(X, verbose=0)[:, 0] > (0 if from_logits else 0.5)
    assert [*pd.read_csv("out.csv").y] == [*np.where(wanted, "yes", "no")]


def test_a_split_is_fixed_and_training_never_sees_it(here):
    export("model", stack(dense()))
    split = ["--eval-split", 0.25]
    data = ["--data", "x=x.npy", "y=y.npy"]
    done = run(here, *data, *split)
    assert "training on 36 rows, and holding 12 out" in done.stderr
    assert printed(here("evaluate", "model", "--from", "run", *data, *split)) == printed(done)
    assert "has other values" in run(here, *data, *split, "--split-seed", 1, status=1).stderr

    assert "trained on most" in here("evaluate", "model", "--from", "run", *data).stderr
    other = ["evaluate", "model", "--from", "run", *data, *split, "--split-seed", 1]
    assert "may have trained on these rows" in here(*other, status=1).stderr
    warm = run(here, *data, *split, "--split-seed", 1, "--warm-start", "run", logdir="warm")
    assert "trained on some that are now held out" in warm.stderr

    here("predict", "model", "--from", "run", *data[:2], *split, "--to", "held.npy")
    held = np.flatnonzero(~np.isnan(np.load("held.npy")[:, 0]))
    assert len(set(held)) == 12
    np.savez("rest", x=np.delete(X, held, 0), y=np.delete(Y, held, 0))
    run(here, "--data", "x=rest.npz:x", "y=rest.npz:y", logdir="rest")
    here("diff", "run", "rest")


def test_gzipped_shards_and_stated_delimiters_give_the_run_of_one_file(here):
    export("model", stack(dense()))
    run(here, "--data", "x=x.npy", "y=y.npy")
    table = pd.DataFrame(np.hstack([X, Y]))
    for i in range(12):
        table[4 * i : 4 * i + 4].to_csv(f"p{i}.csv.gz", sep=":", decimal=",", index=False)
    listed = [f"y=p{i}.csv.gz:5-8" for i in range(12)]
    flags = ["--delimiter", ":", "--decimal", ",", "--header"]
    run(here, "--data", "x=p*.csv.gz:1-4", *listed, *flags, logdir="shards")
    here("diff", "run", "shards")


def test_the_latest_weights_are_averaged_and_the_best_are_not(here):
    model = export("model", stack(dense(), optimizer=keras.optimizers.SGD(0.3, use_ema=True)))
    train(here, "model", "run", 9, "--eval-data", "x=x.npy", "y=y.npy", "--keep-best", "max:loss")
    seen = set()
    for source, flags in {"run": [], "./run": ["--best"], "run/model.ckpt-9": []}.items():
        here("predict", "model", "--from", source, *flags, "--data", "x=x.npy", "--to", "out.npy")
        steward_keras.load_weights(model, source, best=bool(flags))
        assert_close([np.load("out.npy")], [model.predict(X, verbose=0)])
        seen.add(Path("out.npy").read_bytes())
    assert len(seen) == 3

    steward_keras.export(stack(dense(), loss="mae"), "other", X[:2], Y[:2])
    other = ["evaluate", "other", "--from", "run", "--data", "x=x.npy", "y=y.npy"]
    assert "it trained another model" in here(*other, status=1).stderr


def test_several_outputs_and_text_go_to_a_csv(here):
    words = keras.Input((1,), dtype="string")
    score = ops.cast(layers.StringLookup(vocabulary=["red"])(words), "float32")
    model = keras.Model(words, {"score": dense(units=2)(score), "word": layers.Identity()(words)})
    model.compile("sgd", {"score": "mse"})
    texts = np.array([["@x"], ["-1"], ["-a"], ['a"\nb'], *WORDS[:2]])
    np.save("x", texts)
    steward_keras.export(model, "model", texts, {"score": Y[:6, :2]})
    predict = ["predict", "model", "--data", "x=x.npy", "--to"]
    assert "--output" in here(*predict, "out.npy", status=1).stderr
    here(*predict, "out.npy", "--output", "score")
    assert np.load("out.npy").shape == (6, 2)
    here(*predict, "out.csv")
    with open("out.csv", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["score/0", "score/1", "word"]
    assert [row[2] for row in rows[:4]] == ["'@x", "-1", "'-a", 'a"\nb']


def test_a_prediction_that_fails_or_is_stopped_leaves_the_old_file(here):
    export("model", stack(dense()))
    np.save("long", np.zeros((10**6, 4), "float32"))
    Path("out.csv").write_text("old")
    before = sorted(Path().iterdir())
    predict = ["predict", "model", "--data", "x=long.npy", "--batch-size", 2, "--to", "out.csv"]

    def fill_the_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))

    assert "File too large" in here(*predict, status=1, preexec_fn=fill_the_disk).stderr
    process = here.start(*predict)
    here.wait_for(process, lambda: any(Path().glob(".steward-predict-*")))
    process.terminate()
    here.finish(process, -signal.SIGTERM)
    assert (Path("out.csv").read_text(), sorted(Path().iterdir())) == ("old", before)
    error = here("predict", "model", "--data", "x=x.npy", "--to", "./x.npy", status=1).stderr
    assert "one of the --data" in error


def test_a_graph_without_signatures_evaluates_and_predicts_its_tensors(steward, tmp_path):
    data = ["--data", *LINE_DATA]
    flags = ["--train-op", "descend", "--logdir", tmp_path / "run", "--eval-data", *LINE_DATA]
    result = printed(steward("train", "line.pb", *data, "--loss", "cost", *flags))
    trained = ["line.pb", "--from", tmp_path / "run"]
    assert printed(steward("evaluate", *trained, *data, "--loss", "cost")) == result
    steward("predict", *trained, *data[:2], "--output", "x", "--to", tmp_path / "x.npy")
    np.testing.assert_array_equal(
        np.load(tmp_path / "x.npy"), np.load(steward.models / "line.npz")["x"]
    )
