"""Lets the core call a function of the user's."""

import ctypes
import itertools
import weakref
from collections.abc import Callable
from typing import Any

from ._abi import ffi

_registered: dict[int, Callable[[Any], None]] = {}
_keys = itertools.count(1)


def _run(key: Any, call: Any) -> None:
    try:
        _registered[int(ffi.cast("intptr_t", key))](call)
    except BaseException as error:  # nothing may unwind through the core
        cause = f"{type(error).__name__}: {error}".encode(errors="replace")
        call.error = cause[: len(call.error) - 1]


# The core may let go of a routine at exit, when this module's globals are gone.
def _release(key: Any, forget: Any = _registered.pop, cast: Any = ffi.cast) -> None:
    forget(int(cast("intptr_t", key)))


_CALLBACKS = (
    ffi.callback("ftorch_run_function", _run),
    ffi.callback("ftorch_release_function", _release),
)
ctypes.pythonapi.Py_IncRef(ctypes.py_object(_CALLBACKS))


def to_routine(function: Callable[[Any], None]) -> Any:
    """An ftorch_routine that passes its ftorch_call to `function`. The core must be given it."""
    key = next(_keys)
    _registered[key] = function
    return ffi.new("ftorch_routine*", (*_CALLBACKS, ffi.cast("void*", key)))


class OwnedRoutine:
    """A routine for a function that may refer to its owner, as a method of a solver's class does.

    The core's hold is weak until the owner goes, so that such a cycle can be collected.
    """

    def __init__(self, function: Callable[[Any], None]) -> None:
        weak: Any = weakref.ref(function)
        self.routine = to_routine(lambda call: weak()(call))
        self._function, self._key = function, int(ffi.cast("intptr_t", self.routine.context))

    def __del__(self, registered: Any = _registered) -> None:
        if self._key in registered:  # autograd history still needs it
            registered[self._key] = self._function
