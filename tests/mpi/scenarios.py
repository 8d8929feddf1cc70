"""Runs under mpiexec in the folder that test_mpi.py wrote. Rank 0 names each scenario that passes.

The optimizers of a single process are tested against PyTorch's elsewhere, so some serve as
references here.
"""

import gc
from pathlib import Path

import scenarios_checkpoints  # noqa: F401
import scenarios_failures  # noqa: F401
import scenarios_fit  # noqa: F401
import scenarios_training  # noqa: F401
import torch
from harness import (
    RANK,
    SCENARIOS,
    WORLD,
    distributed,
    fails,
    scenario,
)
from problem import network

import ftorch_optim as fo
from ftorch_optim import mpi


@scenario
def devices_go_by_local_rank():
    assert mpi.local_rank(WORLD) == RANK
    assert mpi.device_index(WORLD, "cpu") == 0
    if torch.cuda.is_available():
        assert mpi.device_index(WORLD) == RANK % torch.cuda.device_count()
    else:
        with fails("no CUDA device is available"):
            mpi.device_index(WORLD)


@scenario
def nothing_is_left_behind():
    gc.collect()
    assert fo.live_handles() == 0
    assert not mpi._open
    assert "/dev/shm/ftorch" not in Path("/proc/self/maps").read_text()


if __name__ == "__main__":
    torch.set_num_threads(1)
    for function in SCENARIOS:
        function()
        WORLD.Barrier()
        if RANK == 0:
            print(function.__name__, flush=True)
    outlives_mpi = distributed(network())
