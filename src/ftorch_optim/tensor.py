"""Tensors, and the functions that make them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import DTypeLike, NDArray

from . import _bridge, _convert
from ._abi import check, fetch, ffi, lib, text
from ._convert import Device, Kind, to_device, to_dims, to_flag, to_kind
from ._operands import Operand
from ._operations import Operations

Subscript = slice | Operand


class Tensor(Operations):
    """A cell that holds a value. `Tensor()` is only declared: it takes whatever it is given."""

    __slots__ = ("_array",)
    __array_ufunc__ = None  # so that `array * tensor` comes here, and keeps the autograd history

    def __init__(self) -> None:
        self._slot = ffi.new(self._slot_type)
        self._array: NDArray[Any] | None = None

    @classmethod
    def _own(cls, handle: Any) -> Tensor:
        tensor = cls()
        tensor._slot[0] = handle
        return tensor

    def _info(self) -> Any:
        return fetch("ftorch_tensor_info", lib.ftorch_tensor_get_info, self._slot[0])

    @property
    def ndim(self) -> int:
        return int(self._info().rank)

    @property
    def shape(self) -> tuple[int, ...]:
        info = self._info()
        return tuple(info.shape[0 : info.rank])

    @property
    def strides(self) -> tuple[int, ...]:
        """In elements."""
        info = self._info()
        return tuple(info.strides[0 : info.rank])

    @property
    def dtype(self) -> np.dtype[Any]:
        return _convert.from_kind(self._info().dtype)

    @property
    def device(self) -> str:
        info = self._info()
        return _convert.from_device(info.device)

    @property
    def requires_grad(self) -> bool:
        return bool(self._info().requires_grad)

    @requires_grad.setter
    def requires_grad(self, trainable: bool) -> None:
        check(lib.ftorch_tensor_set_requires_grad(self._slot[0], to_flag(trainable)))

    def assign(self, source: Tensor) -> Tensor:
        """Fortran's `self = source`: a copy of the value, through which gradients flow."""
        check(lib.ftorch_tensor_assign(self._slot, Tensor._unwrap(source)))
        return self

    def fill(self, value: float) -> None:
        check(lib.ftorch_tensor_fill(self._slot[0], _convert.to_scalar(value)))

    def zero(self) -> None:
        self.fill(0)

    def item(self) -> float:
        """The value of a tensor of one element."""
        return float(fetch("double", lib.ftorch_tensor_item, self._slot[0]))

    def numpy(self, out: NDArray[Any] | None = None) -> NDArray[Any]:
        """A copy of the value, in a new array or converted into `out`."""
        array = np.empty(self.shape, self.dtype) if out is None else out
        check(lib.ftorch_tensor_to_array(self._slot[0], _convert.to_array(array)))
        return array

    def to_torch(self) -> torch.Tensor:
        """The value as a torch.Tensor that shares its storage and autograd history."""
        status, tensor = _bridge.to_torch(int(ffi.cast("uintptr_t", self._slot[0])))
        check(status)
        if self._array is not None:
            # A storage keeps its Python attributes for as long as any tensor uses it.
            tensor.untyped_storage().bound_array = self._array  # type: ignore[attr-defined]
        return tensor

    def backward(self, gradient: Tensor | None = None, retain_graph: bool | None = None) -> None:
        """Add to the gradient of every leaf that this tensor was computed from."""
        retain = to_flag(retain_graph)
        if gradient is None:
            check(lib.ftorch_tensor_backward(self._slot[0], retain))
        else:
            check(lib.ftorch_tensor_backward_with(self._slot[0], Tensor._unwrap(gradient), retain))

    def get_gradient(self, *, out: Tensor | None = None) -> Tensor:
        out = self._target(out)
        check(lib.ftorch_tensor_get_gradient(out._slot, self._slot[0]))
        return out

    @property
    def grad(self) -> Tensor:
        """A copy of the gradient."""
        return self.get_gradient()

    def set_gradient(self, gradient: Tensor | NDArray[Any]) -> None:
        """Replace the gradient with a copy of a tensor or of an array."""
        if isinstance(gradient, Tensor):
            check(lib.ftorch_tensor_set_gradient(self._slot[0], gradient._slot[0]))
        else:
            array = _convert.to_array(gradient)
            check(lib.ftorch_tensor_set_gradient_from_array(self._slot[0], array))

    def zero_grad(self) -> None:
        check(lib.ftorch_tensor_zero_grad(self._slot[0]))

    def delete(self) -> None:
        super().delete()
        self._array = None

    def __getitem__(self, key: Subscript | tuple[Subscript, ...]) -> Tensor:
        """A copy. Each dimension takes an integer, a slice or a vector of subscripts."""
        keys, shape = key if isinstance(key, tuple) else (key,), self.shape
        if len(keys) > len(shape):
            raise IndexError(f"{len(keys)} subscripts are too many for the shape {shape}")
        result = self
        for dim, one in reversed(list(enumerate(keys))):
            if isinstance(one, slice):
                start, stop, step = one.indices(shape[dim])
                last = stop - 1 if step > 0 else stop + 1
                result = self._apply(lib.FTORCH_UNARY_SECTION, result, dim, start, last, step)
            else:
                index = range(shape[dim])[one] if isinstance(one, int | np.integer) else one
                result = self._apply(lib.FTORCH_UNARY_TAKE, result, dim, index)
        return result

    def __float__(self) -> float:
        return self.item()

    def __bool__(self) -> bool:
        return bool(self.item())

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a Tensor's value can only be copied; to_torch() shares it")
        return np.asarray(self.numpy(), dtype)

    def __repr__(self) -> str:
        if not self._slot[0]:
            return "Tensor()"
        return text(fetch("const char*", lib.ftorch_tensor_to_text, self._slot[0]))


