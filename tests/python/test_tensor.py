import copy
import gc
import operator
import weakref

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from support import assert_close

import ftorch_optim as fo

KINDS = [np.uint8, np.int8, np.int16, np.int32, np.int64, np.float16, np.float32, np.float64]


@st.composite
def views(draw, shape=None, dtype=None):
    """An array with any order of dimensions and any steps, and the memory that it lies in."""
    shape = (
        draw(arrays.array_shapes(min_dims=0, max_dims=4, min_side=0)) if shape is None else shape
    )
    order = draw(st.permutations(range(len(shape))))
    steps = [draw(st.sampled_from([1, 1, 2, -1, -3])) for _ in shape]
    extents = [shape[dim] * abs(step) for dim, step in zip(order, steps, strict=True)]
    random = np.random.default_rng(draw(st.integers(0, 9)))
    memory = np.array(random.uniform(1, 9, extents), dtype or draw(st.sampled_from(KINDS)))
    view = memory[(*(slice(None, None, step) for step in steps), ...)]
    return view.transpose(np.argsort(order)), memory


@given(st.data())
def test_any_view_is_read_and_written(data):
    view, memory = data.draw(views())
    source, _ = data.draw(views(view.shape))
    tensor = fo.from_array(view)
    assert (tensor.shape, tensor.ndim, tensor.dtype) == (view.shape, view.ndim, view.dtype)
    np.testing.assert_array_equal(tensor.numpy(), view)
    tensor.assign(fo.from_array(source))
    np.testing.assert_array_equal(view, source.astype(view.dtype))
    tensor.zero()
    assert np.count_nonzero(memory) == memory.size - view.size


@given(
    st.data(),
    arrays.mutually_broadcastable_shapes(num_shapes=2, max_dims=3),
    st.sampled_from([operator.add, operator.sub, operator.mul, operator.truediv]),
    st.sampled_from([2, -1, 0.5]),
)
def test_operators_and_gradients_match_pytorch(data, shapes, apply, exponent):
    given = [data.draw(views(shape, np.float64))[0] for shape in shapes.input_shapes]
    ours = [fo.from_array(array, requires_grad=True) for array in given]
    theirs = [torch.tensor(array.copy(), requires_grad=True) for array in given]
    got, expected = (apply(-a, b**exponent) for a, b in (ours, theirs))
    assert_close(got, expected)
    for array in given:
        array[...] = np.nan  # backward uses the values that forward saw
    (got.sum() + got.mean()).backward()
    (expected.sum() + expected.mean()).backward()
    for our, their in zip(ours, theirs, strict=True):
        assert_close(our.grad, their.grad)


def test_large_transposed_copies_are_threaded(two_threads):
    source, target = np.random.default_rng(0).random((700, 301)), np.empty((700, 301), order="F")
    fo.from_array(source).numpy(out=target)
    np.testing.assert_array_equal(target, source)


def test_integer_division_keeps_every_digit():
    numerators = np.array([2**31 - 1, -7], np.int32)
    quotients = fo.from_array(np.zeros(2, np.int32))
    quotients.assign(fo.from_array(numerators) / fo.from_array(np.array([1, 2], np.int32)))
    np.testing.assert_array_equal(quotients, np.trunc(numerators / [1, 2]))


def test_constructors():
    tensor = fo.ones((2, 3), torch.float64, requires_grad=True)
    assert (tensor.strides, tensor.device, tensor.requires_grad) == ((3, 1), "cpu", True)
    assert_close(tensor, np.ones((2, 3)))
    assert_close(fo.zeros(4), np.zeros(4, np.float32))
    assert fo.empty((0, 2), "int8").shape == (0, 2)
    assert repr(fo.ones(2, np.int32)).split() == ["int32", "[2]", "1", "1"]


def test_layout_permute_dims_and_blob():
    array = np.asfortranarray(np.arange(24.0).reshape(2, 3, 4))
    assert_close(fo.from_array(array, permute_dims=(2, 0, 1)), array.transpose(2, 0, 1))
    row_major = array.ravel("F").reshape(2, 3, 4)
    assert_close(fo.from_array(array, layout=(2, 1, 0)), row_major)
    assert_close(fo.from_blob(array.ctypes.data, (2, 3, 4), (2, 1, 0), array.dtype), row_major)


