"""Says what each variable of a model is. docs/run-directory.md has the format.

The descriptions are the names of edges in TensorFlow's object graph, which every checkpoint of the
model holds, whichever program writes it.
"""

import hashlib
import itertools
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import tensorflow as tf

Description = dict[str, Any]
Described = Iterator[tuple[Any, Description]]

ROOT, EDGES = "steward", "variables"
DRAWS = "evaluation_draws"  # a variable of the export's own, which is reset with the metrics
_KERAS_LISTS = {"_layers", "_operations", "_operations_by_depth"}


def attach(module: Any, model: Any, saved: list[Any]) -> None:
    """Describes the variables `saved`, which `module` tracks already, and the vocabularies."""
    ids: dict[int, int] = {}
    is_saved = {id(variable) for variable in saved}
    edges: dict[str, Any] = {}
    for target, description in _describe(model, saved, ids):
        if target is None or (id(target) in is_saved and id(target) not in ids):
            ids[id(target)] = len(edges)
            name = json.dumps({"id": len(edges), **description}, separators=(",", ":"))
            edges[name] = tf.Module() if target is None else target
    # A variable's key is its shortest path, so this one must be longer than those of the lists.
    setattr(module, ROOT, {EDGES: edges})


def _describe(model: Any, saved: list[Any], ids: Mapping[int, int]) -> Described:
    """Yields variables and descriptions, of which the first for each variable counts. `ids` maps
    the variables described so far to their numbers."""
    yield from _describe_layers(model)
    main = unwrap("optimizer", model.optimizer)
    for name, optimizer in reversed(optimizers(model).items()):  # the inner ones first
        yield from _describe_optimizer(name, optimizer, name in main, ids)
    for variable in model.metrics_variables:
        yield variable.value, {"role": "metric", "name": variable.path}
    for variable in saved:
        name = variable.name.removesuffix(":0")
        yield variable, {"role": "metric" if name == DRAWS else "other", "name": name}


# ---- Layers ----


@dataclass
class Place:
    """A layer, and where it is in the model."""

    layer: Any
    path: str  # the names from the model down, without the model's own
    automatic: list[str]  # those among them that Keras made up, without their numbers


def places(model: Any) -> Iterator[Place]:
    """The model and its layers, each once, in the order of `model.weights`."""
    seen = set()
    pending = [Place(model, "", [])]
    while pending:
        place = pending.pop()
        if id(place.layer) in seen:
            continue
        seen.add(id(place.layer))
        yield place
        for name, is_numbered, child in reversed([*_children(place.layer)]):
            path = f"{place.path}/{name}".lstrip("/")
            pending.append(Place(child, path, place.automatic + [stem(name)] * is_numbered))


def _children(layer: Any) -> Iterator[tuple[str, bool, Any]]:
    """Yields each child's name, whether the name ends in a merely positional number, and the child.

    In the program's own classes, a layer that Keras named goes by its attribute instead, as in
    Keras's files of weights.
    """
    attributes = {} if _is_stock(layer) else {id(v): n for n, v in _attributes(layer, keras.Layer)}
    for child in layer._layers:
        if _is_automatic(child) and (attribute := attributes.get(id(child))):
            name = re.sub(r"/(?=\d+(/|$))", "_", attribute).replace("/", ".")
            yield name, bool(re.search(r"/\d+$", attribute)), child
        else:
            yield child.name, _is_automatic(child), child


def _is_stock(layer: Any) -> bool:
    return type(layer).__module__.startswith("keras.")


def stem(name: str) -> str:
    return re.sub(r"(_\d+)+$", "", name)


def _is_automatic(layer: Any) -> bool:
    """Whether Keras chose the layer's name. Keras does not record that, but names a layer after its
    class. Bidirectional adds a prefix."""
    name = re.sub(r"^(forward|backward)_", "", stem(layer.name))
    return name.replace("_", "") == re.sub(r"[\W_]", "", type(layer).__name__).lower()


def own_weights(layer: Any) -> list[tuple[str, Any]]:
    """Names and variables, plain tf.Variables included, without those of the layers within."""
    named = [
        ("variable" if stem(v.name) == "variable" else v.name, v.value)
        for v in [*layer._trainable_variables, *layer._non_trainable_variables]
    ]
    if _is_stock(layer):
        return named
    return named + [(name.replace("/", "."), v) for name, v in _attributes(layer, tf.Variable)]


def vocabulary(layer: Any) -> str | None:
    """A digest of what gives the layer's outputs their meaning, and is in no weight."""
    if isinstance(layer, keras.layers.Discretization):
        words = layer.bin_boundaries
    elif isinstance(layer, keras.layers.Normalization) and layer.input_mean is not None:
        words = [*np.ravel(layer.input_mean), *np.ravel(layer.input_variance)]
    elif isinstance(layer, keras.layers.StringLookup | keras.layers.IntegerLookup):
        words = [*layer.get_vocabulary(), *np.ravel(getattr(layer, "idf_weights", []))]
    else:
        return None
    return hashlib.sha256(json.dumps([str(word) for word in words]).encode()).hexdigest()[:16]


