"""The network suite's perceptrons in JAX, in a process that is pinned to its cores.

Usage: perceptron.py FOLDER_WITH_JAX THREADS train|infer|SAMPLES BITS BATCH ACTIVATION WIDTH...
A number of samples asks for a shuffled epoch over them, compiled whole with `scan`.
"""

import itertools
import os
import sys
from functools import partial
from typing import Any

from adam import adam_step, trainer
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
    samples = int(task if task.isdecimal() else batch)
    x, y = random((samples, sizes[0])), random((samples, sizes[-1]))
    weights = [
        ((random((inputs, outputs)) - 0.5) / inputs**0.5, jnp.zeros(outputs))
        for inputs, outputs in itertools.pairwise(sizes)
    ]

    def forward(weights: Any, x: Any) -> Any:
        for matrix, bias in weights[:-1]:
            x = activate(x @ matrix + bias)
        return x @ weights[-1][0] + weights[-1][1]

    def loss(weights: Any, x: Any, y: Any) -> Any:
        return jnp.mean((forward(weights, x) - y) ** 2)

    def epoch(state: Any, x: Any, y: Any) -> Any:
        order = jax.random.permutation(jax.random.key(state[-1].astype(int)), len(x))
        batches = order.reshape(-1, int(batch))
        return jax.lax.scan(lambda s, i: (adam_step(loss, s, x[i], y[i]), None), state, batches)[0]

    if task == "infer":
        infer = jax.jit(forward)
        infer(weights, x)  # compiles
        print(best_seconds(lambda: infer(weights, x).block_until_ready()))
    else:
        advance = partial(adam_step, loss) if task == "train" else epoch
        print(best_seconds(trainer(advance, weights, x, y)))


if __name__ == "__main__":
    main()
