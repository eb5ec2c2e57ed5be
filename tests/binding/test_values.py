"""What goes into a checkpoint comes back, with its type."""

import argparse
import array
import collections
import dataclasses
import datetime
import decimal
import enum
import fractions
import json
import math
import pathlib
import random
import types

import numpy as np
import pytest
import steward
from support.loops import run, through_a_checkpoint

Point = collections.namedtuple("Point", "x y")


class Phase(enum.IntEnum):
    WARM = 1


@dataclasses.dataclass
class Record:
    best: float
    history: list


@dataclasses.dataclass(frozen=True, slots=True)
class Settings:
    betas: tuple


VALUES = [
    *[
        None,
        True,
        0,
        -(2**200),
        0.1,
        -0.0,
        math.inf,
        math.nan,
        1 + 2j,
        "",
        "é\0\ud800",
        b"\0\xff",
        b"",
    ],
    *[(), (1, (2.0, None)), [1, [True]], {1, "a", (2,)}, frozenset([3]), range(1, 9, 2)],
    {1: "int", "2": "str", None: 0, (1, b"k"): 2, 2.5: 3, Phase.WARM.value + 7: 4, "type": "same"},
    *[collections.Counter({30: 1}), collections.OrderedDict(b=1, a=2), collections.deque([1], 5)],
    *[collections.defaultdict(list, a=[1]), Point(1, [2]), Record(0.5, [1]), Settings((0.9, 1))],
    *[types.SimpleNamespace(a=1), argparse.Namespace(rate=0.1), Phase.WARM, pathlib.Path("a/b")],
    *[fractions.Fraction(1, 3), decimal.Decimal("0.10"), datetime.timedelta(1, 2, 3)],
    *[datetime.date(2020, 1, 2), datetime.datetime(2020, 1, 2, 3, tzinfo=datetime.UTC)],
    *[bytearray(b"ab"), array.array("d", [1.5]), np.float64(0.1), np.float16(1), np.bool_(True)],
    *[np.str_("a"), np.str_(""), np.dtype("<i2"), np.datetime64("2020-01-02")],
]


def test_values_come_back_with_their_types(tmp_path):
    for resumed in (
        through_a_checkpoint(tmp_path, VALUES),
        steward.load(tmp_path)["state"]["value"],
    ):
        for value, back in zip(VALUES, resumed, strict=True):
            assert type(back) is type(value)
            assert back == value if type(value) is set else repr(back) == repr(value)


def test_arrays_come_back_with_their_types_and_layouts(tmp_path):
    grid = np.arange(24).reshape(2, 3, 4)
    dtypes = ["?", "i1", "u2", ">i4", "f2", "f8", "c8", "g", "U3", "M8[s]"]
    arrays = [grid.astype(dtype) for dtype in dtypes] + [np.zeros((0, 3)), np.array(2.5)]
    arrays += [np.asfortranarray(grid), grid.transpose(1, 2, 0).copy("K")]
    arrays += [np.ones(2, [("a", "i4"), ("b", "f4", (2,))])]
    for value, back in zip(arrays, through_a_checkpoint(tmp_path, arrays), strict=True):
        assert (back.dtype, back.shape, back.tobytes()) == (
            value.dtype,
            value.shape,
            value.tobytes(),
        )
        assert back.strides == value.strides or value.size == 0


@pytest.mark.parametrize(
    "make",
    [
        lambda: random.Random(1),
        lambda: np.random.default_rng(1),
        lambda: np.random.Generator(np.random.Philox(1)),
        lambda: np.random.RandomState(1),
    ],
)
def test_a_generator_goes_on_where_it_was(tmp_path, make):
    used, resumed = make(), make()
    run(tmp_path / "kept", 3, used.random, rng=used)
    run(tmp_path / "kept", 3, rng=resumed)
    new = through_a_checkpoint(tmp_path / "new", used)
    assert type(new) is type(used)
    assert used.random() == resumed.random() == new.random()


def test_a_generator_does_not_spawn_the_same_children_again(tmp_path):
    used, resumed = np.random.default_rng(1), np.random.default_rng(1)
    run(tmp_path, 3, lambda: used.spawn(2), rng=used)
    run(tmp_path, 3, rng=resumed)
    new = through_a_checkpoint(tmp_path / "new", used)
    assert len({rng.spawn(1)[0].random() for rng in (used, resumed, new)}) == 1


