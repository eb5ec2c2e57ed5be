"""Steward's bundles through ctypes, and indexes that TensorFlow's writer would not make."""

import contextlib
import ctypes as c
import struct
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorboard.compat.tensorflow_stub.pywrap_tensorflow import masked_crc32c

UNIMPLEMENTED, DATA_LOSS = 12, 15


class Error(Exception):
    def __init__(self, code, message):
        super().__init__(message)
        self.code = code


class Info(c.Structure):
    _fields_ = [
        ("name", c.c_char_p),
        ("dtype", c.c_int),
        ("rank", c.c_int),
        ("dims", c.POINTER(c.c_int64)),
    ]


class Bytes(c.Structure):
    _fields_ = [("data", c.c_void_p), ("size", c.c_size_t)]


class Handle(c.c_void_p):
    """A pointer that ctypes does not turn into an int."""


class Steward:
    def __init__(self, build):
        self.library = c.CDLL(str(build / "libsteward.so"))

    def get(self, result, name, *arguments):
        function = getattr(self.library, "stw_" + name)
        function.restype = result
        return function(*arguments)

    def call(self, name, *arguments):
        if status := self.get(Handle, name, *arguments):
            message = self.get(c.c_char_p, "status_message", status).decode(errors="replace")
            error = Error(self.get(c.c_int, "status_code", status), message)
            self.get(None, "status_free", status)
            raise error

    def make(self, name, *arguments):
        self.call(name, *arguments, c.byref(out := Handle()))
        return out

    @contextlib.contextmanager
    def open(self, prefix):
        bundle = self.make("bundle_open", bytes(prefix))
        try:
            yield bundle
        finally:
            self.get(None, "bundle_close", bundle)

    def entries(self, bundle):
        found = {}
        while entry := self.get(c.POINTER(Info), "bundle_entry", bundle, c.c_size_t(len(found))):
            info = entry.contents
            found[info.name.decode()] = (tf.as_dtype(info.dtype), info.dims[: info.rank])
        return found

    def read(self, bundle, name, dtype, shape):
        tensor = self.make("bundle_read", bundle, name.encode())
        data = self.get(Handle, "tensor_data", tensor)
        if dtype == tf.string:
            strings = c.cast(data, c.POINTER(Bytes))[: int(np.prod(shape))]
            values = np.array([c.string_at(s.data, s.size) for s in strings], object)
        else:
            size = self.get(c.c_size_t, "tensor_byte_size", tensor)
            values = np.frombuffer(c.string_at(data, size), dtype.as_numpy_dtype)
        self.get(None, "tensor_destroy", tensor)
        return values.reshape(shape)

    def load(self, prefix):
        """Verifies the bundle, and gives every tensor but the variants."""
        with self.open(prefix) as bundle:
            tensors = {
                name: self.read(bundle, name, dtype, shape)
                for name, (dtype, shape) in self.entries(bundle).items()
                if dtype != tf.variant
            }
            self.call("bundle_verify", bundle, None)
            return tensors

    def save(self, prefix, tensors):
        writer = self.make("bundle_writer_create", bytes(prefix))
        for name, value in tensors.items():
            data = value.tobytes()
            if value.dtype == object:
                strings = (Bytes(c.cast(s, c.c_void_p), len(s)) for s in value.flat)
                data = (Bytes * value.size)(*strings)
            dims = (c.c_int64 * value.ndim)(*value.shape)
            dtype = tf.as_dtype(value.dtype).as_datatype_enum
            tensor = self.make("tensor_wrap", dtype, value.ndim, dims, data, None, None)
            self.call("bundle_writer_add", writer, name.encode(), tensor)
            self.get(None, "tensor_destroy", tensor)
        self.call("bundle_writer_finish", writer, None)

    def copy(self, source, prefix):
        with self.open(source) as bundle:
            writer = self.make("bundle_writer_create", bytes(prefix))
            for name in reversed(self.entries(bundle)):
                self.call("bundle_writer_copy", writer, bundle, name.encode())
            self.call("bundle_writer_finish", writer, None)


def varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def take_varints(data, at, count):
    """Gives the numbers, and then where they end."""
    numbers = []
    for _ in range(count):
        end = next(i for i in range(at, len(data)) if data[i] < 128) + 1
        numbers.append(sum((byte & 127) << 7 * i for i, byte in enumerate(data[at:end])))
        at = end
    return *numbers, at


def block_rows(data, offset, size):
    end = offset + size - 4
    end -= 4 * struct.unpack_from("<I", data, end)[0]
    key = b""
    while offset < end:
        shared, added, value_size, at = take_varints(data, offset, 3)
        key = key[:shared] + data[at : at + added]
        offset = at + added + value_size
        yield key, data[at + added : offset]


def read_rows(prefix):
    data = Path(f"{prefix}.index").read_bytes()
    index = block_rows(data, *take_varints(data, len(data) - 48, 4)[2:4])
    return [row for _, at in index for row in block_rows(data, *take_varints(at, 0, 2)[:2])]


def snappy(data):
    size = c.c_size_t(2 * len(data) + 32)
    out = c.create_string_buffer(size.value)
    library = c.CDLL("libsnappy.so.1")
    assert library.snappy_compress(data, c.c_size_t(len(data)), out, c.byref(size)) == 0
    return out.raw[: size.value]


def write_rows(prefix, rows, compress=None):
    """Writes an index of four rows a block, each block passed through `compress`."""
    data = bytearray()

    def add_block(rows):
        body = b"".join(b"\0" + varint(len(k)) + varint(len(v)) + k + v for k, v in rows)
        body += struct.pack("<II", 0, 1)
        body = compress(body) + b"\1" if compress else body + b"\0"
        handle = varint(len(data)) + varint(len(body) - 1)
        data.extend(body + struct.pack("<I", masked_crc32c(body)))
        return handle

    blocks = [rows[i : i + 4] for i in range(0, len(rows), 4)]
    index = [(block[-1][0], add_block(block)) for block in blocks]
    footer = (add_block([]) + add_block(index)).ljust(40, b"\0")
    Path(f"{prefix}.index").write_bytes(data + footer + struct.pack("<Q", 0xDB4775248B80FB57))
