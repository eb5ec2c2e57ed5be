"""One tracked value, as a collection of the core."""

import collections
import ctypes
import json
from collections.abc import Callable
from types import FrameType
from typing import Any

from . import _rebinding as rebinding
from ._arrays import Block, Node, Sharing, Unsupported, block_of_bytes
from ._callbacks import Arguments, Callbacks, function
from ._core import TO_RESTORE, TO_WARM_START, Error, TensorInfo, check, dims, lib, text
from ._decode import Restoration, layout, read_document
from ._encode import VALUES, VERSION, Encoding, InitialState, Leaf
from ._frozen import Frozen
from ._stateful import Adapters, Internal

_ADD = {sharing: getattr(lib, f"stw_listing_{sharing.value}") for sharing in Sharing}
_LACKS = "it lacks '{}'. To add state to a run, "


class Tracked:
    def __init__(self, name: str, value: Any, sharing: Sharing | None = None) -> None:
        self.name = name
        self.value = value
        self.is_optional = False
        self.is_internal = name.startswith("steward/") or isinstance(value, Internal)
        self.init: Callable[[], object] | None = None
        self.is_missing = False  # from the checkpoint that was restored last
        self.frozen: dict[str, Frozen] = {}
        self._sharing = sharing
        self.generators: dict[str, Any] = {}  # as of the latest encode()
        self._start = InitialState()
        self.caller: FrameType | None = None  # the frame that called track()
        self._held: set[str] = set()
        self._variables: list[str] = []  # the caller's variables that refer to the value
        self._first_layout: dict[str, Any] = {}  # at the start of the whole run
        self._stored_first_layout: dict[str, Any] = {}
        self._restoration: Restoration | None = None
        self._finish: Callable[[], object] | None = None
        self._document: Block | None = None

    def begin(self, adapters: Adapters, group_size: int) -> Encoding:
        """Notes what the program has before the first restore."""
        self._adapters, self._group_size = adapters, group_size
        encoding = self.encode()
        self._first_layout = layout(self.name, encoding.node)
        self._is_shared = encoding.is_shared
        return encoding

    def encode(self) -> Encoding:
        encoding = Encoding(self.name, self.value, self._adapters, self._sharing, self._start)
        self._start.originals, self.generators = encoding.kept, encoding.generators
        return encoding

    def _find_held(self) -> set[str]:
        ours = [*(self._start.originals or {}).values(), *self.generators.values()]
        counts = collections.Counter([*map(id, ours), *self._adapters.found])
        del ours
        return set() if self.is_internal else rebinding.find_held(self.name, vars(self), counts)

    def note_references(self) -> None:
        self._held = self._find_held()
        self._variables = rebinding.find_variables(self.caller, self.value) if self.caller else []

    def check_references(self) -> None:
        if self.caller and self._variables:
            rebinding.check_variables(self.name, self.caller, self._variables, self.value)
        if self._held:
            held = self._find_held()  # before this call has a reference of its own
            rebinding.check_still_held(self.name, self.value, self._held, held)

    def register(self, loop: int, callbacks: Callbacks, lent: list[object]) -> None:
        """Registers with the core. `lent` keeps blocks alive until the core's call has returned."""
        self._loop, self._lent = loop, lent
        prefix = text(f"{self.name}/")
        track = (
            lib.stw_loop_track_shared_collection
            if self._is_shared
            else lib.stw_loop_track_collection
        )
        track(
            loop,
            prefix,
            function("list"),
            function("prepare"),
            callbacks.user(self._list, self._prepare),
        )
        for frozen in self.frozen.values():
            frozen.register(loop, callbacks, self._adapters.devices)
        if self.is_optional:
            lib.stw_loop_optional(
                loop, prefix + b"*", function("init"), callbacks.user(self._mark_missing)
            )

    # ---- Listing ----

    def _list(self, call: Arguments) -> None:
        purpose = lib.stw_listing_purpose(call.first)
        if purpose == TO_RESTORE:
            self._list_to_restore(call.first)
        elif purpose == TO_WARM_START:
            self._list_to_warm_start(call.first)
        else:
            self._list_to_read(call.first)

    def _add(self, listing: int, path: str, block: Block, sharing: Sharing = Sharing.OWN) -> None:
        self._lent.append(block)
        name, rank = path[len(self.name) + 1 :].encode(), len(block.shape)
        entry = listing, name, block.dtype, block.address, rank
        if block.box:
            check(lib.stw_listing_add_shard(*entry, *map(dims, (*block.box, block.shape))))
        else:
            check(_ADD[sharing](*entry, dims(block.shape)))
        if block.device is not None:
            check(lib.stw_listing_set_device(listing, self._adapters.devices.find(block.device)))

    def _describe(self, encoding: Encoding) -> Node:
        first, now = self._first_layout, layout(self.name, encoding.node)
        changed = sorted(path for path in first | now if first.get(path) != now.get(path))
        document = {"version": VERSION, "value": encoding.node}
        document["began_as"] = {path: first.get(path) for path in changed}
        if encoding.is_shared and encoding.has_own:  # the core alone would allow resharding
            document["ranks"] = self._group_size
        return document

    def _list_to_read(self, listing: int) -> None:
        self.check_references()
        encoding, overlap = self.encode(), self._adapters.overlap
        updated = overlap.find_updated() if overlap and not self.is_internal else ()
        for path, leaf in encoding.leaves.items():
            if path in self.frozen:
                self.frozen[path].check_is_at(leaf.value)
                continue
            try:
                block = leaf.kind.on_device(leaf.value) or leaf.kind.read(leaf.value)
            except Unsupported as reason:
                raise Error(f"cannot save '{path}': {reason}") from None
            if block.is_duplicate:
                block.shape = (0,) * len(block.shape)
            self._add(listing, path, block, leaf.sharing if self._is_shared else Sharing.OWN)
            if id(leaf.value) in updated:
                overlap.allow(listing, path, leaf.value, block)
        document = json.dumps(self._describe(encoding), separators=(",", ":")).encode()
        sharing = self._sharing or Sharing.OWN
        self._add(listing, f"{self.name}/{VALUES}", block_of_bytes(bytearray(document)), sharing)

    def _list_to_restore(self, listing: int) -> None:
        if self._restoration is None or self._document is None:
            raise Error(_LACKS.format(self.name) + "mark it with loop.optional()")
        for path, block in self._restoration.blocks.items():
            self._add(listing, path, block)
        self._add(listing, f"{self.name}/{VALUES}", self._document)

    def _list_to_warm_start(self, listing: int) -> None:
        """Plans a restore of the values as they are, of which the core then replaces some."""
        encoding = self.encode()
        if self.is_internal or not any(leaf.is_weight for leaf in encoding.leaves.values()):
            return
        for path, block in self._plan(encoding.node).blocks.items():
            _fill(block, encoding.leaves[path])
            if encoding.leaves[path].is_weight:
                self._add(listing, path, block)

    def snapshot_small_parts(self) -> Callable[[], object]:
        """Returns a function that restores all but the large arrays to their current values."""
        encoding = self.encode()
        untouched = {
            path: leaf.value for path, leaf in encoding.leaves.items() if not _is_small(leaf)
        }
        restoration = Restoration(self._adapters, encoding.kept, untouched, in_place=False)
        finish = restoration.plan_whole(self.name, encoding.node, self.value)
        for path, block in restoration.blocks.items():
            _fill(block, encoding.leaves[path])
        return finish

    # ---- Restoring ----

    def _plan(self, node: Node) -> Restoration:
        frozen = {path: each.value for path, each in self.frozen.items()}
        self._restoration = Restoration(self._adapters, self._start.originals or {}, frozen)
        self._finish = self._restoration.plan_whole(self.name, node, self.value)
        return self._restoration

    def _prepare(self, call: Arguments) -> None:
        self._restoration = self._finish = None
        stored = (TensorInfo * call.number).from_address(call.first or 0) if call.number else []
        info = next((each for each in stored if each.name == VALUES.encode()), None)
        if info is None or info.rank != 1:
            raise Error(f"'{self.name}' was not saved from Python: warm-start a new run from it")
        document = read_document(lib.stw_loop_stored(self._loop), self.name, info.dims[0])
        self._document = block_of_bytes(bytearray(info.dims[0]))
        if not self.is_internal:
            self._check_layout(layout(self.name, document["value"]), document["began_as"])
        if (
            document.get("ranks", self._group_size) != self._group_size
            and self._sharing is not Sharing.REPLICA
        ):
            raise Error(
                f"'{self.name}' has each rank's own values beside a model's, so it cannot go to "
                "another number of ranks. If they are equal on all ranks, track it with "
                "loop.track_replicas(). Otherwise launch as many ranks as before"
            )
        self._plan(document["value"])

    def _check_layout(self, stored: dict[str, str], began_as: dict[str, Any]) -> None:
        """Refuses a checkpoint whose layout differs from the program's, so that an edited program
        does not silently get its old model back. What the run itself has changed may differ."""
        now = self._first_layout
        for path in stored | now:
            if path not in began_as and stored.get(path) != now.get(path):
                raise Error(_describe_mismatch(path, stored.get(path), now.get(path)))
        self._stored_first_layout = {p: v for p, v in (stored | began_as).items() if v is not None}

    def _mark_missing(self, call: Arguments) -> None:
        if ctypes.string_at(call.first) == text(f"{self.name}/"):
            self.is_missing = True
            self._restoration = self._finish = None

    def finish_restore(self, is_new_run: bool) -> None:
        """Gives the program the values that the core has loaded, if there are any."""
        restoration, finish = self._restoration, self._finish
        self._restoration = self._finish = self._document = None
        if restoration is None or finish is None:
            return
        if finish() is not self.value and not isinstance(self.value, tuple):
            raise Error(f"cannot restore '{self.name}': the checkpoint has another kind of value")
        self._start.originals = restoration.kept
        if self.generators and not self.is_internal:
            self.encode()  # some may be new objects now
        if not (is_new_run or self.is_internal):
            self._first_layout = self._stored_first_layout


def _is_small(leaf: Leaf) -> bool:
    return leaf.kind.is_mutable and getattr(leaf.value, "nbytes", 0) <= 1 << 16


def _fill(block: Block, leaf: Leaf) -> None:
    now = leaf.kind.read(leaf.value)
    if now.address != block.address:
        ctypes.memmove(block.address, now.address, block.size)


def _describe_mismatch(path: str, stored: str | None, now: str | None) -> str:
    if stored is None:
        return _LACKS.format(path) + "track it by itself, and mark that with loop.optional()"
    return (
        f"it has '{path}' as {stored}, and the program has {now or 'none'}. Put that back as it "
        "was, or warm-start a new run from this one"
    )
