"""200 steps from Fortran, from the mirror and with torch.optim give the same parameters."""

import ctypes
import os
import sys
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support import BUILD, ROOT, assert_close, run

import ftorch_optim as fo

STEPS = 200
ADAM_OPTIONS = [
    {},
    {"learning_rate": 0.02, "beta_1": 0.7, "beta_2": 0.95},
    {"learning_rate": 0.01, "eps": 1e-3, "weight_decay": 0.2},
    {"learning_rate": 0.01, "beta_2": 0.9, "amsgrad": True},
    {"beta_1": 0.0, "eps": 0.0, "weight_decay": 0.0, "amsgrad": False},
    {"learning_rate": 0.01, "beta_2": 0.5, "weight_decay": 0.1, "amsgrad": True},
]
SGD_OPTIONS = [
    {},
    {"learning_rate": 0.1, "weight_decay": 0.05},
    {"learning_rate": 0.05, "momentum": 0.9},
    {"learning_rate": 0.1, "momentum": 0.8, "dampening": 0.3, "weight_decay": 0.02},
    {"learning_rate": 0.05, "momentum": 0.9, "nesterov": True},
    {"learning_rate": 0.05, "momentum": 0.5, "nesterov": True, "weight_decay": 0.1},
    {"learning_rate": 0.1, "dampening": 0.5},
]
CONFIGURATIONS = [
    *(("SGD", options) for options in SGD_OPTIONS),
    *((name, options) for name in ("Adam", "AdamW") for options in ADAM_OPTIONS),
]


@dataclass
class Problem:
    """Fit `w * x` to `y`, where w is a section of a column-major array."""

    name: str
    options: dict
    dtype: type
    shape: tuple
    section_steps: tuple = (1, 1)
    permuted: bool = False
    steps: int = STEPS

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
        options = "".join(f" {name}={value}" for name, value in self.options.items())
        text = f"&choice algorithm='{self.name}'{options} /".encode()
        # One core for both languages, since only one in a process can record plans.
        ctypes.CDLL(BUILD / "python/ftorch_optim/lib/libftorch_c.so", ctypes.RTLD_GLOBAL)
        driver = ctypes.CDLL(BUILD / "tests/libparity_driver.so")
        pair = ctypes.c_int * 2
        getattr(driver, f"train_{memory.dtype}")(
            *(text, len(text), memory.ctypes, pair(*memory.shape), pair(*self.section_steps)),
            *(self.permuted, self.inputs.ctypes, self.goals.ctypes, *self.shape, self.steps),
        )
        return memory

    def in_mirror(self):
        memory = self.memory.copy("F")
        w = fo.from_array(self.section(memory), requires_grad=True)
        optimizer = getattr(fo, self.name)([w], **self.options)
        for step in range(self.steps):
            optimizer.zero_grad()
            x, y = fo.from_array(self.inputs[..., step]), fo.from_array(self.goals[..., step])
            fo.mse_loss(w * x, y).backward()
            optimizer.step()
        return memory, lambda name: optimizer.get_state(w, name)

    def in_pytorch(self):
        memory = self.memory.copy("F")
        w = torch.tensor(self.section(memory).copy(), requires_grad=True)
        optimizer = pytorch_optimizer(self.name, [w], self.options)
        for step in range(self.steps):
            optimizer.zero_grad()
            x, y = torch.tensor(self.inputs[..., step]), torch.tensor(self.goals[..., step])
            torch.nn.functional.mse_loss(w * x, y).backward()
            optimizer.step()
        self.section(memory)[...] = w.detach().numpy()
        return memory, optimizer.state[w]

    def check(self):
        expected, expected_state = self.in_pytorch()
        got, get_state = self.in_mirror()
        assert_close(got, expected)
        np.testing.assert_array_equal(self.in_fortran(), got)
        for name, value in expected_state.items():
            assert_close(get_state(name), value.long() if name == "step" else value)


def pytorch_optimizer(name, parameters, options):
    optimizer = getattr(torch.optim, name)(parameters)
    group = optimizer.param_groups[0]
    for option, value in options.items():
        if option.startswith("beta_"):
            group["betas"] = (
                (value, group["betas"][1]) if option == "beta_1" else (group["betas"][0], value)
            )
        elif option != "fused":
            group["lr" if option == "learning_rate" else option] = value
    return optimizer


@pytest.mark.parametrize("fused", [{}, {"fused": False}], ids=["fused", "tensors"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("name", "options"), CONFIGURATIONS, ids=str)
def test_every_option(name, options, dtype, fused):
    Problem(name, options | fused, dtype, (5, 7)).check()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("size", [1, 3, 4, 7, 8, 9, 15, 16, 17, 31, 33, 257])
def test_sizes_around_the_vector_width(size, dtype):
    Problem("AdamW", ADAM_OPTIONS[-1], dtype, (size, 1)).check()


section_step = st.sampled_from([1, 2, 3, -1, -2])


@settings(max_examples=60)
@given(
    st.sampled_from(CONFIGURATIONS),
    st.sampled_from([np.float32, np.float64]),
    st.tuples(st.sampled_from([1, 2, 5, 17, 300]), st.integers(1, 6)),
    st.tuples(section_step, section_step),
    st.booleans(),
)
def test_any_section(configuration, dtype, shape, section_steps, permuted):
    Problem(*configuration, dtype, shape, section_steps, permuted).check()


@pytest.mark.parametrize("section_steps", [(1, 1), (2, -1)])
def test_two_threads(section_steps, two_threads):
    Problem("Adam", ADAM_OPTIONS[-1], np.float64, (301, 257), section_steps, steps=10).check()


@pytest.mark.parametrize("capability", ["default", "avx2"])
def test_narrower_instruction_sets(capability):
    selected = "test_sizes_around or (test_every_option and fused)"
    environment = os.environ | {"ATEN_CPU_CAPABILITY": capability}
    command = sys.executable, "-m", "pytest", "-q", __file__, "-k", selected
    assert " passed" in run(*command, cwd=ROOT, env=environment).stdout
