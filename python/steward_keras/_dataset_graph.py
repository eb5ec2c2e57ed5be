"""Rebuilds a tf.data.Dataset so that its order depends on nothing but a seed and the epoch.

TensorFlow's own reshuffling counts epochs in an object that an iterator's checkpoint loses near
the end of each epoch. So every repeat becomes a loop over epochs, and each shuffle gets seeds that
follow from the epoch. A cache is left out, as each checkpoint would hold all of it.
"""

import re
from collections.abc import Iterator
from typing import Any

import tensorflow as tf
from tensorflow.python.data.ops.dataset_ops import from_variant

from ._dataset_checks import check_ops, check_selections, has_selection, is_endless
from ._dataset_nodes import (
    CACHES,
    RESEEDS,
    SEEDED,
    all_nodes,
    input_index,
    repeat_count,
    reseeds,
    upstream,
    zero_seeds,
)

SEED, PART, PARTS = "steward_seed", "steward_part", "steward_parts"

_FILE_READERS = re.compile(r"(FlatMap|(Legacy|Parallel)*Interleave)Dataset(V\d)?")
# Dividing the input of these among tasks divides their output too.
_DIVISIBLE = re.compile(
    r"((Parallel)?(Map|Batch|Filter)|PaddedBatch|Unbatch|Shuffle|Repeat|Prefetch|Options)"
    r"Dataset(V\d)?|Identity"
)


class DatasetGraph:
    """A dataset's rewritten graph. Creating one refuses what Steward could not run or resume."""

    def __init__(self, dataset: Any) -> None:
        self.graph = _serialize(dataset)
        check_ops(self.graph)
        self.nodes = {node.name: node for node in self.graph.node}
        (result,) = (node for node in self.graph.node if node.op == "_Retval")
        self.graph.node.remove(result)
        self.output = self._add("Identity", "steward_output", result.input[0], T=tf.variant).name
        self.repeats: dict[str, Any] = {}
        self.is_shuffled = any(SEEDED.fullmatch(node.op) for node in all_nodes(self.graph))
        self.is_endless = is_endless(self.nodes)
        self.selects = has_selection(self.nodes)
        self.selects_anew = check_selections(self.nodes)
        for name in (SEED, PART, PARTS):
            self._add("Placeholder", name, dtype=tf.int64)

        bodies = [self.graph.node, *(f.node_def for f in self.graph.library.function)]
        for nodes in bodies:
            _fix_seeds(nodes)
        self._seed_by_epoch()
        for nodes in bodies:
            _fix_order(nodes)
        self.has_cache = any(CACHES.fullmatch(node.op) for node in self.graph.node)
        self._drop_caches()
        self._shard_among_tasks()
        self._cut_repeats()

    def strings(self) -> Iterator[bytes]:
        """The constants that may be the names of files."""
        for node in self.graph.node:
            if node.op == "Const" and node.attr["dtype"].type == tf.string.as_datatype_enum:
                packed = node.attr["value"].tensor.SerializeToString()
                yield from tf.reshape(tf.io.parse_tensor(packed, tf.string), [-1]).numpy()

    def build(self, name: str, inputs: dict[str, Any]) -> Any:
        """Adds the node `name` to the default graph. `inputs` are SEED, PART and PARTS."""
        used = upstream(self.nodes, name)
        part = tf.compat.v1.GraphDef(
            node=used.values(), library=self.graph.library, versions=self.graph.versions
        )
        # The Identity brings a tensor into the function that is being traced.
        mapped = {key: tf.identity(inputs[key]) for key in used if key in inputs}
        mapped |= {key: self._build_repeat(key, inputs) for key in used if key in self.repeats}
        # The importer cannot return a node that is itself mapped.
        part.node.add(name="steward_result", op="Identity", input=[name])
        part.node[-1].attr["T"].type = tf.variant.as_datatype_enum
        return tf.graph_util.import_graph_def(part, mapped, ["steward_result:0"])[0]

    def _build_repeat(self, name: str, inputs: dict[str, Any]) -> Any:
        node = self.repeats[name]
        types, shapes = node.attr["output_types"].list.type, node.attr["output_shapes"].list.shape
        spec = tuple(tf.TensorSpec(s, t) for s, t in zip(shapes, types, strict=True))
        count = repeat_count(self.nodes, node)
        passes = tf.data.Dataset.range(count if count >= 0 else tf.int64.max)
        return self.repeat(node.input[0], spec, passes, inputs)._variant_tensor

    def repeat(self, name: str, spec: Any, passes: Any, inputs: dict[str, Any]) -> Any:
        """The node's dataset once for each number in `passes`, with a seed of its own."""

        def one_pass(number: Any) -> Any:
            seeds = tf.stack([inputs[SEED], number])
            seed = tf.random.stateless_uniform([], seeds, 1, 2**62, tf.int64, alg="philox")
            return from_variant(self.build(name, {**inputs, SEED: seed}), spec)

        return passes.flat_map(tf.autograph.experimental.do_not_convert(one_pass))

    # ---- Edits ----

    def _add(self, op: str, name: str, *inputs: str, **types: Any) -> Any:
        node = self.nodes[name] = self.graph.node.add(name=name, op=op, input=inputs)
        for key, dtype in types.items():
            node.attr[key].type = dtype.as_datatype_enum
        return node

    def _constant(self, name: str, value: int) -> str:
        node = self._add("Const", name, dtype=tf.int64)
        node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(value, tf.int64))
        return name

    def _seed_by_epoch(self) -> None:
        """Two datasets that have one seed stay in step. What a cache held keeps its first order."""
        for node in upstream(self.nodes, self.output, passes_caches=False).values():
            if reseeds(node):
                at = input_index(node, "seed")
                mixed = self._add(
                    "BitwiseXor", f"{node.name}/seed", node.input[at], SEED, T=tf.int64
                )
                node.input[at] = mixed.name

    def _drop_caches(self) -> None:
        for node in self.graph.node:
            if CACHES.fullmatch(node.op):
                _replace(node, "Identity", [node.input[0]], "T")

    def _shard_among_tasks(self) -> None:
        """Takes a task's part as early as is safe: whole files if they share out evenly enough, or
        else every PARTS-th element."""
        consumer = self._first_divisible(self.nodes[self.output])
        source = self.nodes[consumer.input[0]]
        if not _FILE_READERS.fullmatch(source.op):
            self._shard_input(consumer, PARTS, PART)
            return

        def compute(op: str, *inputs: str) -> str:
            name = f"steward_{op}_{len(self.nodes)}"
            return str(self._add(op, name, *inputs, T=tf.int64).name)

        zero, one, ten = (self._constant(f"steward_{n}", n) for n in (0, 1, 10))
        lister = self._first_divisible(source)
        files = self._add("DatasetCardinality", "steward_files", lister.input[0]).name
        files = compute("Maximum", files, one)  # it is negative if unknown or endless
        is_even = compute("Equal", compute("FloorMod", files, PARTS), zero)
        are_many = compute("GreaterEqual", files, compute("Mul", PARTS, ten))
        by_file = self._add("LogicalOr", "steward_by_file", is_even, are_many).name
        self._shard_input(
            lister, compute("Select", by_file, PARTS, one), compute("Select", by_file, PART, zero)
        )
        self._shard_input(
            consumer, compute("Select", by_file, one, PARTS), compute("Select", by_file, zero, PART)
        )

    def _first_divisible(self, node: Any) -> Any:
        """The earliest node whose input may be divided in place of that of `node`."""
        while _DIVISIBLE.fullmatch(self.nodes[node.input[0]].op):
            node = self.nodes[node.input[0]]
        return node

    def _shard_input(self, consumer: Any, parts: str, part: str) -> None:
        described = self.nodes[consumer.input[0]]
        while described.op == "Identity":
            described = self.nodes[described.input[0]]
        shard = self._add("ShardDataset", f"{consumer.name}/part", consumer.input[0], parts, part)
        types = "output_types" if "output_types" in described.attr else "Toutput_types"
        if types in described.attr:
            shard.attr["output_types"].CopyFrom(described.attr[types])
            shard.attr["output_shapes"].CopyFrom(described.attr["output_shapes"])
        else:  # a reader of records or lines, which gives one string at a time
            shard.attr["output_types"].list.type.append(tf.string.as_datatype_enum)
            shard.attr["output_shapes"].list.shape.add()
        consumer.input[0] = shard.name

    def _cut_repeats(self) -> None:
        """Replaces each repeat by a placeholder, which build() maps to a loop over epochs."""
        for node in self.graph.node:
            if node.op == "RepeatDataset":
                self.repeats[node.name] = type(node).FromString(node.SerializeToString())
                _replace(node, "Placeholder", [], "dtype")


