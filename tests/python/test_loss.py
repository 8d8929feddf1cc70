import numpy as np
import pytest
import torch
from support import assert_close
from torch.nn import functional

import ftorch_optim as fo
from ftorch_optim import loss as losses

PYTORCH_NAMES = {
    "bce_with_logits_loss": "binary_cross_entropy_with_logits",
    "cross_entropy_loss": "cross_entropy",
    "kl_div_loss": "kl_div",
}


def reals(*shape):
    return torch.rand(shape, dtype=torch.float64)


# A loss, the input's shape, and a function that makes the target and the options.
CASES = [
    ("mse_loss", (4, 3), lambda: (reals(4, 3), {})),
    ("mse_loss", (4, 3), lambda: (torch.randn(4, 3), {})),
    ("l1_loss", (4,), lambda: (reals(4), {})),
    ("smooth_l1_loss", (4, 3), lambda: (reals(4, 3), {})),
    ("smooth_l1_loss", (4, 3), lambda: (reals(4, 3), {"beta": 0.0})),
    ("huber_loss", (4, 3, 2), lambda: (reals(4, 3, 2), {})),
    ("bce_with_logits_loss", (4, 3), lambda: (reals(4, 3).round(), {})),
    ("bce_with_logits_loss", (4, 3), lambda: (reals(4, 3), {"pos_weight": reals(3)})),
    ("kl_div_loss", (4, 3), lambda: (torch.eye(4, 3, dtype=torch.float64), {})),
    ("gaussian_nll_loss", (4, 3), lambda: (reals(4, 3), {"var": reals(4, 3)})),
    ("gaussian_nll_loss", (4, 3), lambda: (reals(4, 3), {"var": reals(4), "eps": 0.5})),
    ("nll_loss", (4, 3, 2), lambda: (torch.randint(3, (4, 2)), {})),
    ("cross_entropy_loss", (4, 3), lambda: (reals(4, 3).softmax(1), {})),
    ("cross_entropy_loss", (4, 3), lambda: (torch.tensor([2, 0, -100, 1], dtype=torch.int32), {})),
    ("cross_entropy_loss", (4, 3, 5), lambda: (torch.randint(3, (4, 5)), {})),
]


class Case:
    def __init__(self, name, shape, make):
        self.name = name
        self.x = torch.randn(shape, dtype=torch.float64, requires_grad=True)
        self.target, self.options = make()
        self.leaves = [self.x]
        if "var" in self.options:
            self.leaves.append(self.options["var"].requires_grad_())

    def theirs(self, reduction):
        target = self.target.double() if self.target.is_floating_point() else self.target.long()
        loss = getattr(functional, PYTORCH_NAMES.get(self.name, self.name))
        return loss(self.x, target, reduction=reduction, **self.options)

    def assert_gives(self, expected, **more):
        options = {
            key.replace("var", "variance"): fo.from_torch(value)
            if torch.is_tensor(value)
            else value
            for key, value in self.options.items()
        }
        loss = getattr(losses, self.name)
        got = loss(fo.from_torch(self.x), fo.from_torch(self.target), **options, **more)
        got.sum().backward()
        assert_close(got, expected)
        for leaf, slope in zip(
            self.leaves, torch.autograd.grad(expected.sum(), self.leaves), strict=True
        ):
            assert_close(leaf.grad, slope)


@pytest.mark.filterwarnings("ignore:reduction. 'mean' divides")
@pytest.mark.parametrize("reduction", [None, "none", "mean", "sum"])
@pytest.mark.parametrize(
    "row", [*CASES, ("cross_entropy_loss", (3,), lambda: (torch.tensor(1), {}))]
)
def test_losses_match_pytorch(row, reduction):
    case = Case(*row)
    case.assert_gives(case.theirs(reduction or "mean"), reduction=reduction)


@pytest.mark.parametrize("reduction", ["none", "mean", "sum", "batchmean"])
@pytest.mark.parametrize("row", CASES)
def test_weights_are_per_sample(row, reduction):
    case, weights = Case(*row), reals(4)
    terms = case.theirs("none")
    spread = weights.view(-1, *[1] * (terms.dim() - 1)).expand_as(terms)
    counted = spread if case.target.is_floating_point() else spread * (case.target != -100)
    divisor = {"mean": counted.sum(), "batchmean": weights.sum()}.get(reduction, 1)
    expected = terms * spread if reduction == "none" else (terms * spread).sum() / divisor
    case.assert_gives(expected, reduction=reduction, weights=weights.numpy())


def test_weights_for_samples_in_the_last_dimension():
    x, y = fo.from_array(np.array([[1.0, 2.0, 3.0]] * 2)), fo.zeros((2, 3))
    assert losses.l1_loss(x, y, weights=[[1, 0, 3]]).item() == (1 + 9) / 4


def test_a_batch_with_no_weight_has_no_loss():
    x = fo.ones((2, 3), requires_grad=True)
    loss = fo.mse_loss(x, fo.zeros((2, 3)), weights=np.zeros(2))
    loss.backward()
    assert (loss.item(), x.grad.numpy().any()) == (0, False)


@pytest.mark.parametrize(
    ("name", "target", "options", "message"),
    [
        ("mse", np.ones(3), {}, r"input has shape \[2, 3\], but the target has shape \[3\]"),
        ("cross_entropy", np.ones((2, 1)), {}, r"target has shape \[2, 1\]"),
        ("cross_entropy", np.array([1, 3]), {}, "index 3, but the classes are numbered 0 to 2"),
        ("cross_entropy", np.array([-1, 0]), {}, "index -1"),
        ("cross_entropy", np.array([0, 0, 0]), {}, r"indices must have shape \[2\]"),
        ("nll", np.ones(2), {}, "must hold class indices"),
        ("l1", np.ones((2, 3)), {"weights": np.ones(3)}, r"weights, \[3\], does not match"),
        ("l1", np.ones((2, 3)), {"weights": [1, -1]}, "weights must be 0 or more, not -1"),
        ("l1", np.ones((2, 3)), {"weights": [1, np.nan]}, "weights must be 0 or more, not -?nan"),
        ("l1", np.ones((2, 3)), {"reduction": "average"}, "reduction must be one of"),
        ("huber", np.ones((2, 3)), {"delta": 0}, "delta must be above 0"),
        ("smooth_l1", np.ones((2, 3)), {"beta": -1}, "beta must be 0 or more"),
        ("bce_with_logits", np.ones((2, 3)), {"pos_weight": [1, 2]}, "pos_weight has shape"),
        ("gaussian_nll", np.ones((2, 3)), {"variance": -1.0}, "variance must be 0 or more"),
    ],
)
def test_mistakes(name, target, options, message):
    with pytest.raises(fo.ArgumentError, match=message):
        getattr(losses, f"{name}_loss")(fo.ones((2, 3)), fo.from_array(target), **options)
