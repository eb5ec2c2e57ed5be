"""Turns what a program logs into the core's arguments."""

import numbers
import re
from collections.abc import Mapping
from typing import Any

from . import _core as core
from . import _log
from ._arrays import Block, Unsupported, require_kind

_NUMBER, _STRING, _BOOL = range(3)


def number(value: Any) -> float:
    """Converts to a float. Plain float() would warn of a tensor that requires a gradient."""
    return float(value.item() if hasattr(value, "item") else value)


def elements(tag: str, value: Any) -> Block:
    kind = require_kind(value, f"'{tag}'")
    try:
        kind.describe(value)
    except Unsupported as reason:
        raise core.Error(f"cannot log '{tag}': {reason}") from None
    return kind.read(value)


def pixels(tag: str, image: Any) -> tuple[Block, int, int, int]:
    """Returns the image's elements with the channels last, and its height, width and channels."""
    require_kind(image, f"'{tag}'")
    if image.ndim == 3 and image.shape[0] <= 4 < image.shape[2]:
        image = image.swapaxes(0, 1).swapaxes(1, 2)
    if image.ndim not in (2, 3):
        raise core.Error(f"cannot log '{tag}': one image has 2 or 3 axes, not {image.ndim}")
    height, width, channels = (*image.shape, 1)[:3]
    return elements(tag, image), height, width, channels


def _hparam(name: str, value: Any) -> core.Hparam:
    if isinstance(value, bool):
        return core.Hparam(core.text(name), _BOOL, value)
    if isinstance(value, numbers.Real) and abs(float(value)) < 2**53:
        return core.Hparam(core.text(name), _NUMBER, float(value))
    return core.Hparam(core.text(name), _STRING, 0, str(value).encode(errors="replace"))


def hparams(given: Any) -> Any:
    values = given if isinstance(given, Mapping) else vars(given)
    return (core.Hparam * len(values))(*(_hparam(*item) for item in values.items()))


def warn_if_misspelt(tag: str, best_metric: bytes | None) -> None:
    """Otherwise the run would only say at its end that it never had a best value."""
    metric = (best_metric or b"").decode(errors="surrogateescape")
    if tag != metric and re.sub(r"[\W_]", "", tag.lower()) == re.sub(r"[\W_]", "", metric.lower()):
        _log.warn(f"the scalar '{tag}' does not count for best_metric, which is '{metric}'")