def _serialize(dataset: Any) -> Any:
    ignore = tf.data.experimental.ExternalStatePolicy.IGNORE  # check_ops() gives a clearer error
    try:
        data = dataset._as_serialized_graph(
            strip_device_assignment=True, external_state_policy=ignore
        )
    except tf.errors.OpError as error:
        raise ValueError(
            f"the dataset cannot be saved: {error.message}. If it holds arrays of 2 GiB or more, "
            "save those as .npy files for --data"
        ) from None
    return tf.compat.v1.GraphDef.FromString(data.numpy())


def _replace(node: Any, op: str, inputs: list[str], type_key: str) -> None:
    node.CopyFrom(type(node)(name=node.name, op=op, input=inputs))
    node.attr[type_key].type = tf.variant.as_datatype_enum


def _fix_seeds(nodes: Any) -> None:
    """A dataset that is used twice is there twice. So the shuffles that keep one order all get the
    same seed, and stay in step."""
    by_name = {node.name: node for node in nodes}
    for number, node in enumerate((node for node in nodes if SEEDED.fullmatch(node.op)), 2):
        if seeds := zero_seeds(node, by_name):
            keeps_order = "Shuffle" in node.op and not reseeds(node)
            seeds[1].CopyFrom(tf.make_tensor_proto(1 if keeps_order else number, tf.int64))


def _fix_order(nodes: Any) -> None:
    """Turns off TensorFlow's own reshuffling, and any permission to reorder elements."""
    for node in nodes:
        for key in {*RESEEDS, "sloppy"} & {*node.attr}:
            node.attr[key].b = False
        if "deterministic" in node.attr:
            node.attr["deterministic"].s = b"true"
        if node.op == "Const" and node.attr["dtype"].type == tf.resource.as_datatype_enum:
            node.CopyFrom(type(node)(name=node.name, op="DummySeedGenerator"))
