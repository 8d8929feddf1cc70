"""What goes wrong on one rank is found on all."""

import contextlib

import numpy as np
import torch
from harness import (
    LAST,
    RANK,
    WORLD,
    assert_identical,
    distributed,
    fails,
    scenario,
    train,
    vector,
)
from mpi4py import MPI
from problem import flat, network
from support import assert_close

import ftorch_optim as fo


@scenario
def a_gradient_that_is_not_finite_stops_or_skips_all():
    for skips in False, True:
        p, optimizer = vector(lambda p, skips=skips: fo.Adam([p], skip_nonfinite=skips))
        p.grad = torch.full_like(p, np.inf if RANK == LAST else 1)
        optimizer.clip_grad_value(0.5)
        with contextlib.nullcontext() if skips else fails(f"infinity on rank {LAST}, so no step"):
            optimizer.step()
        assert not p.any()
        assert optimizer.skipped_steps == skips


@scenario
def ranks_that_disagree_are_refused():
    odd = RANK == 1
    with fails(r"on rank 1, the shape of the 1st parameter is \[4\], but on rank 0 it is \[3\]"):
        vector(size=3 + odd)
    with fails("on rank 1, the algorithm is Adam, but on rank 0 it is SGD"):
        vector(lambda p: (fo.Adam if odd else fo.SGD)([p]))
    with fails("learning_rate of the 1st group is 0.2, but on rank 0 it is 0.1"):
        vector(lambda p: fo.SGD([p], 0.1 + 0.1 * odd))
    with fails("the number of parameters is 2"):
        vector(lambda p: fo.SGD([p, torch.ones(1)][: 1 + odd]))
    with fails("on rank 1, bucket_bytes must be at least 8, not 0"):
        vector(bucket_bytes=0 if odd else None)
    with fails("shared_memory is false"):
        vector(shared_memory=not odd)
    with fails("the reduction must be the mean or the sum"):
        vector(reduction="none" if odd else None)
    net = network(RANK, kind=torch.float32 if odd else torch.float64)
    before = flat(net.parameters())
    with fails("the kind of the 1st parameter is Float"):
        distributed(net)
    assert torch.equal(flat(net.parameters()), before)


@scenario
def bad_communicators_are_refused():
    optimizer = fo.SGD(network())
    with fails("expected a communicator of mpi4py", TypeError):
        optimizer.distribute(0)
    with fails("MPI_COMM_NULL"):
        optimizer.distribute(MPI.COMM_NULL)
    half = WORLD.Split(RANK % 2)
    with fails("intercommunicator"):
        optimizer.distribute(half.Create_intercomm(0, WORLD, 1 - RANK % 2))


@scenario
def a_bad_argument_on_one_rank_fails_on_all_and_changes_nothing():
    odd = RANK == 1
    p, optimizer = vector()
    p.grad = torch.full_like(p, RANK)
    with fails("on rank 1, max_norm must be at least 0"):
        optimizer.clip_grad_norm(-1 if odd else 1)
    with fails("on rank 1, the 1st number given is 2, but on rank 0 it is 1"):
        optimizer.clip_grad_value(1 + odd)
    with fails("on rank 1, learning_rate must be"):
        optimizer.set_learning_rate(-1 if odd else 5)
    with fails("on rank 1, there is no group 1"):
        optimizer.set_learning_rate(5, int(odd))
    with fails("learning_rate of the 1st group is 6"):
        optimizer.set_learning_rate(5 + odd)
    with fails("on rank 1, the lower bound's checksum"):
        optimizer.set_bounds(fo.from_torch(p), lower=1 + odd)
    with fails("on rank 1, the shape of the 1st new parameter"):
        optimizer.add_param_group([torch.ones(1 + odd, requires_grad=True)])
    with fails(
        "the collective call is torch_optim_reduce_value, but on rank 0 it is torch_optim_step"
    ):
        optimizer.reduce_value(1) if odd else optimizer.step()
    optimizer.scale_gradients(np.nan if odd else 1)
    with fails("on rank 1, the factor .* must be finite"):
        optimizer.step()
    optimizer.set_sample_count(-1 if odd else 1)
    with fails("on rank 1, the sample count must be"):
        optimizer.step()
    optimizer.set_sample_count(1)
    p.grad = None if odd else p.grad
    with fails("on rank 1, the sample count is 1, but there is no new gradient"):
        optimizer.step()
    p.grad = torch.ones_like(p) if odd else p.grad
    optimizer.step()
    assert_close(p, torch.full_like(p, -LAST / 2))
    assert optimizer.group_count == 1
    optimizer.scale_gradients(1 + odd)
    with fails("the factor that has scaled the reduced gradients is 2"):
        optimizer.step()

    p, optimizer = vector(lambda p: fo.LBFGS([p]))
    p.grad = torch.ones_like(p)
    with fails("on rank 1, LBFGS needs the loss"):
        optimizer.step(None if odd else 1)
    optimizer.set_sample_count(2)
    with fails("the ranks' gradients are summed"):
        optimizer.step(1)


@scenario
def drift_is_found():
    net = network()
    optimizer = distributed(net)
    train(net, optimizer)
    net[2].bias.data += RANK == LAST
    with fails(f"on rank {LAST}, the 4th parameter has drifted"):
        train(net, optimizer)
    with fails("has drifted"):
        fo.checkpoint.to_bytes(optim=optimizer)
    optimizer.distribute(WORLD)
    assert_identical(train(net, optimizer))
