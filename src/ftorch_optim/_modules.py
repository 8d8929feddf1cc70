"""PyTorch's modules for the layers of a built network."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import nn

_REALS = ("eps", "momentum", "p", "alpha", "negative_slope", "mean", "std")
_LISTS = ("kernel_size", "normalized_shape", "mean", "std")


class BatchNorm(nn.modules.batchnorm._BatchNorm):
    """For any number of dimensions of space."""

    def _check_input_dim(self, input: torch.Tensor) -> None:
        pass


class Standardize(nn.Module):
    mean: torch.Tensor
    std: torch.Tensor

    def __init__(self, mean: Sequence[float], std: Sequence[float], undoes: bool = False) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean))
        self.register_buffer("std", torch.tensor(std))
        self.undoes = undoes

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        shape = [-1] + [1] * (x.dim() - 2)
        mean, std = self.mean.view(shape), self.std.view(shape)
        return x * std + mean if self.undoes else (x - mean) / (std + (std == 0))


def _convolution(**options: Any) -> nn.Module:
    return (nn.Conv1d, nn.Conv2d, nn.Conv3d)[len(options["kernel_size"]) - 1](**options)


_MAKERS: dict[str, Callable[..., nn.Module]] = {
    "linear": nn.Linear,
    "conv": _convolution,
    "batch_norm": BatchNorm,
    "layer_norm": nn.LayerNorm,
    "dropout": nn.Dropout,
    "flatten": nn.Flatten,
    "standardize": Standardize,
    "unstandardize": lambda **options: Standardize(**options, undoes=True),
    "relu": nn.ReLU,
    "gelu": nn.GELU,
    "silu": nn.SiLU,
    "elu": nn.ELU,
    "selu": nn.SELU,
    "leaky_relu": nn.LeakyReLU,
    "tanh": nn.Tanh,
}


def _keywords(options: Mapping[str, list[float]]) -> dict[str, Any]:
    keywords: dict[str, Any] = {}
    for key, values in options.items():
        name, _, choice = key.partition("=")
        numbers = tuple(value if name in _REALS else int(value) for value in values)
        keywords[name] = choice or (numbers if name in _LISTS or len(numbers) > 1 else numbers[0])
    return keywords


def build(layers: Sequence[Mapping[str, Any]], state: Mapping[str, torch.Tensor]) -> nn.Sequential:
    with torch.device("meta"):  # draws no random numbers
        module = nn.Sequential(
            *(_MAKERS[layer["layer"]](**_keywords(layer["options"])) for layer in layers)
        )
    module.load_state_dict({name: one.detach().clone() for name, one in state.items()}, assign=True)
    return module
