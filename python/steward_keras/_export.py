"""Writes a compiled model as a SavedModel that Steward can train."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from . import _identity
from ._batch import Batch, Sample
from ._dataset import Dataset
from ._dataset_nodes import all_nodes
from ._directory import check_target, staged
from ._labels import describe_classes, describe_labels
from ._signatures import Signatures, is_own

EXTRAS = "assets.extra/steward"


def export(
    model: Any,
    path: str | os.PathLike[str],
    x: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    class_weight: Mapping[int, float] | None = None,
    validation_data: Any = None,
    steps_per_epoch: int | None = None,
    class_names: Sequence[str] | None = None,
    overwrite: bool = False,
) -> None:
    """Writes `model`, with its weights and optimizer state, to the directory `path`.

    `x`, `y` and `sample_weight` are a sample batch as `model.train_on_batch` takes it, and give
    the types and shapes of the inputs. A single array is called "x", "y" or "sample_weight".
    Several are called by their keys in a dict, or by the model's input and output names; weights
    get "sample_weight_" in front. Names become identifiers: "floor area" is "floor_area", and
    "2nd" is "arg_2nd". `class_weight` is that of `fit`, and like it weighs only training.

    `x` may instead be a tf.data.Dataset of batches, as `fit` takes it. It is then exported too, and
    the command needs no --data. So is `validation_data`, another such dataset. An epoch is one
    pass, or `steps_per_epoch` batches; to count them, the export reads a dataset of unknown length
    once. `steward predict` shows `class_names`, which by default are the dataset's own, if any.

    The model keeps its values, and the directory appears whole or not at all. An existing
    SavedModel is replaced only with `overwrite`.
    """
    _check_model(model)
    target = Path(path).absolute()
    check_target(target, overwrite)
    training = _training_dataset(x, y, sample_weight, steps_per_epoch)
    validation = None if validation_data is None else Dataset(validation_data, "validation_data")
    if training and validation:
        training.warn_of_overlap(validation)
    if any(dataset and dataset.ops.has_cache for dataset in (training, validation)):
        warnings.warn(
            "the dataset's cache is left out, since each checkpoint would hold a copy of it; every "
            "epoch reads the files",
            stacklevel=2,
        )
    sample = training.sample if training else Sample(x, y, sample_weight)
    _check_batch(model, sample, class_weight)
    if class_names is None and training:
        class_names = training.class_names()

    with _kept(model.metrics_variables):
        signatures = Signatures(model, sample, class_weight)
        batch = Batch(model, sample)
        with _kept(model.non_trainable_variables):
            signatures.build(batch.sample)
        functions = signatures.trace()
        _check_needs_no_python(functions["train"])
        extras = {"labels.json": describe_labels(model, batch, functions)}
        if class_names is not None:
            extras["classes.json"] = describe_classes(batch, class_names)
        if training:
            extras["train_data.pb"] = training.for_training(batch, steps_per_epoch)
        if validation:
            extras["eval_data.pb"] = validation.for_evaluation(model, batch)
        model.reset_metrics()
        module = _track(model, signatures.global_step, functions.values(), training is not None)
        with staged(target) as directory:
            tf.saved_model.save(module, str(directory), signatures=functions)
            (directory / EXTRAS).mkdir(parents=True)
            for name, data in extras.items():
                (directory / EXTRAS / name).write_bytes(data)


def _training_dataset(x: Any, y: Any, sample_weight: Any, steps: int | None) -> Dataset | None:
    if not isinstance(x, tf.data.Dataset):
        if steps is not None:
            raise ValueError("steps_per_epoch goes with a tf.data.Dataset as x")
        return None
    if y is not None or sample_weight is not None:
        raise ValueError(
            "a dataset gives its own targets and weights; leave y and sample_weight out"
        )
    if steps is not None and steps < 1:
        raise ValueError(f"steps_per_epoch must be 1 or more, not {steps}")
    return Dataset(x, "the dataset")


def _check_model(model: Any) -> None:
    if keras.backend.backend() != "tensorflow":
        raise ValueError("the model must run on TensorFlow; set KERAS_BACKEND=tensorflow")
    if not getattr(model, "compiled", False) or not (
        model.optimizer or is_own(model, "train_step")
    ):
        raise ValueError("the model is not compiled; call model.compile(optimizer, loss) first")
    for optimizer in _identity.unwrap("optimizer", model.optimizer).values():
        if is_own(optimizer, "finalize_variable_values"):
            raise ValueError(
                f"{type(optimizer).__name__} changes the weights at the end of fit in a way of its "
                "own, which Steward cannot repeat; remove its finalize_variable_values, and make "
                "that change after load_weights"
            )


def _check_batch(model: Any, sample: Sample, class_weight: Any) -> None:
    y, sample_weight = sample.y, sample.sample_weight
    if isinstance(sample.x, keras.utils.PyDataset | Iterator):
        raise ValueError(
            "x needs Python to give its batches, and Steward trains without it; pass a "
            "tf.data.Dataset, or one batch of arrays and give the command the files"
        )
    is_stock = not is_own(model, "train_step") and not is_own(model, "compute_loss")
    if y is None and model.loss and is_stock:
        raise ValueError("the model's loss needs targets; pass a sample of them as y")
    if class_weight and sample_weight is not None:
        raise ValueError("pass class_weight or sample_weight, not both")
    if class_weight and (y is None or tf.nest.is_nested(y)):
        raise ValueError("class_weight needs one array of targets as y")


def _check_needs_no_python(function: Any) -> None:
    for node in all_nodes(function.graph.as_graph_def()):
        if "PyFunc" in node.op:
            raise ValueError(
                f"the training step calls Python in {node.name!r}, and Steward trains without it; "
                "write that part with TensorFlow's or Keras's ops"
            )


@contextmanager
def _kept(variables: Iterable[Any]) -> Iterator[None]:
    before = [(variable, variable.numpy()) for variable in variables]
    try:
        yield
    finally:
        for variable, value in before:
            variable.assign(value)


def _track(model: Any, global_step: Any, functions: Iterable[Any], has_dataset: bool) -> Any:
    """Gives the object to save. Checkpoint keys depend on its lists' names and order."""
    # Tracking the model, or a Keras variable and not its value, saves a twin of each variable.
    module = tf.Module()
    module.weights = [v.value for v in model.weights]
    module.seeds = [v.value for v in _identity.seeds(model)]
    module.optimizer = [v.value for v in model.optimizer.variables] if model.optimizer else []
    module.metrics = [v.value for v in model.metrics_variables]
    module.global_step = global_step
    module.resources = [
        child
        for child in tf.train.TrackableView(model).descendants()
        if isinstance(child, tf.saved_model.experimental.TrackableResource)
    ]
    known = {id(child) for child in tf.train.TrackableView(module).descendants()}
    # Whatever else the steps use, such as a second optimizer or a plain tf.Variable in a layer.
    used = {id(v): v for function in functions for v in _in_order_of_use(function)}
    module.others = [v for key, v in used.items() if key not in known]
    saved = [*module.weights, *module.seeds, *module.optimizer, *module.metrics, *module.others]
    _identity.attach(module, model, saved)
    if has_dataset:  # the command keeps the iterator's state here
        state = tf.Variable(b"", trainable=False, name="steward_iterator")
        getattr(module, _identity.ROOT)["iterator"] = state
    return module


def _in_order_of_use(function: Any) -> list[Any]:
    """`function.variables` has another order in each process."""
    places = {id(handle): place for place, handle in enumerate(function.captured_inputs)}
    return sorted(function.variables, key=lambda v: places.get(id(v.handle), len(places)))
