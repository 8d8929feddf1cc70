"""Models of every kind: from torch.export, from TorchScript, or built by the program."""

import os
from collections.abc import Sequence
from typing import Any

from ._abi import Handle, check, fetch, ffi, lib, text
from ._convert import Device, Kind, to_device, to_flag, to_kind, to_text
from ._options import optional
from .tensor import Tensor


class Model(Handle):
    """A network. Make one with `Model.load`, `perceptron` or `Sequential`."""

    __slots__ = ()
    _slot_type = ffi.typeof("ftorch_model*")

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        device: Device = "cpu",
        *,
        is_training: bool | None = None,
    ) -> Model:
        """Load a .pt2 file, a TorchScript file or a built network, by default to evaluate it."""
        model = Model()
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
        return own_results(results, count)

    def call_method(self, method: str, *inputs: Tensor, requires_grad: bool | None = None) -> Any:
        """The same for any method of a TorchScript model."""
        results, count = ffi.new("const ftorch_tensor**"), ffi.new("int32_t*")
        given = list(map(Tensor._unwrap, inputs)), len(inputs), to_flag(requires_grad)
        check(lib.ftorch_model_call_method(self._slot[0], to_text(method), *given, results, count))
        return own_results(results, count)

    def get_tensor(self, name: str) -> Tensor:
        """A parameter or buffer itself, by its name in a state_dict."""
        tensor = Tensor()
        check(lib.ftorch_model_get_tensor(tensor._slot, self._slot[0], to_text(name)))
        return tensor

    def named_buffers(self) -> dict[str, Tensor]:
        names = text(fetch("const char*", lib.ftorch_model_buffer_names, self._slot[0]))
        return {name: self.get_tensor(name) for name in names.splitlines()}

    def summary(self) -> str:
        return text(fetch("const char*", lib.ftorch_model_summary, self._slot[0]))

    def to(self, dtype: Kind | None = None, device: Device | None = None) -> Model:
        """Change the kind of the model's real tensors, its device, or both."""
        kind = optional("int32_t", None if dtype is None else to_kind(dtype))
        check(lib.ftorch_model_to(self._slot[0], kind, to_device(device) if device else ffi.NULL))
        return self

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

    def train(self, mode: bool | None = None) -> Model:
        check(lib.ftorch_model_set_training(self._slot[0], to_flag(mode)))
        return self

    def eval(self) -> Model:
        return self.train(False)


def own_results(results: Any, count: Any) -> Any:
    """One Tensor, or a tuple of them, from the handles that a call has given."""
    tensors = tuple(map(Tensor._own, ffi.unpack(results[0], count[0]) if count[0] else ()))
    return tensors[0] if len(tensors) == 1 else tensors


def set_plans_enabled(enabled: bool) -> None:
    """Say whether models may run as plans, which they do by default."""
    check(lib.ftorch_set_plans_enabled(to_flag(enabled)))
