"""Random number generators: the program's own, and the global ones."""

import random
import sys
from typing import Any

from ._arrays import Node, Unsupported, require
from ._stateful import Internal

_NUMPY_ALGORITHMS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")


def kind_of(value: Any) -> str | None:
    """Returns the kind that create() needs to remake `value`, or None if it is not a generator."""
    numpy, torch = sys.modules.get("numpy.random"), sys.modules.get("torch")
    if type(value) is random.Random:
        return "random.Random"
    if numpy and isinstance(value, numpy.Generator | numpy.RandomState):
        return f"numpy.{'Generator' if isinstance(value, numpy.Generator) else 'RandomState'}"
    if numpy and isinstance(value, numpy.BitGenerator):
        return "numpy.BitGenerator"
    return f"torch.{value.device.type}" if torch and isinstance(value, torch.Generator) else None


def get_state(generator: Any) -> Any:
    if isinstance(generator, random.Random):
        return generator.getstate()
    if hasattr(generator, "initial_seed"):
        return generator.get_state()
    if hasattr(generator, "get_state"):
        return generator.get_state(legacy=False)
    bits = getattr(generator, "bit_generator", generator)
    seed = {name: getattr(bits.seed_seq, name, None) for name in ("entropy", "spawn_key")}
    return {**bits.state, "spawned": getattr(bits.seed_seq, "n_children_spawned", 0), **seed}


def set_state(generator: Any, state: Any) -> None:
    if isinstance(generator, random.Random):
        generator.setstate(state)
    elif hasattr(generator, "set_state"):
        generator.set_state(state)
    else:
        bits = getattr(generator, "bit_generator", generator)
        bits.state = state
        if hasattr(bits.seed_seq, "spawn"):  # spawning is the only way to change the count
            bits.seed_seq.spawn(max(0, state["spawned"] - bits.seed_seq.n_children_spawned))


def create(kind: str, state: Any) -> Any:
    library, _, name = kind.partition(".")
    if library in ("numpy", "torch"):
        require(library)
    made: Any = random.Random()
    if library == "torch":
        made = sys.modules["torch"].Generator(name)
    elif library == "numpy":
        if state["bit_generator"] not in _NUMPY_ALGORITHMS:
            raise Unsupported(f"NumPy lacks the generator {state['bit_generator']}")
        numpy = sys.modules["numpy"].random
        wrap = {"Generator": numpy.Generator, "RandomState": numpy.RandomState}.get(name)
        seed = numpy.SeedSequence(state.get("entropy"), spawn_key=state.get("spawn_key") or ())
        made = getattr(numpy, state["bit_generator"])(seed)
        made = wrap(made) if wrap else made
    set_state(made, state)
    return made


class Globals(Internal):
    """The global generators of the libraries that the program has imported."""

    def get(self) -> dict[str, Any]:
        state: dict[str, Any] = {"random": random.getstate()}
        if numpy := sys.modules.get("numpy"):
            state["numpy"] = numpy.random.get_state(legacy=False)
        if torch := sys.modules.get("torch"):
            state["torch"] = torch.get_rng_state()
            if torch.cuda.is_initialized():
                state["cuda"] = torch.cuda.get_rng_state_all()
                state["cuda"].insert(0, state["cuda"].pop(torch.cuda.current_device()))
        return state

    def set(self, state: dict[str, Any], notes: Node | None = None) -> None:
        random.setstate(state["random"])
        if "numpy" in state:
            sys.modules["numpy"].random.set_state(state["numpy"])
        if "torch" in state:
            sys.modules["torch"].set_rng_state(state["torch"])
        if "cuda" in state and (cuda := sys.modules["torch"].cuda).is_available():
            devices = sorted(range(cuda.device_count()), key=lambda i: i != cuda.current_device())
            for device, stored in zip(devices, state["cuda"], strict=False):
                cuda.set_rng_state(stored, device)

    def reseed(self, step: int) -> None:
        """Seeds the generators of a rank that has no stored state. They do not repeat the numbers
        of the run's start, and ranks that the program seeded alike stay alike."""
        random.seed(random.getrandbits(32) + step)
        if numpy := sys.modules.get("numpy"):
            numpy.random.seed((int(numpy.random.randint(2**31)) + step) % 2**32)
        if torch := sys.modules.get("torch"):
            torch.manual_seed(int(torch.randint(2**31, (), device="cpu")) + step)
