"""For the scripts that make fixtures."""

import tensorflow as tf

VECTOR = tf.TensorSpec([None], tf.float32)


def save(path, module, **functions):
    """Saves a model with these signatures. Each function comes with the specs of its inputs."""
    signatures = {
        key: tf.function(function).get_concrete_function(**specs)
        for key, (function, specs) in functions.items()
    }
    tf.saved_model.save(module, str(path), signatures=signatures)
