"""Examines a serialized tf.data.Dataset, and refuses one that Steward could not run or resume."""

import re
from typing import Any

from ._dataset_nodes import Nodes, all_nodes, repeat_count, reseeds, upstream, zero_seeds

_SELECTS = re.compile(r"(Take|Skip|Shard|(Parallel)?Filter)Dataset")
_RANDOM = re.compile(
    r"Random(?!Dataset).*|.*TruncatedNormal|Multinomial|SampleDistortedBoundingBox.*|.*Sampler"
    "|Timestamp"
)
_WRITES = re.compile(
    r"Assign.*VariableOp|ResourceScatter.*|Rng.*Skip|Stateful(?!Partitioned).*|LookupTableInsert.*"
)


def check_ops(graph: Any) -> None:
    """Refuses ops that call Python, or that keep state which no checkpoint would hold."""
    for node in all_nodes(graph):
        if "PyFunc" in node.op:
            raise ValueError(
                "the dataset calls Python, as from_generator, tf.py_function and "
                "tf.numpy_function do, and Steward trains without it; write that part with "
                "TensorFlow's ops, or save its results as files"
            )
    for node in (node for inner in graph.library.function for node in inner.node_def):
        if _RANDOM.fullmatch(node.op) or _WRITES.fullmatch(node.op):
            raise ValueError(
                f"the dataset cannot be saved, since its op {node.name!r} ({node.op}) keeps state "
                "of its own, as a random op or a Keras augmentation layer does. Move such layers "
                "into the model; or zip the dataset with tf.data.Dataset.random(seed, "
                "rerandomize_each_iteration=True).batch(2), and seed stateless ops with that"
            )


def is_endless(nodes: Nodes) -> bool:
    """TensorFlow's own cardinality is "unknown" once a filter follows an endless repeat."""
    if any(re.fullmatch("Take.*|Zip.*", node.op) for node in nodes.values()):
        return False
    repeats = (node for node in nodes.values() if node.op == "RepeatDataset")
    return any(repeat_count(nodes, node) < 0 for node in repeats)


def has_selection(nodes: Nodes) -> bool:
    """Whether the dataset takes, skips, shards or filters rows."""
    return any(_SELECTS.fullmatch(node.op) for node in nodes.values())


def check_selections(nodes: Nodes) -> bool:
    """Refuses a split whose rows only the script's process knows, since the script may test on
    the others. Returns whether a split takes other rows in each epoch."""
    selects_anew = False
    for selection in (node for node in nodes.values() if _SELECTS.fullmatch(node.op)):
        sources = upstream(nodes, selection.name)
        if "Filter" in selection.op and all(n.op != "ZipDataset" for n in sources.values()):
            continue  # without an enumerate(), it filters by content and not by position
        uncached = upstream(nodes, selection.name, passes_caches=False)
        for shuffle in (node for node in sources.values() if "Shuffle" in node.op):
            is_cached, reshuffles = shuffle.name not in uncached, reseeds(shuffle)
            if is_cached if reshuffles else zero_seeds(shuffle, nodes):
                raise ValueError(
                    "the dataset takes or skips rows after a shuffle whose order only this "
                    "process knows, so Steward would train on other rows than the script sees. "
                    "Split before you shuffle or cache, as validation_split does, or give that "
                    "shuffle a seed and reshuffle_each_iteration=False"
                )
            selects_anew |= reshuffles
    return selects_anew
