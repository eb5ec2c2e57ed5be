"""Says which output predicts each target, so that `steward predict` can name the class."""

import json
from collections.abc import Iterable
from typing import Any

from ._batch import Batch


def describe_labels(model: Any, batch: Batch, functions: dict[str, Any]) -> bytes:
    """JSON: for each target its output, and the value above which a lone score means class 1."""
    serving = functions.get("serving_default")
    outputs = [*serving.structured_outputs] if serving else []
    targets = batch.parts[1].names
    losses = _losses(model, targets)
    labels = {}
    for target in targets:
        output = outputs[0] if len(outputs) == len(targets) == 1 else target
        if output in outputs:
            labels[target] = {"output": output, "threshold": _threshold(losses.get(target))}
    return json.dumps(labels).encode()


def describe_classes(batch: Batch, names: Iterable[str]) -> bytes:
    """JSON: the target's class names, by their index."""
    targets = batch.parts[1].names
    if len(targets) != 1:
        raise ValueError("class_names needs one array of targets as y")
    return json.dumps({targets[0]: [str(name) for name in names]}).encode()


def _losses(model: Any, targets: list[str]) -> dict[str, Any]:
    loss = getattr(model, "loss", None)
    if isinstance(loss, dict):
        return loss
    each = loss if isinstance(loss, list | tuple) else [loss] * len(targets)
    return dict(zip(targets, each, strict=False))


def _threshold(loss: Any) -> float | None:
    """None for a loss that does not tell whether the score is a probability."""
    name = loss if isinstance(loss, str) else getattr(loss, "__name__", type(loss).__name__)
    name = name.lower().replace("_", "")
    if "hinge" in name or getattr(loss, "from_logits", False):
        return 0
    return 0.5 if name in ("bce", "binarycrossentropy", "binaryfocalcrossentropy") else None
