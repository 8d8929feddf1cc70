"""The user's own functions inside autograd: operations, rollouts, and checks of gradients."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._abi import Handle, check, fetch, ffi, lib
from ._operands import Operand, Operands
from ._options import optional
from ._routines import OwnedRoutine, to_routine
from .tensor import Tensor

__all__ = ["Operation", "check_gradient", "rollout"]

Array = NDArray[np.float64]


def _views(buffers: Any, count: int, field: str) -> list[Array]:
    views = []
    for buffer in buffers[0:count]:
        shape = tuple(buffer.shape[0 : buffer.rank])
        memory = ffi.buffer(getattr(buffer, field), 8 * int(np.prod(shape)))
        views.append(np.frombuffer(memory).reshape(shape, order="F"))
    return views


def _copies(buffers: Any, count: int, field: str) -> list[Array]:
    """Safe for the user to keep."""
    return [view.copy("F") for view in _views(buffers, count, field)]


def _several(returned: Any, count: int) -> Sequence[Any]:
    items = returned if isinstance(returned, tuple | list) else (returned,)
    if len(items) != count:
        raise ValueError(f"it returned {len(items)} results, not {count}")
    return items


def _fill(views: list[Array], returned: Any) -> None:
    for view, array in zip(views, _several(returned, len(views)), strict=True):
        if np.shape(array) != view.shape:
            raise ValueError(f"it returned an array of shape {np.shape(array)}, not {view.shape}")
        view[...] = array


def _hand_over(tensor: Tensor) -> Any:
    copy = Tensor().assign(tensor)
    handle, copy._slot[0] = copy._slot[0], ffi.NULL
    return handle


def _handles(tensors: Tensor | Sequence[Tensor]) -> Any:
    listed = [tensors] if isinstance(tensors, Tensor) else tensors
    return ffi.new("ftorch_tensor[]", list(map(Tensor._unwrap, listed)))


class Operation(Handle):
    """A function of real64 arrays and its adjoint, as a differentiable operation.

    `forward(*inputs)` returns the outputs, and `adjoint(*inputs, *outputs, *output_gradients)`
    returns the gradient of each input.
    """

    __slots__ = ("_routines",)
    _slot_type = ffi.typeof("ftorch_operation*")

    def __init__(self, forward: Callable[..., Any], adjoint: Callable[..., Any]) -> None:
        def run_forward(call: Any) -> None:
            returned = forward(*_copies(call.inputs, call.input_count, "values"))
            _fill(_views(call.outputs, call.output_count, "values"), returned)

        def run_adjoint(call: Any) -> None:
            returned = adjoint(
                *_copies(call.inputs, call.input_count, "values"),
                *_copies(call.outputs, call.output_count, "values"),
                *_copies(call.outputs, call.output_count, "gradient"),
            )
            _fill(_views(call.inputs, call.input_count, "gradient"), returned)

        super().__init__()
        self._routines = OwnedRoutine(run_forward), OwnedRoutine(run_adjoint)
        check(lib.ftorch_operation_create(self._slot, *(it.routine for it in self._routines)))

    def forward(self, inputs: Sequence[Operand], outputs: Sequence[Tensor]) -> None:
        """Store into `outputs`. One that is only declared takes the shape of the first input."""
        operands, targets = Operands(inputs), _handles(outputs)
        check(
            lib.ftorch_operation_forward(
                self._slot[0], operands.items, len(inputs), targets, len(targets)
            )
        )
        for output, handle in zip(outputs, targets, strict=True):
            output._slot[0] = handle

    def __call__(self, *inputs: Operand) -> Tensor:
        """The only output, which has the shape of the first input."""
        output = Tensor()
        self.forward(inputs, [output])
        return output

    def check(
        self,
        inputs: Sequence[Operand],
        outputs: Sequence[Tensor] = (),
        *,
        tolerance: float | None = None,
    ) -> float:
        """Compare the adjoint with finite differences. Return the relative error, or raise."""
        operands, molds = Operands(inputs), _handles(outputs)
        arguments = operands.items, len(inputs), molds, len(molds), optional("double", tolerance)
        return float(fetch("double", lib.ftorch_operation_check, self._slot[0], *arguments))


def check_gradient(
    function: Callable[[], Tensor], parameters: Sequence[Tensor], *, tolerance: float | None = None
) -> float:
    """Compare the gradient with finite differences. Return the relative error, or raise."""

    def evaluate(call: Any) -> None:
        call.result = _hand_over(function())

    handles = _handles(parameters)
    arguments = handles, len(handles), optional("double", tolerance)
    return float(fetch("double", lib.ftorch_check_gradient, to_routine(evaluate), *arguments))


def rollout(
    state: Tensor | Sequence[Tensor],
    step: Callable[..., Tensor | Sequence[Tensor]],
    steps: int,
    *,
    segment_length: int | None = None,
) -> None:
    """Advance `state` by `steps` calls of `step(number, *state)`, which returns the next state.

    Only checkpoints are kept, and backward calls `step` again.
    """

    def advance(call: Any) -> None:
        count = call.state_count
        given = [Tensor._own(handle) for handle in call.state[0:count]]
        for position, tensor in enumerate(_several(step(call.step, *given), count)):
            call.state[position] = _hand_over(tensor)

    handles = _handles(state)
    length, count = optional("int32_t", segment_length), ffi.new("int32_t*", steps)[0]
    check(lib.ftorch_rollout(handles, len(handles), to_routine(advance), count, length))
