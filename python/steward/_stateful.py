"""Objects that hand their state over, and take it back."""

import importlib
import sys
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

    def get(self) -> Any:
        return self.value.state_dict()

    def get_example(self) -> Any:
        """What a stored state is made to look like, in its classes, devices and shards."""
        return self.get()

    def set(self, state: Any, notes: Node) -> None:
        self.value.load_state_dict(state)

    def notes(self) -> Node:
        """What the checkpoint holds beside the state."""
        return {}

    def check(self, notes: Node) -> None:
        """Raises Unsupported if the stored state is not for this object."""

    def find_sharing(self, state: Any, default: Sharing) -> dict[int, Sharing]:
        """By the id() of the arrays in `state`."""
        return {}


def has_state_dict(value: Any) -> bool:
    has_both = all(callable(getattr(value, n, None)) for n in ("state_dict", "load_state_dict"))
    return has_both and not isinstance(value, type)


class Internal(Stateful):
    """Steward's own state. Subclasses have get() and set()."""

    tag = "steward"
    has_weights = False

    def __init__(self) -> None:
        self.value = self

    def get_example(self) -> Any:
        return None


class Adapters:
    """Finds what handles each stateful object of one loop."""

    def __init__(self) -> None:
        self.torch: Any = None
        if "torch" in sys.modules:
            self.torch = importlib.import_module("._torch_objects", __package__).Registry()

    def find(self, value: Any) -> Stateful | None:
        if isinstance(value, Stateful):
            return value
        if not has_state_dict(value):
            return None
        return (self.torch and self.torch.find(value)) or Stateful(value)
