"""Networks from TorchScript files."""

import os
from collections.abc import Sequence
from typing import Any

from ._abi import Handle, check, fetch, ffi, lib, text
from ._convert import Device, to_device, to_flag, to_text
from .tensor import Tensor


class Model(Handle):
    """A network. Make one with `Model.load`."""

    __slots__ = ()
    _slot_type = ffi.typeof("ftorch_model*")

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        device: Device = "cpu",
        *,
        is_training: bool | None = None,
    ) -> "Model":
        """Load a TorchScript file, in evaluation mode by default."""
        model = cls()
        check(
            lib.ftorch_model_load(
                model._slot, to_text(path), to_device(device), to_flag(is_training)
            )
        )
        return model

    def save(self, path: str | os.PathLike[str]) -> None:
        check(lib.ftorch_model_save(self._slot[0], to_text(path)))

    def forward(
        self,
        inputs: Tensor | Sequence[Tensor],
        outputs: Tensor | Sequence[Tensor],
        *,
        requires_grad: bool | None = None,
    ) -> None:
        """Store the results into `outputs`. They carry autograd history only with requires_grad."""
        inputs = (inputs,) if isinstance(inputs, Tensor) else inputs
        outputs = (outputs,) if isinstance(outputs, Tensor) else outputs
        sources = list(map(Tensor._unwrap, inputs))
        targets = ffi.new("ftorch_tensor[]", list(map(Tensor._unwrap, outputs)))
        check(
            lib.ftorch_model_forward(
                self._slot[0], sources, len(sources), targets, len(targets), to_flag(requires_grad)
            )
        )
        for output, handle in zip(outputs, targets, strict=True):
            output._slot[0] = handle

    def __call__(self, *inputs: Tensor, requires_grad: bool | None = None) -> Any:
        """Return the result as a new Tensor, or several as a tuple."""
        results, count = ffi.new("const ftorch_tensor**"), ffi.new("int32_t*")
        sources = list(map(Tensor._unwrap, inputs))
        check(
            lib.ftorch_model_call(
                self._slot[0], sources, len(sources), to_flag(requires_grad), results, count
            )
        )
        tensors = tuple(map(Tensor._own, ffi.unpack(results[0], count[0]) if count[0] else ()))
        return tensors[0] if len(tensors) == 1 else tensors

    def parameters(self) -> list[Tensor]:
        """The weights themselves, in PyTorch's order."""
        count = fetch("int32_t", lib.ftorch_model_parameter_count, self._slot[0])
        handles = ffi.new("ftorch_tensor[]", count)
        check(lib.ftorch_model_parameters(self._slot[0], handles, count))
        return list(map(Tensor._own, handles))

    def named_parameters(self) -> dict[str, Tensor]:
        name_of = lib.ftorch_model_parameter_name
        return {
            text(fetch("const char*", name_of, self._slot[0], index, 0)): parameter
            for index, parameter in enumerate(self.parameters())
        }

    def print_parameters(self) -> None:
        print(text(fetch("const char*", lib.ftorch_model_parameters_to_text, self._slot[0])))

    @property
    def is_training(self) -> bool:
        return bool(fetch("bool", lib.ftorch_model_is_training, self._slot[0]))

    @property
    def path(self) -> str:
        """How the last forward ran: "plan", or "eager (reason)"."""
        return text(fetch("const char*", lib.ftorch_model_path, self._slot[0]))

    def train(self, mode: bool | None = None) -> "Model":
        check(lib.ftorch_model_set_training(self._slot[0], to_flag(mode)))
        return self

    def eval(self) -> "Model":
        return self.train(False)


def set_plans_enabled(enabled: bool) -> None:
    """Say whether models may run as plans, which they do by default."""
    check(lib.ftorch_set_plans_enabled(to_flag(enabled)))
