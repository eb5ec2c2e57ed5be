"""Writes a tf.data.Dataset as a graph that the command runs beside the model.

docs/run-directory.md lists the graph's ops.
"""

import os
import re
import warnings
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tensorflow.python.data.ops.dataset_ops import from_variant

from ._batch import Batch, Sample
from ._dataset_graph import PART, PARTS, SEED, DatasetGraph

MOST_CHECKED_FILES = 10_000
_KEEPS_LABELS = re.compile(r"(Prefetch|Cache|Shuffle|Take|Skip|Repeat|Options)Dataset$")
_TRIAL_BATCHES = 3
_LARGE_STATE = 100 << 20


class Dataset:
    """A dataset of batches, as `fit` takes it."""

    def __init__(self, dataset: Any, label: str) -> None:
        if not isinstance(dataset, tf.data.Dataset):
            raise ValueError(f"{label} must be a tf.data.Dataset; for arrays, use --eval-data")
        specs = tf.nest.flatten(dataset.element_spec)
        if not all(isinstance(spec, tf.TensorSpec) for spec in specs):
            raise ValueError(f"{label} holds a sparse or ragged tensor; make it dense")
        if any(spec.shape.rank == 0 for spec in specs):
            raise ValueError(f"{label} gives single examples; call its batch() first")
        self.dataset, self.label = dataset, label
        self.ops = DatasetGraph(dataset)
        self.length = int(dataset.cardinality())  # negative if it is unknown or endless
        self.is_endless = self.length == tf.data.INFINITE_CARDINALITY or (
            self.length < 0 and self.ops.is_endless
        )
        self.strings = {name for name in self.ops.strings() if b"\0" not in name}
        first = next(iter(dataset), None)
        if first is None:
            raise ValueError(f"{label} has no batches")
        x, y, sample_weight = keras.utils.unpack_x_y_sample_weight(first)
        specs = keras.utils.unpack_x_y_sample_weight(dataset.element_spec)
        self.sample = Sample(x, y, sample_weight, specs)

    def _count_batches(self) -> int:
        if self.is_endless:
            raise ValueError(f"{self.label} never ends; pass steps_per_epoch, or drop its repeat()")
        if self.length < 0:
            self.length = sum(1 for _ in self.dataset)
        return self.length

    def class_names(self) -> Any:
        """Those of the dataset that it was made from, unless a step between could renumber them."""
        dataset = self.dataset
        while not hasattr(dataset, "class_names") and _KEEPS_LABELS.search(type(dataset).__name__):
            dataset = dataset._inputs()[0]
        return getattr(dataset, "class_names", None)

    def warn_of_overlap(self, validation: "Dataset") -> None:
        if self.ops.selects_anew and validation.ops.selects_anew:
            cause = "both are cut from a shuffle that has a new order in each epoch"
        elif self.ops.selects or validation.ops.selects:
            return
        elif shared := next(filter(os.path.isfile, self.strings & validation.strings), None):
            cause = f"both read {os.fsdecode(shared)!r}"
        else:
            return
        warnings.warn(f"validation_data has rows that are trained on: {cause}", stacklevel=3)

    def for_training(self, batch: Batch, steps_per_epoch: int | None) -> bytes:
        graph = self._build(batch, steps_per_epoch or self._count_batches())
        _try_resuming(graph, batch)
        return bytes(graph.as_graph_def().SerializeToString())

    def for_evaluation(self, model: Any, training: Batch) -> bytes:
        """Serializes the graph for evaluation. The dataset may lack training's sample weights."""
        if self.is_endless:
            raise ValueError(f"{self.label} never ends; limit it with take()")
        batch = Batch(model, self.sample)
        for name, spec in batch.specs.items():
            wanted = training.specs.get(name)
            if wanted is None or not wanted.shape.is_compatible_with(spec.shape):
                raise ValueError(
                    f"{self.label} gives {name!r} of shape {spec.shape}, and training takes "
                    f"{'none' if wanted is None else wanted.shape}"
                )
            batch.specs[name] = wanted
        return bytes(self._build(batch, 0).as_graph_def().SerializeToString())

    def _build(self, batch: Batch, steps_per_epoch: int) -> Any:
        """With no `steps_per_epoch`, the iterator ends after one pass."""
        files = self._files()
        specs = tf.nest.flatten(self.dataset.element_spec)
        form = {
            "output_types": [spec.dtype for spec in specs],
            "output_shapes": [spec.shape for spec in specs],
        }
        with tf.Graph().as_default() as graph:
            iterator = tf.raw_ops.IteratorV2(shared_name="", container="", **form)
            dataset = self._build_dataset(steps_per_epoch)._variant_tensor
            tf.raw_ops.MakeIterator(dataset=dataset, iterator=iterator, name="start")
            tensors = tf.raw_ops.IteratorGetNext(iterator=iterator, **form)
            element = tf.nest.pack_sequence_as(self.dataset.element_spec, tensors)
            for name, tensor in batch.scatter(element).items():
                tf.identity(tensor, f"next/{name}")
            _add_saving(iterator)
            tf.constant([*files], tf.string, name="files")
            tf.constant([*files.values()], tf.int64, name="file_sizes")
            tf.constant(steps_per_epoch, tf.int64, name="steps_per_epoch")
            tf.constant(max(self.length, 0), tf.int64, name="batches_per_pass")
            tf.constant(self.ops.is_shuffled, name="is_shuffled")
            if self.sample.sample_weight is not None:
                tf.constant(True, name="has_weights")
        return graph

    def _build_dataset(self, steps_per_epoch: int) -> Any:
        seed, part, parts, epoch, skip = (
            tf.compat.v1.placeholder(tf.int64, [], name)
            for name in ("seed", "part", "parts", "epoch", "skip")
        )
        inputs = {SEED: seed, PART: part, PARTS: parts}
        spec = tuple(tf.nest.flatten(self.dataset.element_spec))
        if steps_per_epoch:
            epochs = tf.data.Dataset.range(epoch, tf.int64.max)
            dataset = self.ops.repeat(self.ops.output, spec, epochs, inputs)
        else:
            dataset = from_variant(self.ops.build(self.ops.output, inputs), spec)
        options = tf.data.Options()
        options.deterministic = True
        return dataset.skip(skip).with_options(options)

    def _files(self) -> dict[bytes, int]:
        """Returns the sizes of the dataset's files, or of an evenly spaced sample of very many."""
        names = sorted(self.strings)
        spaced = names[:: -(-len(names) // MOST_CHECKED_FILES) or 1]
        return {name: os.path.getsize(name) for name in spaced if os.path.isfile(name)}


def _add_saving(iterator: Any) -> None:
    ignore = tf.data.experimental.ExternalStatePolicy.IGNORE.value  # such as a lookup table
    state = tf.raw_ops.SerializeIterator(resource_handle=iterator, external_state_policy=ignore)
    tf.io.serialize_tensor(state, name="save")
    saved = tf.io.parse_tensor(tf.compat.v1.placeholder(tf.string, [], "state"), tf.variant)
    tf.raw_ops.DeserializeIterator(resource_handle=iterator, serialized=saved, name="restore")


def _try_resuming(graph: Any, batch: Batch) -> None:
    """Saves after the first batch, and compares the next ones with those of a new session."""
    start = {"seed:0": 0, "part:0": 0, "parts:0": 1, "epoch:0": 0, "skip:0": 0}
    outputs = [f"next/{name}:0" for name in batch.specs]
    try:
        with tf.compat.v1.Session(graph=graph) as session:
            session.run("start", start)
            session.run(outputs)
            state = session.run("save:0")
            wanted = [session.run(outputs) for _ in range(_TRIAL_BATCHES)]
        with tf.compat.v1.Session(graph=graph) as session:
            session.run("start", start)
            session.run("restore", {"state:0": state})
            resumed = [session.run(outputs) for _ in range(_TRIAL_BATCHES)]
    except tf.errors.OpError as error:
        cause = error.message.partition("\n")[0]
        raise ValueError(f"the dataset cannot be saved and resumed: {cause}") from None
    if len(state) > _LARGE_STATE:
        warnings.warn(
            f"the dataset's buffers add {len(state) >> 20} MiB to each checkpoint; shuffle file "
            "names or records before you decode them, and not whole batches",
            stacklevel=4,
        )
    try:
        np.testing.assert_equal(resumed, wanted)
    except AssertionError:
        raise ValueError(
            "the dataset gives other batches after a resume; remove what depends on the time or "
            "on state outside it"
        ) from None
