"""Very large tensors, and running out of memory."""

import resource
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from support import assert_close

import ftorch_optim as fo
from ftorch_optim import math

pytestmark = pytest.mark.memory
PAST_INT32 = 2**31 + 5


@contextmanager
def room_for(megabytes):
    limits = resource.getrlimit(resource.RLIMIT_AS)
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + megabytes * 2**20, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)


@pytest.mark.parametrize("plans", [True, False])
def test_a_call_that_runs_out_of_memory_changes_nothing(plans, tmp_path):
    """Each tensor takes 40 MB, which the allocator always asks the system for."""
    x = np.ones((1, 10**4), np.float32)

    def make():
        fo.manual_seed(1)
        model = fo.perceptron([10**4, 1000])
        return model, fo.Adam(model)

    def train(model, optimizer, attempt):
        result = attempt(lambda: model(fo.from_array(x), requires_grad=True))
        attempt(lambda: result.sum().backward(retain_graph=True))
        attempt(optimizer.step)
        attempt(lambda: fo.checkpoint.save(tmp_path / "saved", optim=optimizer))
        attempt(lambda: fo.checkpoint.load(tmp_path / "saved", optim=optimizer))
        attempt(lambda: fo.fit(model, optimizer, x, x[:, :1000], epochs=1, progress="none"))
        return model.parameters()[0].numpy()

    def with_ever_more_room(call):
        for megabytes in range(20, 2000, 40):
            try:
                with room_for(megabytes):
                    return call()
            except fo.OutOfMemoryError:
                failures.append(megabytes)
        pytest.fail("never enough")

    failures = []
    fo.set_plans_enabled(plans)
    try:
        expected = train(*make(), lambda call: call())
        assert_close(train(*make(), with_ever_more_room), expected)
    finally:
        fo.set_plans_enabled(True)
    assert len(failures) > 5


@pytest.mark.slow
def test_more_elements_than_an_int32_counts(tmp_path):
    array = np.zeros(PAST_INT32, np.int8)
    array[-1] = 7
    forwards, backwards = fo.from_array(array), fo.from_array(array[::-1])
    assert (forwards.shape, math.maxval(forwards).item()) == ((PAST_INT32,), 7)
    forwards.assign(backwards + 1)
    assert (array[0], array[-1], forwards[PAST_INT32 - 2].item()) == (8, 1, 1)
    fo.checkpoint.save(tmp_path / "large", tree={"array": forwards})
    array[-1] = 0
    fo.checkpoint.load(tmp_path / "large", tree={"array": forwards})
    (tmp_path / "large").unlink()
    assert array[-1] == 1
