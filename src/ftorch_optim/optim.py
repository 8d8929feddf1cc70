"""What all optimizers share."""

from collections.abc import Iterable

from ._abi import Handle, check, ffi, lib
from ._convert import to_text
from .model import Model
from .tensor import Tensor

Parameters = Model | Tensor | Iterable[Tensor]


class Optimizer(Handle):
    """The base of SGD, Adam and the others. An option left as None takes PyTorch's default."""

    __slots__ = ("_arrays",)
    _slot_type = ffi.typeof("ftorch_optim*")

    def __init__(self, algorithm: int, parameters: Parameters, **options: float | None) -> None:
        super().__init__()
        given = [(name.encode(), value) for name, value in options.items() if value is not None]
        if isinstance(parameters, Model):
            create, held = lib.ftorch_optim_create_for_model, [parameters._slot[0]]
        else:
            tensors = [parameters] if isinstance(parameters, Tensor) else list(parameters)
            create, held = (
                lib.ftorch_optim_create,
                [list(map(Tensor._unwrap, tensors)), len(tensors)],
            )
            self._arrays = [tensor._array for tensor in tensors]  # steps write to them
        check(create(self._slot, algorithm, *held, given, len(given)))

    def step(self) -> None:
        """Update every parameter that has a gradient."""
        check(lib.ftorch_optim_step(self._slot[0]))

    def zero_grad(self) -> None:
        check(lib.ftorch_optim_zero_grad(self._slot[0]))

    def get_state(self, parameter: Tensor, name: str, *, out: Tensor | None = None) -> Tensor:
        """A copy of one item of a parameter's state, named as in torch.optim."""
        out = Tensor._target(out)
        check(
            lib.ftorch_optim_get_state(
                out._slot, self._slot[0], Tensor._unwrap(parameter), to_text(name)
            )
        )
        return out

    def delete(self) -> None:
        super().delete()
        self._arrays = []
