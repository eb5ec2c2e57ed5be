"""A group of the core, from torch.distributed."""

import ctypes
import datetime
import os
import sys
from typing import Any

from . import _core as core
from ._callbacks import Arguments, Callbacks, function


def find_ranks(wanted: Any) -> list[int]:
    """The global ranks that train together, or none."""
    distributed = sys.modules.get("torch.distributed")
    if wanted is False or not (
        distributed and distributed.is_available() and distributed.is_initialized()
    ):
        return []
    ranks: list[int] = distributed.get_process_group_ranks(
        distributed.group.WORLD if wanted is True else wanted
    )
    return ranks


class Group:
    """It has a gloo group of its own, so that an exchange waits for no GPU, and cannot be taken for
    one of the program's collectives."""

    def __init__(self, ranks: list[int], callbacks: Callbacks) -> None:
        self._torch = sys.modules["torch"]
        distributed = self._torch.distributed
        self._group = distributed.new_group(
            ranks,
            timeout=datetime.timedelta(days=365),  # the watchdog is what limits a wait
            backend="gloo",
            use_local_synchronization=len(ranks) < distributed.get_world_size(),
        )
        self._buffers: dict[int, tuple[Any, Any, list[Any]]] = {}
        self._has_left = False
        self.struct = core.defaults(core.Group, core.lib.stw_group_init)
        self.struct.rank, self.struct.size = distributed.get_rank(self._group), len(ranks)
        self.struct.all_gather, self.struct.on_hang = function("all_gather"), function("hang")
        self.struct.user = callbacks.user(self._all_gather, lambda _: os._exit(1))

    def _all_gather(self, call: Arguments) -> None:
        if self._has_left:
            raise core.Error("this rank has left the group", core.CANCELLED)
        size = call.number
        if size not in self._buffers:
            room = self._torch.empty(
                self.struct.size + 1, size, dtype=self._torch.uint8, device="cpu"
            )
            self._buffers[size] = room[0], room[1:], list(room[1:])
        mine, everyone, parts = self._buffers[size]
        ctypes.memmove(mine.data_ptr(), call.first, size)
        self._torch.distributed.all_gather(parts, mine, self._group)
        ctypes.memmove(call.second, everyone.data_ptr(), everyone.nbytes)

    def leave(self) -> None:
        """After an exception. The others may be in a collective of the step, and would never come
        to an exchange."""
        self._has_left = True

    def close(self) -> None:
        if self._torch.distributed.is_initialized():
            self._torch.distributed.destroy_process_group(self._group)
        self._group = None
