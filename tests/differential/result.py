"""What one start of a training program did, in a form that compares with ==."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

import tensorflow as tf

v1 = tf.compat.v1


class Event(NamedTuple):
    kind: str  # a field of the Event message, a session log's status, or a summary's tag
    step: int = 0
    value: object = None


@dataclass
class Directory:
    files: set  # all but the event files
    state: list  # the lines of the `checkpoint` file
    checkpoints: dict  # name -> variable -> type and values


@dataclass
class Result:
    calls: list
    events: list
    directory: Directory
    # For the differences to draw on: the directory at the start, and values that went unsaved.
    found: Directory = field(default=None, compare=False)
    last_values: dict = field(default=None, compare=False)


def exact(array):
    return str(array.dtype), array.tolist()


def without_logdir(text, logdir):
    return text.replace(str(logdir), "LOGDIR")


def read_checkpoint(prefix):
    reader = tf.train.load_checkpoint(str(prefix))
    return {
        name: "bytes" if dtype == tf.string else exact(reader.get_tensor(name))
        for name, dtype in reader.get_variable_to_dtype_map().items()
    }


def read_directory(logdir):
    state = logdir / "checkpoint"
    return Directory(
        {path.name for path in logdir.glob("*") if "tfevents" not in path.name},
        without_logdir(state.read_text(), logdir).splitlines() if state.exists() else [],
        {path.stem: read_checkpoint(path.with_suffix("")) for path in logdir.glob("*.index")},
    )


def describe(event, logdir):
    kind = event.WhichOneof("what")
    if kind == "summary":
        for value in event.summary.value:
            is_timed = value.tag.endswith("/sec")
            yield Event(value.tag, event.step, None if is_timed else value.simple_value)
    elif kind == "session_log":
        status = v1.SessionLog.SessionStatus.Name(event.session_log.status)
        yield Event(status, event.step, without_logdir(event.session_log.checkpoint_path, logdir))
    elif kind == "tagged_run_metadata":
        yield Event(kind, event.step, event.tagged_run_metadata.tag)
    else:
        yield Event(kind, event.step)


def take_events(logdir):
    """Reads the event files and deletes them, so that the next start's stand alone."""
    events = []
    for path in sorted(logdir.glob("*tfevents*")):
        for event in v1.train.summary_iterator(str(path)):
            events += describe(event, logdir)
        path.unlink()
    return events


def observe(logdir, calls, **rest):
    calls = [re.sub(r"\([\d.]+ sec\)", "(some sec)", call) for call in calls]
    return Result(calls, take_events(logdir), read_directory(logdir), **rest)
