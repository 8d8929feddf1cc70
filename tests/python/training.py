"""The table of optimizers and schedules, and the same training in Fortran, the mirror and PyTorch.

Options are in PyTorch's spelling.
"""

import ctypes
import functools
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from support import BUILD
from torch import nn
from torch.optim import lr_scheduler

import ftorch_optim as fo
from ftorch_optim._spelling import options_from_pytorch

ADAM = [
    {"lr": 0.01, "betas": (0.9, 0.5), "weight_decay": 0.1, "amsgrad": True},
    {},
    {"lr": 0.02, "betas": (0.7, 0.95), "maximize": True},
    {"lr": 0.01, "eps": 1e-3, "weight_decay": 0.2},
    {"betas": (0.0, 0.999), "eps": 0.0, "weight_decay": 0.0, "amsgrad": False},
]
DECOUPLED = {"lr": 0.01, "betas": (0.8, 0.9), "weight_decay": 0.1, "decoupled_weight_decay": True}
# Each optimizer's first entry uses all its state.
OPTIMIZERS = {
    "SGD": [
        {"lr": 0.1, "momentum": 0.8, "dampening": 0.3, "weight_decay": 0.02},
        {},
        {"lr": 0.05, "momentum": 0.5, "nesterov": True, "weight_decay": 0.1},
        {"lr": 0.1, "dampening": 0.5},
    ],
    "Adam": [*ADAM, DECOUPLED],
    "AdamW": ADAM,
    "RMSprop": [{"alpha": 0.9, "momentum": 0.5, "centered": True, "eps": 1e-3}, {"momentum": 0.5}],
    "Adagrad": [{"lr": 0.2, "lr_decay": 0.01, "initial_accumulator_value": 0.3, "eps": 1e-3}],
    "Adadelta": [{"lr": 2.0, "rho": 0.8, "eps": 1e-4, "weight_decay": 0.1}],
    "Adamax": [{"lr": 0.02, "betas": (0.7, 0.9), "eps": 1e-3, "weight_decay": 0.1}],
    "NAdam": [DECOUPLED | {"momentum_decay": 0.1, "eps": 1e-3}],
    "RAdam": [DECOUPLED | {"eps": 1e-3}],
    "ASGD": [{"lr": 0.1, "lambd": 0.01, "alpha": 0.6, "t0": 2.5, "weight_decay": 0.1}],
    "Rprop": [{"lr": 0.02, "etas": (0.4, 1.3), "step_sizes": (1e-3, 0.03)}],
    "Adafactor": [{"lr": 0.2, "beta2_decay": -0.5, "eps": (1e-2, 2.0), "d": 1.1}],
    "Muon": [{"lr": 0.01, "nesterov": False, "adjust_lr_fn": "match_rms_adamw", "eps": 1.0}],
}
CYCLE = {"base_lr": 0.01, "max_lr": 0.1, "step_size_up": 3}
SCHEDULES = {
    "StepLR": [{"step_size": 3, "gamma": 0.8}, {"step_size": 20}],
    "MultiStepLR": [{"milestones": [9, 2, 9, 0], "gamma": 0.5}, {"milestones": [5]}],
    "ConstantLR": [{}, {"factor": 0.5, "total_iters": 11}],
    "LinearLR": [{"start_factor": 0.9, "end_factor": 0.1, "total_iters": 25}, {}],
    "ExponentialLR": [{"gamma": 0.93}],
    "PolynomialLR": [{"total_iters": 30, "power": 2.5}, {}],
    "CosineAnnealingLR": [{"T_max": 7, "eta_min": 0.01}, {"T_max": 40}],
    "CosineAnnealingWarmRestarts": [{"T_0": 2, "T_mult": 3, "eta_min": 0.01}, {"T_0": 7}],
    "CyclicLR": [
        CYCLE | {"step_size_down": 5, "mode": "triangular2", "base_momentum": 0.5},
        CYCLE | {"mode": "exp_range", "gamma": 0.95, "max_momentum": 0.85},
        CYCLE | {"cycle_momentum": False},
        {"base_lr": 0.01, "max_lr": 0.5},
    ],
    "OneCycleLR": [
        {"max_lr": 0.1, "total_steps": 40},
        {"max_lr": 0.1, "epochs": 5, "steps_per_epoch": 9, "three_phase": True, "pct_start": 0.25},
        {"max_lr": 0.1, "total_steps": 40, "anneal_strategy": "linear", "div_factor": 4.0},
        {"max_lr": 0.1, "total_steps": 40, "cycle_momentum": False, "final_div_factor": 2.0},
    ],
    "ReduceLROnPlateau": [
        {"patience": 1, "factor": 0.5, "cooldown": 2, "min_lr": 0.002},
        {"mode": "max", "patience": 2, "threshold": 0.1, "threshold_mode": "abs", "eps": 1e-4},
        {},
    ],
    "SequentialLR": [{"milestones": [4]}, {"milestones": [0]}],
    "LambdaLR": [{}],
}
STEADY = ("ExponentialLR", {"gamma": 1.0})


def every(table):
    return [(name, options) for name, rows in table.items() for options in rows]


def first(table):
    return [(name, rows[0]) for name, rows in table.items()]


def in_our_spelling(options):
    ours = options_from_pytorch(options)
    return {name: x.item() if isinstance(x, torch.Tensor) else x for name, x in ours.items()}


def make_optimizer(library, parameters, name, options):
    if library is fo:
        return getattr(fo, name)(parameters, **in_our_spelling(options))
    return getattr(library, name)(
        parameters, **(options | {"fused": None} if "fused" in options else options)
    )


