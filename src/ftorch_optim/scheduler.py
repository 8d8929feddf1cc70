"""What all schedules share, and the two that are made of other things than numbers."""

import itertools
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, SupportsFloat

from ._abi import Handle, check, fetch, ffi, lib
from ._options import optional, to_number
from .optim import Optimizer


class _RateFunction:
    """The core names it by a key, because a Graph may step a scheduler that Python has dropped."""

    keys = itertools.count(1)
    alive: ClassVar[weakref.WeakValueDictionary[int, _RateFunction]] = weakref.WeakValueDictionary()
    failure = threading.local()

    def __init__(self, function: Callable[[int], float]) -> None:
        self.function = function
        self.key = next(self.keys)
        self.alive[self.key] = self


def _call_rate_function(context: Any, step: int, factor: Any) -> int:
    try:
        factor[0] = _RateFunction.alive[int(ffi.cast("uintptr_t", context))].function(step)
    except BaseException as error:
        _RateFunction.failure.error = error
        return 1
    return 0


_CALLBACK = ffi.callback("ftorch_rate_function", _call_rate_function)


def _check(status: int) -> None:
    """Raise a user's exception in place of the core's account of it."""
    error = vars(_RateFunction.failure).pop("error", None)
    if status and error is not None:
        raise error
    check(status)


class Scheduler(Handle):
    """The base of StepLR and the others. Constructing one sets the optimizer's first rate."""

    __slots__ = ("_functions",)
    _slot_type = ffi.typeof("ftorch_scheduler*")

    def __init__(self) -> None:
        super().__init__()
        self._functions: list[_RateFunction] = []

    def step(self, metric: SupportsFloat | None = None) -> None:
        """ReduceLROnPlateau needs the metric. The others ignore it."""
        number = optional("double", None if metric is None else to_number(metric))
        _check(lib.ftorch_scheduler_step(self._slot[0], number))

    @property
    def last_epoch(self) -> int:
        """The number of steps taken."""
        return int(fetch("int64_t", lib.ftorch_scheduler_last_epoch, self._slot[0]))


class LambdaLR(Scheduler):
    """The initial rate times lr_lambda(steps)."""

    __slots__ = ()

    def __init__(self, optimizer: Optimizer, lr_lambda: Callable[[int], float]) -> None:
        super().__init__()
        self._functions = [_RateFunction(lr_lambda)]
        context = ffi.cast("void*", self._functions[0].key)
        create = lib.ftorch_scheduler_create_lambda
        _check(create(self._slot, Optimizer._unwrap(optimizer), _CALLBACK, context))


class SequentialLR(Scheduler):
    """Each scheduler after the first starts afresh at its milestone."""

    __slots__ = ()

    def __init__(
        self, optimizer: Optimizer, schedulers: Sequence[Scheduler], milestones: Sequence[int]
    ) -> None:
        super().__init__()
        parts = list(map(Scheduler._unwrap, schedulers))
        self._functions = [function for part in schedulers for function in part._functions]
        lists = parts, len(parts), list(milestones), len(milestones)
        create = lib.ftorch_scheduler_create_sequential
        _check(create(self._slot, Optimizer._unwrap(optimizer), *lists))
