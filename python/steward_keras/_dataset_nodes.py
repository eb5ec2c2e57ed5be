"""Queries on the nodes of a serialized tf.data.Dataset. They change nothing."""

import re
from typing import Any

import tensorflow as tf
from tensorflow.python.framework import op_def_registry

Nodes = dict[str, Any]  # by name

SEEDED = re.compile(r"(Global)?Shuffle.*Dataset.*|RandomDataset.*|SamplingDataset")
RESEEDS = ("reshuffle_each_iteration", "rerandomize_each_iteration")
CACHES = re.compile(r"(Cache|Snapshot)Dataset(V\d)?")


def all_nodes(graph: Any) -> list[Any]:
    return [*graph.node, *(node for inner in graph.library.function for node in inner.node_def)]


def upstream(nodes: Nodes, name: str, passes_caches: bool = True) -> Nodes:
    """The node and those that it needs, by name."""
    found: Nodes = {}
    pending = [name]
    while pending:
        node = nodes[pending.pop().lstrip("^").partition(":")[0]]
        if node.name not in found and (passes_caches or not CACHES.fullmatch(node.op)):
            found[node.name] = node
            pending += node.input
    return found


def repeat_count(nodes: Nodes, node: Any) -> int:
    return int(tf.make_ndarray(nodes[node.input[1]].attr["value"].tensor))


def input_index(node: Any, argument: str) -> int:
    return [arg.name for arg in op_def_registry.get(node.op).input_arg].index(argument)


def reseeds(node: Any) -> bool:
    return any(node.attr[key].b for key in RESEEDS if key in node.attr)


def zero_seeds(node: Any, nodes: Nodes) -> list[Any]:
    """The node's two seeds if both are 0, which stands for seeds that differ in each process."""
    names = [node.input[input_index(node, key)].partition(":")[0] for key in ("seed", "seed2")]
    constants = [nodes[name] for name in names if name in nodes and nodes[name].op == "Const"]
    seeds = [constant.attr["value"].tensor for constant in constants]
    return seeds if [tf.make_ndarray(seed) for seed in seeds] == [0, 0] else []
