"""save an nn.Module as a .pt2 file, and check it by running it"""

import argparse
import importlib
import runpy
import sys
from pathlib import Path

import torch

from ..errors import ArgumentError
from ..exporting import export
from ._files import require_distinct


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        help="FILE.py:NAME or MODULE:NAME, where NAME is an nn.Module or a callable that gives one",
    )
    parser.add_argument("target", type=Path, help="the file to write")
    parser.add_argument(
        "--input",
        action="append",
        required=True,
        metavar="SHAPE[:DTYPE]",
        help="an input, samples first, such as 32,8 or 32,5:int64; give one for each",
    )
    parser.add_argument("--weights", type=Path, help="a state_dict from torch.save")
    parser.add_argument("--fixed-batch", action="store_true", help="allow only these shapes")


def find_module(source: str, target: Path) -> torch.nn.Module:
    place, _, name = source.rpartition(":")
    if not place:
        raise ArgumentError(f"the source must be FILE.py:NAME or MODULE:NAME, not '{source}'")
    if place.endswith(".py"):
        require_distinct(Path(place), target)
        sys.path.insert(0, str(Path(place).parent))
        names = runpy.run_path(place)
    else:
        sys.path.insert(0, "")
        try:
            names = vars(importlib.import_module(place))
        except ModuleNotFoundError as error:
            raise ArgumentError(str(error)) from None
    found = names.get(name)
    if callable(found) and not isinstance(found, torch.nn.Module):
        try:
            found = found()
        except TypeError as error:
            raise ArgumentError(f"{error}; name a function that builds the module") from None
    if not isinstance(found, torch.nn.Module):
        raise ArgumentError(f"{place} has no nn.Module, or callable that gives one, named '{name}'")
    return found


def example_input(description: str, real: torch.dtype) -> torch.Tensor:
    shape, _, kind = description.partition(":")
    dtype = getattr(torch, kind.strip(), None) if kind else real
    sizes = shape.strip("()[] ").replace(",", " ").split()
    if not isinstance(dtype, torch.dtype) or not all(size.isdecimal() for size in sizes):
        raise ArgumentError(f"an input is written as 32,8 or 32,5:int64, not '{description}'")
    return torch.rand(list(map(int, sizes))).to(dtype)


def run(arguments: argparse.Namespace) -> None:
    module = find_module(arguments.source, arguments.target)
    if arguments.weights:
        require_distinct(arguments.weights, arguments.target)
        try:
            module.load_state_dict(torch.load(arguments.weights, "cpu", weights_only=True))
        except Exception as error:
            raise ArgumentError(f"cannot use {arguments.weights}: {error}") from None
    reals = (one.dtype for one in module.state_dict().values() if one.is_floating_point())
    real = next(reals, torch.float32)
    inputs = [example_input(description, real) for description in arguments.input]
    export(module, inputs, arguments.target, dynamic_batch=not arguments.fixed_batch)
    print(f"wrote {arguments.target}, which matches the module in evaluation and in training")
