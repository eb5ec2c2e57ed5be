"""What the programs share. With --plain, each trains without Steward."""

import argparse
import hashlib
import os
import sys

import numpy as np


def make_parser(steps):
    parser = argparse.ArgumentParser()
    parser.add_argument("--plain", action="store_true")
    parser.add_argument("--steps", type=int, default=steps)
    parser.add_argument("--pause", type=int, nargs="*", default=[], help="in these steps")
    return parser


def say(line):
    """In one write, so that the lines of several processes do not mix."""
    os.write(sys.stdout.fileno(), f"{line}\n".encode())


def pause(args, step):
    """Waits for the test, which can so act in a step of its choice."""
    if step in args.pause:
        say(f"paused in step {step}")
        sys.stdin.readline()


def _flatten(value):
    if isinstance(value, dict):
        for key in sorted(value, key=str):
            yield from _flatten((key, value[key]))
    elif isinstance(value, list | tuple):
        for part in value:
            yield from _flatten(part)
    elif hasattr(value, "state_dict"):
        yield from _flatten(value.state_dict())
    elif hasattr(value, "full_tensor"):
        yield from _flatten(value.full_tensor())
    elif hasattr(value, "data_ptr"):
        yield f"{value.dtype}{value.shape}{value.tolist()}".encode()
    elif hasattr(value, "shape"):
        yield f"{value.dtype}{value.shape}".encode() + np.asarray(value).tobytes()
    else:
        yield repr(value).encode()


def digest(*values):
    """Of each type, shape and bit. With DTensors, all ranks must call it."""
    return hashlib.sha256(b"\0".join(_flatten(values))).hexdigest()
