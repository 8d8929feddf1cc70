"""Translates options and state between torch.optim's spelling and the library's."""

import functools
import inspect
from collections.abc import Mapping
from typing import Any

import torch

from . import _algorithms

_RENAMED = {"lr": "learning_rate", "initial_lr": "initial_learning_rate"}
_TUPLES = {
    "betas": ("beta_1", "beta_2"),
    "etas": ("eta_minus", "eta_plus"),
    "step_sizes": ("step_size_min", "step_size_max"),
    "ns_coefficients": ("ns_a", "ns_b", "ns_c"),
    "eps": ("eps_1", "eps_2"),
}
ADJUSTMENTS = ("original", "match_rms_adamw", "spectral_unclamped")
# PyTorch counts no steps for these.
_UNCOUNTED = ("SGD", "Muon")


@functools.cache
def option_names(algorithm: str) -> list[str]:
    return list(inspect.signature(getattr(_algorithms, algorithm)).parameters)[1:]


def options_from_pytorch(group: Mapping[str, Any]) -> dict[str, Any]:
    """Every item of a parameter group, under the library's name where it has one."""
    options: dict[str, Any] = {}
    for key, value in group.items():
        if key in _TUPLES and isinstance(value, tuple | list):
            options.update(zip(_TUPLES[key], value, strict=True))
        else:
            options[_RENAMED.get(key, key)] = value
    return options


def pytorch_defaults(algorithm: str) -> dict[str, Any]:
    matrix = torch.zeros(1, 1, requires_grad=True)
    return dict(getattr(torch.optim, algorithm)([matrix]).defaults)


def options_to_pytorch(algorithm: str, options: Mapping[str, float]) -> dict[str, Any]:
    group = pytorch_defaults(algorithm)
    for key, default in group.items():
        name = _RENAMED.get(key, key)
        if isinstance(default, tuple):
            group[key] = tuple(options.get(part) for part in _TUPLES[key])
        elif key == "adjust_lr_fn":
            group[key] = ADJUSTMENTS[int(options.get(name, 0))]
        elif name in options and key != "fused":
            convert = bool if isinstance(default, bool) else int if key == "ns_steps" else float
            group[key] = convert(options[name])
    if "initial_learning_rate" in options:
        group["initial_lr"] = options["initial_learning_rate"]
    return group


def state_from_pytorch(algorithm: str, state: Mapping[str, Any]) -> dict[str, torch.Tensor]:
    """Each item in the kind that the library keeps it in."""
    items = {name: torch.as_tensor(value) for name, value in state.items() if value is not None}
    if items and algorithm in _UNCOUNTED:
        items.setdefault("step", torch.tensor(1))
    if items and algorithm == "SGD":
        items["has_momentum"] = torch.tensor("momentum_buffer" in items)
    kinds = dict.fromkeys(("has_momentum", "mu_product", "eta", "mu"), torch.float64)
    kinds["step"] = torch.int64
    return {
        name: value.to(kinds.get(name, torch.promote_types(value.dtype, torch.float32)))
        for name, value in items.items()
    }


def state_to_pytorch(algorithm: str, state: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    items = dict(state)
    if not items.pop("has_momentum", True):
        items.pop("momentum_buffer", None)
    if algorithm in _UNCOUNTED:
        items.pop("step", None)
    elif "step" in items:
        items["step"] = items["step"].to(
            torch.promote_types(torch.get_default_dtype(), torch.float)
        )
    return items
