"""TorchScript files, which libtorch needs as a peer. torch 2.16 no longer exports these calls."""

import warnings
from pathlib import Path
from typing import Any

from torch import nn
from torch.jit._script import script
from torch.jit._serialization import load

warnings.filterwarnings("ignore", r".*torch\.jit")


def save_script(net: nn.Module, file: Path) -> None:
    script(net).save(file)


def load_script(file: Path) -> Any:
    return load(file)
