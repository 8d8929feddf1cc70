import gc
import weakref

import numpy as np
import pytest
import torch
from support import assert_close

import ftorch_optim as fo


def step_both(tensors, gradients_at, name="Adam", steps=5, **options):
    """Steps `tensors` with the library and copies of them with PyTorch, and compares."""
    copies = [t.detach().clone().requires_grad_(t.requires_grad) for t in tensors]
    ours = getattr(fo, name)([fo.from_torch(t) for t in tensors], **options)
    theirs = getattr(torch.optim, name)(copies, **options)
    for step in range(steps):
        for tensor, copy, gradient in zip(tensors, copies, gradients_at(step), strict=True):
            tensor.grad = copy.grad = gradient
        ours.step()
        theirs.step()
    for tensor, copy in zip(tensors, copies, strict=True):
        assert_close(tensor, copy)


def test_gradient_strides_may_differ_from_the_parameters():
    tensors = [torch.randn(9, 4).T.requires_grad_(), torch.randn(3, 5, 2).requires_grad_()]
    step_both(tensors, lambda _: [torch.randn(4, 18)[:, ::2], torch.randn(1, 5, 1).expand(3, 5, 2)])


def test_mixed_kinds_and_sizes_are_split_between_threads(two_threads):
    sizes = [50_001, 0, 7, 30_000, 1, 40_003]
    kinds = [torch.float32, torch.float64] * 3
    tensors = [
        torch.randn(n, dtype=k, requires_grad=True) for n, k in zip(sizes, kinds, strict=True)
    ]
    step_both(tensors, lambda _: [torch.randn_like(t) for t in tensors], amsgrad=True)


@pytest.mark.parametrize(("name", "options"), [("AdamW", {}), ("SGD", {"momentum": 0.5})])
def test_parameters_without_a_gradient_wait(name, options):
    tensors = [
        torch.randn(3, requires_grad=True),
        torch.randn(3, requires_grad=True),
        torch.ones(3),
    ]
    step_both(
        tensors,
        lambda step: [torch.randn(3), torch.randn(3) if step % 2 else None, None],
        name,
        **options,
    )


@pytest.mark.parametrize("eps", [1e-8, 0.0])
def test_tiny_and_huge_gradients(eps):
    gradient = torch.tensor([1e-19, 1.0, 1e15, 1e-10, -1e-3])
    step_both([torch.ones(5, requires_grad=True)], lambda _: [gradient], eps=eps, amsgrad=True)
    assert np.float32(1e-30) * np.float32(1e-10) > 0, "subnormals work again after a step"


def test_sparse_gradients():
    sparse = torch.tensor([[0.0, 0.0], [1.0, 2.0]]).to_sparse()
    step_both([torch.ones(2, 2, requires_grad=True)], lambda _: [sparse], "SGD")


def test_half_precision_is_stepped_in_single():
    half = torch.ones(4, dtype=torch.float16, requires_grad=True)
    single = torch.ones(4, requires_grad=True)
    half.grad = torch.full_like(half, 1e-4)
    single.grad = half.grad.float()
    fo.Adam(fo.from_torch(half), learning_rate=0.1).step()
    torch.optim.Adam([single], lr=0.1).step()
    assert_close(half, single.half())


def test_backward_refuses_weights_that_were_stepped_since():
    w = fo.ones(2, requires_grad=True)
    optimizer = fo.SGD([w])
    loss = (w * w).sum()
    loss.backward(retain_graph=True)
    optimizer.step()
    with pytest.raises(fo.FTorchError, match="modified by an inplace operation"):
        loss.backward()


def test_an_optimizer_keeps_its_arrays_alive():
    array = np.ones(3)
    alive = weakref.ref(array)
    w = fo.from_array(array, requires_grad=True)
    optimizer = fo.SGD([w], learning_rate=0.5)
    w.sum().backward()
    del array, w
    gc.collect()
    optimizer.step()
    assert_close(alive(), np.full(3, 0.5))
    optimizer.delete()
    assert alive() is None


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("SGD", {"learning_rate": -0.1}, "learning_rate must be finite and at least 0, not -0.1"),
        ("SGD", {"momentum": np.nan}, "momentum must be"),
        ("SGD", {"dampening": np.inf}, "dampening must be"),
        ("SGD", {"nesterov": True}, "nesterov needs a momentum"),
        ("SGD", {"nesterov": True, "momentum": 0.9, "dampening": 0.1}, "dampening is 0.1"),
        ("Adam", {"beta_1": 1.0}, "beta_1 must be at least 0 and below 1"),
        ("Adam", {"eps": -1.0}, "eps must be"),
        ("AdamW", {"weight_decay": -1.0}, "weight_decay must be"),
    ],
)
def test_options_out_of_range(name, options, message):
    with pytest.raises(fo.ArgumentError, match=message):
        getattr(fo, name)([fo.ones(1, requires_grad=True)], **options)


def test_bad_parameters():
    array = np.ones((4, 3))

    def trainable(section):
        return fo.from_array(section, requires_grad=True)

    w = trainable(array)
    repeating = np.lib.stride_tricks.as_strided(array, (3, 3), (8, 8))
    for parameters, message in [
        ([], "no parameters"),
        ([fo.ones(1)], "no parameter has requires_grad"),
        ([w, fo.ones(1), w], "1st and 3rd parameters are the same tensor"),
        ([trainable(array[1]), trainable(array[:, 2])], "share memory"),
        ([w * w], "not a leaf"),
        ([trainable(np.broadcast_to(array, (4, 3)))], "read-only"),
        ([trainable(repeating)], "overlapping elements"),
    ]:
        with pytest.raises(fo.ArgumentError, match=message):
            fo.SGD(parameters)
    interleaved = [trainable(array[:, column]) for column in range(3)]
    assert isinstance(fo.SGD(interleaved), fo.Optimizer)


def test_state_errors_say_what_exists():
    w = fo.ones(1, requires_grad=True)
    optimizer = fo.Adam([w])
    with pytest.raises(fo.ArgumentError, match=r"has step, exp_avg, exp_avg_sq$"):
        optimizer.get_state(w, "max_exp_avg_sq")
    with pytest.raises(fo.ArgumentError, match="not one of this optimizer's parameters"):
        optimizer.get_state(fo.ones(1), "step")


def test_a_failed_step_changes_nothing():
    first, second = torch.ones(2, requires_grad=True), torch.ones(2, requires_grad=True)
    optimizer = fo.Adam([fo.from_torch(first), fo.from_torch(second)])
    first.grad, second.grad = torch.ones(2), torch.ones(2)
    optimizer.step()
    before = first.detach().clone()
    second.data = torch.ones(5)
    second.grad = torch.ones(5)
    with pytest.raises(
        fo.ArgumentError, match=r"now float32 \[5\], but its state is float32 \[2\]"
    ):
        optimizer.step()
    assert torch.equal(first, before)


@pytest.mark.parametrize("name", ["SGD", "Adam", "RMSprop"])
def test_an_infinite_parameter_stays_so_without_weight_decay(name):
    ours, theirs = (torch.tensor([-torch.inf, 1], requires_grad=True) for _ in range(2))
    ours.grad, theirs.grad = torch.ones(2), torch.ones(2)
    getattr(fo, name)([fo.from_torch(ours)], 0.1).step()
    getattr(torch.optim, name)([theirs], 0.1).step()
    torch.testing.assert_close(ours, theirs)
