"""JAX's arrays and trees, in the test's own process."""

import dataclasses

import jax
import jax.numpy as jnp
import optax
import pytest
import steward
from support.loops import run, through_a_checkpoint


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class TrainState:
    params: dict
    moments: tuple
    apply: object = dataclasses.field(metadata={"static": True})


@jax.tree_util.register_pytree_node_class
class Box:
    def __init__(self, value):
        self.value = value

    def tree_flatten(self):
        return [self.value], None

    @classmethod
    def tree_unflatten(cls, _, children):
        return cls(*children)


def test_arrays_and_keys_come_back_with_their_types(tmp_path):
    arrays = [jnp.ones((2, 3), jnp.bfloat16), jnp.array(True), jnp.zeros((0,)), jnp.arange(3)]
    arrays += [jnp.array(1.5), jnp.array(2), jnp.full(3, 0.5), jax.random.PRNGKey(1)]
    arrays += [jax.random.key(1), jax.random.split(jax.random.key(2, impl="rbg"))]
    assert repr(through_a_checkpoint(tmp_path, arrays)) == repr(arrays)


def test_a_tree_comes_back_with_its_classes_and_static_fields(tmp_path):
    def make(value):
        params = {"mlp/~/linear": {"w": jnp.full(2, value, jnp.float32)}}
        return TrainState(params, optax.adamw(0.1).init(params), print)

    back = through_a_checkpoint(tmp_path, make(3), make(0))
    assert repr(back) == repr(make(3))
    loaded = steward.load(tmp_path)["state"]["value"]
    assert loaded["params"]["mlp/~/linear"]["w"].tolist() == [3, 3]
    assert isinstance(loaded["moments"][0], optax.ScaleByAdamState)


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
def test_saves_and_restores_leave_buffers_free_to_be_donated(tmp_path, dtype):
    add = jax.jit(lambda w: w + 1, donate_argnums=0)
    for last_step in (2, 4):
        state, before = {"w": jnp.zeros(100_000, dtype)}, []

        def step(state=state, before=before):
            before.append(state["w"])
            state["w"] = add(state["w"])

        run(tmp_path, last_step, step, {"save_steps": 1}, state=state)
        assert before[1].is_deleted() and state["w"][-1] == last_step


def test_a_tree_that_the_steps_do_not_write_to_is_reported(tmp_path, caplog):
    state = {"w": jnp.zeros(2)}
    run(tmp_path / "kept", 2, lambda: state["w"] + 1, state=state)
    assert "replaced none of the tracked JAX arrays" in caplog.text
    with pytest.raises(steward.Error, match="'state/w': it was donated"):
        run(tmp_path / "donated", 2, state["w"].delete, state=state)
    with pytest.raises(steward.Error, match="Keep it in a dict"):
        run(tmp_path / "bare", 2, w=jnp.zeros(2))


def test_a_tree_that_changes_in_place_is_refused(tmp_path):
    box = Box(jnp.zeros(2))
    with pytest.raises(steward.Error, match="changed in place"):
        run(tmp_path, 2, lambda: setattr(box, "value", box.value + 1), state={"box": box})


def test_a_warm_start_reaches_immutable_arrays(tmp_path):
    run(tmp_path / "source", 0, state={"w": jnp.ones(2)})
    state = {"w": jnp.zeros(2), "cold": jnp.full(2, 5)}
    run(tmp_path / "new", 0, None, {"warm_start": tmp_path / "source"}, state=state)
    assert (state["w"].tolist(), state["cold"].tolist()) == ([1, 1], [5, 5])


def test_a_function_among_the_leaves_is_the_programs_own(tmp_path):
    assert through_a_checkpoint(tmp_path, Box(jax.nn.relu), Box(jax.nn.relu)).value is jax.nn.relu


def test_a_static_field_that_changes_is_refused(tmp_path):
    with pytest.raises(steward.Error, match="a static field has changed"):
        through_a_checkpoint(tmp_path, TrainState({}, (), len), TrainState({}, (), print))
