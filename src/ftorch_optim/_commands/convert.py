"""turn a checkpoint into PyTorch's state_dicts, or those into a checkpoint"""

import argparse
from pathlib import Path

from .. import convert
from ._files import is_safetensors, require_distinct


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", type=Path, help="a checkpoint, or a file from torch.save")
    parser.add_argument("target", type=Path, help="the file of the other kind to write")
    parser.add_argument("--algorithm", help="the optimizer, if its options don't tell")


def run(arguments: argparse.Namespace) -> None:
    source, target = arguments.source, arguments.target
    require_distinct(source, target)
    if is_safetensors(source):
        convert.to_pytorch_file(source, target)
        return
    for key in convert.from_pytorch_file(source, target, algorithm=arguments.algorithm):
        print(f"left out: {key}")
