"""Passes floating-point tensors on the CPU off as a GPU's. A side stream's copies run only when
something waits for them, which is the worst that a GPU may do."""

import contextlib
import threading
from types import SimpleNamespace

import torch


class FakeCuda:
    def __init__(self, monkeypatch):
        self.lock = threading.RLock()
        self.local = threading.local()
        self.program = Stream(self)
        self.host = threading.current_thread()
        self.pinned, self.pins = {}, 0
        self.host_waits = self.copied = self.unpinned = 0
        self.plain_copy = plain_copy = torch.Tensor.copy_

        def copy(to, source, non_blocking=False):
            stream = getattr(self.local, "stream", None)
            return stream.queue(to, source) if stream else plain_copy(to, source)

        runtime = SimpleNamespace(cudaHostRegister=self.pin, cudaHostUnregister=self.unpin)
        for owner, name, value in [
            (torch.Tensor, "is_cuda", property(torch.is_floating_point)),
            (torch.Tensor, "get_device", lambda _: 0),
            (torch.Tensor, "copy_", copy),
            (torch.cuda, "Stream", lambda _: Stream(self)),
            (torch.cuda, "Event", lambda blocking: Event(self)),
            (torch.cuda, "device", lambda _: contextlib.nullcontext()),
            (torch.cuda, "stream", self.using),
            (torch.cuda, "current_stream", lambda _: self.program),
            (torch.cuda, "cudart", lambda: runtime),
        ]:
            monkeypatch.setattr(owner, name, value)

    @contextlib.contextmanager
    def using(self, stream):
        self.local.stream = stream
        yield
        self.local.stream = None

    def pin(self, address, size, flags):
        assert address not in self.pinned
        self.pinned[address] = size
        self.pins += 1
        return 0

    def unpin(self, address):
        del self.pinned[address]
        return 0

    def is_pinned(self, tensor):
        return any(0 <= tensor.data_ptr() - at < size for at, size in self.pinned.items())


class Stream:
    def __init__(self, cuda):
        self.cuda, self.copies, self.done, self.has_waited = cuda, [], 0, False

    def queue(self, to, source):
        assert self.has_waited
        self.cuda.copied += to.nbytes
        self.cuda.unpinned += not (self.cuda.is_pinned(to) or self.cuda.is_pinned(source))
        self.copies.append((to, source))

    def run_to(self, end):
        with self.cuda.lock:
            for i in range(self.done, end):
                self.cuda.plain_copy(*self.copies[i])
                self.copies[i] = None
            self.done = max(self.done, end)

    def wait_stream(self, other):
        self.has_waited = True
        other.run_to(len(other.copies))


class Event:
    def __init__(self, cuda):
        self.cuda = cuda

    def record(self, stream):
        self.stream, self.end = stream, len(stream.copies)

    def synchronize(self):
        self.cuda.host_waits += threading.current_thread() is self.cuda.host
        self.stream.run_to(self.end)
