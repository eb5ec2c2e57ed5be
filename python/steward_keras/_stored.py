"""Finds a checkpoint, and reads which weights it holds."""

import glob
import io
import json
import re
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tensorflow as tf
from google.protobuf import empty_pb2, unknown_fields
from tensorflow.core.protobuf import trackable_object_graph_pb2

from ._identity import EDGES, ROOT, Description, stem

OBJECT_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"
HEADER_NOTE, NOTE_BEST, BEST_CHECKPOINT = 1000, 8, 1  # the fields of proto/note.proto


@dataclass
class Stored:
    reader: Any
    entries: list[Description]  # the weights, each with its "key", and the vocabularies
    is_described: bool  # or else the layers were inferred from the variables' names


@contextmanager
def open_weights(path: Path, best: bool) -> Iterator[Stored]:
    is_model = (path / "saved_model.pb").exists()
    is_run = path.is_dir() and not is_model
    if best and not is_run:
        raise ValueError(f"best=True needs a run directory, and {path} is not one")
    prefix = path / "variables/variables" if is_model else _choose(path, best) if is_run else path
    if prefix.suffix == ".index":
        prefix = prefix.with_suffix("")
    if not Path(f"{prefix}.index").exists():
        raise FileNotFoundError(f"{prefix} is not a run directory, a checkpoint or an export")

    with _literal(prefix) as name:
        reader = tf.train.load_checkpoint(name)
        entries, is_described = _describe(reader, path)
        if is_run and not best:  # the best was ranked by its raw weights
            _take_averages(reader, entries)
        kept = [entry for entry in entries if entry["role"] in ("weight", "vocabulary")]
        yield Stored(reader, kept, is_described)


@contextmanager
def _literal(prefix: Path) -> Iterator[str]:
    """Yields a path to `prefix` whose directory has nothing that TensorFlow treats as a glob."""
    if not re.search(r"[*?\[]", str(prefix.parent)):
        yield str(prefix)
        return
    with tempfile.TemporaryDirectory() as links:
        Path(links, "run").symlink_to(prefix.parent.absolute())
        yield str(Path(links, "run", prefix.name))


# ---- Which checkpoint ----


def _find(run: Path, state: Any, name: str) -> Path:
    """In a download from object storage, each checkpoint has a folder of its own."""
    if (run / f"{name}.index").exists():
        return run / name
    for listed in map(Path, state.all_model_checkpoint_paths):
        if listed.name == name and listed.parent.parent.name == "checkpoints":
            return run / "checkpoints" / listed.parent.name / name
    found = sorted(run.glob(f"checkpoints/*/{glob.escape(name)}.index"))
    return found[-1].with_suffix("") if found else run / name


def _choose(run: Path, best: bool) -> Path:
    state = tf.train.get_checkpoint_state(str(run))
    if not state:
        raise FileNotFoundError(f"{run} has no checkpoint; name the --logdir of a run")
    latest = _find(run, state, Path(state.model_checkpoint_path).name)
    if not best:
        return latest
    note = _field(_header(Path(f"{latest}.index")), HEADER_NOTE)
    if name := _field(_field(note, NOTE_BEST), BEST_CHECKPOINT):
        return _find(run, state, Path(name.decode()).name)
    raise ValueError(f"{run} has no best checkpoint; train with --keep-best, or leave best out")


def _header(index: Path) -> bytes:
    """The first row of an index is three sizes, an empty key, and the header."""
    with index.open("rb") as file:
        *_, size = (_varint(file) for _ in range(3))
        return file.read(size)


def _varint(file: io.BufferedReader) -> int:
    byte = int.from_bytes(file.read(1), "little")
    return byte if byte < 0x80 else byte - 0x80 + (_varint(file) << 7)


def _field(message: bytes, number: int) -> bytes:
    fields = unknown_fields.UnknownFieldSet(empty_pb2.Empty.FromString(message))
    return next((field.data for field in fields if field.field_number == number), b"")


# ---- What it holds ----


def _describe(reader: Any, path: Path) -> tuple[list[Description], bool]:
    data = reader.get_tensor(OBJECT_GRAPH) if reader.has_tensor(OBJECT_GRAPH) else b""
    nodes = trackable_object_graph_pb2.TrackableObjectGraph.FromString(data).nodes

    def children(*names: str) -> dict[str, Any]:
        found = {"": nodes[0]} if nodes else {}
        for name in ("", *names):
            edges = found[name].children if name in found else []
            found = {edge.local_name: nodes[edge.node_id] for edge in edges}
        return found

    if described := children(ROOT, EDGES):
        entries = [
            {**json.loads(text), "key": node.attributes and node.attributes[0].checkpoint_key}
            for text, node in described.items()
        ]
        return sorted(entries, key=lambda entry: entry["id"]), True
    if weights := children("weights") or children("variables"):
        return _from_names(weights, children("optimizer")), False
    raise ValueError(f"{path} does not hold the weights of a Keras model")


def _from_names(weights: dict[str, Any], optimizer: dict[str, Any]) -> list[Description]:
    """model.export() and Steward 0.1.0 leave only the names of the variables to go by."""
    state = {
        node.attributes[0].full_name.partition("/")[2]: node.attributes[0].checkpoint_key
        for node in optimizer.values()
    }
    entries: list[Description] = []
    if "iteration" in state:
        entries.append(
            {"role": "optimizer", "optimizer": "", "name": "iteration", "key": state["iteration"]}
        )
    for number, node in enumerate(weights.values()):
        full_name, key = node.attributes[0].full_name, node.attributes[0].checkpoint_key
        layer, _, name = full_name.rpartition("/")
        if stem(name) == "seed_generator_state":
            continue
        entries.append({"id": number, "role": "weight", "layer": layer, "name": name, "key": key})
        if key := state.pop(full_name.replace("/", "_") + "_average", None):
            slot = {"role": "slot", "optimizer": "", "final": True}
            entries.append({**slot, "weight": number, "key": key})
    if any(name.endswith("_average") for name in state):
        entries.append({"role": "unknown average"})
    return entries


def _take_averages(reader: Any, entries: list[Description]) -> None:
    """Replaces weights by their moving averages, as fit does at its end, once a step has run."""
    weights = {entry["id"]: entry for entry in entries if entry["role"] == "weight"}
    steps = {
        entry["optimizer"]: reader.get_tensor(entry["key"])
        for entry in entries
        if entry["role"] == "optimizer" and entry["name"] == "iteration"
    }
    for entry in entries:
        if entry["role"] == "unknown average":
            warnings.warn(
                "taking the raw weights, since Steward 0.1.0 did not record whose moving averages "
                "are which. For those, export the model again, and give that to `steward export`",
                stacklevel=5,
            )
        if entry.get("final") and steps[entry["optimizer"]] > 0:
            weights[entry["weight"]]["key"] = entry["key"]
