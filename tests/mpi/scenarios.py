"""Runs under mpiexec in the folder that test_mpi.py wrote. Rank 0 names each scenario that passes.

The optimizers of a single process are tested against PyTorch's elsewhere, so some serve as
references here.
"""

import contextlib
import gc
import re
from pathlib import Path

import numpy as np
import torch
from mpi4py import MPI
from problem import MAX_NORM, RATE, SAMPLES, STEPS, data, flat, network, shard
from support import assert_close
from torch import nn
from torch.nn.functional import mse_loss

import ftorch_optim as fo
from ftorch_optim import mpi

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


@scenario
def a_run_with_dropout_resumes_exactly_in_the_middle_of_an_accumulation():
    def start(seed):
        net = network(seed, nn.Dropout)
        net.register_buffer("own", torch.tensor(seed))
        return {"model": net, "optim": distributed(net), "tree": {"field": np.full(RANK + 1, seed)}}

    def finish(parts):
        backward(parts["model"])
        parts["optim"].step()
        return train(parts["model"], parts["optim"])

    first = start(RANK)
    train(first["model"], first["optim"])
    first["optim"].zero_grad()
    if COUNT:
        backward(first["model"])
    fo.checkpoint.save("dropout.safetensors", step=3, **first)
    expected = finish(first)
    second = start(100)
    assert fo.checkpoint.load("dropout.safetensors", **second) == 3
    assert torch.equal(finish(second), expected)
    assert second["model"].own == RANK
    assert (second["tree"]["field"] == RANK).all()
    with fails(f"differ between its {SIZE} ranks", fo.FileError):
        fo.checkpoint.load("dropout.safetensors", tree=second["tree"])


@scenario
def a_run_restarts_on_another_number_of_ranks():
    fewer = WORLD.Split(RANK == LAST)

    def start(comm):
        net = network(RANK)
        optimizer = distributed(net, comm=comm) if comm else fo.Adam(net)
        return net, optimizer, shard(comm.rank, comm.size) if comm else slice(None)

    alone = network()
    expected = train(alone, fo.Adam(alone), slice(None))
    for before, after in (WORLD, fewer), (WORLD, None), (fewer, WORLD):
        for is_accumulating in False, True:
            net, optimizer, part = start(before)
            train(net, optimizer, part, steps=2)
            if is_accumulating:
                optimizer.zero_grad()
                backward(net, part)
            saved = WORLD.bcast(fo.checkpoint.to_bytes(model=net, optim=optimizer))
            net, optimizer, part = start(after)
            fo.checkpoint.load(saved, model=net, optim=optimizer)
            if is_accumulating:
                optimizer.step()
            assert_close(train(net, optimizer, part, steps=1 - is_accumulating), expected)
    assert len(set(WORLD.allgather(torch.rand(1).item()))) == SIZE


@scenario
def a_checkpoint_that_fails_does_so_on_all():
    net = network()
    optimizer = distributed(net)
    with fails("on rank 0, .*No such file", fo.FileError):
        fo.checkpoint.save("absent/run.safetensors", optim=optimizer)
    with fails("on rank 0, .*No such file", fo.FileError):
        fo.checkpoint.load("absent.safetensors", optim=optimizer)
    with fails("the path is '1.safetensors', but on rank 0 it is '0.safetensors'"):
        fo.checkpoint.save(f"{RANK}.safetensors", optim=optimizer)
    saved = fo.checkpoint.to_bytes(model=net, optim=optimizer)
    trained = train(net, optimizer)
    with fails("on rank 1, the checkpoint", fo.FileError):
        fo.checkpoint.load(saved, model=net[0] if RANK == 1 else net, optim=optimizer)
    assert torch.equal(flat(net.parameters()), trained)


def fit_problem(comm=WORLD, middle=None):
    """A model, its optimizer, and this rank's part of the data as arguments of fit."""
    fo.manual_seed(comm.rank if comm else 0)
    model = fo.Sequential(np.float64).add_linear(3, 5)
    model = (middle(model) if middle else model).add_tanh().add_linear(5, 2)
    optimizer = fo.Adam(model, RATE)
    own, other = slice(None), slice(None)
    if comm:
        optimizer.distribute(comm)
        own, other = shard(comm.rank, comm.size), shard(comm.size - 1 - comm.rank, comm.size)
    x, y = (tensor.numpy() for tensor in data())
    given = {"inputs": x[own], "targets": y[own], "progress": "none"}
    given |= {"validation_inputs": x[other] + 1, "validation_targets": y[other]}
    return model, optimizer, given


def state_of(model):
    return flat(tensor.to_torch() for tensor in model.parameters())