def test_the_global_generators_are_tracked_unasked(tmp_path):
    run(tmp_path, 3, lambda: (random.gauss(), np.random.randn()))
    wanted = random.gauss(), np.random.randn()
    run(tmp_path, 3)
    assert (random.gauss(), np.random.randn()) == wanted


def contains_itself():
    loop = []
    loop.append(loop)
    return loop


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({"a": [0, print]}, "'state/a/1': its type is builtin_function_or_method"),
        ({"a": np.array([None])}, "'state/a': an array of Python objects"),
        ({"a": np.ma.array([1])}, "'state/a': a MaskedArray"),
        ({"a": type("Mine", (dict,), {})()}, "'state/a': its type is Mine"),
        ({print: 1}, "'state': one of its keys"),
        ({1: np.ones(1), "1": np.ones(1)}, "'state/1': something else has that name"),
        (contains_itself(), "'state/0': it contains itself"),
        (json.loads("[" * 200 + "]" * 200), "nested more than 100 deep"),
    ],
)
def test_what_cannot_be_saved_is_named_before_the_first_step(tmp_path, value, message):
    with pytest.raises(steward.Error, match=message):
        run(tmp_path, 1, pytest.fail, state=value)


def test_what_the_first_step_adds_is_named_before_the_second(tmp_path):
    state = []
    with pytest.raises(steward.Error, match="'state/0': its type is object"):
        run(tmp_path, 100, lambda: state.append(object()), state=state)
    assert len(state) == 1


def test_a_checkpoint_cannot_call_a_class_of_its_choice(tmp_path):
    Fake = dataclasses.make_dataclass("Popen", ["args"])
    Fake.__module__ = "subprocess"
    with pytest.raises(steward.Error, match="subprocess:Popen"):
        through_a_checkpoint(tmp_path, Fake(["true"]))
    assert steward.load(tmp_path)["state"]["value"] == {"args": ["true"]}


# ---- In place, or replaced ----


def test_what_the_steps_change_in_place_is_restored_in_place(tmp_path):
    def launch():
        w, strided, history, record = np.zeros(2), np.zeros(4)[::2], [], Record(0, [])

        def step():
            w[:] += 1
            strided[:] += 2
            history.append(1)
            record.best += 1

        run(tmp_path, 2, step, state={"w": w, "more": (strided, history)}, record=record)
        return w.tolist(), strided.tolist(), history, record.best

    assert launch() == launch() == ([2, 2], [4, 4], [1, 1], 2)


def test_what_the_steps_replace_leaves_the_first_value_alone(tmp_path):
    for _ in range(2):
        start = {"w": np.zeros(2)}
        state = {"now": start, "best": start}
        run(tmp_path, 2, lambda s=state: s.update(now={"w": s["now"]["w"] + 1}), state=state)
        assert state["now"]["w"].tolist() == [2, 2]
        assert state["best"] is start and start["w"].tolist() == [0, 0]


def test_arrays_that_swap_places_are_still_the_programs_own(tmp_path):
    for _ in range(2):
        front, back = np.zeros(1), np.zeros(1)
        pair = [front, back]
        run(tmp_path, 3, lambda p=pair: (p[0].__iadd__(1), p.reverse()), pair=pair)
        assert (front, back) == (2, 1) and pair[0] is back


def test_two_names_for_one_array_stay_so_and_are_stored_once(tmp_path):
    w = np.ones(100_000)
    a, b = through_a_checkpoint(tmp_path, [w, w])
    assert a is b
    assert (tmp_path / "model.ckpt-1.data-00000-of-00001").stat().st_size < 1.1 * w.nbytes


def test_state_may_grow_and_vanish(tmp_path):
    def launch(last_step):
        state = {"seen": np.zeros(0), "once": 1}

        def step():
            state["seen"] = np.append(state["seen"], 1)
            state[len(state["seen"])] = state.pop("once", None)

        run(tmp_path, last_step, step, state=state)
        return {**state, "seen": state["seen"].tolist()}

    launch(1), launch(2)
    assert launch(3) == {"seen": [1, 1, 1], 1: 1, 2: None, 3: None}


