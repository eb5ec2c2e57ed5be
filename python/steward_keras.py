"""Exports a compiled Keras 3 model as a SavedModel that Steward can train.

    steward_keras.export(model, "model", x[:32], y[:32])

The SavedModel has a `global_step` variable and these signatures:

    train            one step; gives the loss and the metrics of that batch
    reset_metrics    starts an evaluation; `train` uses the same counters, so call it each time
    evaluate         gives the running means since `reset_metrics`, and trains nothing
    serving_default  predicts
"""

import keyword
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

__all__ = ["export"]

Tensors = dict[str, Any]


def export(
    model: Any,
    path: str | os.PathLike[str],
    x: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    overwrite: bool = False,
) -> None:
    """Writes `model`, with its weights and optimizer state, to the directory `path`.

    `x`, `y` and `sample_weight` are a sample batch as `model.train_on_batch` takes it, and give
    the types and shapes of the inputs. A single array is called "x", "y" or "sample_weight".
    Several are called by their keys in a dict, or by the model's input and output names; weights
    get "sample_weight_" in front. Names become identifiers: "floor area" is "floor_area", and
    "2nd" is "arg_2nd".

    The model keeps its values, and the directory appears whole or not at all. An existing
    SavedModel is replaced only with `overwrite`.
    """
    if keras.backend.backend() != "tensorflow":
        raise ValueError("the model must run on TensorFlow; set KERAS_BACKEND=tensorflow")
    if not getattr(model, "compiled", False) or model.optimizer is None:
        raise ValueError("the model is not compiled; call model.compile(optimizer, loss) first")
    target = Path(path).absolute()
    _check_target(target, overwrite)

    batch = _Batch(model, x, y, sample_weight)
    with _built_with_fresh_metrics(model, batch.sample):
        module, signatures = _trace(model, batch)
        with _staged(target) as directory:
            tf.saved_model.save(module, str(directory), signatures=signatures)


class _Part:
    """The x, y or sample weights of a batch: a structure of arrays, each with a name."""

    def __init__(self, label: str, sample: Any, names: Sequence[str], like: Sequence[Any]) -> None:
        self.sample = _to_tensors(sample)
        tensors = [] if sample is None else tf.nest.flatten(self.sample)
        if not tf.nest.is_nested(self.sample):
            self.names = [label] * len(tensors)
        elif isinstance(self.sample, Mapping):
            self.names = list(_flatten(self.sample))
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


class _Batch:
    """Maps between a signature's flat inputs and the structure that the model takes."""

    def __init__(self, model: Any, x: Any, y: Any, sample_weight: Any) -> None:
        inputs = getattr(model, "inputs", None) or []
        outputs = getattr(model, "outputs", None) or []
        output_names = getattr(model, "output_names", None) or ["y"] * len(outputs)
        self.x = _Part("x", x, [tensor.name for tensor in inputs], inputs)
        self.parts = [
            self.x,
            _Part("y", y, output_names, outputs),
            _Part("sample_weight", sample_weight, output_names, []),
        ]
        names = [name for part in self.parts for name in part.names]
        if repeated := sorted({name for name in names if names.count(name) > 1}):
            raise ValueError(f"more than one input is called {repeated[0]!r}; rename one of them")
        self.specs = {name: spec for part in self.parts for name, spec in part.specs.items()}
        self.sample = keras.utils.pack_x_y_sample_weight(*(part.sample for part in self.parts))

    def gather(self, inputs: Tensors) -> Any:
        return keras.utils.pack_x_y_sample_weight(*(part.gather(inputs) for part in self.parts))


def _to_tensors(sample: Any) -> Any:
    """Converts as Keras's own fit does, which narrows float64."""

    def convert(array: Any) -> Any:
        tensor = tf.convert_to_tensor(array)
        if not tensor.shape.rank:
            raise ValueError("the sample batch holds a scalar; pass arrays with a row per example")
        return tf.cast(tensor, keras.config.floatx()) if tensor.dtype == tf.float64 else tensor

    return None if sample is None else tf.nest.map_structure(convert, sample)


def _identifier(name: str) -> str:
    """A signature's inputs are the parameters of a Python function."""
    name = re.sub(r"\W", "_", name, flags=re.ASCII)
    return name if name[:1].isalpha() and not keyword.iskeyword(name) else f"arg_{name}"


def _spec(name: str, sample: Any, declared: Any) -> Any:
    """Leaves open the batch size, and any dimension that the model leaves open."""
    shape = [None, *sample.shape[1:]]
    for axis, size in enumerate(declared.shape[: len(shape)] if declared is not None else []):
        if size is None:
            shape[axis] = None
    return tf.TensorSpec(shape, sample.dtype, name=name)


