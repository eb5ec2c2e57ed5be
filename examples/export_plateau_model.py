"""Exports a small Fashion-MNIST classifier whose learning rate is a variable, for custom_hook.c.

Usage: export_plateau_model.py MODEL_DIRECTORY
"""

import sys

import keras
import numpy as np
import steward_keras

keras.utils.set_random_seed(0)
model = keras.Sequential(
    [
        keras.Input((28, 28), dtype="uint8"),
        keras.layers.Rescaling(1 / 255),
        keras.layers.Flatten(),
        keras.layers.Dense(10, activation="softmax"),
    ]
)
# This rate learns quickly at first, and is then too high to converge.
model.compile(keras.optimizers.SGD(0.5, name="sgd"), "sparse_categorical_crossentropy")

steward_keras.export(
    model, sys.argv[1], np.zeros((1, 28, 28), np.uint8), np.zeros(1, np.uint8), overwrite=True
)
