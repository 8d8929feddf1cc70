"""A compiled training step with Adam."""

from collections.abc import Callable
from functools import partial
from typing import Any


def adam_state(weights: Any) -> Any:
    import jax
    import jax.numpy as jnp

    return weights, *(jax.tree.map(jnp.zeros_like, weights) for _ in range(2)), jnp.ones(())


def adam_step(loss: Callable[..., Any], state: Any, *data: Any) -> Any:
    import jax
    import jax.numpy as jnp

    weights, m, v, t = state
    gradients = jax.grad(loss)(weights, *data)
    m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, gradients)
    v = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, v, gradients)
    rate, correction = 1e-3 / (1 - 0.9**t), 1 / (1 - 0.999**t)
    weights = jax.tree.map(
        lambda p, m, v: p - rate * m / (jnp.sqrt(v * correction) + 1e-8), weights, m, v
    )
    return weights, m, v, t + 1


def trainer(advance: Callable[..., Any], weights: Any, *data: Any) -> Callable[[], None]:
    """A function that compiles and runs `advance(state, *data)`, and waits for it."""
    import jax

    state, compiled = adam_state(weights), jax.jit(advance, donate_argnums=0)

    def train() -> None:
        nonlocal state
        state = compiled(state, *data)
        state[-1].block_until_ready()

    train()  # compiles
    return train


def adam_trainer(loss: Callable[..., Any], weights: Any, *data: Any) -> Callable[[], None]:
    """A function that takes one step on `loss(weights, *data)`."""
    return trainer(partial(adam_step, loss), weights, *data)