@scenario
def fit_on_uneven_shards_matches_a_pytorch_loop():
    x, y = data()
    weights = torch.arange(SAMPLES).double().sub(1).relu()  # the first shard has little or none
    shards = [shard(rank, SIZE) for rank in range(SIZE)]
    largest = max(part.stop - part.start for part in shards)
    for drop_last in False, True:
        net = network()
        model = fo.Model.load("other.pt" if RANK else "model.pt")
        optimizer = fo.Adam(model, RATE)
        optimizer.distribute(WORLD)
        options = {"batch_size": 2, "seed": 7, "drop_last": drop_last, "clip_norm": MAX_NORM}
        options |= {"weights": weights[OWN].numpy(), "progress": "none", "l1_penalty": 0.01}
        history = fo.fit(model, optimizer, x[OWN].numpy(), y[OWN].numpy(), epochs=3, **options)

        numbers = [torch.Generator().manual_seed(7 + rank) for rank in range(SIZE)]
        alone, losses = fo.Adam(net, RATE), []
        for _ in range(3):
            orders = [
                part.start + torch.randperm(part.stop - part.start, generator=own)
                for part, own in zip(shards, numbers, strict=True)
            ]
            total = mass = 0
            for first in range(0, largest - largest % 2 * drop_last, 2):
                cuts = [[len(o) * at // largest for at in (first, first + 2)] for o in orders]
                batch = torch.cat([o[a:b] for o, (a, b) in zip(orders, cuts, strict=True)])
                errors = (net(x[batch]) - y[batch]).square().mean(1)
                loss = errors @ weights[batch] / weights[batch].sum()
                loss = loss + 0.01 * sum(layer.weight.abs().sum() for layer in net[::2])
                alone.zero_grad()
                loss.backward()
                nn.utils.clip_grad_norm_(net.parameters(), MAX_NORM)
                alone.step()
                total, mass = total + loss * weights[batch].sum(), mass + weights[batch].sum()
            losses.append(total / mass)
        assert_close(history.loss, torch.stack(losses))
        assert_close(state_of(model), flat(net.parameters()))
        assert_identical(state_of(model))


@scenario
def fit_validates_and_stops_as_one_process_does():
    for algorithm, options in (
        (None, {"patience": 3, "schedule": "plateau", "batch_size": SAMPLES}),
        (lambda model: fo.LBFGS(model, max_eval=6), {"batch_size": 2}),
    ):
        results = []
        for comm in WORLD, None:
            model, optimizer, given = fit_problem(comm)
            if algorithm:
                optimizer = algorithm(model)
                if comm:
                    optimizer.distribute(comm)
            history = fo.fit(model, optimizer, epochs=500, **given, **options)
            assert history.stop_reason != "epochs"
            losses = torch.tensor([*history.loss, *history.validation_loss], dtype=float)
            results.append(torch.cat([state_of(model), losses]))
        assert_close(*results)
        assert_identical(results[0])


@scenario
def fit_keeps_buffers_in_step_and_resumes_exactly():
    def run(epochs, **files):
        model, optimizer, given = fit_problem(middle=lambda m: m.add_batch_norm(5).add_dropout(0.2))
        for name in "inputs", "targets":
            given[name] = np.concatenate([given[name]] * 8)
        history = fo.fit(model, optimizer, epochs=epochs, batch_size=24, **given, **files)
        buffers = [tensor.to_torch().double() for tensor in model.named_buffers().values()]
        assert buffers[0].any()
        return flat([state_of(model), *buffers, torch.tensor(history.validation_loss)])

    unbroken = run(5)
    assert_identical(unbroken)
    files = {"checkpoint": "fit.safetensors", "log_file": f"fit{RANK}.csv"}
    run(2, **files)
    assert torch.equal(run(5, **files), unbroken)
    assert [file.name for file in Path().glob("*.csv")] == ["fit0.csv"]
    assert len(Path("fit0.csv").read_text().splitlines()) == 1 + 5


@scenario
def fit_resumes_on_fewer_ranks():
    def run(comm, epochs, **options):
        model, optimizer, given = fit_problem(comm)
        history = fo.fit(model, optimizer, epochs=epochs, **given, **options)
        return torch.cat([state_of(model), torch.tensor(history.loss)])

    fewer = WORLD.Split(RANK == LAST)
    run(WORLD, 2, checkpoint="moved.safetensors")
    if RANK != LAST:
        resumed = run(fewer, 4, checkpoint="moved.safetensors", batch_size=SAMPLES)
        assert_close(resumed, run(None, 4))


@scenario
def fit_fails_or_stops_on_all_ranks():
    odd, calls = RANK == 1, []
    model, optimizer, given = fit_problem()
    before = state_of(model)

    def objective(batch, fault):
        calls.append(batch.is_training)
        loss = fo.mse_loss(batch.outputs[0], batch.targets)
        return fault(loss) if odd and len(calls) == 3 else loss

    for pattern, changes in {
        "on rank 1, batch_size must be": {"batch_size": 0 if odd else 1},
        "on rank 1, epochs is 6, but on rank 0 it is 5": {"epochs": 5 + odd},
        "on rank 1, .*inputs": {"inputs": given["inputs"] * (np.nan if odd else 1)},
        "on rank 1, in the 1st batch": {"inputs": given["inputs"][:, odd:]},
        "on rank 1, in the 1st validation": {"validation_inputs": given["inputs"][:, odd:]}
        | {"validation_targets": given["targets"]},
        "on rank 0, cannot write": {"log_file": "absent/log.csv"},
        "on rank 1, .*one number": {"objective": lambda b: objective(b, lambda x: x * fo.ones(2))},
        "infinity on rank 1": {"objective": lambda b: objective(b, lambda x: x * np.inf)},
    }.items():
        calls.clear()
        with fails(pattern, fo.FTorchError):
            fo.fit(model, optimizer, **{"epochs": 5} | given | changes)
        assert torch.equal(state_of(model), before)

    history = fo.fit(model, optimizer, epochs=10**6, time_limit=0.02, **given)
    assert history.stop_reason == "time_limit"
    assert_identical(torch.tensor(history.loss))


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
