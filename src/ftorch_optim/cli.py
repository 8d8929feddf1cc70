"""The `ftorch-optim` command."""

import argparse
import shlex
import sys
from pathlib import Path

from . import _build, convert
from ._abi import PREFIX
from .errors import ArgumentError, FTorchError


def build_settings() -> dict[str, tuple[str, str]]:
    """Each setting's description and value. Lists are quoted for a shell."""
    library_folder = PREFIX / "lib"
    sources = [str(PREFIX / f"fortran/{name}.F90") for name in _build.FORTRAN_MODULES]
    libraries = [f"-L{library_folder}", f"-Wl,-rpath,{library_folder}", "-lftorch_c"]
    return {
        "prefix": ("the folder to put on CMAKE_PREFIX_PATH", str(PREFIX)),
        "sources": ("the Fortran sources, in the order to compile them", shlex.join(sources)),
        "cflags": ("compiler flags for C", shlex.quote(f"-I{PREFIX / 'include/ftorch'}")),
        "libs": ("linker flags", shlex.join(libraries)),
        "torch": ("the torch version that the library was built against", _build.TORCH_VERSION),
    }


def print_config(arguments: argparse.Namespace) -> None:
    settings = build_settings()
    if arguments.only:
        print(settings[arguments.only][1])
    else:
        print("\n".join(f"{name}: {value}" for name, (_, value) in settings.items()))


def convert_file(arguments: argparse.Namespace) -> None:
    source, target = arguments.source, arguments.target
    if target.exists() and target.samefile(source):
        raise ArgumentError("the target is the source")
    with source.open("rb") as file:
        is_checkpoint = file.read(9)[8:] == b"{"
    if is_checkpoint:
        convert.to_pytorch_file(source, target)
        return
    for key in convert.from_pytorch_file(source, target, algorithm=arguments.algorithm):
        print(f"left out: {key}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="ftorch-optim")
    parser.add_argument("--version", action="version", version=_build.VERSION)
    commands = parser.add_subparsers(dest="command", required=True)

    config = commands.add_parser("config", help="print what a Fortran or C build needs")
    config.set_defaults(run=print_config)
    only = config.add_mutually_exclusive_group()
    for name, (description, _) in build_settings().items():
        only.add_argument(
            f"--{name}", action="store_const", const=name, dest="only", help=description
        )

    converter = commands.add_parser(
        "convert", help="turn a checkpoint into PyTorch's state_dicts, or those into a checkpoint"
    )
    converter.set_defaults(run=convert_file)
    converter.add_argument("source", type=Path, help="a checkpoint, or a file from torch.save")
    converter.add_argument("target", type=Path, help="the file of the other kind to write")
    converter.add_argument("--algorithm", help="the optimizer, if its options don't tell")

    arguments = parser.parse_args()
    try:
        arguments.run(arguments)
    except (FTorchError, OSError) as error:
        sys.exit(f"ftorch-optim {arguments.command}: {error}")
