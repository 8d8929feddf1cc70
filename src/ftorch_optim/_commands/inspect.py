"""describe a model or a checkpoint"""

import argparse
from pathlib import Path

import torch

from .. import checkpoint
from ..model import Model
from ._files import is_safetensors

_TEXTS = ("optim.algorithm", "scheduler.schedule", "buffer.policy")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path)


def describe(name: str, value: torch.Tensor) -> str:
    if name in _TEXTS:
        return ascii(value.numpy().tobytes().decode(errors="replace"))[1:-1]
    if value.dim() == 0:
        return str(value.item())
    return f"{str(value.dtype).removeprefix('torch.')} {list(value.shape)}"


def run(arguments: argparse.Namespace) -> None:
    tensors = checkpoint.read(arguments.file) if is_safetensors(arguments.file) else None
    if tensors is None or "network.layers" in tensors:
        print(Model.load(arguments.file).summary())
        return
    print(f"Checkpoint of {len(tensors)} items, with a right checksum")
    width = max(map(len, tensors), default=0)
    for name, value in tensors.items():
        print(f"  {name:{width}}  {describe(name, value)}")
