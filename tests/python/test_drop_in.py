import copy

import pytest
import torch
from support import assert_close
from torch.optim import lr_scheduler
from training import OPTIMIZERS, default_dtype, first, network, train_module

from ftorch_optim import drop_in


def assert_same_training(train):
    with default_dtype(torch.float64):
        ours, theirs = train(drop_in), train(torch.optim)
    for got, expected in zip(ours.parameters(), theirs.parameters(), strict=True):
        assert_close(got, expected, 1e-10)


@pytest.mark.parametrize(("name", "options"), first(OPTIMIZERS), ids=str)
def test_with_groups_a_scheduler_and_state_dicts(name, options):
    def train(library):
        module, saved = network(), None
        for maker in (library, torch.optim, library):
            groups = [{"params": [module[0].weight]}, {"params": [module[3].weight], "lr": 0.003}]
            optimizer = getattr(maker, name)(groups, **options)
            assert isinstance(optimizer, getattr(torch.optim, name))
            if saved:
                optimizer.load_state_dict(saved)
            scheduler = lr_scheduler.ExponentialLR(optimizer, 0.9)
            for number in range(1, 9, 2):
                train_module(module, optimizer, [number, number + 1])
                scheduler.step()
            saved = copy.deepcopy(optimizer.state_dict())
        return module

    assert_same_training(train)


def test_changes_between_steps_are_followed():
    def train(library):
        module = network()
        module[0].requires_grad_(False)
        optimizer = library.Adam([{"params": [module[0].weight]}, {"params": []}], lr=0.1)
        train_module(module, optimizer, range(1, 3))
        optimizer.add_param_group({"params": [module[3].weight]})
        train_module(module, optimizer, range(1, 5))
        module[0].requires_grad_(True)
        optimizer.state[module[3].weight]["exp_avg"].zero_()
        train_module(module, optimizer, range(1, 5))
        optimizer.param_groups[2].update(betas=(0.5, 0.6), lr=torch.tensor(0.2))
        train_module(module, optimizer, range(1, 5))
        module, optimizer = copy.deepcopy((module, optimizer))
        train_module(module, optimizer, range(1, 5))
        return module

    assert_same_training(train)


def test_a_gradient_scaler_unscales_for_it():
    def train(library):
        module, scaler = network(), torch.amp.GradScaler("cpu")
        optimizer = library.SGD(module.parameters(), fused=library is drop_in)
        scaler.scale(module(torch.randn(4, 3)).square().sum()).backward()
        scaler.step(optimizer)
        return module

    assert_same_training(train)


def test_lbfgs_goes_on_from_step_to_step():
    matrix, goal = torch.randn(30, 8, dtype=torch.float64), torch.randn(30, dtype=torch.float64)
    x = torch.zeros(8, dtype=torch.float64, requires_grad=True)
    optimizer = drop_in.LBFGS([x], max_iter=4)

    def closure():
        optimizer.zero_grad()
        loss = (matrix @ x - goal).square().sum()
        loss.backward()
        return loss

    losses = [optimizer.step(closure).item() for _ in range(10)]
    assert losses[0] == goal.square().sum().item()
    assert_close(x, torch.linalg.lstsq(matrix, goal).solution, 1e-5)
