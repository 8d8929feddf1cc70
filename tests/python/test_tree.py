import gc
import weakref
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes
from references import mlp
from support import assert_close
from torch.nn.utils import parameters_to_vector

import ftorch_optim as fo


@dataclass(frozen=True)
class Physics:
    drag: Any
    mixing: Any
    scheme: str = "upwind"


class Pair(NamedTuple):
    left: Any
    right: Any


def test_names_follow_the_structure(load):
    physics = Physics(np.ones(2), {"ocean": [fo.ones(3), torch.ones(())]})
    tree = fo.Tree({"physics": physics, "pair": Pair(load(mlp()[0]), mlp()[2])})
    assert " ".join(tree) == (
        "physics.drag physics.mixing.ocean.0 physics.mixing.ocean.1 "
        "pair.left.weight pair.left.bias pair.right.weight pair.right.bias"
    )
    assert (len(tree), tree.size) == (7, 6 + 20 + 12)
    tree.branch("physics")["drag"].fill(4)
    assert physics.drag.tolist() == [4, 4]


def test_a_models_vector_is_pytorchs(load):
    module = mlp()
    model, x = load(module), torch.randn(4, 3, dtype=torch.float64)
    tree = fo.Tree(model)
    assert_close(tree.pack(), parameters_to_vector(module.parameters()))
    with pytest.raises(fo.ArgumentError, match="no gradients yet"):
        tree.pack(gradients=True)
    flat = torch.randn(tree.size, dtype=torch.float64)
    tree.unpack(flat.numpy())
    torch.nn.utils.vector_to_parameters(flat, module.parameters())
    model(fo.from_torch(x), requires_grad=True).sum().backward()
    module(x).sum().backward()
    expected = parameters_to_vector(parameter.grad for parameter in module.parameters())
    assert_close(tree.pack(gradients=True), expected)
    value, gradients = tree.value_and_grad(
        lambda net: net(fo.from_torch(x), requires_grad=True).sum()
    )
    assert value == pytest.approx(module(x).sum().item())
    assert_close(fo.Tree(gradients).pack(), expected)
    assert_close(tree.pack(gradients=True), expected)


@given(st.lists(array_shapes(min_dims=0, min_side=0), min_size=1, max_size=4), st.booleans())
def test_unpack_then_pack_in_any_layout(shapes, gradients):
    arrays = [np.zeros(shape, order="CF"[i % 2]) for i, shape in enumerate(shapes)]
    tree = fo.Tree(arrays)
    flat = np.arange(float(tree.size))
    tree.unpack(flat, gradients=gradients)
    parts = [tensor.grad.numpy() for _, tensor in tree.items()] if gradients else arrays
    assert np.concatenate([part.ravel() for part in parts]).tolist() == flat.tolist()
    assert tree.pack(gradients=gradients).numpy().tolist() == flat.tolist()
    assert all(tensor.requires_grad for _, tensor in tree.items())


def test_gradients_come_in_the_same_structure():
    physics = Physics(np.array([1.0, 2.0]), {"k": np.array(3.0), "unused": np.ones(2)})
    value, found = fo.Tree(physics).value_and_grad(lambda p: (p.drag**3 * p.mixing["k"]).sum())
    drag, k = (torch.tensor(x, requires_grad=True) for x in (physics.drag, physics.mixing["k"]))
    loss = (drag**3 * k).sum()
    loss.backward()
    assert (value, type(found), found.scheme) == (loss.item(), Physics, "upwind")
    assert_close(found.drag, drag.grad)
    assert_close(found.mixing["k"], k.grad)
    assert not found.mixing["unused"].any()


def test_gradients_of_a_module():
    module, x = mlp(), torch.randn(4, 3, dtype=torch.float64)
    _, found = fo.Tree(module).value_and_grad(lambda net: net(x).square().sum())
    assert module[0].weight.grad is None
    module(x).square().sum().backward()
    for name, parameter in module.named_parameters():
        assert_close(found[name], parameter.grad)


def test_mistakes_change_nothing():
    array = np.ones(2)
    mixed = fo.Tree({"a": array, "b": np.ones(1, np.float32)})
    fixed = fo.Tree([array, fo.from_array(np.broadcast_to(1.0, 1))])
    stranger = fo.ones(1, requires_grad=True)
    for message, action, *arguments in [
        ("both 'a', which is float64, and 'b', which is float32", mixed.pack),
        ("cannot hold both", mixed.unpack, np.zeros(3)),
        (r"shape \[4\], but the packed tree has shape \[3\]", fixed.unpack, np.zeros(4)),
        ("read-only", fixed.unpack, np.zeros(3)),
        ("already has a tensor named 'a.b'", fo.Tree, {"a.b": array, "a": {"b": array}}),
        ("no tensor named 'c'", mixed.__getitem__, "c"),
        ("must have one element", mixed.value_and_grad, lambda p: p["a"] * p["a"]),
        ("not computed from any tensor in the tree", mixed.value_and_grad, lambda _: -stranger),
    ]:
        with pytest.raises(fo.ArgumentError, match=message):
            action(*arguments)
    assert array.tolist() == [1, 1]
    with pytest.raises(TypeError, match="mixing is a float"):
        fo.Tree(Physics(array, 0.5))


def test_a_member_keeps_its_array_alive():
    array = np.ones(3)
    alive, member = weakref.ref(array), fo.Tree({"a": {"b": array}}).branch("a")["b"]
    del array
    gc.collect()
    assert alive() is not None
    assert member.sum().item() == 3
