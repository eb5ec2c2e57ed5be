"""A JAX perceptron with dropout and Optax. Each step donates the buffers of the one before."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import steward
from common import digest, make_parser

WIDTH = 128


def compute_loss(params, x, key):
    hidden = jax.nn.relu(x @ params["hidden"]) * jax.random.bernoulli(key, 0.9, (len(x), WIDTH))
    return ((hidden @ params["out"] - x.sum(1)) ** 2).mean()


def main():
    args = make_parser(steps=40).parse_args()
    rng = np.random.default_rng(0)
    schedule = optax.cosine_decay_schedule(0.01, args.steps)
    optimizer = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(schedule))
    params = {
        "hidden": jnp.array(rng.normal(0, 0.1, (WIDTH, WIDTH)), jnp.float32),
        "out": jnp.array(rng.normal(0, 0.1, WIDTH), jnp.bfloat16),
    }
    state = {"params": params, "moments": optimizer.init(params), "key": jax.random.key(0)}

    @functools.partial(jax.jit, donate_argnums=0)
    def update(state, x):
        key, dropout = jax.random.split(state["key"])
        loss, gradients = jax.value_and_grad(compute_loss)(state["params"], x, dropout)
        changes, moments = optimizer.update(gradients, state["moments"], state["params"])
        params = optax.apply_updates(state["params"], changes)
        return {"params": params, "moments": moments, "key": key}, loss

    def train():
        donated = state["params"]["hidden"]
        new, loss = update(state, rng.normal(size=(64, WIDTH)))
        assert donated.is_deleted(), "something has kept JAX from using the buffer again"
        state.update(new)
        return loss

    if args.plain:
        for _ in range(args.steps):
            train()
    else:
        with steward.Loop("run", last_step=args.steps, save_steps=2) as loop:
            loop.track(state=state, rng=rng)
            for _ in loop:
                loop.loss(train())
    print("result:", digest(state["params"], state["moments"], jax.random.key_data(state["key"])))


if __name__ == "__main__":
    main()
