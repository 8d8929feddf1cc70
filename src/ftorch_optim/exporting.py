"""Saves an nn.Module as a .pt2 file with both of its modes, and checks that file."""

import copy
import io
import os
import tempfile
import warnings
import zipfile
from collections.abc import Sequence
from pathlib import Path

import torch
from torch.utils._pytree import tree_leaves

from .errors import ArgumentError, FTorchError
from .model import Model
from .tensor import from_torch


def export(
    module: torch.nn.Module,
    example_inputs: torch.Tensor | Sequence[torch.Tensor],
    path: str | os.PathLike[str],
    *,
    dynamic_batch: bool = True,
) -> None:
    """Replace the file only if it gives the module's results, in evaluation and in training.

    With `dynamic_batch`, the first dimension of each input may have any size.
    """
    inputs = (example_inputs,) if isinstance(example_inputs, torch.Tensor) else example_inputs
    if dynamic_batch:  # torch.export takes a size of 1 for a constant
        inputs = [
            torch.cat([x, x + x.is_floating_point()]) if x.shape[:1] == (1,) else x for x in inputs
        ]
    with torch.random.fork_rng(devices=[]):
        with zipfile.ZipFile(
            io.BytesIO(_archive(module, inputs, True, dynamic_batch, {}))
        ) as saved:
            name = next(name for name in saved.namelist() if name.endswith("/models/model.json"))
            extra = {"training_graph.json": saved.read(name).decode()}
        target = Path(path)
        with tempfile.TemporaryDirectory(dir=target.parent) as folder:
            draft = Path(folder, "model.pt2")
            draft.write_bytes(_archive(module, inputs, False, dynamic_batch, extra))
            longer = [torch.cat([x, x[:1]]) if dynamic_batch and x.dim() else x for x in inputs]
            for is_training in False, True:
                _verify(module, longer, draft, is_training)
            Model.load(draft).save(target)


def _archive(
    module: torch.nn.Module,
    inputs: Sequence[torch.Tensor],
    is_training: bool,
    dynamic_batch: bool,
    extra: dict[str, str],
) -> bytes:
    shapes = torch.export.ShapesCollection()
    arguments = tuple(x.detach().clone() for x in inputs)
    for x in arguments:
        if dynamic_batch and x.dim():
            shapes[x] = {0: torch.export.Dim.DYNAMIC}
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*_flat_weights")  # of every recurrent module
            program = torch.export.export(
                copy.deepcopy(module).train(is_training), arguments, dynamic_shapes=shapes
            )
    except Exception as error:
        cause = str(error).strip().split("\n\n")[0]
        raise ArgumentError(f"torch.export cannot export the module: {cause}") from error
    torch.export.save(program, content := io.BytesIO(), extra_files=extra)
    return content.getvalue()


def _verify(
    module: torch.nn.Module, inputs: Sequence[torch.Tensor], path: Path, is_training: bool
) -> None:
    original = copy.deepcopy(module).train(is_training)
    model = Model.load(path, inputs[0].device, is_training=is_training)
    with torch.no_grad():
        torch.manual_seed(0)
        expected = tree_leaves(original(*(x.clone() for x in inputs)))
        torch.manual_seed(0)
        found = tree_leaves(model(*(from_torch(x.clone()) for x in inputs)))
    for got, wanted in zip(found, expected, strict=True):
        tolerance = torch.finfo(wanted.dtype).eps ** 0.5 if wanted.is_floating_point() else 0
        scale = float(wanted.nan_to_num(0, 0, 0).abs().max()) if wanted.numel() else 0
        try:
            torch.testing.assert_close(
                got.to_torch(), wanted, rtol=0, atol=tolerance * scale, equal_nan=True
            )
        except AssertionError as error:
            mode = "training" if is_training else "evaluation"
            raise FTorchError(f"in {mode}, the export differs from the module: {error}") from None
