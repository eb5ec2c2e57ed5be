"""The inputs of a signature, named and shaped after a sample batch."""

import keyword
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import keras
import tensorflow as tf

Tensors = dict[str, Any]


@dataclass(frozen=True)
class Sample:
    """One batch, which gives the inputs their types and shapes."""

    x: Any
    y: Any = None
    sample_weight: Any = None
    specs: Sequence[Any] = ()  # of those three, if they came from a dataset


class _Part:
    """The x, y or sample weights of a batch: a structure of arrays, each with a name."""

    def __init__(self, label: str, sample: Any, names: Sequence[str], like: Sequence[Any]) -> None:
        self.sample = _to_tensors(sample)
        tensors = [] if sample is None else tf.nest.flatten(self.sample)
        if not tf.nest.is_nested(self.sample):
            self.names = [label] * len(tensors)
        elif isinstance(self.sample, Mapping):
            self.names = list(flatten(self.sample))
        elif len(names) == len(tensors):
            self.names = list(names)
        else:
            self.names = [f"{label}_{i}" for i in range(len(tensors))]

        by_name = dict(zip(names, like, strict=False))
        by_position = like if len(like) == len(tensors) else [None] * len(tensors)
        declared = [by_name.get(n, d) for n, d in zip(self.names, by_position, strict=True)]
        if label == "sample_weight":
            self.names = [n if n.startswith(label) else f"{label}_{n}" for n in self.names]
        self.names = [_identifier(name) for name in self.names]
        self.specs = {
            name: _spec(name, tensors[i], declared[i]) for i, name in enumerate(self.names)
        }

    def gather(self, inputs: Tensors) -> Any:
        if self.sample is None:
            return None
        return tf.nest.pack_sequence_as(self.sample, [inputs[name] for name in self.names])


class Batch:
    """Maps between a signature's flat inputs and the structure that the model takes."""

    def __init__(self, model: Any, sample: Sample, rows: int | None = None) -> None:
        """The batch size stays open unless `rows` gives it."""
        x, y, sample_weight = sample.x, sample.y, sample.sample_weight
        inputs = getattr(model, "inputs", None) or []
        outputs = getattr(model, "outputs", None) or []
        output_names = getattr(model, "output_names", None) or ["y"] * len(outputs)
        self.parts = [
            _Part("x", x, [tensor.name for tensor in inputs], inputs),
            _Part("y", y, output_names, outputs),
            _Part("sample_weight", sample_weight, output_names, []),
        ]
        names = [name for part in self.parts for name in part.names]
        if repeated := sorted({name for name in names if names.count(name) > 1}):
            raise ValueError(f"more than one input is called {repeated[0]!r}; rename one of them")
        self.specs = {
            name: tf.TensorSpec([rows, *spec.shape[1:]], spec.dtype, name=name)
            for part in self.parts
            for name, spec in part.specs.items()
        }
        for part, specs in zip(self.parts, sample.specs, strict=False):
            for name, spec in zip(part.names, tf.nest.flatten(specs), strict=False):
                self.specs[name] = _open_like(self.specs[name], spec.shape)
        self.sample = keras.utils.pack_x_y_sample_weight(*(part.sample for part in self.parts))

    def gather(self, inputs: Tensors) -> list[Any]:
        """Gives x, y and the sample weights."""
        return [part.gather(inputs) for part in self.parts]

    def scatter(self, element: Any) -> Tensors:
        """Gives the inputs that an element of a dataset makes."""
        parts = zip(self.parts, keras.utils.unpack_x_y_sample_weight(element), strict=True)
        return {
            name: tf.cast(tensor, self.specs[name].dtype)
            for part, tensors in parts
            if part.names
            for name, tensor in zip(part.names, tf.nest.flatten(tensors), strict=True)
        }


def weigh_classes(y: Any, class_weight: Mapping[int, float]) -> Any:
    """The sample weights that fit makes of `class_weight`. A class that is left out weighs 1."""
    if y.shape.rank > 1:
        y = tf.squeeze(y, -1) if y.shape[-1] == 1 else tf.argmax(y, -1)
    labels = tf.cast(tf.round(y) if y.dtype.is_floating else y, tf.int64)
    classes = sorted(class_weight, key=int)
    weights = tf.constant(
        [float(class_weight[c]) for c in classes], keras.config.floatx(), name="class_weight"
    )
    matches = labels[..., None] == tf.constant([int(c) for c in classes], tf.int64)
    return tf.where(tf.reduce_any(matches, -1), tf.gather(weights, tf.argmax(matches, -1)), 1)


def _to_tensors(sample: Any) -> Any:
    """Converts as Keras's own fit does, which narrows float64."""

    def convert(array: Any) -> Any:
        if isinstance(array, tf.SparseTensor | tf.RaggedTensor):
            raise ValueError("the sample batch holds a sparse or ragged tensor; pass dense arrays")
        tensor = tf.convert_to_tensor(array)
        if not tensor.shape.rank:
            raise ValueError("the sample batch holds a scalar; pass arrays with a row per example")
        return tf.cast(tensor, keras.config.floatx()) if tensor.dtype == tf.float64 else tensor

    return None if sample is None else tf.nest.map_structure(convert, sample)


def _identifier(name: str) -> str:
    """Makes `name` an identifier, since a signature's inputs are a Python function's parameters."""
    name = re.sub(r"\W", "_", name, flags=re.ASCII)
    return name if name[:1].isalpha() and not keyword.iskeyword(name) else f"arg_{name}"


def _spec(name: str, sample: Any, declared: Any) -> Any:
    """Leaves open the batch size, and any dimension that the model leaves open."""
    shape = [None, *sample.shape[1:]]
    for axis, size in enumerate(declared.shape[: len(shape)] if declared is not None else []):
        if size is None:
            shape[axis] = None
    return tf.TensorSpec(shape, sample.dtype, name=name)


def _open_like(spec: Any, shape: Any) -> Any:
    """Leaves open the dimensions that `shape` does: padded batches differ in more than rows."""
    sizes = spec.shape.as_list()
    for axis in range(1, shape.rank or 0):
        sizes[axis] = None if shape[axis] is None else sizes[axis]
    return tf.TensorSpec(sizes, spec.dtype, name=spec.name)


def flatten(structure: Any) -> Tensors:
    """Names each leaf by its path, in the order of `tf.nest.flatten`."""
    leaves = keras.tree.flatten_with_path(structure)
    return {"_".join(map(str, path)): leaf for path, leaf in leaves}
