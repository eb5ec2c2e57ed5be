"""Turns a loop's keyword arguments into the core's structs."""

import ctypes
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from . import _core as core

Path = str | os.PathLike[str]

_NOT_PLAIN = {"self", "logdir", "warm_start", "on_rollback", "on_hang", "group", "overlap"}


@dataclass(frozen=True)
class WarmStart:
    """Where a new run takes its first weights from: a run, a checkpoint or safetensors.

    `include` and `exclude` are patterns for the source's names. Those names then lose
    `strip_prefix` and gain `add_prefix`, such as "model/", to become the tracked ones.
    """

    path: Path
    add_prefix: str = ""
    strip_prefix: str = ""
    include: str | Sequence[str] = ()
    exclude: str | Sequence[str] = ()


def path_bytes(path: Path) -> bytes:
    return core.text(os.fsdecode(path))


def _patterns(given: str | Sequence[str]) -> tuple[Any, int]:
    patterns = [core.text(each) for each in ([given] if isinstance(given, str) else given)]
    return (ctypes.c_char_p * len(patterns))(*patterns), len(patterns)


def _warm_start_struct(given: WarmStart | Path) -> core.WarmStart:
    source = given if isinstance(given, WarmStart) else WarmStart(given)
    made = core.defaults(core.WarmStart, core.lib.stw_warm_start_init)
    made.path = path_bytes(source.path)
    made.add_prefix, made.strip_prefix = (
        core.text(source.add_prefix),
        core.text(source.strip_prefix),
    )
    made.include, made.include_count = _patterns(source.include)
    made.exclude, made.exclude_count = _patterns(source.exclude)
    return made


def _set_field(struct: ctypes.Structure, name: str, value: Any) -> None:
    """Sets a field and checks it: ctypes accepts anything as a bool, and wraps large numbers."""
    stored = core.text(value) if name == "best_metric" else value
    try:
        setattr(struct, name, stored)
    except TypeError:
        raise TypeError(f"{name} cannot be {value!r}") from None
    if getattr(struct, name) != stored:
        raise ValueError(f"{name} cannot be {value!r}")


def make_options(given: dict[str, Any]) -> core.LoopOptions:
    """Builds the options from the arguments of Loop(). None keeps the core's default."""
    logdir, warm_start = given["logdir"], given["warm_start"]
    options = core.defaults(core.LoopOptions, core.lib.stw_loop_options_init)
    safety = core.defaults(core.Safety, core.lib.stw_safety_init)
    options.logdir = b"" if logdir is None else path_bytes(logdir)
    if logdir is not None and not options.logdir:
        raise ValueError("the run directory's name is empty: give None to go without one")
    options.safety = ctypes.pointer(safety)
    if warm_start is not None:
        options.warm_start = ctypes.pointer(_warm_start_struct(warm_start))
    for name, value in given.items():
        if value is not None and name not in _NOT_PLAIN:
            _set_field(safety if hasattr(safety, name) else options, name, value)
    options.marks_updates = given.get("overlap", False)
    return options
