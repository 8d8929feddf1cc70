import numpy as np
import pytest

import ftorch_optim as fo


def test_a_recurrence_matches_finite_differences():
    def rollout(rate):
        state = np.array([1.0, 2.0])
        x, k = fo.from_array(state), fo.from_array(np.array([rate]), requires_grad=True)
        for _ in range(5):
            x.assign(x + k / x)
        x.sum().backward()
        return state.sum(), k.grad.item()

    slope = (rollout(0.3 + 1e-6)[0] - rollout(0.3 - 1e-6)[0]) / 2e-6
    assert rollout(0.3)[1] == pytest.approx(slope, rel=1e-8)


def test_writing_to_a_bound_result_makes_only_those_elements_constant():
    state = np.array([1.0, 2.0, 3.0])
    x, w = fo.from_array(state), fo.from_array(np.full(3, 2.0), requires_grad=True)
    x.assign(x * w)
    state[0] = 7
    total = x.sum()
    total.backward()
    assert (total.item(), w.grad.numpy().tolist()) == (7 + 4 + 6, [0, 2, 3])
    state[:2] = 1  # the last element still equals the old result, whose history is freed
    w.zero_grad()
    x.assign(x * w).sum().backward()
    assert w.grad.numpy().tolist() == [1, 1, 6]


def test_an_external_gradient_is_not_adopted():
    w, seed = fo.ones(3, requires_grad=True), fo.ones(3)
    for _ in range(3):
        w.backward(seed)
    assert (w.grad.sum().item(), seed.sum().item()) == (9, 3)


def test_a_failed_backward_leaves_gradients_alone():
    old, new = fo.ones(1, requires_grad=True), fo.ones(1, requires_grad=True)
    freed = old * old
    (freed + new).backward()
    with pytest.raises(fo.FTorchError, match="second time"):
        (freed + new * new).backward()
    assert (old.grad.item(), new.grad.item()) == (2, 1)


def test_gradient_mistakes():
    w = fo.ones(2, requires_grad=True)
    for mistake, message in [
        (w.get_gradient, "no call to backward has reached it"),
        (fo.ones(1).get_gradient, "requires_grad is not set"),
        ((w * w).get_gradient, "only a leaf"),
        (fo.ones(1).backward, "no autograd history"),
        (w.backward, "needs an external gradient"),
        (lambda: w.backward(fo.ones(3)), r"external gradient has shape \[3\]"),
    ]:
        with pytest.raises(fo.ArgumentError, match=message):
            mistake()
    w.zero_grad()
    assert w.grad.numpy().tolist() == [0, 0]
