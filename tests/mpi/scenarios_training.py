"""Ranks train as one process does on the joined batch."""

import numpy as np
import torch
from harness import (
    COUNT,
    LAST,
    OWN,
    RANK,
    ROUTES,
    SIZE,
    WORLD,
    assert_identical,
    backward,
    distributed,
    fails,
    gradients,
    scenario,
    train,
    vector,
)
from mpi4py import MPI
from problem import MAX_NORM, RATE, SAMPLES, STEPS, data, flat, network, shard
from support import assert_close
from torch import nn
from torch.nn.functional import mse_loss

import ftorch_optim as fo
from ftorch_optim import mpi


@scenario
def the_training_of_the_fortran_test():
    for form in "plain", "graph":
        model = fo.Model.load("other.pt" if RANK else "model.pt", is_training=True)
        optimizer = distributed(model, lambda model: fo.Adam(model, RATE))
        x, y = (fo.from_array(tensor[OWN].numpy()) for tensor in data())

        def step(model=model, optimizer=optimizer, x=x, y=y):
            optimizer.zero_grad()
            optimizer.set_sample_count(COUNT)
            loss = fo.mse_loss(model(x, requires_grad=True), y)
            loss.backward()
            optimizer.clip_grad_norm(MAX_NORM)
            optimizer.step()
            return loss

        graph = fo.Graph()
        run = graph(step) if form == "graph" else step
        loss = torch.tensor([optimizer.reduce_value(run()) for _ in range(STEPS)][-1], dtype=float)
        assert form != "graph" or not COUNT or graph.path == "replay"
        result = flat([*(parameter.to_torch() for parameter in model.parameters()), loss])
        result.numpy().tofile(f"python_{form}.{RANK}.out")


@scenario
def every_route_and_kind_gives_the_gradient_of_the_joined_batch():
    for kind, tolerance in (torch.float64, 1e-12), (torch.float32, 1e-5), (torch.bfloat16, 3e-2):
        joined = network(kind=kind)
        backward(joined, slice(None))
        for route in ROUTES:
            net = network(RANK, kind=kind)
            optimizer = distributed(net, **route)
            backward(net)
            optimizer.reduce_gradients()
            assert_close(gradients(net).double(), gradients(joined).double(), tolerance)
            assert_identical(gradients(net))


@scenario
def long_and_mixed_parameters_with_any_strides():
    def gradient(rank, parameter):
        numbers = torch.Generator().manual_seed(rank)
        return torch.randn(parameter.shape, generator=numbers, dtype=parameter.dtype)

    for route in {}, {"shared_memory": False, "bucket_bytes": 100_000}:
        matrix = torch.zeros(301, 400, dtype=torch.float64)
        parameters = [
            matrix.t().contiguous().t() if RANK % 2 else matrix,
            *(torch.zeros(shape) for shape in ((70_001,), (0,), (), (3, 1, 2))),
            torch.zeros(5, dtype=torch.float64),
        ]
        optimizer = fo.SGD([parameter.requires_grad_() for parameter in parameters], 1)
        optimizer.distribute(WORLD, "sum", **route)
        for parameter in parameters:
            parameter.grad = gradient(RANK, parameter)
        optimizer.step()
        for parameter in parameters:
            assert_close(parameter, -sum(gradient(rank, parameter) for rank in range(SIZE)))


@scenario
def other_algorithms_match_one_process():
    for make in fo.RMSprop, fo.Adafactor, lambda net: fo.SGD(net, 0.1, momentum=0.9):
        net, alone = network(RANK), network()
        result = train(net, distributed(net, make))
        assert_close(result, train(alone, make(alone), slice(None)))
        assert_identical(result)


@scenario
def ranks_without_samples_need_no_backward():
    for sets_count in True, False:
        net, alone = network(RANK), network()
        optimizer = fo.Adam(net)
        optimizer.distribute(WORLD)
        for step in range(4):
            has_samples = step % SIZE == RANK
            if sets_count:
                optimizer.set_sample_count(SAMPLES * has_samples)
            if has_samples:
                optimizer.zero_grad()
                backward(net, slice(None))
            optimizer.step()
        assert_close(flat(net.parameters()), train(alone, fo.Adam(alone), slice(None), 4))
        optimizer.set_sample_count(0)
        assert_close(train(net, optimizer, slice(0)), flat(alone.parameters()))


@scenario
def a_parameter_with_no_gradient_on_any_rank_is_skipped():
    used, rare, unused = (torch.ones(2, requires_grad=True) for _ in range(3))
    optimizer = fo.SGD([used, rare, unused, torch.ones(2)], 1, weight_decay=0.5)
    optimizer.distribute(WORLD)
    (used.sum() + (SIZE * rare.sum() if RANK == LAST else 0)).backward()
    optimizer.step()
    assert_close(torch.stack([used, rare, unused])[:, 0], torch.tensor([-0.5, -0.5, 1]))


