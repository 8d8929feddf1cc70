"""Choosing a GPU, and sharing its memory and streams with other code."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from ._abi import check, fetch, lib
from ._convert import Device, from_device, to_array, to_device, to_dims, to_flag
from ._options import optional
from .tensor import Tensor

__all__ = ["best_device", "device_count", "from_device_memory", "set_stream", "synchronize"]


def device_count(device_type: Device) -> int:
    """0 if the machine or its libtorch has no such device."""
    return int(fetch("int32_t", lib.ftorch_device_count, to_device(device_type).device_type))


def best_device(local_rank: int | None = None) -> str:
    """A GPU if there is one, and otherwise the CPU. The ranks of a node take its GPUs in turn."""
    rank = optional("int32_t", local_rank)
    return from_device(fetch("ftorch_device", lib.ftorch_best_device, rank)).replace("cpu:0", "cpu")


def set_stream(stream: int, device: Device = "cuda") -> None:
    """Queue this thread's further work for a device on a cudaStream_t. 0 is the default stream."""
    check(lib.ftorch_set_stream(stream, to_device(device)))


def synchronize(device: Device = "cuda") -> None:
    """Wait for the work that this thread has queued for a device."""
    check(lib.ftorch_synchronize(to_device(device)))


def from_device_memory(
    array: Any,
    *,
    requires_grad: bool | None = None,
    permute_dims: Sequence[int] | None = None,
) -> Tensor:
    """Bind a tensor to an array where it lies, and keep it alive. Nothing is copied.

    It has `__cuda_array_interface__`, as those of CuPy and Numba do, or it is a NumPy array.
    """
    if hasattr(array, "__cuda_array_interface__"):
        device, interface = "cuda", array.__cuda_array_interface__
        # NumPy reads the description, which has the form of its own, and none of the elements.
        described = np.asarray(SimpleNamespace(__array_interface__=interface | {"version": 3}))
    else:
        device, described = "cpu", array
    tensor = Tensor()
    check(
        lib.ftorch_tensor_from_device_memory(
            tensor._slot,
            to_array(described),
            to_dims(permute_dims),
            to_device(device),
            to_flag(requires_grad),
        )
    )
    tensor._array = array
    return tensor
