"""Run under mpiexec: times the mirror and DistributedDataParallel, for suites/mpi.py.

Arguments: a folder with the networks as 0.pt, 1.pt and so on, then each one's batch and widths.
"""

import itertools
import json
import math
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
from mpi4py import MPI
from torch import distributed, nn

import ftorch_optim as fo

WORLD = MPI.COMM_WORLD


def best_seconds(work: Callable[[], object]) -> float:
    """The method of measure.py, with the slowest rank's clock."""
    best, total, passes, laps = math.inf, 0.0, 1, 0
    while laps < 8 or total < 0.4:
        started = time.perf_counter()
        for _ in range(passes):
            work()
        seconds = WORLD.allreduce(time.perf_counter() - started, MPI.MAX)
        best, total, laps = min(best, seconds / passes), total + seconds, laps + 1
        if seconds < 0.01:
            passes *= 2
    return best


def time_mirror(file: Path, inputs: torch.Tensor, goals: torch.Tensor) -> float:
    x, y = fo.from_array(inputs.numpy()), fo.from_array(goals.numpy())
    model = fo.Model.load(file, is_training=True)
    optimizer = fo.Adam(model)
    optimizer.distribute(WORLD)

    def step() -> None:
        optimizer.zero_grad()
        fo.mse_loss(model(x, requires_grad=True), y).backward()
        optimizer.step()

    return best_seconds(step)


def time_pytorch(widths: list[int], x: torch.Tensor, y: torch.Tensor) -> float:
    layers = [(nn.Linear(*pair), nn.ReLU()) for pair in itertools.pairwise(widths)]
    net = nn.parallel.DistributedDataParallel(
        nn.Sequential(*itertools.chain(*layers))[:-1],
        gradient_as_bucket_view=True,
        static_graph=True,
    )
    optimizer = torch.optim.Adam(net.parameters(), fused=True)

    def step() -> None:
        optimizer.zero_grad()
        nn.functional.mse_loss(net(x), y).backward()
        optimizer.step()

    return best_seconds(step)


def main() -> None:
    folder = Path(sys.argv[1])
    torch.set_num_threads(1)
    torch.manual_seed(WORLD.rank)
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    meeting_place = folder / f"gloo{WORLD.bcast(os.getpid())}"
    distributed.init_process_group(
        "gloo", meeting_place.as_uri(), world_size=WORLD.size, rank=WORLD.rank
    )
    found = []
    for number, (batch, *widths) in enumerate(map(json.loads, sys.argv[2:])):
        x, y = torch.rand(batch, widths[0]), torch.rand(batch, widths[-1])
        ours = time_mirror(folder / f"{number}.pt", x, y)
        found.append({"Python": ours, "DDP": time_pytorch(widths, x, y)})
    distributed.destroy_process_group()
    if WORLD.rank == 0:
        print(json.dumps(found))


if __name__ == "__main__":
    main()
