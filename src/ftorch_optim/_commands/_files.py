from pathlib import Path

from ..errors import ArgumentError


def is_safetensors(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(9)[8:] == b"{"


def require_distinct(source: Path, target: Path) -> None:
    if target.exists() and target.samefile(source):
        raise ArgumentError("the target is the source")
