"""The graphs that both sides train. Each has `train`, `cost`, `state` and mostly `summary`."""

import tensorflow as tf
from tensorflow.python.training import training_util

v1 = tf.compat.v1


def regression(target=3.0, tracked_state=0.0, use_resource=True, has_summary=True):
    """Momentum descent, in which every read is ordered against every update."""
    with v1.variable_scope(v1.get_variable_scope(), use_resource=use_resource):
        v1.train.get_or_create_global_step()
        step_read = training_util._get_or_create_global_step_read()
        weights = v1.get_variable("weights", initializer=[0.5, -1.25])
        cost = tf.reduce_sum(tf.square(weights - target), name="cost")
        optimizer = v1.train.MomentumOptimizer(0.0625, 0.5)
        gradients = optimizer.compute_gradients(cost, [weights])
        with tf.control_dependencies([cost]):
            gradients = [(tf.identity(gradient), variable) for gradient, variable in gradients]
        update = optimizer.apply_gradients(gradients)
    # Unless this waits for the hooks' read of the step, TensorFlow's result is racy.
    with tf.control_dependencies([update, step_read]):
        tf.group(v1.assign_add(v1.train.get_global_step(), 1), name="train")
    tf.add(tf.reduce_sum(weights), tracked_state, name="state")
    if has_summary:
        tf.identity(v1.summary.scalar("error", cost), name="summary")
    return cost


def reference_variables():
    regression(use_resource=False)


def loss_without_summaries():
    v1.losses.add_loss(regression(has_summary=False))


def queue_pipeline():
    """Three targets for two epochs, through two queues."""
    (row,) = v1.train.slice_input_producer([[1.0, 4.0, 2.0]], num_epochs=2, shuffle=False)
    batch = v1.train.batch([row], batch_size=1, capacity=2)
    v1.get_default_graph().clear_collection("summaries")  # how full a queue is depends on timing
    regression(batch[0])


def new_counter():
    return v1.Variable(0.0, name="runs", collections=[v1.GraphKeys.LOCAL_VARIABLES])


def locals_and_tables():
    """The target comes from a table, and from a count that each session starts anew."""
    runs = new_counter()
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a"], [2.0]), -1.0)
    regression(table[tf.constant("a")] + runs.assign_add(1.0), tracked_state=runs)


def locals_only():
    """A worker finds this one ready with no chief."""
    runs = new_counter()
    tf.group(tf.identity(runs.assign_add(1.0), name="cost"), name="train")
    tf.identity(runs, name="state")


def export(model, path):
    with tf.Graph().as_default():
        model()
        v1.train.export_meta_graph(str(path))
