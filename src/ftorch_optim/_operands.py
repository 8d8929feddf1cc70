"""Describes arguments of any type for the C ABI."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ._abi import Handle, check, ffi, lib
from ._convert import to_array, to_scalar

_OPERANDS = ffi.typeof("ftorch_operand[]")
_TENSOR, _NULL = lib.FTORCH_OPERAND_TENSOR, ffi.NULL


class TensorHandle(Handle):
    __slots__ = ()
    _slot_type = ffi.typeof("ftorch_tensor*")

    @classmethod
    def _target(cls, out: Self | None) -> Self:
        """The tensor to store a result into: `out`, or a new one."""
        if out is None:
            return cls()
        cls._unwrap(out)
        return out

    @classmethod
    def _apply(cls, operation: int, *values: object, out: Self | None = None) -> Self:
        """A row of the table of operations."""
        out, operands = cls._target(out), Operands(values)
        check(lib.ftorch_tensor_apply(out._slot, operation, operands.items, len(values), 0))
        return out


Operand = TensorHandle | float | NDArray[Any] | np.generic | Sequence[Any]


class Operands:
    """`items` is an array of ftorch_operand, which is valid while this object lives."""

    __slots__ = ("_kept", "items")

    def __init__(self, values: Sequence[object]) -> None:
        self._kept: list[object] = []
        self.items = ffi.new(_OPERANDS, [self._describe(value) for value in values])

    def _describe(self, value: object) -> tuple[object, ...]:
        if value is None:
            return ()
        if isinstance(value, TensorHandle):
            return _TENSOR, value._slot[0]
        if type(value) is float:
            return lib.FTORCH_OPERAND_NUMBER, _NULL, (False, 0, value)
        if isinstance(value, bool | np.bool_):
            return lib.FTORCH_OPERAND_FLAG, _NULL, (True, int(value))
        if isinstance(value, int | float | np.number):
            scalar = to_scalar(value)  # type: ignore[arg-type]
            self._kept.append(scalar)
            return lib.FTORCH_OPERAND_NUMBER, _NULL, scalar[0]
        if isinstance(value, str):
            return self._array(lib.FTORCH_OPERAND_TEXT, np.frombuffer(value.encode(), np.int8))
        if isinstance(value, np.ndarray):
            return self._array(lib.FTORCH_OPERAND_ARRAY, value)
        if not isinstance(value, Sequence):
            kind = type(value)
            raise TypeError(
                "expected ftorch_optim.Tensor, a number or an array, not "
                f"{kind.__module__}.{kind.__qualname__}"
            )
        if not any(isinstance(item, TensorHandle) for item in value):
            return self._array(lib.FTORCH_OPERAND_ARRAY, np.array(value))
        handles = [int(ffi.cast("int64_t", TensorHandle._unwrap(item))) for item in value]
        return self._array(lib.FTORCH_OPERAND_TENSORS, np.array(handles, np.int64))

    def _array(self, form: int, array: NDArray[Any]) -> tuple[object, ...]:
        description = to_array(array)
        self._kept += array, description
        return form, _NULL, (), description[0]
