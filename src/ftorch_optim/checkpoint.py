"""Checkpoints, in a file or in bytes."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypedDict, Unpack

import torch

from ._abi import Handle, check, ffi, lib
from ._convert import to_flag, to_text
from .ema import EMA
from .errors import HandleError
from .model import Model
from .optim import Optimizer
from .samples import SampleBuffer
from .scheduler import Scheduler
from .tensor import Tensor
from .tree import Tree

Path = str | os.PathLike[str]


class Parts(TypedDict, total=False):
    model: Model | torch.nn.Module | None
    optim: Optimizer | None
    scheduler: Scheduler | None
    ema: EMA | None
    buffer: SampleBuffer | None
    tree: object  # a Tree, or anything that one can be derived from


def save(path: Path, *, step: int | None = None, **parts: Unpack[Parts]) -> None:
    """Replace the file in one step, once the new content is on disk."""
    with _described(parts, step) as described:
        check(lib.ftorch_checkpoint_save(to_text(path), described))


def to_bytes(*, step: int | None = None, **parts: Unpack[Parts]) -> bytes:
    """What `save` would write."""
    with _described(parts, step) as described, Tensor() as saved:
        check(lib.ftorch_checkpoint_save_bytes(saved._slot, described))
        return saved.numpy().tobytes()


def load(
    source: Path | bytes, *, restore_random: bool | None = None, **parts: Unpack[Parts]
) -> int | None:
    """Restore the parts in place, all or none, and return the step if one was saved.

    By default the random state is restored along with an optimizer.
    """
    with _described(parts, None) as described:
        described.step_bits = lib.FTORCH_ABSENT
        rest = described, to_flag(restore_random)
        if isinstance(source, bytes):
            check(lib.ftorch_checkpoint_load_bytes(source, len(source), *rest))
        else:
            check(lib.ftorch_checkpoint_load(to_text(source), *rest))
        return described.step if described.step_bits else None


def read(path: Path) -> dict[str, torch.Tensor]:
    """Every tensor of a checkpoint, under the name that it has in the file."""
    tree = Tree._filled(lambda slot: lib.ftorch_checkpoint_read(slot, to_text(path)))
    return {name: tensor.to_torch() for name, tensor in tree.items()}


def write(path: Path, tensors: Mapping[str, torch.Tensor]) -> None:
    with Tree(tensors) as tree:
        check(lib.ftorch_checkpoint_write(tree._slot[0], to_text(path)))


@contextmanager
def _described(parts: Parts, step: int | None) -> Iterator[Any]:
    """The ABI's description, while the trees made for it are alive."""
    if unknown := parts.keys() - Parts.__annotations__.keys():
        raise TypeError(
            f"unknown part {min(unknown)}; there are {', '.join(Parts.__annotations__)}"
        )
    given: dict[str, Any] = {name: part for name, part in parts.items() if part is not None}
    if isinstance(given.get("model"), torch.nn.Module):
        given["module"] = Tree(given.pop("model").state_dict(keep_vars=True))
    if "tree" in given:
        given["tree"] = Tree._of(given["tree"])
    kinds: dict[str, type[Handle]] = {
        "model": Model,
        "optim": Optimizer,
        "scheduler": Scheduler,
        "ema": EMA,
        "buffer": SampleBuffer,
    }
    handles = {name: kinds.get(name, Tree)._unwrap(part) for name, part in given.items()}
    for name, handle in handles.items():
        if not handle:  # it would pass for an absent part
            raise HandleError(f"{name} was deleted")
    bits = 0 if step is None else 64
    yield ffi.new("ftorch_checkpoint_parts*", {**handles, "step": step or 0, "step_bits": bits})