def test_a_declared_tensor_takes_anything_and_a_constructed_one_keeps_its_form():
    declared, constructed = fo.Tensor(), fo.zeros((3, 1))
    declared.assign(fo.ones(2)).assign(fo.ones(3, np.int64))
    constructed.assign(declared)
    assert_close(declared, np.ones(3, np.int64))
    assert_close(constructed, np.ones((3, 1), np.float32))
    with pytest.raises(fo.ArgumentError, match=r"shape \[1, 2\].*shape \[3, 1\]"):
        constructed.assign(fo.zeros((1, 2)))
    assert_close(constructed, np.ones((3, 1), np.float32))


def test_assignment_has_value_semantics():
    w = fo.ones(2, requires_grad=True)
    optimizer = fo.SGD([w], learning_rate=1.0)
    before = fo.Tensor().assign(w)
    before.sum().backward()
    gradient = w.grad
    optimizer.step()
    w.sum().backward()
    assert [t.numpy().tolist() for t in (before, gradient, w)] == [[1, 1], [1, 1], [0, 0]]


def test_a_held_parameter_stays_itself():
    w, other = fo.ones(2, requires_grad=True), fo.zeros(2, requires_grad=True)
    with fo.SGD([w]):
        with pytest.raises(fo.ArgumentError, match="work variable, or detach"):
            w.assign(w + w)
        w.assign((w + w).detach())
        assert (w.sum().item(), w.requires_grad) == (4, True)
        w.assign(other).sum().backward()
        assert (w.sum().item(), w.grad.sum().item()) == (0, 2)
    assert not w.assign(fo.ones(2)).requires_grad


def test_a_bound_array_is_kept_alive_by_tensors_of_both_libraries():
    array = np.arange(3.0)
    alive = weakref.ref(array)
    view = fo.from_array(array).to_torch()[1:]
    del array
    gc.collect()
    view += 1
    assert alive().tolist() == [0, 2, 3]
    del view
    gc.collect()
    assert alive() is None


def test_the_bridge_shares_storage_and_history():
    x = torch.randn(3, dtype=torch.float64, requires_grad=True)
    middle = fo.from_torch(x.sin())
    (middle * middle).to_torch().exp().sum().backward()
    assert_close(x.grad, torch.autograd.grad((x.sin() ** 2).exp().sum(), x)[0])
    assert fo.from_torch(x).to_torch() is x


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: fo.zeros((2, -1)), "negative extent"),
        (lambda: fo.zeros((1,) * 16), "the limit is 15"),
        (lambda: fo.zeros((2**40, 2**40)), "too many elements"),
        (lambda: fo.zeros(1, np.complex64), "dtype must be one of"),
        (lambda: fo.zeros(1, np.int32, requires_grad=True), "needs a real tensor, not int32"),
        (lambda: fo.zeros(1, device="mps"), "no MPS device"),
        (lambda: fo.zeros(1, device="cpu:3"), "device_index is 3"),
        (lambda: fo.zeros(1, device="gpu"), "the device must be one of"),
        (lambda: fo.from_array(np.ones((2, 2)), permute_dims=(1, 2)), r"permutation of \[0, 1\]"),
        (lambda: fo.from_array(np.ones(2, ">f8")), "byte order"),
        (lambda: fo.from_array(np.ma.masked_equal([1.0, 2.0], 2)), "masked elements"),
        (lambda: fo.from_array(np.zeros(3, "i1,f8")["f1"]), "not aligned"),
        (lambda: fo.from_array(np.frombuffer(bytes(8))).zero(), "read-only"),
        (lambda: fo.from_blob(0, [1], [0], np.float32), "null pointer"),
        (lambda: fo.from_torch(torch.eye(2).to_sparse()), "only dense"),
        (lambda: fo.ones(2).item(), "one element"),
        (lambda: fo.ones(1).assign(fo.from_torch(torch.tensor([1j]))), "complex"),
        (lambda: fo.set_num_threads(0), "thread count"),
    ],
)
def test_bad_arguments(make, message):
    with pytest.raises(fo.ArgumentError, match=message):
        make()


def test_wrong_types_and_deleted_tensors():
    tensor = fo.ones(1)
    for mistake in (
        lambda: tensor + torch.ones(1),
        lambda: tensor * "2",
        lambda: tensor.assign(torch.ones(1)),
        lambda: fo.from_array([1.0]),
        lambda: copy.copy(tensor),
    ):
        with pytest.raises(TypeError):
            mistake()
    tensor.delete()
    tensor.delete()
    with pytest.raises(fo.HandleError, match="was deleted"):
        tensor.sum()