class Counter:
    def __init__(self):
        self.count = np.zeros(1)

    def state_dict(self):
        return {"count": self.count}

    def load_state_dict(self, state):
        self.count = state["count"]


def test_an_object_gets_its_state_through_its_own_method(tmp_path):
    used, resumed = Counter(), Counter()
    first = resumed.count
    run(tmp_path, 2, lambda: used.count.__iadd__(1), all=[used])
    run(tmp_path, 2, all=[resumed])
    assert (resumed.count, first) == (2, 0)
    assert steward.load(tmp_path)["all"] == [{"count": 2}]


def test_an_object_that_a_step_adds_is_refused(tmp_path):
    with pytest.raises(steward.Error, match="'state/value': this object was not there"):
        through_a_checkpoint(tmp_path, Counter())


# ---- Mistakes ----


@pytest.mark.parametrize("value", [1, None, "a", (np.ones(1), 2), Settings(())])
def test_a_value_that_no_restore_could_change_is_refused(tmp_path, value):
    with pytest.raises(steward.Error, match="Keep it in a dict"):
        run(tmp_path, 1, value=value)


@pytest.mark.parametrize("form", ["array", "dict", "literal"])
def test_a_tracked_variable_that_a_step_assigns_to_is_an_error(tmp_path, form):
    w = {"a": np.zeros(2)} if form == "dict" else np.zeros(2)
    with (
        pytest.raises(steward.Error, match="no longer has the tracked"),
        steward.Loop(tmp_path) as loop,
    ):
        loop.track(w={"inner": w} if form == "literal" else w)
        for step in loop:
            assert step == 0
            w = {"a": w["a"] + 1} if form == "dict" else w + 1


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        (
            {"w": np.zeros(3), "n": 0},
            r"'state/w' as float64\[2\], and the program has float64\[3\]",
        ),
        ({"w": np.zeros(2, "f4"), "n": 0}, "the program has float32"),
        ({"w": np.zeros(2)}, "'state/n' as a value, and the program has none"),
        ({"w": np.zeros(2), "n": 0, "new": 0}, "lacks 'state/new'"),
    ],
)
def test_a_changed_program_is_refused_even_where_arrays_are_replaced(tmp_path, changed, message):
    state = {"w": np.zeros(2), "n": 0}
    run(tmp_path, 1, lambda: state.update(w=state["w"] + 1), state=state)
    with pytest.raises(steward.Error, match=message):
        run(tmp_path, 2, state=changed)
    assert not changed["w"].any()


def test_a_tracked_object_that_a_later_step_makes_anew_is_an_error(tmp_path):
    counter = Counter()
    with (
        pytest.raises(steward.Error, match="no longer has"),
        steward.Loop(tmp_path, last_step=5) as loop,
    ):
        loop.track(counter=counter)
        for step in loop:
            counter = Counter() if step == 3 else counter
    assert steward.load(tmp_path).step == 0


@pytest.mark.parametrize("first", [np.zeros(2), {"w": 0}])
def test_so_is_an_argument_that_the_caller_still_has(tmp_path, first):
    w = first
    del first
    with pytest.raises(steward.Error, match="no longer has"), steward.Loop(tmp_path) as loop:
        loop.track(w=w)
        for step in loop:
            assert step == 0
            w = w.copy()


def test_a_container_may_lose_its_name_while_its_parts_keep_theirs(tmp_path):
    w = np.zeros(1)
    parts = {"w": w}
    with steward.Loop(tmp_path, last_step=2) as loop:
        loop.track(parts=parts)
        for _ in loop:
            parts = None
            w += 1
    assert steward.load(tmp_path)["parts"] == {"w": 2}


def test_a_rollback_undoes_growth(tmp_path):
    state, sizes = {"best": None}, []
    with steward.Loop(tmp_path, last_step=2, max_rollbacks=1) as loop:
        loop.track(state=state)
        for step in loop:
            sizes.append(len(state))
            state.update({"best": np.ones(2), step: 1})
            loop.loss(math.nan if len(sizes) == 2 else 0)
    assert sizes == [1, 2, 1, 2]
