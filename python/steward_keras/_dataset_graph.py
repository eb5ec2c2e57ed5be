"""Rebuilds a tf.data.Dataset so that its order depends on nothing but a seed and the epoch.

TensorFlow's own reshuffling counts epochs in an object that an iterator's checkpoint loses near
the end of each epoch. So every repeat becomes a loop over epochs, and each shuffle gets seeds that
follow from the epoch. A cache is left out, as each checkpoint would hold all of it.
"""

import re
import warnings
from collections.abc import Iterator
from typing import Any

import tensorflow as tf
from tensorflow.python.data.ops.dataset_ops import from_variant
from tensorflow.python.framework import op_def_registry

SEED, PART, PARTS = "steward_seed", "steward_part", "steward_parts"

_SEEDED = re.compile(r"(Global)?Shuffle.*Dataset.*|RandomDataset.*|SamplingDataset")
_RESEEDS = ("reshuffle_each_iteration", "rerandomize_each_iteration")
_CACHES = re.compile(r"(Cache|Snapshot)Dataset(V\d)?")
_SELECTS = re.compile(r"(Take|Skip|Shard|(Parallel)?Filter)Dataset")
_FILE_READERS = re.compile(r"(FlatMap|(Legacy|Parallel)*Interleave)Dataset(V\d)?")
# Dividing the input of these among tasks divides their output too.
_DIVISIBLE = re.compile(
    r"((Parallel)?(Map|Batch|Filter)|PaddedBatch|Unbatch|Shuffle|Repeat|Prefetch|Options)"
    r"Dataset(V\d)?|Identity"
)
_RANDOM = re.compile(
    r"Random(?!Dataset).*|.*TruncatedNormal|Multinomial|SampleDistortedBoundingBox.*|.*Sampler"
    "|Timestamp"
)
_WRITES = re.compile(
    r"Assign.*VariableOp|ResourceScatter.*|Rng.*Skip|Stateful(?!Partitioned).*|LookupTableInsert.*"
)


class DatasetGraph:
    """The ops of a dataset. Creating one refuses what Steward could not run or resume."""

    def __init__(self, dataset: Any) -> None:
        self.graph = _serialize(dataset)
        _check_ops(self.graph)
        self.nodes = {node.name: node for node in self.graph.node}
        (result,) = (node for node in self.graph.node if node.op == "_Retval")
        self.graph.node.remove(result)
        self.output = self._add("Identity", "steward_output", result.input[0], T=tf.variant).name
        self.repeats: dict[str, Any] = {}
        self.is_shuffled = any(_SEEDED.fullmatch(node.op) for node in _all_nodes(self.graph))
        self.is_endless = self._is_endless()
        self.selects = any(_SELECTS.fullmatch(node.op) for node in self.graph.node)
        self.selects_anew = self._check_selections()
        for name in (SEED, PART, PARTS):
            self._add("Placeholder", name, dtype=tf.int64)

        bodies = [self.graph.node, *(f.node_def for f in self.graph.library.function)]
        for nodes in bodies:
            _fix_seeds(nodes)
        self._seed_by_epoch()
        for nodes in bodies:
            _fix_order(nodes)
        self._drop_caches()
        self._divide()
        self._cut_repeats()

    def strings(self) -> Iterator[bytes]:
        """The constants that may be the names of files."""
        for node in self.graph.node:
            if node.op == "Const" and node.attr["dtype"].type == tf.string.as_datatype_enum:
                packed = node.attr["value"].tensor.SerializeToString()
                yield from tf.reshape(tf.io.parse_tensor(packed, tf.string), [-1]).numpy()

    def build(self, name: str, inputs: dict[str, Any]) -> Any:
        """Adds the node `name` to the default graph. `inputs` are SEED, PART and PARTS."""
        used = self._upstream(name)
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
        count = self._repeat_count(node)
        passes = tf.data.Dataset.range(count if count >= 0 else tf.int64.max)
        return self.repeat(node.input[0], spec, passes, inputs)._variant_tensor

    def repeat(self, name: str, spec: Any, passes: Any, inputs: dict[str, Any]) -> Any:
        """The node's dataset once for each number in `passes`, with a seed of its own."""

        def one_pass(number: Any) -> Any:
            seeds = tf.stack([inputs[SEED], number])
            seed = tf.random.stateless_uniform([], seeds, 1, 2**62, tf.int64, alg="philox")
            return from_variant(self.build(name, {**inputs, SEED: seed}), spec)

        return passes.flat_map(tf.autograph.experimental.do_not_convert(one_pass))

    # ---- Checks ----

    def _is_endless(self) -> bool:
        """TensorFlow's own answer is "unknown" once a filter follows the repeat."""
        if any(re.fullmatch("Take.*|Zip.*", node.op) for node in self.graph.node):
            return False
        repeats = (node for node in self.graph.node if node.op == "RepeatDataset")
        return any(self._repeat_count(node) < 0 for node in repeats)

    def _repeat_count(self, node: Any) -> int:
        return int(tf.make_ndarray(self.nodes[node.input[1]].attr["value"].tensor))

    def _check_selections(self) -> bool:
        """Refuses a split whose rows only the script's process knows, since the script may test on
        the others. Returns whether a split takes other rows in each epoch."""
        selects_anew = False
        for selection in (node for node in self.graph.node if _SELECTS.fullmatch(node.op)):
            sources = self._upstream(selection.name)
            if "Filter" in selection.op and all(n.op != "ZipDataset" for n in sources.values()):
                continue  # by content, since it has no enumerate()
            uncached = self._upstream(selection.name, passes_caches=False)
            for shuffle in (node for node in sources.values() if "Shuffle" in node.op):
                is_cached, reseeds = shuffle.name not in uncached, _reseeds(shuffle)
                if is_cached if reseeds else _zero_seeds(shuffle, self.nodes):
                    raise ValueError(
                        "the dataset takes or skips rows after a shuffle whose order only this "
                        "process knows, so Steward would train on other rows than the script sees. "
                        "Split before you shuffle or cache, as validation_split does, or give that "
                        "shuffle a seed and reshuffle_each_iteration=False"
                    )
                selects_anew |= reseeds
        return selects_anew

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

    def _upstream(self, name: str, passes_caches: bool = True) -> dict[str, Any]:
        """The node and those that it needs, by name."""
        found: dict[str, Any] = {}
        pending = [name]
        while pending:
            node = self.nodes[pending.pop().lstrip("^").partition(":")[0]]
            if node.name not in found and (passes_caches or not _CACHES.fullmatch(node.op)):
                found[node.name] = node
                pending += node.input
        return found

    def _seed_by_epoch(self) -> None:
        """Two datasets that have one seed stay in step. What a cache held keeps its first order."""
        for node in self._upstream(self.output, passes_caches=False).values():
            if _reseeds(node):
                at = _input_index(node, "seed")
                mixed = self._add(
                    "BitwiseXor", f"{node.name}/seed", node.input[at], SEED, T=tf.int64
                )
                node.input[at] = mixed.name

    def _drop_caches(self) -> None:
        for node in self.graph.node:
            if _CACHES.fullmatch(node.op):
                warnings.warn(
                    "the dataset's cache is left out, since each checkpoint would hold a copy of "
                    "it; every epoch reads the files",
                    stacklevel=6,
                )
                _replace(node, "Identity", [node.input[0]], "T")

    def _divide(self) -> None:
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
        for node in self.graph.node:
            if node.op == "RepeatDataset":
                self.repeats[node.name] = type(node).FromString(node.SerializeToString())
                _replace(node, "Placeholder", [], "dtype")


