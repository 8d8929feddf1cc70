"""The ode suite's gradient in JAX, on one core.

Usage: ode.py FOLDER_WITH_JAX MEMBERS
"""

import os
import sys
from typing import Any

from measure import best_seconds


def main() -> None:
    peers, members = sys.argv[1:]
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])
    sys.path.append(peers)
    import jax

    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_cpu_enable_async_dispatch", False)

    def loss(parameters: Any, start: Any) -> Any:
        sigma, rho, beta = parameters

        def euler(state: Any, _: None) -> Any:
            x, y, z = state
            slopes = sigma * (y - x), x * (rho - z) - y, x * y - beta * z
            return tuple(v + 0.01 * slope for v, slope in zip(state, slopes, strict=True)), None

        (x, y, z), _ = jax.lax.scan(euler, tuple(start), length=50)
        return (x * x + y * y + z * z).mean()

    gradient = jax.jit(jax.grad(loss))
    arguments = (
        jax.numpy.array([10, 28, 2.5]),
        jax.random.uniform(jax.random.key(0), (3, int(members))),
    )
    gradient(*arguments)  # compiles
    print(best_seconds(lambda: gradient(*arguments).block_until_ready()))


if __name__ == "__main__":
    main()
