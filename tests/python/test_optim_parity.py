"""Training from Fortran, from the mirror and with torch.optim gives the same parameters."""

import os
import sys

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support import ROOT, assert_close, run
from training import OPTIMIZERS, SCHEDULES, Problem, every, first, in_our_spelling, make_optimizer

import ftorch_optim as fo

ELEMENTWISE = {name: rows for name, rows in OPTIMIZERS.items() if name not in ("Adafactor", "Muon")}
KINDS = [np.float32, np.float64]

# In another process, because importing PyTorch's test suite changes its global settings.
DUMP_OPTIM_DB = """
import sys, torch
from torch.testing._internal.common_optimizers import optim_db
torch.save({
    info.optim_cls.__name__: (
        [given.kwargs for given in info.optim_inputs_func(device="cpu")],
        [
            (bad.optimizer_error_input.params, bad.optimizer_error_input.kwargs, bad.error_regex)
            for bad in info.optim_error_inputs_func(device="cpu", dtype=torch.float32)
        ],
    )
    for info in optim_db
}, sys.argv[1])
"""
# Errors about forms of argument that only PyTorch has.
NOT_APPLICABLE = ("params argument", "with/without names", "as a Tensor", "betas must be either")
# Values that older releases of PyTorch take, and that programs and checkpoints may so hold.
NOT_APPLICABLE += ("dampening value: -0.5", "dampening value: 1.5", "alpha value: -0.5")


def check(*arguments, **options):
    problem = Problem(*arguments, **options)
    expected, expected_state = problem.in_pytorch()
    got, get_state = problem.in_mirror()
    assert_close(got, expected)
    np.testing.assert_array_equal(problem.in_fortran(), got)
    for name, value in expected_state.items():
        if name != "mu_product" or value > 1e-37:  # in real32, PyTorch's mu_product underflows
            assert_close(get_state(name).to_torch().to(value.dtype), value)


@pytest.fixture(scope="module")
def optim_db(tmp_path_factory):
    path = tmp_path_factory.mktemp("optim_db") / "optim_db.pt"
    run(sys.executable, "-c", DUMP_OPTIM_DB, path)
    with torch.sparse.check_sparse_tensor_invariants():
        return torch.load(path, weights_only=False)


def test_the_table_has_every_optimizer_and_schedule(optim_db):
    classes = {name: getattr(fo, name) for name in fo.__all__}

    def subclasses(base):
        return {name for name, it in classes.items() if base in getattr(it, "__mro__", ())[1:]}

    assert subclasses(fo.Optimizer) == {*OPTIMIZERS, "LBFGS"} == optim_db.keys() - {"SparseAdam"}
    assert subclasses(fo.Scheduler) == set(SCHEDULES)


@pytest.mark.parametrize("dtype", KINDS)
@pytest.mark.parametrize(("name", "options"), every(OPTIMIZERS), ids=str)
def test_every_option(name, options, dtype):
    check(name, options, dtype)


@pytest.mark.parametrize("dtype", KINDS)
@pytest.mark.parametrize(("name", "options"), every(ELEMENTWISE), ids=str)
def test_tensor_operations_match_the_fused_pass(name, options, dtype):
    fused, plain = (
        Problem(name, options | {"fused": flag}, dtype, steps=30).in_mirror()[0]
        for flag in (True, False)
    )
    assert_close(plain, fused)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_configurations_of_optim_db(name, optim_db):
    for options in optim_db[name][0]:
        # PyTorch would do part of the arithmetic in the real32 of a tensor's rate.
        plain = {key: x.item() if torch.is_tensor(x) else x for key, x in options.items()}
        for dtype in KINDS:
            check(name, plain, dtype, (7, 5), steps=20)


def test_lbfgs_configurations_of_optim_db(optim_db):
    matrix, goal = torch.randn(9, 4, dtype=torch.float64), torch.randn(9, dtype=torch.float64)
    for options in optim_db["LBFGS"][0]:
        x = torch.zeros(4, dtype=torch.float64, requires_grad=True)
        sign = -1 if options.get("maximize") else 1

        def closure(x=x, sign=sign):
            loss = sign * (matrix @ x - goal).square().sum()
            loss.backward()
            return loss

        make_optimizer(fo, [x], "LBFGS", options).minimize(closure)
        assert_close(x, torch.linalg.lstsq(matrix, goal).solution, 1e-5)


@pytest.mark.parametrize("name", [*OPTIMIZERS, "LBFGS"])
def test_error_inputs_of_optim_db(name, optim_db):
    def construct(parameters, options):
        are_groups = isinstance(next(iter(parameters)), dict)
        groups = parameters if are_groups else [{"params": parameters}]
        optimizer = getattr(fo, name)(groups[0]["params"], **in_our_spelling(options))
        for group in groups[1:]:
            optimizer.add_param_group(group["params"])

    applicable = [row for row in optim_db[name][1] if not any(x in row[2] for x in NOT_APPLICABLE)]
    assert len(applicable) >= 3
    for parameters, options, _ in applicable:
        parameters = parameters or [torch.ones(2, 2)]
        for parameter in filter(torch.is_tensor, parameters):
            parameter.requires_grad_()
        is_rate_a_vector = torch.is_tensor(options.get("lr"))
        with pytest.raises(RuntimeError if is_rate_a_vector else fo.ArgumentError):
            construct(parameters, options)


@pytest.mark.parametrize("optimizer", [("SGD", {"lr": 0.1, "momentum": 0.6}), ("NAdam", {})])
@pytest.mark.parametrize("schedule", every(SCHEDULES), ids=str)
def test_every_schedule(schedule, optimizer):
    check(*optimizer, np.float64, steps=40, schedule=schedule)


@pytest.mark.parametrize(("name", "options"), first(OPTIMIZERS), ids=str)
def test_every_optimizer_follows_a_schedule(name, options):
    check(name, options, np.float64, steps=20, schedule=first(SCHEDULES)[0])


@pytest.mark.parametrize("dtype", KINDS)
@pytest.mark.parametrize(("name", "options"), first(ELEMENTWISE), ids=str)
def test_sizes_around_the_vector_width(name, options, dtype):
    for size in (1, 3, 4, 7, 8, 9, 15, 16, 17, 31, 33, 257):
        check(name, options, dtype, (size, 1), steps=8)


section_step = st.sampled_from([1, 2, 3, -1, -2])


@settings(max_examples=80)
@given(
    st.sampled_from(every(OPTIMIZERS)),
    st.sampled_from(KINDS),
    st.tuples(st.sampled_from([1, 2, 5, 17, 300]), st.integers(1, 6)),
    st.tuples(section_step, section_step),
    st.booleans(),
)
def test_any_section(configuration, dtype, shape, section_steps, permuted):
    check(*configuration, dtype, shape, section_steps, permuted, steps=20)


@pytest.mark.parametrize("section_steps", [(1, 1), (2, -1)])
def test_two_threads(section_steps, two_threads):
    check("Adam", OPTIMIZERS["Adam"][0], np.float64, (301, 257), section_steps, steps=10)


@pytest.mark.parametrize("capability", ["default", "avx2"])
def test_narrower_instruction_sets(capability):
    environment = os.environ | {"ATEN_CPU_CAPABILITY": capability}
    command = sys.executable, "-m", "pytest", "-q", __file__, "-k", "test_sizes_around"
    assert " passed" in run(*command, cwd=ROOT, env=environment).stdout