def _serialize(dataset: Any) -> Any:
    ignore = tf.data.experimental.ExternalStatePolicy.IGNORE  # _check_ops() has better words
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


def _all_nodes(graph: Any) -> list[Any]:
    return [*graph.node, *(node for inner in graph.library.function for node in inner.node_def)]


def _check_ops(graph: Any) -> None:
    for node in _all_nodes(graph):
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


def _input_index(node: Any, argument: str) -> int:
    return [arg.name for arg in op_def_registry.get(node.op).input_arg].index(argument)


def _replace(node: Any, op: str, inputs: list[str], type_key: str) -> None:
    node.CopyFrom(type(node)(name=node.name, op=op, input=inputs))
    node.attr[type_key].type = tf.variant.as_datatype_enum


def _reseeds(node: Any) -> bool:
    return any(node.attr[key].b for key in _RESEEDS if key in node.attr)


def _zero_seeds(node: Any, nodes: dict[str, Any]) -> list[Any]:
    """The node's two seeds if both are 0, which stands for seeds that differ in each process."""
    names = [node.input[_input_index(node, key)].partition(":")[0] for key in ("seed", "seed2")]
    constants = [nodes[name] for name in names if name in nodes and nodes[name].op == "Const"]
    seeds = [constant.attr["value"].tensor for constant in constants]
    return seeds if [tf.make_ndarray(seed) for seed in seeds] == [0, 0] else []


def _fix_seeds(nodes: Any) -> None:
    """A dataset that is used twice is there twice. So the shuffles that keep one order all get the
    same seed, and stay in step."""
    by_name = {node.name: node for node in nodes}
    for number, node in enumerate((node for node in nodes if _SEEDED.fullmatch(node.op)), 2):
        if seeds := _zero_seeds(node, by_name):
            keeps_order = "Shuffle" in node.op and not _reseeds(node)
            seeds[1].CopyFrom(tf.make_tensor_proto(1 if keeps_order else number, tf.int64))


def _fix_order(nodes: Any) -> None:
    """Takes away TensorFlow's own reshuffling, and any leave to give elements out of order."""
    for node in nodes:
        for key in {*_RESEEDS, "sloppy"} & {*node.attr}:
            node.attr[key].b = False
        if "deterministic" in node.attr:
            node.attr["deterministic"].s = b"true"
        if node.op == "Const" and node.attr["dtype"].type == tf.resource.as_datatype_enum:
            node.CopyFrom(type(node)(name=node.name, op="DummySeedGenerator"))
