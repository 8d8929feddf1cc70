"""Parameter trees: tensors with dotted names, derived from a dataclass, dict, list or network."""

import copy
import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ._abi import Handle, check, fetch, ffi, lib, text
from ._convert import to_array, to_flag, to_text
from .errors import ArgumentError
from .model import Model
from .tensor import Tensor, from_array, from_torch

_LEAVES = (Tensor, torch.Tensor, np.ndarray)


class Tree(Handle):
    """The tensors and arrays of `structure`, by name. It holds them themselves, not copies."""

    __slots__ = ("_arrays", "_members")
    _slot_type = ffi.typeof("ftorch_tree*")

    def __init__(self, structure: object = ()) -> None:
        super().__init__()
        check(lib.ftorch_tree_from_tensors(self._slot, ffi.NULL, 0))
        self._arrays: dict[str, NDArray[Any]] = {}  # keeps bound memory alive
        if isinstance(structure, set | frozenset):  # a checkpoint numbers its parameters
            raise ArgumentError("a set's order changes from run to run; pass a list")
        if isinstance(structure, _LEAVES):
            structure = [structure]
        elif isinstance(structure, Iterable) and not isinstance(
            structure, Mapping | tuple | torch.nn.Module | Tree | str
        ):
            structure = list(structure)
        self._members = structure
        _map_leaves(self._members, self._add)

    def _add(self, name: str, leaf: Any) -> None:
        if isinstance(leaf, np.ndarray):
            absent = lib.FTORCH_ABSENT
            check(lib.ftorch_tree_add_array(self._slot, to_text(name), to_array(leaf), absent))
            self._arrays[name] = leaf
            return
        tensor = leaf if isinstance(leaf, Tensor) else from_torch(leaf)
        check(lib.ftorch_tree_add_tensor(self._slot, to_text(name), tensor._slot[0]))
        if tensor._array is not None:
            self._arrays[name] = tensor._array

    @classmethod
    def _of(cls, structure: object) -> Tree:
        return structure if isinstance(structure, Tree) else cls(structure)

    @classmethod
    def _filled(cls, fill: Callable[[Any], int]) -> Tree:
        """The tree that an ABI call puts into an empty slot."""
        tree = cls()
        tree.delete()
        check(fill(tree._slot))
        tree._members = dict(tree.items())
        return tree

    def __len__(self) -> int:
        return int(fetch("int32_t", lib.ftorch_tree_count, self._slot[0]))

    @property
    def size(self) -> int:
        """The number of elements in all."""
        return int(fetch("int64_t", lib.ftorch_tree_size, self._slot[0]))

    def __iter__(self) -> Iterator[str]:
        for index in range(len(self)):
            yield text(fetch("const char*", lib.ftorch_tree_name, self._slot[0], index, 0))

    def __getitem__(self, name: str) -> Tensor:
        """The tensor itself."""
        tensor = Tensor()
        check(lib.ftorch_tree_get_tensor(tensor._slot, self._slot[0], to_text(name)))
        tensor._array = self._arrays.get(name)
        return tensor

    def items(self) -> list[tuple[str, Tensor]]:
        return [(name, self[name]) for name in self]

    def branch(self, name: str) -> Tree:
        """The tensors below `name`."""
        below = Tree._filled(
            lambda slot: lib.ftorch_tree_get_branch(slot, self._slot[0], to_text(name))
        )
        return Tree({member: self[f"{name}.{member}"] for member in below})

    def pack(self, *, gradients: bool | None = None, out: Tensor | None = None) -> Tensor:
        """The values or gradients as one vector, in which each tensor is row-major."""
        out = Tensor._target(out)
        check(lib.ftorch_tree_pack(out._slot, self._slot[0], to_flag(gradients)))
        return out

    def unpack(self, flat: Tensor | NDArray[Any], *, gradients: bool | None = None) -> None:
        vector = flat if isinstance(flat, Tensor) else from_array(flat)
        check(lib.ftorch_tree_unpack(self._slot[0], vector._slot[0], to_flag(gradients)))

    def value_and_grad(self, loss: Callable[[Any], Tensor | torch.Tensor]) -> tuple[float, Any]:
        """The value of loss(structure), and its gradients in the same structure.

        `loss` sees each NumPy array as a Tensor. A network's gradients are a dict by name. The
        tensors' own gradients stay as they are.
        """
        result = loss(
            _map_leaves(
                self._members,
                lambda name, leaf: self[name] if isinstance(leaf, np.ndarray) else leaf,
                keep_networks=True,
            )
        )
        root = result if isinstance(result, Tensor) else from_torch(result)
        value = ffi.new("double*")
        found = Tree._filled(
            lambda slot: lib.ftorch_tree_grad(slot, self._slot[0], root._slot[0], value)
        )

        def in_kind(name: str, leaf: Any) -> Any:
            if isinstance(leaf, np.ndarray):
                return found[name].numpy()
            return found[name] if isinstance(leaf, Tensor) else found[name].to_torch()

        return value[0], _map_leaves(self._members, in_kind)

    def delete(self) -> None:
        super().delete()
        self._arrays, self._members = {}, ()


def _map_leaves(
    node: Any, change: Callable[[str, Any], Any], name: str = "", *, keep_networks: bool = False
) -> Any:
    """A copy of the structure with change(name, leaf) for each leaf. Networks become dicts."""

    def below(key: object, child: object) -> Any:
        path = f"{name}.{key}" if name else str(key)
        return _map_leaves(child, change, path, keep_networks=keep_networks)

    if isinstance(node, _LEAVES):
        return change(name, node)
    if isinstance(node, Model | torch.nn.Module | Tree):
        if keep_networks:
            return node
        node = dict(node.items() if isinstance(node, Tree) else node.named_parameters())
    if isinstance(node, Mapping):
        return {key: below(key, child) for key, child in node.items()}
    if dataclasses.is_dataclass(node) and not isinstance(node, type):
        rebuilt = copy.copy(node)  # its __post_init__ may not expect tensors
        for field in dataclasses.fields(node):
            object.__setattr__(rebuilt, field.name, below(field.name, getattr(node, field.name)))
        return rebuilt
    if isinstance(node, list | tuple):
        keys = getattr(node, "_fields", range(len(node)))
        children = [below(key, child) for key, child in zip(keys, node, strict=True)]
        return getattr(node, "_make", type(node))(children)
    if name and (node is None or isinstance(node, int | str)):
        return node
    raise TypeError(
        f"{name or 'the structure'} is a {type(node).__name__}, which cannot be changed in place; "
        "a tree holds tensors, NumPy arrays (0-d for a number), networks and containers of them"
    )
