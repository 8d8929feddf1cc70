"""Converts Python arguments to and from the C ABI's."""

import numbers
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import DTypeLike, NDArray

from ._abi import ffi, lib
from .errors import ArgumentError

Device = str | torch.device
Kind = DTypeLike | torch.dtype

_KIND_NAMES = ("uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64", "bool")
_KIND_CODES = {np.dtype(name): getattr(lib, f"FTORCH_{name.upper()}") for name in _KIND_NAMES}
_KINDS = {code: dtype for dtype, code in _KIND_CODES.items()}
_DEVICE_CODES = {
    name: getattr(lib, f"FTORCH_{name.upper()}") for name in ("cpu", "cuda", "xpu", "mps")
}
_DEVICES = {code: name for name, code in _DEVICE_CODES.items()}
_REDUCTION_CODES = {
    name: getattr(lib, f"FTORCH_REDUCE_{name.upper()}")
    for name in ("none", "mean", "sum", "batchmean")
}


def _choose(choices: dict[Any, int], key: object, name: str) -> int:
    if key not in choices:
        raise ArgumentError(f"{name} must be one of {', '.join(map(str, choices))}, not {key}")
    return choices[key]


def to_flag(flag: bool | None) -> int:
    return int(lib.FTORCH_ABSENT if flag is None else bool(flag))


def to_kind(dtype: Kind) -> int:
    if isinstance(dtype, torch.dtype):
        name = str(dtype).removeprefix("torch.")
        return _choose(_KIND_CODES, np.dtype(name) if name in _KIND_NAMES else name, "dtype")
    return _choose(_KIND_CODES, np.dtype(dtype), "dtype")


def from_kind(code: int) -> np.dtype[Any]:
    if code not in _KINDS:
        raise ArgumentError("the tensor's kind is complex or has no NumPy dtype; use to_torch()")
    return _KINDS[code]


def to_device(device: Device) -> Any:
    name, _, index = str(device).partition(":")
    code = _choose(_DEVICE_CODES, name, "the device")
    return ffi.new("ftorch_device*", (code, int(index) if index else lib.FTORCH_ABSENT))


def from_device(device: Any) -> str:
    name = _DEVICES[device.device_type]
    return name if device.device_index < 0 else f"{name}:{device.device_index}"


def to_dims(dims: Sequence[int] | None) -> Any:
    if dims is None:
        return ffi.NULL
    return ffi.new("ftorch_dims*", {"dims": list(dims)[: lib.FTORCH_MAX_RANK], "count": len(dims)})


def to_scalar(value: float) -> Any:
    if isinstance(value, numbers.Integral):
        return ffi.new("ftorch_scalar*", {"is_integer": True, "integer_value": int(value)})
    if not isinstance(value, numbers.Real):
        raise TypeError(f"expected a number, not {type(value).__name__}")
    return ffi.new("ftorch_scalar*", {"real_value": float(value)})


def to_reduction(reduction: str | None) -> int | None:
    return None if reduction is None else _choose(_REDUCTION_CODES, reduction, "reduction")


def to_text(text: str | os.PathLike[str]) -> bytes:
    encoded = os.fsencode(text)
    if b"\0" in encoded:
        raise ArgumentError(f"{text!r} holds a null character")
    return encoded


def to_array(array: NDArray[Any]) -> Any:
    if not isinstance(array, np.ndarray):
        raise TypeError(f"expected a NumPy array, not {type(array).__name__}")
    if isinstance(array, np.ma.MaskedArray) and np.ma.is_masked(array):
        raise ArgumentError("the array has masked elements; give them values with array.filled()")
    if not array.dtype.isnative:
        raise ArgumentError(
            "the array's byte order is not this machine's; convert it with "
            "array.astype(array.dtype.newbyteorder())"
        )
    most = lib.FTORCH_MAX_RANK
    return ffi.new(
        "ftorch_array*",
        (
            ffi.cast("void*", array.ctypes.data),
            to_kind(array.dtype),
            array.ndim,
            array.shape[:most],
            array.strides[:most],
            not array.flags.writeable,
        ),
    )
