import ctypes
import itertools
import sys
from collections import Counter

import numpy as np
import pytest
import scipy.optimize
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support import BUILD, ROOT, assert_close, run
from training import driver, namelist

import ftorch_optim as fo


def rosenbrock(x):
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


def beale(x):
    return sum((c - x[0] * (1 - x[1] ** k)) ** 2 for k, c in enumerate((1.5, 2.25, 2.625), 1))


def wood(x):
    pairs = rosenbrock(x[:2]) + 90 * (x[3] - x[2] ** 2) ** 2 + (1 - x[2]) ** 2
    return pairs + 10 * (x[1] + x[3] - 2) ** 2 + 0.1 * (x[1] - x[3]) ** 2


def powell_singular(x):
    a, b, c, d = x.view(-1, 4).T
    return ((a + 10 * b) ** 2 + 5 * (c - d) ** 2 + (b - 2 * c) ** 4 + 10 * (a - d) ** 4).sum()


def helical_valley(x):
    turn = torch.atan(x[1] / x[0]) / (2 * np.pi) + 0.5 * (x[0] < 0)
    return 100 * ((x[2] - 10 * turn) ** 2 + (x[:2].norm() - 1) ** 2) + x[2] ** 2


def box_3d(x):
    t = torch.arange(1, 11, dtype=x.dtype) / 10
    model = (-t * x[0]).exp() - (-t * x[1]).exp() - x[2] * ((-t).exp() - (-10 * t).exp())
    return model.square().sum()


def variably_dimensioned(x):
    weighted = (torch.arange(1, len(x) + 1) * (x - 1)).sum()
    return (x - 1).square().sum() + weighted**2 + weighted**4


def broyden_tridiagonal(x):
    padded = torch.nn.functional.pad(x, (1, 1))
    return ((3 - 2 * x) * x - padded[:-2] - 2 * padded[2:] + 1).square().sum()


def brown_dennis(x):
    t = torch.arange(1, 21, dtype=x.dtype) / 5
    return (
        ((x[0] + t * x[1] - t.exp()) ** 2 + (x[2] + x[3] * t.sin() - t.cos()) ** 2).square().sum()
    )


def membrane(x):
    padded = torch.nn.functional.pad(x.view(15, 15), (1, 1, 1, 1))
    return (
        padded.diff(dim=0).square().sum() + padded.diff(dim=1).square().sum()
    ) / 2 - x.sum() / 50


# Mostly from More, Garbow and Hillstrom (1981): the start, and bounds that exclude the optimum.
PROBLEMS = {
    "rosenbrock": (rosenbrock, [-1.2, 1], (-2, 0.8)),
    "rosenbrock_25": (rosenbrock, [3] * 25, ([1.5, -100] * 12 + [1], 100)),
    "beale": (beale, [1, 1], (0, 2.5)),
    "wood": (wood, [-3, -1, -3, -1], (-5, [0, 10, 10, 10])),
    "powell_singular": (powell_singular, [3, -1, 0, 1] * 3, ([0.1, -20, -1, -1] * 3, 50)),
    "helical_valley": (helical_valley, [-1, 0, 0], ([-100, -1, -1], [0.8, 1, 1])),
    "box_3d": (box_3d, [0, 10, 20], ([0, 5, 0], [2, 9.5, 20])),
    "variably_dimensioned": (variably_dimensioned, 1 - np.arange(1, 11) / 10, (0, [9, 0.5] * 5)),
    "broyden_tridiagonal": (broyden_tridiagonal, [-1] * 30, (-0.65, 0)),
    "brown_dennis": (brown_dennis, [25, 5, -5, -1], ([-10, 0, -100, -20], [100, 15, 0, 0.2])),
    "membrane": (membrane, [0] * 225, (0, 0.2)),
}


