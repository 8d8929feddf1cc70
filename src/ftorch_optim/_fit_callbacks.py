"""What the core calls during a fit: the user's objective, and printing."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ._abi import check, ffi, lib, text
from .tensor import Tensor


@dataclass(frozen=True)
class Batch:
    """What an objective is given. Its tensors have samples first."""

    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    targets: Tensor | None
    weights: Tensor | None
    is_training: bool


Objective = Callable[[Batch], Tensor]


@dataclass
class _Run:
    objective: Objective | None
    error: BaseException | None = None  # raised once the core has returned


@ffi.callback("ftorch_objective_function")  # type: ignore[untyped-decorator]
def _call_objective(context: Any, given: Any) -> None:
    run = ffi.from_handle(context)
    try:
        batch = Batch(
            tuple(map(Tensor._own, given.inputs[0 : given.input_count])),
            tuple(map(Tensor._own, given.outputs[0 : given.output_count])),
            Tensor._own(given.targets) if given.targets else None,
            Tensor._own(given.weights) if given.weights else None,
            given.is_training,
        )
        loss = run.objective(batch)
        check(lib.ftorch_tensor_assign(ffi.addressof(given, "loss"), Tensor._unwrap(loss)))
    except BaseException as error:  # nothing may unwind through the core
        run.error = error
        given.error = b"an exception was raised"


@ffi.callback("ftorch_print_function")  # type: ignore[untyped-decorator]
def _print(context: Any, letters: Any) -> bool:
    run = ffi.from_handle(context)
    try:
        print(text(letters), end="", flush=True)
    except Exception as error:
        run.error = error
    return run.error is not None


@contextmanager
def callbacks_for(objective: Objective | None) -> Iterator[Any]:
    """Ctrl-C ends the fit in good order, and is raised afterwards."""
    run = _Run(objective)
    context = ffi.new_handle(run)

    def note_interrupt(*_: object) -> None:
        run.error = KeyboardInterrupt()

    takes_signal = (
        threading.current_thread() is threading.main_thread()
        and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    )
    if takes_signal:
        signal.signal(signal.SIGINT, note_interrupt)
    try:
        function = ffi.NULL if objective is None else _call_objective
        yield ffi.new("ftorch_fit_callbacks*", (function, _print, context))
    finally:
        if takes_signal:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        if run.error is not None:
            raise run.error from None
