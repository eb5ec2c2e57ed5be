"""A checkpoint in the package's first format, which each later release must resume.

Do not change it: a new format adds a test.
"""

import collections
import ctypes

import numpy as np
from steward._core import DTYPES, dims, lib
from steward._options import make_options
from support.loops import run

DOCUMENT = b"""{"version": 1, "began_as": {"state/later": null, "state/later/1": null}, "value":
  {"type": "dict", "kept": true, "items": [
    ["w", {"type": "numpy", "dtype": "float64", "shape": [2], "kept": true}],
    ["tied", {"type": "same", "as": "state/w"}],
    ["best", Infinity],
    ["rng", {"type": "generator", "kind": "numpy.Generator", "kept": true, "state":
      {"type": "dict", "items": [["bit_generator", "PCG64"], ["has_uint32", 0], ["uinteger", 0],
        ["spawned", 0], ["state", {"type": "dict", "items": [["state", 5], ["inc", 7]]}]]}}],
    ["later", {"type": "tuple", "values": [
      {"type": "Counter", "items": [[3, 1]]},
      {"type": "buffer", "dtype": "bytes", "shape": [], "size": 2},
      {"type": "numpy.generic", "dtype": "int8", "hex": "ff"}]}]]}}"""


def test_it_resumes(tmp_path):
    entries = {
        "state/.values.json": np.frombuffer(DOCUMENT, np.uint8),
        "state/w": np.array([1.0, 2]),
    }
    entries["state/later/1"] = np.frombuffer(b"ab", np.uint8)
    options = make_options({"logdir": tmp_path, "warm_start": None, "last_step": 1})
    loop = lib.stw_loop_create(ctypes.byref(options))
    for name, value in entries.items():
        dtype = DTYPES[value.dtype.name]
        lib.stw_loop_track(loop, name.encode(), dtype, value.ctypes.data, 1, dims(value.shape))
    while lib.stw_loop_next(loop, None):
        pass
    assert lib.stw_loop_finish(loop) is None

    w, rng = np.zeros(2), np.random.default_rng(0)
    state = {"w": w, "tied": w, "best": 0, "rng": rng}
    assert run(tmp_path, 2, state=state) == [1]
    assert state["w"] is state["tied"] is w and w.tolist() == [1, 2]
    assert rng.bit_generator.state["state"] == {"state": 5, "inc": 7}
    assert repr((state["best"], state["later"])) == repr(
        (np.inf, (collections.Counter({3: 1}), b"ab", np.int8(-1)))
    )
