"""Converts options to the C ABI's."""

from collections.abc import Mapping
from typing import Any, SupportsFloat

import numpy as np
import torch

from ._abi import ffi
from ._convert import to_text

_NAME_LENGTH = len(ffi.new("ftorch_option*").name)


def to_option(name: str, value: Any) -> tuple[bytes, float]:
    if isinstance(value, str):
        name, value = f"{name}={value}", 0
    return to_text(name)[:_NAME_LENGTH], float(value)


def to_options(
    options: Mapping[str, Any], lists: tuple[str, ...] = ()
) -> tuple[list[tuple[bytes, float]], int]:
    """An array and its length. None is left out, and only `lists` may have several values."""
    given = [
        to_option(name, item)
        for name, value in options.items()
        if value is not None
        for item in (np.ravel(value) if name in lists else [value])
    ]
    return given, len(given)


def optional(c_type: str, value: float | None) -> Any:
    return ffi.NULL if value is None else ffi.new(f"{c_type}*", value)


def to_number(value: SupportsFloat) -> float:
    return float(value.detach() if isinstance(value, torch.Tensor) else value)
