"""The training steps of fortran/expressions.f90 in JAX, on one core.

Usage: expressions.py FOLDER_WITH_JAX pinn|ppo
"""

import itertools
import os
import sys
from typing import Any

from adam import adam_trainer
from measure import best_seconds

BATCH = 64


def main() -> None:
    peers, name = sys.argv[1:]
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])
    sys.path.append(peers)
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_cpu_enable_async_dispatch", False)
    keys = iter(jax.random.split(jax.random.key(0), 9))
    widths = (1, 20, 20, 1) if name == "pinn" else (8, 32, 32, 5)
    weights = [
        (
            jax.random.normal(next(keys), pair) / pair[0] ** 0.5,
            jax.random.normal(next(keys), pair[1:]) / 10,
        )
        for pair in itertools.pairwise(widths)
    ]
    x, draws, episode = (
        jax.random.uniform(next(keys), shape)
        for shape in ((BATCH, widths[0]), (BATCH, 4), (3, BATCH))
    )
    allowed, taken = draws > draws.min(1, keepdims=True), draws == draws.max(1, keepdims=True)

    def network(weights: Any, x: Any) -> Any:
        for matrix, bias in weights[:-1]:
            x = jnp.tanh(x @ matrix + bias)
        return x @ weights[-1][0] + weights[-1][1]

    def pinn_loss(weights: Any, x: Any) -> Any:
        # In forward mode, the faster way in JAX.
        def with_slope(x: Any) -> Any:
            return jax.jvp(lambda x: (1 - x**2) * network(weights, x) - x, [x], [jnp.ones_like(x)])

        (u, ux), (_, uxx) = jax.jvp(with_slope, [x], [jnp.ones_like(x)])
        return jnp.mean((u * ux - 0.25 * uxx) ** 2)

    def ppo_loss(weights: Any, x: Any, allowed: Any, taken: Any, episode: Any) -> Any:
        heads = network(weights, x)
        chances = jax.nn.softmax(jnp.where(allowed, heads[:, :4], -1e9))
        logs = jnp.log(jnp.clip(chances, 1e-12))
        ratio = jnp.exp((logs * taken).sum(1) - episode[0])
        gain = jnp.minimum(ratio * episode[1], jnp.clip(ratio, 0.8, 1.2) * episode[1])
        value_loss = jnp.mean((heads[:, 4] - episode[2]) ** 2)
        return 0.5 * value_loss - gain.mean() + 0.01 * (chances * logs).sum(1).mean()

    if name == "pinn":
        print(best_seconds(adam_trainer(pinn_loss, weights, x)))
    else:
        print(best_seconds(adam_trainer(ppo_loss, weights, x, allowed, taken, episode - 0.5)))


if __name__ == "__main__":
    main()
