"""Buffers of samples, for training online."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._abi import Handle, check, fetch, ffi, lib
from ._convert import to_flag, to_text
from ._operands import Operands
from ._options import optional
from .tensor import Tensor

Samples = Tensor | NDArray[Any]


class SampleBuffer(Handle):
    """Samples come first, except in the NumPy arrays of a call with `samples_last`."""

    __slots__ = ()
    _slot_type = ffi.typeof("ftorch_sample_buffer*")

    def __init__(self, capacity: int, policy: str | None = None, seed: int | None = None) -> None:
        """`policy` is "reservoir" or "ring"."""
        super().__init__()
        name = ffi.NULL if policy is None else to_text(policy)
        check(
            lib.ftorch_sample_buffer_create(self._slot, capacity, name, optional("int32_t", seed))
        )

    def push(
        self, inputs: Samples, targets: Samples | None = None, *, samples_last: bool = False
    ) -> None:
        given = Operands((inputs, targets))
        check(lib.ftorch_sample_buffer_push(self._slot[0], given.items, 2, samples_last))

    def draw(
        self,
        inputs: Samples,
        targets: Samples | None = None,
        *,
        normalize: bool | None = None,
        samples_last: bool = False,
    ) -> None:
        """Fill arrays or constructed tensors with as many distinct samples as they hold."""
        if not all(isinstance(one, Tensor | np.ndarray | None) for one in (inputs, targets)):
            raise TypeError("draw fills NumPy arrays or tensors")
        given = Operands((inputs, targets))
        flags = samples_last, to_flag(normalize)
        check(lib.ftorch_sample_buffer_draw(self._slot[0], given.items, 2, *flags))

    @property
    def size(self) -> int:
        """The samples that the buffer holds."""
        return int(fetch("int64_t", lib.ftorch_sample_buffer_size, self._slot[0]))

    @property
    def seen(self) -> int:
        """All that it has been given."""
        return int(fetch("int64_t", lib.ftorch_sample_buffer_seen, self._slot[0]))

    def _statistic(self, name: bytes) -> NDArray[Any]:
        with Tensor() as found:
            check(lib.ftorch_sample_buffer_statistic(found._slot, self._slot[0], name))
            return found.numpy()

    input_mean = property(lambda self: self._statistic(b"input_mean"))
    input_std = property(lambda self: self._statistic(b"input_std"))
    target_mean = property(lambda self: self._statistic(b"target_mean"))
    target_std = property(lambda self: self._statistic(b"target_std"))
