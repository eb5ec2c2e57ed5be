"""The C library's functions, structs and errors, as ctypes sees them."""

import ctypes
import re
from ctypes import POINTER, c_bool, c_char_p, c_double, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any, TypeVar

# This library links libsteward, so the core's symbols resolve through it too.
lib = ctypes.CDLL(str(Path(__file__).parent / "lib" / "libsteward_python.so"))

CANCELLED, FAILED_PRECONDITION, OUT_OF_RANGE, DATA_LOSS, PREEMPTED = 1, 9, 11, 15, 17
TO_READ, TO_RESTORE, TO_WARM_START = range(3)

DTYPES = {
    "float32": 1,
    "float64": 2,
    "int32": 3,
    "uint8": 4,
    "int16": 5,
    "int8": 6,
    "complex64": 8,
    "int64": 9,
    "bool": 10,
    "bfloat16": 14,
    "uint16": 17,
    "complex128": 18,
    "float16": 19,
    "uint32": 22,
    "uint64": 23,
    "float8_e5m2": 24,
    "float8_e4m3fn": 25,
}


class TensorInfo(ctypes.Structure):
    _fields_ = [("name", c_char_p), ("dtype", c_int), ("rank", c_int), ("dims", POINTER(c_int64))]


class Hparam(ctypes.Structure):
    _fields_ = [("name", c_char_p), ("kind", c_int), ("number", c_double), ("string", c_char_p)]


class Group(ctypes.Structure):
    _fields_ = [
        ("struct_size", c_size_t),
        ("rank", c_int),
        ("size", c_int),
        ("all_gather", c_void_p),
        ("on_hang", c_void_p),
        ("user", c_void_p),
    ]


class Device(ctypes.Structure):
    _fields_ = [
        ("struct_size", c_size_t),
        ("index", c_int),
        ("queue", c_void_p),
        ("open", c_void_p),
        ("close", c_void_p),
        ("pin", c_void_p),
        ("unpin", c_void_p),
        ("copy_out", c_void_p),
        ("copy_in", c_void_p),
        ("wait_for_program", c_void_p),
        ("make_program_wait", c_void_p),
        ("record_fence", c_void_p),
        ("await_fence", c_void_p),
    ]


class Safety(ctypes.Structure):
    _fields_ = [
        ("struct_size", c_size_t),
        ("max_recoveries", c_int),
        ("backoff_secs", c_double),
        ("max_backoff_secs", c_double),
        ("check_nan", c_bool),
        ("max_rollbacks", c_int),
        ("on_rollback", c_void_p),
        ("watchdog_secs", c_double),
        ("on_hang", c_void_p),
        ("handle_signals", c_bool),
        ("user", c_void_p),
        ("save_retry_secs", c_double),
        ("time_limit_secs", c_double),
    ]


class WarmStart(ctypes.Structure):
    _fields_ = [
        ("struct_size", c_size_t),
        ("path", c_char_p),
        ("variables", POINTER(c_char_p)),
        ("keys", POINTER(c_char_p)),
        ("variable_count", c_size_t),
        ("with_optimizer", c_bool),
        ("skip", POINTER(c_char_p)),
        ("skip_count", c_size_t),
        ("rename", POINTER(c_char_p)),
        ("rename_count", c_size_t),
        ("include", POINTER(c_char_p)),
        ("include_count", c_size_t),
        ("exclude", POINTER(c_char_p)),
        ("exclude_count", c_size_t),
        ("strip_prefix", c_char_p),
        ("add_prefix", c_char_p),
    ]


class LoopOptions(ctypes.Structure):
    _fields_ = [
        ("struct_size", c_size_t),
        ("logdir", c_char_p),
        ("last_step", c_int64),
        ("save_steps", c_int64),
        ("save_secs", c_double),
        ("keep", c_int),
        ("keep_every_hours", c_double),
        ("snapshot_limit", c_int64),
        ("marks_updates", c_bool),
        ("best_metric", c_char_p),
        ("higher_is_better", c_bool),
        ("keep_best", c_int),
        ("patience", c_int),
        ("summary_steps", c_int64),
        ("progress_secs", c_double),
        ("warm_start", POINTER(WarmStart)),
        ("safety", POINTER(Safety)),
        ("hooks", c_void_p),
        ("hook_count", c_size_t),
        ("stop_grace_secs", c_double),
        ("evaluates_first", c_bool),
        ("group", POINTER(Group)),
    ]


def _declare(name: str, result: Any, *arguments: Any) -> None:
    function = getattr(lib, f"stw_{name}")
    function.restype, function.argtypes = result, arguments