def _flatten(structure: Any) -> Tensors:
    """Names each leaf by its path, in the order of `tf.nest.flatten`."""
    leaves = keras.tree.flatten_with_path(structure)
    return {"_".join(map(str, path)): leaf for path, leaf in leaves}


def _name_predictions(model: Any, outputs: Any) -> Tensors:
    if isinstance(outputs, Mapping):
        return _flatten(outputs)
    flat = tf.nest.flatten(outputs)
    names = getattr(model, "output_names", None) or []
    if len(flat) == 1 or len(names) != len(flat):
        names = [f"output_{i}" for i in range(len(flat))]
    return dict(zip(names, flat, strict=True))


@contextmanager
def _built_with_fresh_metrics(model: Any, sample: Any) -> Iterator[None]:
    """Creates the variables that Keras leaves for the first batch, and changes no others."""
    metrics = [(v, v.numpy()) for v in model.metrics_variables]
    state = [(v, v.numpy()) for v in model.non_trainable_variables]
    try:
        try:
            model.test_step(sample)
        finally:
            for variable, value in state:
                variable.assign(value)
        if not model.optimizer.built:
            model.optimizer.build(model.trainable_variables)
        model.reset_metrics()
        yield
    finally:
        for variable, value in metrics:
            variable.assign(value)


def _trace(model: Any, batch: _Batch) -> tuple[Any, dict[str, Any]]:
    # Tracking the model, or a Keras variable and not its value, saves a twin of each variable.
    module = tf.Module()
    weights = {id(v) for v in model.weights}
    seeds = [v.value for v in model.variables if id(v) not in weights]
    module.weights = [v.value for v in model.weights]
    module.seeds = seeds
    module.optimizer = [v.value for v in model.optimizer.variables]
    module.metrics = [v.value for v in model.metrics_variables]
    module.global_step = tf.Variable(0, dtype=tf.int64, trainable=False, name="global_step")
    module.resources = [
        child
        for child in tf.train.TrackableView(model).descendants()
        if isinstance(child, tf.saved_model.experimental.TrackableResource)
    ]

    def train(**inputs: Any) -> Tensors:
        model.reset_metrics()
        logs = model.train_step(batch.gather(inputs))
        module.global_step.assign_add(1)
        return _flatten(logs)

    def evaluate(**inputs: Any) -> Tensors:
        # A layer that samples even at test time must not move training's random numbers on.
        before = [seed.read_value() for seed in seeds]
        logs = model.test_step(batch.gather(inputs))
        for seed, value in zip(seeds, before, strict=True):
            seed.assign(value)
        return _flatten(logs)

    def reset_metrics() -> Tensors:
        model.reset_metrics()
        return {}

    def serve(**inputs: Any) -> Tensors:
        return _name_predictions(model, model.predict_step((batch.x.gather(inputs),)))

    def concrete(function: Callable[..., Tensors], specs: Tensors) -> Any:
        return tf.function(function).get_concrete_function(**specs)

    signatures = {
        "train": concrete(train, batch.specs),
        "evaluate": concrete(evaluate, batch.specs),
        "reset_metrics": concrete(reset_metrics, {}),
        "serving_default": concrete(serve, batch.x.specs),
    }
    # Whatever else the steps use, such as a plain tf.Variable in a layer.
    tracked = {id(child) for child in tf.train.TrackableView(module).descendants()}
    used = {id(v): v for function in signatures.values() for v in function.variables}
    module.others = [v for key, v in used.items() if key not in tracked]
    return module, signatures


def _check_target(target: Path, overwrite: bool) -> None:
    if not target.exists() or (target.is_dir() and not any(target.iterdir())):
        return
    if not (target / "saved_model.pb").exists():
        raise FileExistsError(f"{target} exists and is not a SavedModel; choose another path")
    if not overwrite:
        raise FileExistsError(f"{target} already holds a model; pass overwrite=True to replace it")


@contextmanager
def _staged(target: Path) -> Iterator[Path]:
    """Yields a directory to fill, which then takes the place of `target`."""
    target.parent.mkdir(parents=True, exist_ok=True)
    staging = Path(tempfile.mkdtemp(prefix=".steward-export-", dir=target.parent))
    try:
        yield staging / "new"
        for path in [*staging.rglob("*")]:
            _sync(path)
        if target.exists():
            target.rename(staging / "old")
        (staging / "new").rename(target)
        _sync(target.parent)
    finally:
        if (staging / "old").exists() and not target.exists():
            (staging / "old").rename(target)
        shutil.rmtree(staging)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