class Problem:
    def __init__(self, name, is_bounded=False, scale=1):
        self.function, start, bounds = PROBLEMS[name]
        self.start, self.scale, self.trials = np.array(start, float), scale, []
        self.lower, self.upper = (
            np.full(len(start), side, float)
            for side in (bounds if is_bounded else (-np.inf, np.inf))
        )

    def evaluate(self, x):
        self.trials.append(x.copy())
        point = torch.tensor(x, requires_grad=True)
        loss = self.scale * self.function(point)
        return loss.item(), torch.autograd.grad(loss, point)[0].numpy()

    def begin(self, dtype=float, **options):
        self.x = self.start.astype(dtype)
        self.p = fo.from_array(self.x, requires_grad=True)
        self.optimizer = fo.LBFGS([self.p], **options)
        self.optimizer.set_bounds(self.p, self.lower, self.upper)
        return self

    def closure(self):
        loss, gradient = self.evaluate(self.x)
        self.p.set_gradient(gradient)
        return loss

    def solve(self, dtype=float, **options):
        self.begin(dtype, **options).optimizer.minimize(self.closure)
        return self.optimizer

    def in_scipy(self):
        bounds = scipy.optimize.Bounds(self.lower, self.upper)
        return scipy.optimize.minimize(
            self.evaluate, self.start, jac=True, method="L-BFGS-B", bounds=bounds
        )

    def in_fortran(self):
        x, pointer = self.start.copy(), ctypes.POINTER(ctypes.c_double)

        @ctypes.CFUNCTYPE(ctypes.c_double, pointer, pointer)
        def evaluate(_, gradient):
            loss, np.ctypeslib.as_array(gradient, x.shape)[:] = self.evaluate(x)
            return loss

        arrays = x.ctypes, self.lower.ctypes, self.upper.ctypes
        return x, driver().minimize(namelist("LBFGS", {}), evaluate, *arrays, len(x))


def test_reaches_scipys_optimum_with_both_at_their_defaults():
    ours, theirs = Counter(), Counter()
    for is_bounded, name in itertools.product((False, True), PROBLEMS):
        problem = Problem(name, is_bounded)
        optimizer, expected = problem.solve(), Problem(name, is_bounded).in_scipy()
        print(name, optimizer.evaluations, expected.nfev, optimizer.best_loss, expected.fun)
        assert optimizer.converged, name
        assert optimizer.best_loss <= expected.fun + 1e-9 * max(1, abs(expected.fun)), name
        assert optimizer.evaluations == len(problem.trials)
        assert np.all((problem.lower <= problem.trials) & (problem.trials <= problem.upper))
        assert optimizer.best_loss == problem.evaluate(problem.x)[0]
        x, evaluations = problem.in_fortran()
        assert (list(x), evaluations) == (list(problem.x), optimizer.evaluations)
        ours[is_bounded] += evaluations
        theirs[is_bounded] += expected.nfev
    print("Evaluations without and with bounds:", *ours.values(), "; in SciPy:", *theirs.values())
    assert ours.total() <= 1.3 * theirs.total()


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.integers(1, 20))
def test_random_bounded_least_squares(seed, size):
    random = np.random.default_rng(seed)
    matrix = random.normal(size=(size + 3, size)) * 10 ** random.uniform(-1, 1, size)
    goal, lower = random.normal(size=size + 3), random.uniform(-1, 0.2, size)
    upper = lower + random.choice([1e-3, 0.5, np.inf], size)
    x = random.normal(size=size)
    p = fo.from_array(x, requires_grad=True)
    optimizer = fo.LBFGS([p])
    optimizer.set_bounds(p, lower, upper)
    while not optimizer.finished:
        assert np.all((lower <= x) & (x <= upper))
        p.set_gradient(matrix.T @ (matrix @ x - goal))
        optimizer.step(np.sum((matrix @ x - goal) ** 2) / 2)
    exact = scipy.optimize.lsq_linear(matrix, goal, (lower, upper), "bvls", tol=1e-14)
    assert optimizer.converged
    assert optimizer.best_loss == pytest.approx(exact.cost, rel=1e-6)


@pytest.mark.parametrize(("scale", "maximize"), [(1e-20, False), (1e20, False), (-1, True)])
def test_the_scale_of_the_loss_does_not_matter(scale, maximize):
    problem = Problem("rosenbrock", scale=scale)
    assert problem.solve(maximize=maximize).converged
    assert_close(problem.x, np.ones(2), 1e-5)


@pytest.mark.parametrize("name", ["rosenbrock", "brown_dennis", "membrane"])
def test_real32_converges_inside_its_bounds(name):
    problem = Problem(name, is_bounded=True)
    assert problem.solve(np.float32).converged
    assert np.all((problem.lower <= problem.trials) & (problem.trials <= problem.upper))
    assert problem.optimizer.best_loss == pytest.approx(problem.in_scipy().fun, rel=1e-4)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, "gradient"])