def seeds(model: Any) -> list[Any]:
    weights = {id(v) for v in model.weights}
    return [v for v in model.variables if id(v) not in weights]


def _describe_layers(model: Any) -> Described:
    for place in places(model):
        layer = place.layer
        where = {"layer": place.path, "automatic": place.automatic}
        # This layer computes with copies of its weights, which the graph holds as constants.
        is_scaling = isinstance(layer, keras.layers.Normalization)
        copied = {"constant": True} if is_scaling else {}
        for name, variable in own_weights(layer):
            yield variable, {"role": "weight", **where, "name": name, **copied}
        if digest := vocabulary(layer):
            name = "mean or variance" if is_scaling else "vocabulary"
            yield None, {"role": "vocabulary", **where, "name": name, "digest": digest}
        for generator in layer._seed_generators:
            yield generator.state.value, {"role": "seed", **where, "name": "seed"}


def _attributes(layer: Any, kind: type) -> Iterator[tuple[str, Any]]:
    """The layer's attributes of that type, also in lists and dicts."""
    pending = [(name, v) for name, v in vars(layer).items() if name not in _KERAS_LISTS]
    seen = set()
    for name, value in pending:
        if id(value) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, kind) and not isinstance(value, keras.Variable):
            yield name, value
        elif isinstance(value, Mapping):
            pending += [(f"{name}/{key}", item) for key, item in value.items()]
        elif isinstance(value, list | tuple):
            pending += [(f"{name}/{i}", item) for i, item in enumerate(value)]


# ---- Optimizers ----


def optimizers(model: Any) -> dict[str, Any]:
    """Every optimizer that the model or a layer holds, by its attribute's name."""
    found = unwrap("optimizer", model.optimizer)
    for place in places(model):
        for attribute, value in _attributes(place.layer, keras.Optimizer):
            if all(value is not known for known in found.values()):
                found |= unwrap(f"{place.path}/{attribute}".lstrip("/"), value)
    return found


def unwrap(name: str, optimizer: Any) -> dict[str, Any]:
    """An optimizer and those within it. Mixed precision does not change the inner one's name."""
    if optimizer is None:
        return {}
    if isinstance(optimizer, keras.optimizers.LossScaleOptimizer):
        return {f"{name}/loss_scale": optimizer} | unwrap(name, optimizer.inner_optimizer)
    inner = enumerate(getattr(optimizer, "optimizers", []))
    return {name: optimizer} | {f"{name}/{i}": member for i, member in inner}


def _kind(optimizer: Any) -> str:
    """Names the update rule. The state of optimizers of one kind, as Adam and AdamW, is
    compatible."""
    rule = next(c for c in type(optimizer).__mro__ if "update_step" in vars(c))
    name = rule.__name__ if issubclass(rule, keras.Optimizer) else type(optimizer).__name__
    steps = optimizer.gradient_accumulation_steps
    return f"{name} that accumulates {steps} steps" if steps else name


def _slots(optimizer: Any) -> Iterator[tuple[str, list[tuple[Any, Any]]]]:
    """Gives each slot's name, and its variables beside their weights."""
    weights = optimizer._trainable_variables
    for attribute, values in vars(optimizer).items():
        if attribute in ("_variables", "_trainable_variables"):
            continue
        if not isinstance(values, list) or len(values) != len(weights):
            continue
        pairs = [p for p in zip(values, weights, strict=True) if isinstance(p[0], keras.Variable)]
        if pairs:
            slot, weight = pairs[0]
            start = re.sub("[/:]", "_", getattr(weight, "path", weight.name)) + "_"
            has_name = slot.name.startswith(start)
            yield slot.name.removeprefix(start) if has_name else attribute.lstrip("_"), pairs


def _are_copies(pairs: list[tuple[Any, Any]]) -> bool:
    same = all(np.array_equal(slot.numpy(), weight.numpy()) for slot, weight in pairs)
    return same and any(slot.numpy().any() for slot, _ in pairs)


def _describe_optimizer(
    name: str, optimizer: Any, is_main: bool, ids: Mapping[int, int]
) -> Described:
    for slot, pairs in _slots(optimizer):
        is_average = slot == "average" and optimizer.use_ema
        about: Description = {"role": "slot", "optimizer": name, "name": slot}
        if is_average or _are_copies(pairs):
            about["copy"] = True
        if is_average and is_main:  # fit finalizes only the model's own optimizer
            about["final"] = True
        for variable, weight in pairs:
            number = ids.get(id(weight.value if isinstance(weight, keras.Variable) else weight))
            unknown = {"role": "other", "name": variable.path}
            yield variable.value, unknown if number is None else {**about, "weight": number}
    about = {"role": "optimizer", "optimizer": name, "kind": _kind(optimizer)}
    unnamed = (f"variable {number}" for number in itertools.count())
    for variable in optimizer.variables:
        has_name = stem(variable.name) != "variable"
        yield variable.value, {**about, "name": variable.name if has_name else next(unnamed)}
