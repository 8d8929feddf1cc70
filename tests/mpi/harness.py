"""What the scenarios share. Each of them runs on every rank."""

import contextlib
import re

import torch
from mpi4py import MPI
from problem import data, flat, shard
from torch.nn.functional import mse_loss

import ftorch_optim as fo

WORLD = MPI.COMM_WORLD
RANK, SIZE = WORLD.rank, WORLD.size
OWN = shard(RANK, SIZE)
COUNT = OWN.stop - OWN.start
LAST = SIZE - 1
ROUTES = [
    {},
    {"bucket_bytes": 64},
    {"shared_memory": False},
    {"shared_memory": False, "bucket_bytes": 24},
    {"device_buffers": True, "bucket_bytes": 100},
]
SCENARIOS = []


def scenario(function):
    SCENARIOS.append(function)


@contextlib.contextmanager
def fails(pattern, kind=fo.ArgumentError):
    try:
        yield
    except kind as error:
        message = str(error)
    else:
        message = "no error"
    assert re.search(pattern, message), message


def assert_identical(tensor, comm=WORLD):
    assert len(set(comm.allgather(tensor.double().numpy().tobytes()))) == 1


def distributed(net, make=fo.Adam, comm=WORLD, **route):
    optimizer = make(net)
    optimizer.distribute(comm, **route)
    own = shard(comm.rank, comm.size)
    optimizer.set_sample_count(own.stop - own.start)
    return optimizer


def backward(net, part=OWN):
    x, y = data(next(net.parameters()).dtype)
    mse_loss(net(x[part]), y[part]).backward()


def gradients(net):
    return flat(parameter.grad for parameter in net.parameters())


def train(net, optimizer, part=OWN, steps=3):
    for _ in range(steps):
        optimizer.zero_grad()
        backward(net, part)
        optimizer.step()
    return flat(net.parameters())


def vector(make=lambda p: fo.SGD([p], 1), size=3, **options):
    p = torch.zeros(size, dtype=torch.float64, requires_grad=True)
    optimizer = make(p)
    optimizer.distribute(WORLD, **options)
    return p, optimizer