def test_recovers_from_trials_that_fail(bad):
    problem, failures = Problem("rosenbrock").begin(), []

    def closure():
        if problem.x[1] < 1.1 and (len(problem.trials) != 20 or len(failures) % 2):
            return problem.closure()
        failures.append(problem.x.copy())
        if bad == "gradient":
            problem.p.set_gradient(np.full(2, np.nan))
        return 0.0 if bad == "gradient" else bad

    problem.optimizer.minimize(closure)
    assert failures
    assert problem.optimizer.converged
    assert_close(problem.x, np.ones(2), 1e-5)


@pytest.mark.parametrize("limit", ["max_iter", "max_eval"])
def test_a_limit_leaves_the_best_point_and_a_restart_goes_on(limit):
    problem = Problem("rosenbrock")
    optimizer = problem.solve(**{limit: 11})
    assert optimizer.finish_reason == f"stopped: {limit} was reached"
    assert not optimizer.converged
    assert (optimizer.iterations if limit == "max_iter" else optimizer.evaluations) == 11
    assert list(problem.x) == list(min(problem.trials, key=lambda x: rosenbrock(x)))
    with pytest.raises(fo.ArgumentError, match="has finished"):
        optimizer.step(problem.closure())
    optimizer.set_option(limit, 1000)
    optimizer.restart()
    optimizer.minimize(problem.closure)
    assert_close(problem.x, np.ones(2), 1e-5)


def test_a_wrong_gradient_is_not_called_convergence():
    problem = Problem("rosenbrock").begin()
    problem.optimizer.minimize(lambda: -problem.closure())
    assert "the gradient wrong" in problem.optimizer.finish_reason
    assert not problem.optimizer.converged


def test_several_parameters_with_one_frozen_and_one_unused():
    a, b, frozen, unused = (fo.ones((2, 2), np.float64, requires_grad=n != 2) for n in range(4))

    def closure():
        loss = ((a - frozen - frozen) ** 2).sum() + ((a * b - frozen) ** 2).sum()
        loss.backward()
        return loss

    fo.LBFGS([a, frozen, b, unused]).minimize(closure)
    for tensor, value in ((a, 2.0), (b, 0.5), (frozen, 1.0), (unused, 1.0)):
        assert_close(tensor, np.full((2, 2), value), 1e-6)


def test_misuse():
    problem = Problem("rosenbrock", is_bounded=True).begin()
    optimizer = problem.optimizer

    def refused(message, action, *arguments):
        before = fo.checkpoint.to_bytes(optim=optimizer)
        with pytest.raises(fo.ArgumentError, match=message):
            action(*arguments)
        assert fo.checkpoint.to_bytes(optim=optimizer) == before

    refused("needs the loss", optimizer.step)
    refused("no parameter has a gradient", optimizer.step, 1.0)
    refused("cannot begin where the loss is nan", optimizer.step, np.nan)
    refused("only one group", optimizer.add_param_group, fo.ones(1, requires_grad=True))
    problem.x[0] = 5
    refused("outside its bounds", optimizer.step, problem.closure())
    problem.x[0] = 0
    optimizer.step(problem.closure())
    refused("no parameter has a gradient", optimizer.step, 1.0)
    problem.x[0] -= 0.1
    refused("not as the last step left them", optimizer.step, problem.closure())


def resume_from_each(folder):
    for path in folder.glob("*.safetensors"):
        problem = Problem("wood", is_bounded=True).begin()
        fo.checkpoint.load(path, optim=problem.optimizer)
        problem.optimizer.minimize(problem.closure)
        np.save(path.with_suffix(".npy"), problem.trials)


def test_a_new_process_resumes_from_any_evaluation(tmp_path):
    problem = Problem("wood", is_bounded=True).begin()
    optimizer = problem.optimizer
    while not optimizer.finished:
        fo.checkpoint.save(tmp_path / f"{optimizer.evaluations}.safetensors", optim=optimizer)
        optimizer.step(problem.closure())
    assert optimizer.evaluations > optimizer.iterations + 2, "some searches took several trials"
    script = f"from pathlib import *; import test_lbfgs; test_lbfgs.resume_from_each({tmp_path!r})"
    run(sys.executable, "-c", script, cwd=ROOT / "tests/python")
    for done in range(optimizer.evaluations):
        np.testing.assert_array_equal(np.load(tmp_path / f"{done}.npy"), problem.trials[done:])


def test_lorenz63_example():
    printed = run(BUILD / "examples/lorenz63_adjoint").stdout
    assert "converged" in printed
    assert_close(np.array(printed.split()[-3:], float), np.array([10, 28, 8 / 3]), 1e-6)
