"""Implements the core's stw_group with torch.distributed."""

import collections
import ctypes
import datetime
import os
import sys
from typing import Any

from . import _core as core
from ._callbacks import Arguments, Callbacks, function

_groups_made: collections.Counter[str] = collections.Counter()  # by their ranks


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
    """Uses a gloo group of its own, so that an exchange waits for no GPU, and cannot be mistaken
    for one of the program's collectives."""

    def __init__(self, ranks: list[int], callbacks: Callbacks) -> None:
        self._torch = sys.modules["torch"]
        distributed = self._torch.distributed
        rank, name = ranks.index(distributed.get_rank()), ",".join(map(str, ranks))
        _groups_made[name] += 1
        # new_group() counts its calls. After one on some ranks only, the program's next would hang.
        launch = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")  # a store may outlive one
        store = distributed.PrefixStore(
            f"steward/{launch}/{name}/{_groups_made[name]}",
            distributed.distributed_c10d._get_default_store(),
        )
        timeout = datetime.timedelta(days=365)  # the watchdog is what limits a wait
        self._group = distributed.ProcessGroupGloo(store, rank, len(ranks), timeout)
        self._buffers: dict[int, tuple[Any, Any, list[Any]]] = {}
        self._has_left = False
        self.struct = core.defaults(core.Group, core.lib.stw_group_init)
        self.struct.rank, self.struct.size = rank, len(ranks)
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
        self._group.allgather([parts], [mine]).wait()
        ctypes.memmove(call.second, everyone.data_ptr(), everyone.nbytes)

    def leave(self) -> None:
        """Makes later exchanges fail. After an exception on this rank, the others may be waiting in
        a collective of the step, and would never join an exchange."""
        self._has_left = True

    def close(self) -> None:
        self._group = None