def make_scheduler(optimizer, name, options):
    library = fo if isinstance(optimizer, fo.Optimizer) else lr_scheduler
    if name == "LambdaLR":
        return library.LambdaLR(optimizer, lambda step: 2 / (3 + step))
    if name == "SequentialLR":
        parts = [library.LinearLR(optimizer, 0.1, 1.0, 4), library.CosineAnnealingLR(optimizer, 30)]
        return library.SequentialLR(optimizer, parts, **options)
    return getattr(library, name)(optimizer, **options)


def step_scheduler(scheduler, loss):
    needs_metric = type(scheduler).__name__ == "ReduceLROnPlateau"
    scheduler.step(*[loss.item()] if needs_metric else [])


@functools.cache
def driver(name="parity"):
    # One core for both languages, so that they share handles, settings and random numbers.
    ctypes.CDLL(BUILD / "python/ftorch_optim/lib/libftorch_c.so", ctypes.RTLD_GLOBAL)
    # flang knows a type by an address, which the drivers must so share too.
    return ctypes.CDLL(BUILD / f"tests/lib{name}_driver.so", ctypes.RTLD_GLOBAL)


def namelist(name, options):
    given = "".join(f" {key}={repr(x).strip('[]')}" for key, x in in_our_spelling(options).items())
    return f"&choice name='{name}'{given} /".encode()


@dataclass
class Problem:
    """Fit `w * x` to `y`, where w is a section of a column-major array."""

    name: str
    options: dict
    dtype: type
    shape: tuple = (5, 7)
    section_steps: tuple = (1, 1)
    permuted: bool = False
    steps: int = 200
    schedule: tuple = STEADY

    def __post_init__(self):
        random = np.random.default_rng(0)
        stored = self.shape[::-1] if self.permuted else self.shape
        extents = [n * abs(step) for n, step in zip(stored, self.section_steps, strict=True)]
        self.memory, self.inputs, self.goals = (
            np.asfortranarray(random.normal(size=size), self.dtype)
            for size in (extents, (*self.shape, self.steps), (*self.shape, self.steps))
        )

    def section(self, memory):
        section = memory[:: self.section_steps[0], :: self.section_steps[1]]
        return section.T if self.permuted else section

    def in_fortran(self):
        memory = self.memory.copy("F")
        pair = ctypes.c_int * 2
        getattr(driver(), f"train_{memory.dtype}")(
            *(namelist(self.name, self.options), namelist(*self.schedule)),
            *(memory.ctypes, pair(*memory.shape), pair(*self.section_steps), self.permuted),
            *(self.inputs.ctypes, self.goals.ctypes, *self.shape, self.steps),
        )
        return memory

    def train(self, library, w, tensor, mse_loss):
        optimizer = make_optimizer(library, [w], self.name, self.options)
        scheduler = make_scheduler(optimizer, *self.schedule)
        for step in range(self.steps):
            optimizer.zero_grad()
            loss = mse_loss(w * tensor(self.inputs[..., step]), tensor(self.goals[..., step]))
            loss.backward()
            optimizer.step()
            step_scheduler(scheduler, loss)
        return optimizer

    def in_mirror(self):
        memory = self.memory.copy("F")
        w = fo.from_array(self.section(memory), requires_grad=True)
        optimizer = self.train(fo, w, fo.from_array, fo.mse_loss)
        return memory, lambda name: optimizer.get_state(w, name)

    def in_pytorch(self):
        memory = self.memory.copy("F")
        w = torch.tensor(self.section(memory).copy(), requires_grad=True)
        with default_dtype(w.dtype):
            optimizer = self.train(torch.optim, w, torch.tensor, nn.functional.mse_loss)
        self.section(memory)[...] = w.detach().numpy()
        return memory, optimizer.state[w]


@contextmanager
def default_dtype(dtype):
    """PyTorch keeps the scalars of NAdam and ASGD in its default dtype."""
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


def network():
    """It has only matrices, so that Muon can train it."""
    torch.manual_seed(1)
    return nn.Sequential(
        nn.Linear(3, 6, bias=False),
        nn.BatchNorm1d(6, affine=False),
        nn.Dropout(0.3),
        nn.Linear(6, 2, bias=False),
    ).double()


def batch(number):
    x = np.asfortranarray(((np.arange(1, 13) ** 2 + number) % 7 / 4).reshape(3, 4).T)
    return x, x[:, :2] - 1


def train_network_in_fortran(optimizer, schedule, path, source, target, last):
    paths = [bytes(file) if file else b"" for file in (path, source, target)]
    driver().train_network(namelist(*optimizer), namelist(*schedule), *paths, last)


def train_network_in_mirror(optimizer, schedule, path, source, target, last):
    model = fo.Model.load(path, is_training=True)
    optimizer = make_optimizer(fo, model, *optimizer)
    scheduler, average = make_scheduler(optimizer, *schedule), fo.EMA(model, 0.9)
    parts = {"model": model, "optim": optimizer, "scheduler": scheduler, "ema": average}
    done = fo.checkpoint.load(source, **parts) if source else 0
    for number in range(done + 1, last + 1):
        x, y = map(fo.from_array, batch(number))
        loss = fo.mse_loss(model(x, requires_grad=True), y)
        loss.backward()
        if number % 2 == 0:
            optimizer.step()
            optimizer.zero_grad()
            scheduler.step(loss)
            average.update()
    fo.checkpoint.save(target, step=last, **parts)


def train_module(module, optimizer, passes):
    for number in passes:
        x, y = map(torch.from_numpy, batch(number))
        nn.functional.mse_loss(module(x), y).backward()
        if number % 2 == 0:
            optimizer.step()
            optimizer.zero_grad()
