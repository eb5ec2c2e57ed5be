"""Binds the loop with ctypes and NumPy alone, to show that the ABI needs no C shim."""

import ctypes as c

import numpy as np
import pytest
import tensorflow as tf

FLOAT64, INVALID_ARGUMENT, PREEMPTED = 2, 3, 17
Copy = c.CFUNCTYPE(c.c_void_p, c.c_void_p, c.c_void_p, c.c_size_t)


class Options(c.Structure):
    """Only the first fields, as a binding for an older release would have them."""

    _fields_ = [
        ("struct_size", c.c_size_t),
        ("logdir", c.c_char_p),
        ("last_step", c.c_int64),
        ("save_steps", c.c_int64),
    ]


@pytest.fixture(scope="module")
def steward(build):
    library = c.CDLL(str(build / "libsteward.so"))
    handle, text, dims = c.c_void_p, c.c_char_p, c.POINTER(c.c_int64)
    for name, result, *arguments in [
        ("loop_options_init", None, c.POINTER(Options), c.c_size_t),
        ("loop_create", handle, c.POINTER(Options)),
        ("loop_track", None, handle, text, c.c_int, c.c_void_p, c.c_int, dims),
        ("loop_track_device", None, handle, text, c.c_int, c.c_int, dims, Copy, Copy, c.c_void_p),
        ("loop_next", c.c_bool, handle, c.POINTER(c.c_int64)),
        ("loop_loss", None, handle, c.c_double),
        ("loop_finish", handle, handle),
        ("preempt", None),
        ("status_code", c.c_int, handle),
        ("status_message", text, handle),
        ("status_free", None, handle),
    ]:
        function = getattr(library, f"stw_{name}")
        function.restype, function.argtypes = result, arguments
    return library


def fit(steward, logdir, preempt_at=None, width=3):
    """Fits a line by gradient descent with momentum, which lives behind callbacks."""
    weights, momentum = np.zeros(width), np.zeros(width)
    shape = weights.ctypes.shape_as(c.c_int64)
    copy_out = Copy(lambda _, host, size: c.memmove(host, momentum.ctypes.data, size) and None)
    copy_in = Copy(lambda _, host, size: c.memmove(momentum.ctypes.data, host, size) and None)

    options = Options()
    steward.stw_loop_options_init(options, c.sizeof(options))
    options.logdir, options.last_step, options.save_steps = bytes(logdir), 200, 30
    loop = steward.stw_loop_create(options)
    steward.stw_loop_track(loop, b"weights", FLOAT64, weights.ctypes.data, 1, shape)
    steward.stw_loop_track_device(loop, b"momentum", FLOAT64, 1, shape, copy_out, copy_in, None)

    step = c.c_int64()
    while steward.stw_loop_next(loop, step):
        x = np.random.default_rng(step.value).normal(size=(16, width))
        error = x @ weights - x @ np.arange(width)
        momentum[:] = 0.9 * momentum + x.T @ error / 16
        weights -= 0.02 * momentum
        steward.stw_loop_loss(loop, float(np.mean(error**2)))
        if step.value + 1 == preempt_at:
            steward.stw_preempt()

    status = steward.stw_loop_finish(loop)
    result = steward.stw_status_code(status), steward.stw_status_message(status).decode(), weights
    steward.stw_status_free(status)
    return result


def test_numpy_arrays_train_resume_and_open_in_tensorflow(steward, tmp_path):
    code, _, straight = fit(steward, tmp_path / "straight")
    assert code == 0
    np.testing.assert_allclose(straight, [0, 1, 2], atol=1e-3)

    logdir = tmp_path / "resumed"
    assert fit(steward, logdir, preempt_at=47)[0] == PREEMPTED
    assert tf.train.latest_checkpoint(str(logdir)).endswith("model.ckpt-47")
    code, _, resumed = fit(steward, logdir, preempt_at=47)
    assert (code, resumed.tobytes()) == (0, straight.tobytes())
    assert tf.train.load_variable(str(logdir), "weights").tobytes() == straight.tobytes()

    code, message, _ = fit(steward, logdir, width=4)
    assert code == INVALID_ARGUMENT
    assert "'weights' as float64[3], and the model as float64[4]" in message
