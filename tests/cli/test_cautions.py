"""What `train` warns of, because the run may not be the one that the user meant."""

import tensorflow as tf
from cli.keras_models import X, dense, export, sources, stack, train

v1 = tf.compat.v1


def test_a_warm_start_from_a_run_that_is_not_finished(here):
    export("model", stack(dense()))
    train(here, "model", "first", 9, "--time-limit", 0.001, status=75)
    assert "is not finished" in train(here, "model", "early", 1, "--warm-start", "first")
    train(here, "model", "first", 9)
    assert "warning" not in train(here, "model", "second", 1, "--warm-start", "first")


def test_skipped_update_ops_an_unfed_switch_and_a_run_that_python_began(here):
    with tf.Graph().as_default(), v1.Session() as session:
        x, y = (v1.placeholder(tf.float32, [None, 4], name) for name in "xy")
        training = v1.placeholder_with_default(False, [], "training")
        weight, mean = (v1.get_variable(name, initializer=0.0) for name in ("weight", "mean"))
        update = mean.assign(tf.where(training, tf.reduce_mean(x), mean))
        v1.add_to_collection(v1.GraphKeys.UPDATE_OPS, update.op)
        loss = tf.reduce_mean((weight * x - y) ** 2, name="loss")
        tf.group(v1.train.GradientDescentOptimizer(0.1).minimize(loss), update, name="both")
        saver = v1.train.Saver()
        saver.export_meta_graph("graph.meta")
        session.run(v1.global_variables_initializer())
        saver.save(session, "python/model.ckpt", 3)
    sources(x=X, y=X)

    log = train(here, "graph.meta", "careless", 1)
    assert "using train op 'GradientDescent', with the loss 'loss'" in log
    assert "so 'mean' never changes" in log and "--feed training=true" in log
    flags = ["--train-op", "both", "--feed", "training=true"]
    assert "warning" not in train(here, "graph.meta", "careful", 1, *flags)
    assert "another program began" in train(here, "graph.meta", "python", 5, *flags)
    assert "warning" not in train(here, "graph.meta", "python", 6, *flags)
