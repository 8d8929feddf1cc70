"""Seeded sequences of calls, held to a model of pages/tensors.md that is written in PyTorch.

FTORCH_SEQUENCES asks for more of them.
"""

import math
import os
import random
from dataclasses import dataclass, field

import numpy as np
import pytest
import torch

import ftorch_optim as fo
from ftorch_optim._abi import ffi

SEQUENCES, CALLS = int(os.environ.get("FTORCH_SEQUENCES", "400")), 25
SHAPES = [(), (0,), (1,), (3,), (3, 1), (2, 3), (3, 2)]
FORMULAS = [lambda a, b: a + b, lambda a, b: a * b, lambda a, b: a.sum() - b, lambda a, b: a]


class RefusedError(Exception):
    """The model says that the call must fail."""


def require(condition):
    if not condition:
        raise RefusedError


@dataclass
class Expected:
    value: torch.Tensor | None = None
    array: np.ndarray | None = None
    is_constructed: bool = False
    holders: int = 0


@dataclass
class Variable:
    tensor: fo.Tensor = field(default_factory=fo.Tensor)
    expected: Expected = field(default_factory=Expected)
    is_stale: bool = False

    def read(self):
        require(self.expected.value is not None)
        return self.expected.value.clone()  # backward uses the values that forward saw


