"""print what a Fortran or C build needs"""

import argparse
import shlex

from .. import _build
from .._abi import PREFIX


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


def run(arguments: argparse.Namespace) -> None:
    settings = build_settings()
    if arguments.only:
        print(settings[arguments.only][1])
    else:
        print("\n".join(f"{name}: {value}" for name, (_, value) in settings.items()))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    only = parser.add_mutually_exclusive_group()
    for name, (description, _) in build_settings().items():
        only.add_argument(
            f"--{name}", action="store_const", const=name, dest="only", help=description
        )
