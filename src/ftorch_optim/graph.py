"""Recorded steps: a stretch of calls, replayed as one plan."""

import functools
from collections.abc import Callable
from types import TracebackType
from typing import Any

from torch.utils._pytree import tree_map_only

from ._abi import Handle, check, fetch, ffi, lib, text
from .tensor import Tensor


class Graph(Handle):
    """Replays a step, as a decorator or in `with graph as replayed: if not replayed: ...`."""

    __slots__ = ("_replayed",)
    _slot_type = ffi.typeof("ftorch_graph*")

    def __init__(self) -> None:
        super().__init__()
        self._replayed = ffi.new("bool*")

    def __enter__(self) -> bool:  # type: ignore[override]
        """Open a pass, and say whether a replay has done the body's work."""
        check(lib.ftorch_graph_begin(self._slot, self._replayed))
        return bool(self._replayed[0])

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        check((lib.ftorch_graph_end if kind is None else lib.ftorch_graph_cancel)(self._slot[0]))

    def __call__[Result](self, step: Callable[[], Result]) -> Callable[[], Result]:
        """Decorate a function of no arguments. Each call returns copies of its tensors."""
        kept: Any = None

        @functools.wraps(step)
        def recorded() -> Any:
            nonlocal kept
            with self as replayed:
                if not replayed:
                    kept = step()
            if kept is None:
                return None
            return _copy(kept) if type(kept) is Tensor else tree_map_only(Tensor, _copy, kept)

        return recorded

    @property
    def path(self) -> str:
        """Either "replay", or "eager (reason)"."""
        return text(fetch("const char*", lib.ftorch_graph_path, self._slot[0]))


def _copy(tensor: Tensor) -> Tensor:
    return Tensor().assign(tensor)
