"""Loads the core, with the C header as its cffi declaration."""

from pathlib import Path
from types import TracebackType
from typing import Any, ClassVar, NoReturn, Self

import cffi
import torch

from . import errors
from ._build import TORCH_VERSION

PREFIX = Path(__file__).parent

# Checked before loading, which would fail on some C++ symbol with no word about versions.
if torch.__version__.split(".")[:2] != TORCH_VERSION.split(".")[:2]:
    raise ImportError(
        f"ftorch-optim was built against torch {TORCH_VERSION}, but torch {torch.__version__} is "
        "installed; reinstall ftorch-optim from source with `pip install --no-cache-dir "
        "--force-reinstall --no-deps .`"
    )

ffi: Any = cffi.FFI()
ffi.cdef((PREFIX / "_declarations.txt").read_text(encoding="utf-8"))
lib: Any = ffi.dlopen(str(PREFIX / "lib/libftorch_c.so"))

_EXCEPTIONS: dict[int, type[errors.FTorchError]] = {
    lib.FTORCH_BAD_ARGUMENT: errors.ArgumentError,
    lib.FTORCH_BAD_HANDLE: errors.HandleError,
    lib.FTORCH_FILE_ERROR: errors.FileError,
    lib.FTORCH_OUT_OF_MEMORY: errors.OutOfMemoryError,
    lib.FTORCH_TORCH_ERROR: errors.FTorchError,
}


def text(address: Any) -> str:
    return bytes(ffi.string(address)).decode(errors="replace")


def check(status: int) -> None:
    if status:
        raise _EXCEPTIONS[status](text(lib.ftorch_error_message()))


def fetch(c_type: str, function: Any, *arguments: object) -> Any:
    """Call an ABI function whose last argument receives a `c_type`, and return that."""
    result = ffi.new(f"{c_type}*")
    check(function(*arguments, result))
    return result[0]


class Handle:
    """Owns one handle, until it is deleted, collected or leaves a `with` block."""

    __slots__ = ("__weakref__", "_slot")
    _slot_type: ClassVar[Any]
    _release = lib.ftorch_release  # module globals may be gone when __del__ runs at exit
    _null = ffi.NULL

    def __init__(self) -> None:
        self._slot = ffi.new(self._slot_type)

    @classmethod
    def _unwrap(cls, value: object) -> Any:
        if not isinstance(value, cls):
            kind = type(value)
            raise TypeError(
                f"expected ftorch_optim.{cls.__name__}, not {kind.__module__}.{kind.__qualname__}"
            )
        return value._slot[0]

    def delete(self) -> None:
        """Release the object now. This may be repeated."""
        self._release(self._slot[0])
        self._slot[0] = self._null

    def __del__(self) -> None:
        if hasattr(self, "_slot"):  # not if a constructor was called with the wrong arguments
            self._release(self._slot[0])

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.delete()

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"a {type(self).__name__} cannot be pickled or copied with the copy module")
