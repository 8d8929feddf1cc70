"""Exponential moving averages of weights."""

from ._abi import Handle, check, ffi, lib
from ._options import optional
from .optim import Parameters
from .tensor import Tensor
from .tree import Tree


class EMA(Handle):
    """average = decay * average + (1 - decay) * weights. The first update copies the weights."""

    __slots__ = ("_arrays",)
    _slot_type = ffi.typeof("ftorch_ema*")

    def __init__(self, parameters: Parameters, decay: float | None = None) -> None:
        super().__init__()
        tree = Tree._of(parameters)
        check(lib.ftorch_ema_create(self._slot, tree._slot[0], optional("double", decay)))
        self._arrays = list(tree._arrays.values())

    def update(self) -> None:
        check(lib.ftorch_ema_update(self._slot[0]))

    def swap(self) -> None:
        """Put the averages into the weights. The next swap puts the weights back."""
        check(lib.ftorch_ema_swap(self._slot[0]))

    def get(self, parameter: Tensor, *, out: Tensor | None = None) -> Tensor:
        """A copy of one parameter's average."""
        out = Tensor._target(out)
        check(lib.ftorch_ema_get(out._slot, self._slot[0], Tensor._unwrap(parameter)))
        return out
