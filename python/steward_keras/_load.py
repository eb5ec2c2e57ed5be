"""Puts stored weights into a model of the same layers."""

import os
import warnings
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras

from . import _identity
from ._identity import Description, stem
from ._stored import Stored, open_weights

Pair = tuple[Description, Description]


def load_weights(model: Any, path: str | os.PathLike[str], *, best: bool = False) -> None:
    """Gives `model` the weights that Steward trained.

    `path` is a run directory, one of its checkpoints, or an exported model. Of a run it takes the
    latest checkpoint, with the optimizer's moving averages if it has any, or with `best` the one
    that `--keep-best` kept.

    The model must be built, and need not be compiled. Its layers are matched by name, and those
    that Keras named by their order. If they or their vocabularies differ from the stored ones, this
    raises ValueError and changes nothing. The optimizer is left as it is.
    """
    if not model.weights:
        raise ValueError("the model has no weights yet; build it, or call it on a batch")
    if isinstance(path, str) and "://" in path:
        export = f"steward export {path} --model MODEL --to DIR{' --best' if best else ''}"
        raise ValueError(f"{path} is a URL; get its weights with `{export}`, and load DIR")
    with open_weights(Path(path), best) as stored:
        try:
            values = [
                (own["variable"], stored.reader.get_tensor(theirs["key"]))
                for own, theirs in _match(model, stored)
            ]
        except ValueError as error:
            raise ValueError(f"cannot load {path}: {error}") from None
    for variable, value in values:
        variable.assign(value)
    for place in _identity.places(model):
        if isinstance(place.layer, keras.layers.Normalization):
            place.layer.finalize_state()  # it computes with copies of its weights


def _describe(model: Any) -> list[Description]:
    entries: dict[int, Description] = {}
    for place in _identity.places(model):
        where = {"layer": place.path, "automatic": place.automatic}
        for name, variable in _identity.own_weights(place.layer):
            entries.setdefault(id(variable), {**where, "name": name, "variable": variable})
        if digest := _identity.vocabulary(place.layer):
            entries[id(place.layer)] = {**where, "name": "vocabulary", "digest": digest}
    return list(entries.values())


def _match(model: Any, stored: Stored) -> Iterator[Pair]:
    own = _describe(model)
    shapes = stored.reader.get_variable_to_shape_map()
    pair_up = _by_layers if stored.is_described else _in_order
    for pair in pair_up(own, stored.entries):
        _check(*pair, shapes)
        if "variable" in pair[0]:
            yield pair


def _by_layers(own: list[Description], stored: list[Description]) -> Iterator[Pair]:
    automatic = {name for entry in own + stored for name in entry["automatic"]}
    groups: dict[str, tuple[list[Description], ...]] = defaultdict(lambda: ([], []))
    for side, entries in enumerate([own, stored]):
        for entry in entries:
            names = [stem(n) if stem(n) in automatic else n for n in entry["layer"].split("/")]
            name = "vocabulary" if "digest" in entry else entry["name"]
            groups["/".join([*names, name])][side].append(entry)

    for name, (ours, theirs) in groups.items():
        if len(ours) != len(theirs):
            raise ValueError(
                f"it has {len(theirs) or 'no'} {name!r}, and the model has {len(ours) or 'none'}; "
                "build the whole model, with the layers and names that were trained"
            )
        if _creation_order(ours) != _creation_order(theirs):
            raise ValueError(
                f"the names do not tell which of the model's {[e['layer'] for e in ours]} are "
                f"which of its {[e['layer'] for e in theirs]}; build the model that was trained"
            )
        yield from zip(ours, theirs, strict=True)


def _creation_order(entries: list[Description]) -> list[int]:
    """By the numbers that Keras gave the layers, the innermost first."""

    def numbers(index: int) -> list[int]:
        names = reversed(entries[index]["layer"].split("/"))
        return [0 if stem(name) == name else int(name.rpartition("_")[2]) for name in names]

    return sorted(range(len(entries)), key=numbers)


def _in_order(own: list[Description], stored: list[Description]) -> Iterator[Pair]:
    """Pairs weights by position. A variable's name may lack its layer's, so the lists must
    match."""
    own = [entry for entry in own if "variable" in entry]
    if [stem(entry["name"]) for entry in own] != [stem(entry["name"]) for entry in stored]:
        raise ValueError(
            f"it has another list of weights ({len(stored)}) than the model ({len(own)}); build "
            "the whole model that was trained"
        )
    pairs = [
        (ours["layer"].rpartition("/")[2], theirs["layer"].rpartition("/")[2], ours["automatic"])
        for ours, theirs in zip(own, stored, strict=True)
    ]
    misplaced = {theirs for ours, theirs, _ in pairs if ours != theirs}
    for ours, theirs, automatic in pairs:
        if ours != theirs and ours in misplaced and stem(ours) not in automatic:
            raise ValueError(f"it has layer {ours!r} at another place than the model")
    if any(stem(ours) != stem(theirs) for ours, theirs, _ in pairs):
        warnings.warn(
            "taking the weights in their order, since their layers are not recorded; that is right "
            "only if both models create their layers in the same order",
            stacklevel=4,
        )
    return zip(own, stored, strict=True)


def _check(own: Description, theirs: Description, shapes: dict[str, list[int]]) -> None:
    if own.get("digest") != theirs.get("digest"):
        raise ValueError(
            f"layer {own['layer']!r} was trained with another vocabulary or other statistics; "
            "set the same ones, or adapt it to the same data"
        )
    if "variable" in own and own["variable"].shape != shapes[theirs["key"]]:
        raise ValueError(
            f"its {own['name']!r} of layer {own['layer']!r} has the shape "
            f"{tuple(shapes[theirs['key']])}, and the model's {own['variable'].shape}"
        )