def from_array(
    array: NDArray[Any],
    *,
    device: Device = "cpu",
    requires_grad: bool | None = None,
    permute_dims: Sequence[int] | None = None,
    layout: Sequence[int] | None = None,
) -> Tensor:
    """Bind a tensor to a NumPy array, which it keeps alive. Nothing is copied.

    `permute_dims` is torch.permute. `layout` rereads a Fortran-ordered array's memory with these
    dimensions from fastest to slowest.
    """
    tensor = Tensor()
    check(
        lib.ftorch_tensor_from_array(
            tensor._slot,
            _convert.to_array(array),
            to_dims(layout),
            to_dims(permute_dims),
            to_device(device),
            to_flag(requires_grad),
        )
    )
    tensor._array = array
    return tensor


def from_blob(
    address: int,
    shape: Sequence[int],
    layout: Sequence[int],
    dtype: Kind,
    *,
    device: Device = "cpu",
    requires_grad: bool | None = None,
) -> Tensor:
    """Bind a tensor to host memory that the caller keeps alive."""
    tensor = Tensor()
    check(
        lib.ftorch_tensor_from_blob(
            tensor._slot,
            ffi.cast("void*", address),
            len(shape),
            list(shape),
            len(shape),
            to_dims(layout),
            to_kind(dtype),
            to_device(device),
            to_flag(requires_grad),
        )
    )
    return tensor


def from_torch(tensor: torch.Tensor) -> Tensor:
    """A tensor that shares a torch.Tensor's storage and autograd history."""
    if not isinstance(tensor, torch.Tensor):
        raise TypeError(f"expected a torch.Tensor, not {type(tensor).__name__}")
    status, handle = _bridge.from_torch(tensor)
    check(status)
    return Tensor._own(ffi.cast("ftorch_tensor", handle))


class _Factory:
    """Makes a row-major tensor of a given shape."""

    def __init__(self, content: int) -> None:
        self._content = content

    def __call__(
        self,
        shape: int | Sequence[int],
        dtype: Kind = np.float32,
        *,
        device: Device = "cpu",
        requires_grad: bool | None = None,
    ) -> Tensor:
        extents = list(shape) if isinstance(shape, Sequence) else [shape]
        tensor = Tensor()
        check(
            lib.ftorch_tensor_create(
                tensor._slot,
                self._content,
                len(extents),
                extents,
                len(extents),
                to_kind(dtype),
                to_device(device),
                to_flag(requires_grad),
            )
        )
        return tensor


empty = _Factory(lib.FTORCH_EMPTY)
zeros = _Factory(lib.FTORCH_ZEROS)
ones = _Factory(lib.FTORCH_ONES)
