"""Fit over several ranks."""

from pathlib import Path

import numpy as np
import torch
from harness import (
    LAST,
    OWN,
    RANK,
    SIZE,
    WORLD,
    assert_identical,
    fails,
    scenario,
)
from problem import MAX_NORM, RATE, SAMPLES, data, flat, network, shard
from support import assert_close
from torch import nn

import ftorch_optim as fo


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
