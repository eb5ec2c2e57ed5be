"""Exports an untrained Fashion-MNIST classifier for Steward to train.

Usage: export_classifier.py MODEL_DIRECTORY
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
        keras.layers.Dense(256, activation="relu"),
        keras.layers.Dropout(0.2),
        keras.layers.Dense(10, activation="softmax"),
    ]
)
rate = keras.optimizers.schedules.CosineDecay(2e-3, decay_steps=6000, alpha=0.05)
model.compile(keras.optimizers.Adam(rate), "sparse_categorical_crossentropy", metrics=["accuracy"])

# A sample batch gives the inputs their types and shapes.
steward_keras.export(
    model, sys.argv[1], x=np.zeros((1, 28, 28), np.uint8), y=np.zeros(1, np.uint8), overwrite=True
)