class Machine:
    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.variables = [Variable() for _ in range(4)]
        self.optimizer, self.reference, self.held = None, None, []
        self.has_changed_a_parameter = False
        self.shapes = self.random.sample(SHAPES, 2)
        for variable in self.variables[:3]:
            self.construct(variable)

    def draw(self, shape):
        values = self.numbers.normal(size=shape)
        return np.where(self.numbers.random(shape) < 0.01, np.nan, values)

    def construct(self, variable):
        values = self.draw(self.random.choice(self.shapes))
        trainable, array = self.random.random() < 0.6, None
        if self.random.random() < 0.6:
            array = np.zeros([2 * size for size in values.shape], order=self.random.choice("CF"))
            array = array[
                (*(slice(None, None, self.random.choice([2, -2])) for _ in values.shape), ...)
            ]
            array = array.copy("K") if self.random.random() < 0.5 else array
            array[...] = values
            tensor = fo.from_array(array, requires_grad=trainable)
        else:
            tensor = fo.from_torch(torch.tensor(values, requires_grad=trainable))
        self.forget_wrong_handle(variable)
        variable.tensor = tensor
        variable.expected = Expected(torch.tensor(values, requires_grad=trainable), array, True)

    def forget_wrong_handle(self, variable):
        if variable.is_stale:
            variable.tensor._slot[0], variable.is_stale = ffi.NULL, False

    def delete(self, variable):
        self.forget_wrong_handle(variable)
        leftovers = [ffi.NULL, variable.tensor._slot[0]]
        if self.optimizer:
            leftovers.append(ffi.cast("ftorch_tensor", self.optimizer._slot[0]))
        variable.tensor.delete()
        variable.tensor._slot[0] = self.random.choice(leftovers)
        variable.expected, variable.is_stale = Expected(), bool(variable.tensor._slot[0])

    def refill(self, variable):
        array, value = variable.expected.array, variable.expected.value
        if array is not None and value.is_leaf:
            array[...] = self.draw(array.shape)
            value.data = torch.tensor(array.copy())

    def store(self, target):
        left, right = self.random.choices(self.variables, k=2)
        formula, expected = self.random.choice(FORMULAS), target.expected
        is_copy = formula is FORMULAS[-1]
        yield lambda: target.tensor.assign(formula(left.tensor, right.tensor))
        try:
            result = formula(left.read(), None if is_copy else right.read())
        except RuntimeError:
            raise RefusedError from None
        require(not target.is_stale)
        if is_copy and left is target:
            return
        if is_copy and expected.holders and left.expected.value.is_leaf:
            result = result.detach()
        if expected.is_constructed or expected.holders:
            require(result.squeeze().shape == expected.value.squeeze().shape)
            result = result.reshape(expected.value.shape)
        if expected.holders:
            require(not result.requires_grad)
            expected.value.data, self.has_changed_a_parameter = result, True
        else:
            expected.value = result

    def backward(self, variable):
        def call():
            try:
                variable.tensor.sum().backward(retain_graph=True)
            except fo.FTorchError as error:
                # As in PyTorch, a parameter must not change between forward and backward.
                if not (self.has_changed_a_parameter and "inplace" in str(error)):
                    raise
                refusals.append(str(error))

        refusals = []
        yield call
        require(variable.read().requires_grad)
        if not refusals:
            variable.read().sum().backward(retain_graph=True)

    def make_optimizer(self, _):
        chosen, made = self.random.choices(self.variables, k=2), []
        yield lambda: made.append(fo.SGD([one.tensor for one in chosen], 0.1, 0.5))
        values = [one.expected.value for one in chosen]
        require(
            chosen[0] is not chosen[1] and all(one is not None and one.is_leaf for one in values)
        )
        require(any(one.requires_grad for one in values))
        self.delete_optimizer(None)
        self.optimizer, self.reference = made.pop(), torch.optim.SGD(values, 0.1, 0.5)
        self.held = [one.expected for one in chosen]
        for expected in self.held:
            expected.holders += 1

    def delete_optimizer(self, _):
        for expected in self.held:
            expected.holders -= 1
        if self.optimizer:
            self.optimizer.delete()
        self.reference, self.held = None, []

    def step(self, _):
        if self.optimizer is None:
            return
        name = self.random.choice(["step", "step", "zero_grad"])
        yield getattr(self.optimizer, name)
        require(self.reference)
        gradients = [one.value.grad for one in self.held if one.value.grad is not None]
        require(name != "step" or all(one.isfinite().all() for one in gradients))
        getattr(self.reference, name)()
        self.has_changed_a_parameter = True

    def act(self):
        """An action yields its call, and then works out what that should have done."""
        actions = [self.construct, self.delete, self.refill, self.delete_optimizer]
        actions += [self.make_optimizer] * 2 + [self.store, self.backward, self.step] * 4
        action = self.random.choice(actions)(self.random.choice(self.variables))
        call = next(action, None) if action else None
        if call is None:
            return None
        failure, was_refused = None, False
        try:
            call()
        except fo.FTorchError as error:
            failure = str(error)
        try:
            next(action, None)
        except RefusedError:
            was_refused = True
        assert was_refused == (failure is not None), (action, failure)
        return was_refused

    def check(self):
        for expected in self.held + [one.expected for one in self.variables]:
            if expected.array is not None:
                assert is_close(expected.array, expected.value)
        for variable in self.variables:
            tensor, value = variable.tensor, variable.expected.value
            if value is None:
                continue
            assert is_close(tensor.numpy(), value)
            assert tensor.requires_grad == value.requires_grad
            if value.is_leaf and value.grad is not None:
                assert is_close(tensor.grad.numpy(), value.grad)


def is_close(array, value):
    pairs = zip(array.ravel().tolist(), value.detach().numpy().ravel().tolist(), strict=False)
    return array.shape == value.shape and all(
        math.isclose(got, wanted, abs_tol=1e-12) or (math.isnan(got) and math.isnan(wanted))
        for got, wanted in pairs
    )


@pytest.mark.filterwarnings("ignore:.*gradient layout contract")  # of the model, on empty tensors
def test_random_sequences_follow_the_rules():
    outcomes = set()
    for seed in range(SEQUENCES):
        machine = Machine(seed)
        for call in range(CALLS):
            try:
                outcomes.add(machine.act())
                machine.check()
            except AssertionError as error:
                raise AssertionError(f"seed {seed}, call {call}") from error
        del machine
        assert fo.live_handles() == 0
    assert {True, False} <= outcomes
