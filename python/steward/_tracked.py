"""One tracked value, as a collection of the core."""

import ctypes
import json
from collections.abc import Callable
from typing import Any

from ._arrays import Block, Node, Sharing, Unsupported, block_of_bytes
from ._callbacks import Arguments, Callbacks, function
from ._core import TO_RESTORE, TO_WARM_START, Error, TensorInfo, check, dims, lib, text
from ._decode import Restoration, layout, read_document
from ._encode import VALUES, VERSION, Encoding
from ._frozen import Frozen
from ._stateful import Adapters

_ADD = {sharing: getattr(lib, f"stw_listing_{sharing.value}") for sharing in Sharing}
_LACKS = "it lacks '{}'. To add state to a run, "


class Tracked:
    def __init__(self, name: str, value: Any, sharing: Sharing | None = None) -> None:
        self.name = name
        self.value = value
        self.is_optional = False
        self.is_internal = name.startswith("steward/")
        self.init: Callable[[], object] | None = None
        self.is_missing = False  # from the checkpoint that was restored last
        self.frozen: dict[str, Frozen] = {}
        self._sharing = sharing
        self._originals: dict[str, Any] | None = None
        self._first_layout: dict[str, Any] = {}  # at the start of the whole run
        self._stored_first_layout: dict[str, Any] = {}
        self._has_restored = False
        self._restoration: Restoration | None = None
        self._finish: Callable[[], object] | None = None
        self._document: Block | None = None

    def begin(self, adapters: Adapters) -> Encoding:
        """Notes what the program has before the first restore."""
        self._adapters = adapters
        self._originals = None
        encoding = self.look()
        self._first_layout = layout(self.name, encoding.node)
        self._is_shared = encoding.is_shared
        return encoding

    def look(self) -> Encoding:
        encoding = Encoding(self.name, self.value, self._adapters, self._sharing, self._originals)
        self._originals = encoding.kept
        return encoding

    def find_originals(self) -> set[int]:
        """By id(). This holds one reference to each."""
        return set(map(id, (self._originals or {}).values()))

    def register(self, loop: int, callbacks: Callbacks, lent: list[object]) -> None:
        """`lent` keeps what the core reads alive, until that has returned."""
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
            frozen.register(loop, callbacks)
        if self.is_optional:
            lib.stw_loop_optional(loop, prefix + b"*", function("init"), callbacks.user(self._miss))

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

    def _describe(self, encoding: Encoding) -> Node:
        first, now = self._first_layout, layout(self.name, encoding.node)
        changed = (
            {}
            if first == now
            else {p: first.get(p) for p in first | now if first.get(p) != now.get(p)}
        )
        return {
            "version": VERSION,
            "value": encoding.node,
            "began_as": dict(sorted(changed.items())),
        }

    def _list_to_read(self, listing: int) -> None:
        encoding = self.look()
        for path, leaf in encoding.leaves.items():
            if path in self.frozen:
                self.frozen[path].check_is_at(leaf.value)
                continue
            try:
                block = leaf.kind.read(leaf.value)
            except Unsupported as reason:
                raise Error(f"cannot save '{path}': {reason}") from None
            if block.is_spare:
                block.shape = (0,) * len(block.shape)
            self._add(listing, path, block, leaf.sharing if self._is_shared else Sharing.OWN)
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
        encoding = self.look()
        if self.is_internal or not any(leaf.is_weight for leaf in encoding.leaves.values()):
            return
        for path, block in self._plan(encoding.node).blocks.items():
            leaf = encoding.leaves[path]
            now = leaf.kind.read(leaf.value)
            if now.address != block.address:
                ctypes.memmove(block.address, now.address, block.size)
            if leaf.is_weight:
                self._add(listing, path, block)

    # ---- Restoring ----

    def _plan(self, node: Node) -> Restoration:
        frozen = {path: each.value for path, each in self.frozen.items()}
        self._restoration = Restoration(self._adapters, self._originals or {}, frozen)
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
        self._check_layout(layout(self.name, document["value"]), document["began_as"])
        self._plan(document["value"])

    def _check_layout(self, stored: dict[str, str], began_as: dict[str, Any]) -> None:
        """A program that was changed must not get the old model back in silence. What the run
        itself has changed is free to differ."""
        now = self._first_layout if self._has_restored else layout(self.name, self.look().node)
        for path in stored | now:
            if path not in began_as and stored.get(path) != now.get(path):
                raise Error(_describe_misfit(path, stored.get(path), now.get(path)))
        self._stored_first_layout = {p: v for p, v in (stored | began_as).items() if v is not None}

    def _miss(self, call: Arguments) -> None:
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
        self._originals = restoration.kept
        if not is_new_run:
            self._first_layout, self._has_restored = self._stored_first_layout, True


def _describe_misfit(path: str, stored: str | None, now: str | None) -> str:
    if stored is None:
        return _LACKS.format(path) + "track it by itself, and mark that with loop.optional()"
    return (
        f"it has '{path}' as {stored}, and the program has {now or 'none'}. Put that back as it "
        "was, or warm-start a new run from this one"
    )
