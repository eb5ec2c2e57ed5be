"""Exports the graph that supervisor_csv.c trains: a linear model behind a queue of CSV rows.

Usage: export_csv_model.py MODEL.meta
"""

import sys

import tensorflow as tf

v1 = tf.compat.v1
v1.disable_eager_execution()
v1.logging.set_verbosity(v1.logging.ERROR)  # queue runners are deprecated

# The C program feeds the file's name when it initialises the local variables.
path = v1.Variable(
    v1.placeholder(tf.string, [], name="csv"), collections=[v1.GraphKeys.LOCAL_VARIABLES]
)

# Two queues, each with a runner: the file's name once an epoch, and its rows in shuffled batches.
files = v1.train.string_input_producer([path.read_value()], num_epochs=20)
_, line = v1.TextLineReader(skip_header_lines=1).read(files)
x1, x2, y = tf.io.decode_csv(line, [tf.constant([], tf.float32)] * 3)
inputs, targets = v1.train.shuffle_batch([[x1, x2], y], 10, capacity=200, min_after_dequeue=100)

weights = v1.Variable([0.0, 0.0], name="weights")
bias = v1.Variable(0.0, name="bias")
errors = tf.linalg.matvec(inputs, weights) + bias - targets
loss = tf.reduce_mean(tf.square(errors), name="loss")
step = v1.train.get_or_create_global_step()
v1.train.GradientDescentOptimizer(0.1).minimize(loss, step, name="train")

# A supervisor computes summaries on its own thread, so a summary of the loss would use up a batch.
v1.summary.scalar("fit/bias", bias)

v1.train.export_meta_graph(sys.argv[1])