_P, _TEXT = c_void_p, c_char_p
_ENTRY = (_P, _TEXT, c_int, _P, c_int, _P)  # a loop or a listing, name, type, data, rank, shape
_declare("bundle_entry", POINTER(TensorInfo), _P, c_size_t)
_declare("bundle_read_into", _P, _P, _TEXT, _P, c_size_t)
_declare("device_init", None, _P, c_size_t)
_declare("group_init", None, _P, c_size_t)
_declare("is_preempted", c_bool)
_declare("listing_add", _P, *_ENTRY)
_declare("listing_add_portable", _P, *_ENTRY)
_declare("listing_add_replica", _P, *_ENTRY)
_declare("listing_add_shard", _P, *_ENTRY, _P, _P)
_declare("listing_allow_overlap", None, _P)
_declare("listing_purpose", c_int, _P)
_declare("listing_set_device", _P, _P, _P)
_declare("load_with", _P, _TEXT, c_int, _P, _P)
_declare("log_set_handler", None, _P, _P)
_declare("loop_before_update", None, _P)
_declare("loop_create", _P, _P)
_declare("loop_discard_copy", None, _P)
_declare("loop_drop", None, _P, _TEXT)
_declare("loop_fail", None, _P, _P)
_declare("loop_finish", _P, _P)
_declare("loop_fix_hparam", None, _P, _TEXT)
_declare("loop_freeze", None, _P, _TEXT)
_declare("loop_histogram", None, _P, _TEXT, c_int, _P, c_size_t)
_declare("loop_hparams", None, _P, _P, c_size_t)
_declare("loop_image", None, _P, _TEXT, c_int, _P, c_int, c_int, c_int)
_declare("loop_loss", None, _P, c_double)
_declare("loop_loss_on_device", None, _P, c_int, _P, _P)
_declare("loop_next", c_bool, _P, _P)
_declare("loop_on_restore", None, _P, _P, _P)
_declare("loop_optional", None, _P, _TEXT, _P, _P)
_declare("loop_options_init", None, _P, c_size_t)
_declare("loop_save", None, _P)
_declare("loop_scalar", None, _P, _TEXT, c_double)
_declare("loop_set_device", None, _P, _TEXT, _P)
_declare("loop_status", _P, _P)
_declare("loop_stop", None, _P)
_declare("loop_stored", _P, _P)
_declare("loop_text", None, _P, _TEXT, _TEXT)
_declare("loop_track", None, *_ENTRY)
_declare("loop_track_collection", None, _P, _TEXT, _P, _P, _P)
_declare("loop_track_device", None, _P, _TEXT, c_int, c_int, _P, _P, _P, _P)
_declare("loop_track_replica", None, *_ENTRY)
_declare("loop_track_shared_collection", None, _P, _TEXT, _P, _P, _P)
_declare("preempt", None)
_declare("safety_init", None, _P, c_size_t)
_declare("status_code", c_int, _P)
_declare("status_create", _P, c_int, _TEXT)
_declare("status_free", None, _P)
_declare("status_message", _TEXT, _P)
_declare("warm_start_init", None, _P, c_size_t)

_Struct = TypeVar("_Struct", bound=ctypes.Structure)


def defaults(struct: type[_Struct], init: Any) -> _Struct:
    made = struct()
    init(ctypes.byref(made), ctypes.sizeof(made))
    return made


def dims(shape: tuple[int, ...]) -> ctypes.Array[c_int64]:
    return (c_int64 * len(shape))(*shape)


def text(value: str) -> bytes:
    if not isinstance(value, str):
        raise TypeError(f"expected a str, not {value!r}")
    if "\0" in value:
        raise ValueError(f"{value!r} has a null character")
    return value.encode(errors="surrogateescape")


class Error(RuntimeError):
    """A run or a load has failed. `code` is the number of its stw_code in <steward/status.h>."""

    __module__ = "steward"

    def __init__(self, message: str, code: int = FAILED_PRECONDITION) -> None:
        super().__init__(message)
        self.code = code


_METHODS = {"track": "track_own", "track_replica": "track_replicas"}


def in_python_terms(message: bytes) -> str:
    """Rewrites the C functions that a message of the core suggests as their Python names."""
    decoded = message.decode(errors="replace").replace("stw_preempt()", "steward.preempt()")
    return re.sub(r"stw_loop_(\w+)\(\)", lambda m: f"loop.{_METHODS.get(m[1], m[1])}()", decoded)


def to_error(status: int) -> Error:
    """Converts `status` to an Error, without freeing it."""
    return Error(in_python_terms(lib.stw_status_message(status)), lib.stw_status_code(status))


def check(status: int | None) -> None:
    """If `status` is an error, frees it and raises it as an Error."""
    if status:
        error = to_error(status)
        lib.stw_status_free(status)
        raise error
