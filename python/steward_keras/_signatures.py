"""Traces a model's steps. docs/keras.md lists the signatures."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import keras
import tensorflow as tf

from . import _identity
from ._batch import Batch, Sample, Tensors, flatten, weigh_classes


def is_own(instance: Any, method: str) -> bool:
    """Whether the program defines the method, and not Keras."""
    return not getattr(type(instance), method).__module__.startswith("keras.")


class Signatures:
    def __init__(self, model: Any, sample: Sample, class_weight: Any) -> None:
        self.model = model
        self.sample = sample
        self.class_weight = class_weight
        self.rows: int | None = None
        self.global_step = tf.Variable(0, dtype=tf.int64, trainable=False, name="global_step")
        has_call = type(model).call is not keras.Model.call
        self.can_evaluate = has_call or is_own(model, "test_step")
        self.draws: Any = None  # how far an evaluation has moved each seed, if it samples
        self.can_predict = has_call or is_own(model, "predict_step")

    def build(self, sample: Any) -> None:
        """Creates the variables that Keras leaves for the first batch."""
        model = self.model
        if not is_own(model, "train_step"):
            self._try_evaluation(sample)
            if not model.optimizer.built:
                model.optimizer.build(model.trainable_variables)
            return
        if self.can_evaluate:
            self.can_evaluate = False
            with _optional("evaluate"):
                self._try_evaluation(sample)
                self.can_evaluate = True
        # Only the step knows which weights each optimizer trains.
        with ExitStack() as stack:
            for optimizer in _identity.optimizers(model).values():
                stack.enter_context(_wrapped(optimizer, "build", _call_eagerly))
            self._trace_training()

    def _try_evaluation(self, sample: Any) -> None:
        before = [(seed, seed.numpy()) for seed in _identity.seeds(self.model)]
        self.model.test_step(sample)
        if any((seed.numpy() != value).any() for seed, value in before):
            zeros = tf.zeros_like([seed.value for seed in _identity.seeds(self.model)])
            self.draws = tf.Variable(zeros, trainable=False, name=_identity.DRAWS)

    def trace(self) -> dict[str, Any]:
        traced = {"train": self._trace_training(), "reset_metrics": _trace(self._reset, {})}
        unweighted = replace(self.sample, sample_weight=None)
        if self.can_evaluate:
            with _optional("evaluate"):
                traced["evaluate"] = self._trace(self._evaluate, self.sample)
        if self.can_evaluate and self.sample.sample_weight is not None:
            with _optional("evaluate_unweighted"):
                traced["evaluate_unweighted"] = self._trace(self._evaluate, unweighted)
        if self.can_predict:
            with _optional("serving_default"):
                traced["serving_default"] = self._trace(self._predict, replace(unweighted, y=None))
        return traced

    def _trace(self, step: Callable[..., Tensors], sample: Sample) -> Any:
        batch = Batch(self.model, sample, self.rows)

        def signature(**inputs: Any) -> Tensors:
            return step(*batch.gather(inputs))

        return _trace(signature, batch.specs)

    def _trace_training(self) -> Any:
        """Traces with an open batch size, or else a fixed one. A step that reads `x.shape[0]` works
        in fit, as long as all batches are full."""
        try:
            return self._trace(self._train, self.sample)
        except (TypeError, ValueError):
            if self.rows:
                raise
        self.rows = len(tf.nest.flatten(self.sample.x)[0])
        traced = self._trace(self._train, self.sample)
        warnings.warn(
            f"the model needs a fixed batch size, so it takes only batches of {self.rows} rows, "
            "as the sample has",
            stacklevel=4,
        )
        return traced

    def _train(self, x: Any, y: Any, sample_weight: Any) -> Tensors:
        if self.class_weight:
            sample_weight = weigh_classes(y, self.class_weight)
        self.model.reset_metrics()
        logs = self.model.train_step(keras.utils.pack_x_y_sample_weight(x, y, sample_weight))
        self.global_step.assign_add(1)
        return _name_logs(logs)

    def _evaluate(self, x: Any, y: Any, sample_weight: Any) -> Tensors:
        rows = tf.shape(tf.nest.flatten(x)[0])[0]
        with self._seeds_restored(), _losses_weighted_by(self.model, rows):
            logs = self.model.test_step(keras.utils.pack_x_y_sample_weight(x, y, sample_weight))
        return _name_logs(logs)

    @contextmanager
    def _seeds_restored(self) -> Iterator[None]:
        """Restores the seeds after an evaluation. A layer that samples even at test time gets new
        numbers for each batch, as in Keras, but must not advance the seeds that training uses."""
        seeds = [seed.value for seed in _identity.seeds(self.model)]
        before = [seed.read_value() for seed in seeds]
        for i, seed in enumerate(seeds if self.draws is not None else []):
            seed.assign_add(self.draws[i])
        yield
        if self.draws is not None:
            self.draws.assign(tf.stack([seed.read_value() for seed in seeds]) - tf.stack(before))
        for seed, value in zip(seeds, before, strict=True):
            seed.assign(value)

    def _reset(self) -> Tensors:
        self.model.reset_metrics()
        if self.draws is not None:
            self.draws.assign(tf.zeros_like(self.draws))
        return {}

    def _predict(self, x: Any, *_: None) -> Tensors:
        outputs = self.model.predict_step((x,))
        if isinstance(outputs, Mapping):
            return flatten(outputs)
        flat = tf.nest.flatten(outputs)
        names = getattr(self.model, "output_names", None) or []
        if len(flat) == 1 or len(names) != len(flat):
            names = [f"output_{i}" for i in range(len(flat))]
        return dict(zip(names, flat, strict=True))


def _trace(function: Callable[..., Tensors], specs: Tensors) -> Any:
    return tf.function(function).get_concrete_function(**specs)


def _name_logs(logs: Any) -> Tensors:
    if logs is None:
        return {}
    return flatten(logs if tf.nest.is_nested(logs) else {"loss": logs})


@contextmanager
def _optional(signature: str) -> Iterator[None]:
    """A model that fit trains need not be able to evaluate or predict."""
    try:
        yield
    except Exception as error:
        warnings.warn(f"the export has no signature {signature!r}: {error}", stacklevel=5)


@contextmanager
def _wrapped(instance: Any, method: str, wrapper: Callable[..., Any]) -> Iterator[None]:
    """Meanwhile, calls of the method go to `wrapper`, with the method as its first argument."""
    earlier = vars(instance).get(method)
    vars(instance)[method] = partial(wrapper, getattr(instance, method))
    try:
        yield
    finally:
        del vars(instance)[method]
        if earlier:
            vars(instance)[method] = earlier


def _call_eagerly(method: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Calls `method` outside the trace, which never runs, so that its assignments take effect."""
    with tf.init_scope():
        return method(*arguments, **options)


@contextmanager
def _losses_weighted_by(model: Any, rows: Any) -> Iterator[None]:
    """Keras weighs the loss of each of several outputs by its batch only if the size is static."""

    def update(method: Callable[..., Any], value: Any, sample_weight: Any = None) -> Any:
        return method(value, sample_weight=rows)

    with ExitStack() as stack:
        for metric in getattr(model._compile_loss, "metrics", []):
            stack.enter_context(_wrapped(metric, "update_state", update))
        yield
