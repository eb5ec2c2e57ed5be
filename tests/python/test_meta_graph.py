"""Python must be able to use the meta graphs and checkpoints that the engine writes."""

import shutil

import pytest
import tensorflow as tf

v1 = tf.compat.v1
INIT = ("init", "-")


@pytest.fixture
def models(build):
    return build / "fixtures/engine"


@pytest.mark.parametrize("model", ["classic.meta", "no_saver.meta", "graph.pb"])
def test_python_imports_restores_and_saves(model, models, drive, tmp_path):
    drive(models / model, INIT, ("run", "train"), ("save", tmp_path / "c"))
    with tf.Graph().as_default(), v1.Session() as session:
        saver = v1.train.import_meta_graph(str(tmp_path / "c.meta"))
        saver.restore(session, str(tmp_path / "c"))
        restored = session.run({v.op.name: v for v in v1.global_variables()})
        assert restored["v"].tolist() == [2, 3, 4]
        assert restored["ref"].tolist() == [[2, 3, 4], [5, 6, 7]]
        assert session.run(v1.train.get_global_step()) == 1
        if model != "graph.pb":
            assert [v.op.name for v in v1.local_variables()] == ["local"]
            assert [s.name for s in v1.get_collection("summaries")] == ["first:0", "second:0"]
            assert [runner.name for runner in v1.get_collection("queue_runners")] == ["queue"]
        session.run("train")
        saver.save(session, str(tmp_path / "python"))

    drive(tmp_path / "python.meta", ("restore", tmp_path / "python"), ("save", tmp_path / "last"))
    assert tf.train.load_variable(str(tmp_path / "last"), "v").tolist() == [3, 4, 5]


def test_the_graph_has_shapes(models, drive, tmp_path):
    drive(models / "graph.pb", INIT, ("save", tmp_path / "c"))
    meta = v1.MetaGraphDef.FromString((tmp_path / "c.meta").read_bytes())
    product = next(node for node in meta.graph_def.node if node.name == "product")
    assert tf.TensorShape(product.attr["_output_shapes"].list.shape[0]).as_list() == [None, 3]


def test_a_saved_models_checkpoint_works_both_ways(models, drive, tmp_path):
    drive(models / "module", INIT, ("call", "bump"), ("save", tmp_path / "c"))
    with tf.Graph().as_default(), v1.Session() as session:
        v1.train.import_meta_graph(str(tmp_path / "c.meta")).restore(session, str(tmp_path / "c"))
        assert sorted(value.sum() for value in session.run(v1.global_variables())) == [2, 5]

    copy = shutil.copytree(models / "module", tmp_path / "copy")
    for suffix in (".index", ".data-00000-of-00001"):
        shutil.copy(tmp_path / f"c{suffix}", copy / f"variables/variables{suffix}")
    loaded = tf.saved_model.load(str(copy))
    assert loaded.first.numpy() == 2
    assert loaded.signatures["look_up"](word=tf.constant("two"))["count"] == 1
