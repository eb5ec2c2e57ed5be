"""Adapters for objects that export their state, and load it again."""

import importlib
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ._arrays import Node, Sharing


@dataclass
class ForEachPart:
    """In an example, stands for a container whose parts may not exist yet."""

    example: Any


class Stateful:
    """Anything with state_dict() and load_state_dict(). Subclasses know more about some."""

    tag = "object"
    fills_in_place = False  # set() copies into the arrays that get() returns
    has_weights = True  # for a warm start
    is_common = False  # the ranks of a group usually have equal ones

    def __init__(self, value: Any) -> None:
        self.value = value
        self.path = ""  # where it is tracked

    def get(self) -> Any:
        return self.value.state_dict()

    def get_example(self, notes: Node) -> Any:
        """Returns an example that gives the restored state its classes, devices and shards. Raises
        Unsupported if the stored `notes` do not fit this object."""
        return self.get()

    def set(self, state: Any, notes: Node) -> None:
        self.value.load_state_dict(state)

    def notes(self) -> Node:
        """What the checkpoint holds beside the state."""
        return {}

    def find_sharing(self, state: Any, default: Sharing) -> dict[int, Sharing]:
        """Returns how the ranks share each array in `state`, by the array's id()."""
        return {}


def has_state_dict(value: Any) -> bool:
    has_both = all(callable(getattr(value, n, None)) for n in ("state_dict", "load_state_dict"))
    return has_both and not isinstance(value, type)


class Internal(Stateful):
    """Steward's own state. Subclasses have get() and set()."""

    tag = "steward"
    has_weights = False

    def __init__(self) -> None:
        super().__init__(self)

    def get_example(self, notes: Node) -> Any:
        return None


class Part(Internal):
    """Steward's own state, given as a getter and a setter."""

    def __init__(
        self, get: Callable[[], Any], set_: Callable[[Any], None], is_common: bool = False
    ) -> None:
        super().__init__()
        self._get, self._set, self.is_common = get, set_, is_common

    def get(self) -> Any:
        return self._get()

    def set(self, state: Any, notes: Node) -> None:
        self._set(state)


class Adapters:
    """Finds what handles each stateful object of one loop."""

    def __init__(self) -> None:
        self.found: dict[int, Stateful] = {}  # by id()
        self.torch: Any = None
        self.devices: Any = None  # these two only with PyTorch
        self.overlap: Any = None
        if "torch" in sys.modules:
            self.torch = importlib.import_module("._torch_registry", __package__).Registry(
                self.found
            )

    def find(self, value: Any) -> Stateful | None:
        if isinstance(value, Stateful):
            return value
        if id(value) not in self.found and has_state_dict(value):
            self.found[id(value)] = (self.torch and self.torch.adapt(value)) or Stateful(value)
        return self.found.get(id(value))
