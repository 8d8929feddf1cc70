"""The network suite's perceptrons in JAX, in a process that is pinned to its cores.

Usage: perceptron.py FOLDER_WITH_JAX THREADS train|infer|SAMPLES BITS BATCH ACTIVATION WIDTH...
A number of samples asks for a shuffled epoch over them, compiled whole with `scan`.
"""

import itertools
import os
import sys
from functools import partial
from typing import Any

from measure import best_seconds


def main() -> None:
    peers, threads, task, bits, batch, activation, *widths = sys.argv[1:]
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(threads)])
    sys.path.append(peers)
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", bits == "64")
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    exact_gelu = partial(jax.nn.gelu, approximate=False)
    activate = exact_gelu if activation == "GELU" else getattr(jax.nn, activation.lower())
    random = partial(jax.random.uniform, jax.random.key(0))
    sizes = list(map(int, widths))
    x, y = random((int(batch), sizes[0])), random((int(batch), sizes[-1]))
    weights = [
        ((random((inputs, outputs)) - 0.5) / inputs**0.5, jnp.zeros(outputs))
        for inputs, outputs in itertools.pairwise(sizes)
    ]

    def forward(weights: Any, x: Any) -> Any:
        for matrix, bias in weights[:-1]:
            x = activate(x @ matrix + bias)
        return x @ weights[-1][0] + weights[-1][1]

    def adam_step(state: Any, x: Any, y: Any) -> Any:
        weights, m, v, t = state
        gradients = jax.grad(lambda w: jnp.mean((forward(w, x) - y) ** 2))(weights)
        m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, gradients)
        v = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, v, gradients)
        rate, correction = 1e-3 / (1 - 0.9**t), 1 / (1 - 0.999**t)
        weights = jax.tree.map(
            lambda p, m, v: p - rate * m / (jnp.sqrt(v * correction) + 1e-8), weights, m, v
        )
        return weights, m, v, t + 1

    moments = (jax.tree.map(jnp.zeros_like, weights) for _ in range(2))
    state = weights, *moments, jnp.ones(())
    compiled_step, infer = jax.jit(adam_step, donate_argnums=0), jax.jit(forward)

    def train() -> None:
        nonlocal state
        state = compiled_step(state, x, y)
        state[-1].block_until_ready()

    samples = int(task) if task.isdecimal() else int(batch)
    all_x, all_y = random((samples, sizes[0])), random((samples, sizes[-1]))

    def scan_epoch(state: Any, x: Any, y: Any) -> Any:
        order = jax.random.permutation(jax.random.key(state[-1].astype(int)), samples)
        batches = order.reshape(-1, int(batch))
        return jax.lax.scan(lambda s, i: (adam_step(s, x[i], y[i]), None), state, batches)[0]

    compiled_epoch = jax.jit(scan_epoch, donate_argnums=0)

    def epoch() -> None:
        nonlocal state
        state = compiled_epoch(state, all_x, all_y)
        state[-1].block_until_ready()

    def predict() -> None:
        infer(weights, x).block_until_ready()

    work = {"train": train, "infer": predict}.get(task, epoch)
    work()  # compiles
    print(best_seconds(work))


if __name__ == "__main__":
    main()
