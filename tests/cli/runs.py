"""What the command's tests share, besides fixtures."""

import numpy as np
import tensorflow as tf

CNN = ["cnn", "--data", "x=images.npy", "y=labels.npy"]
LINE_DATA = ["x=line.npz:x", "y=line.npz:y"]


def key(name):
    return f"{name}/.ATTRIBUTES/VARIABLE_VALUE"


def tensors(path):
    """Every tensor of a checkpoint or of a run's latest, as TensorFlow's own reader sees it."""
    reader = tf.train.load_checkpoint(str(path))
    names = reader.get_variable_to_shape_map()
    return {name: np.array(reader.get_tensor(name)).tobytes() for name in names}


def contents(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


def printed(done):
    """The final evaluation."""
    lines = (line.split(": ") for line in done.stdout.splitlines())
    return {name: float(value) for name, value in lines}


def column(path, values):
    np.save(path, np.array(values, np.float32))
    return f"x={path}"


def flip(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 0xFF
    path.write_bytes(data)