class Counting(MPI.Intracomm):
    """Notes the length of every sum."""

    sums = []  # noqa: RUF012

    def Iallreduce(self, source, message):
        self.sums.append(len(message[0]))
        return super().Iallreduce(source, message)


@scenario
def accumulation_and_clipping_communicate_gradients_once():
    net, alone = network(RANK), network()
    optimizer = distributed(net, lambda net: fo.SGD(net, 1), Counting(WORLD), shared_memory=False)
    Counting.sums.clear()
    for _ in range(RANK + 2):
        backward(net)
    optimizer.scale_gradients(1 / (RANK + 2) if COUNT else np.inf)
    assert Counting.sums == []
    optimizer.clip_grad_value(0.2)
    norm = optimizer.clip_grad_norm(MAX_NORM, total_norm=True)
    optimizer.scale_gradients(2)
    optimizer.step()
    assert Counting.sums.count(flat(net.parameters()).nbytes) == 1

    backward(alone, slice(None))
    nn.utils.clip_grad_value_(alone.parameters(), 0.2)
    assert_close(norm, nn.utils.clip_grad_norm_(alone.parameters(), MAX_NORM))
    assert_close(flat(net.parameters()), flat(alone.parameters()) - 2 * gradients(alone))


@scenario
def adding_to_a_reduced_gradient():
    p, optimizer = vector()
    for _ in range(2):
        (RANK * p.sum()).backward()
        optimizer.reduce_gradients()
    assert_close(p.grad, torch.full_like(p, LAST))
    p, optimizer = vector(reduction="sum")
    p.sum().backward()
    optimizer.step()
    p.sum().backward()
    with fails("still holds an earlier sum"):
        optimizer.step()


@scenario
def groups_state_and_bounds_are_shared():
    net = network(RANK)
    optimizer = fo.Adam(net[0])
    train(net, optimizer, slice(RANK + 1), steps=RANK + 1)
    optimizer.set_bounds(fo.from_torch(net[0].bias), upper=RANK / 10)
    optimizer.distribute(WORLD)
    optimizer.add_param_group(net[2], learning_rate=0.1)
    optimizer.set_sample_count(COUNT)
    assert_identical(train(net, optimizer))
    assert net[0].bias.max() <= 0


@scenario
def lbfgs_takes_the_path_of_one_process():
    def run(part, reduction):
        net, (x, y) = network(), data()
        optimizer = fo.LBFGS(net, max_eval=8)
        if part is OWN:
            optimizer.distribute(WORLD, None if reduction == "sum" else reduction)
        if reduction == "mean":
            optimizer.set_sample_count(len(x[part]))
        while not optimizer.finished:
            if optimizer.evaluations == 2 and (part is not OWN or RANK == LAST):
                optimizer.step(np.nan)
                continue
            loss = mse_loss(net(x[part]), y[part], reduction=reduction)
            loss.backward()
            optimizer.step(loss)
        return flat([*net.parameters(), torch.tensor(optimizer.best_loss, dtype=float)])

    for reduction in "sum", "mean":
        result = run(OWN, reduction)
        assert_close(result, run(slice(None), reduction))
        assert_identical(result)


@scenario
def sub_communicators_train_apart_and_may_be_freed():
    half = WORLD.Split(RANK % 2)
    net, alone = network(RANK), network(RANK % 2)
    optimizer, part = distributed(net, comm=half), shard(half.rank, half.size)
    assert mpi.local_rank(half) == half.rank
    half.Free()
    steps = 2 + RANK % 2
    assert_close(
        train(net, optimizer, part, steps), train(alone, fo.Adam(alone), slice(None), steps)
    )


@scenario
def buffers_are_averaged_and_constants_stay():
    norm = nn.BatchNorm1d(3, momentum=1).double()
    constant = torch.tensor([0.1, -np.inf, 1 / 3], dtype=torch.float64)
    norm.register_buffer("constant", constant.clone())
    norm.register_buffer("large", torch.tensor(2**62 + 1))
    optimizer = distributed(norm)
    x = data()[0]
    norm.running_mean[:] = x[OWN].mean(0)
    norm.num_batches_tracked += 5 * bool(COUNT)
    optimizer.average_buffers(norm)
    assert_close(norm.running_mean, x.mean(0))
    assert_identical(norm.running_mean)
    assert torch.equal(norm.constant, constant)
    assert (norm.large, norm.num_batches_tracked) == (2**62 + 1, 5)
