"""The `ftorch-optim` command."""

import argparse
import sys

from . import _build
from ._commands import config, convert, doctor, export, inspect, plot
from .errors import FTorchError


def main() -> None:
    parser = argparse.ArgumentParser(prog="ftorch-optim")
    parser.add_argument("--version", action="version", version=_build.VERSION)
    commands = parser.add_subparsers(dest="command", required=True)
    for module in export, inspect, convert, plot, config, doctor:
        name = module.__name__.rpartition(".")[2]
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        command.set_defaults(run=module.run)
        module.add_arguments(command)

    arguments = parser.parse_args()
    try:
        arguments.run(arguments)
    except (FTorchError, OSError) as error:
        sys.exit(f"ftorch-optim {arguments.command}: {error}")
