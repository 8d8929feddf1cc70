"""Checkpoints of several ranks."""

import numpy as np
import torch
from harness import (
    COUNT,
    LAST,
    RANK,
    SIZE,
    WORLD,
    backward,
    distributed,
    fails,
    scenario,
    train,
)
from problem import flat, network, shard
from support import assert_close
from torch import nn

import ftorch_optim as fo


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
