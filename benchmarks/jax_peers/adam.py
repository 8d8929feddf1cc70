"""A compiled training step with Adam."""

from collections.abc import Callable
from typing import Any


def adam_trainer(loss: Callable[..., Any], weights: Any, *data: Any) -> Callable[[], None]:
    """A function that takes one step on `loss(weights, *data)`, and waits for it."""
    import jax
    import jax.numpy as jnp

    def step(state: Any, *data: Any) -> Any:
        weights, m, v, t = state
        gradients = jax.grad(loss)(weights, *data)
        m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, gradients)
        v = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, v, gradients)
        rate, correction = 1e-3 / (1 - 0.9**t), 1 / (1 - 0.999**t)
        weights = jax.tree.map(
            lambda p, m, v: p - rate * m / (jnp.sqrt(v * correction) + 1e-8), weights, m, v
        )
        return weights, m, v, t + 1

    moments = (jax.tree.map(jnp.zeros_like, weights) for _ in range(2))
    state, compiled = (weights, *moments, jnp.ones(())), jax.jit(step, donate_argnums=0)

    def train() -> None:
        nonlocal state
        state = compiled(state, *data)
        state[-1].block_until_ready()

    train()  # compiles
    return train
