"""Checkpoints to and from PyTorch's state_dicts."""

import os
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from . import _algorithms, _spelling, checkpoint
from .errors import ArgumentError, FileError

Tensors = dict[str, torch.Tensor]

# The keys that PyTorch programs commonly save under.
_PARTS = {
    **{key: key for key in ("model", "optimizer", "step", "rng_state", "tree", "parameters")},
    "model_state_dict": "model",
    "state_dict": "model",
    "optimizer_state_dict": "optimizer",
}


def to_state_dicts(path: checkpoint.Path) -> dict[str, Any]:
    """What the checkpoint has of "model", "optimizer", "step", "rng_state" and "tree".

    "parameters" lists the optimizer's parameters that are in neither a model nor a tree.
    """
    saved = checkpoint.read(path)
    found = {
        "model": _below(saved, "model."),
        "tree": _below(saved, "tree."),
        "parameters": _by_position(_below(saved, "optim.parameter.")),
        "optimizer": _export_optimizer(saved) if "optim.algorithm" in saved else None,
    }
    result: dict[str, Any] = {name: part for name, part in found.items() if part}
    if "step" in saved:
        result["step"] = int(saved["step"])
    if "random.cpu" in saved:
        result["rng_state"] = saved["random.cpu"]
    return result


def from_state_dicts(
    path: checkpoint.Path,
    *,
    model: Mapping[str, torch.Tensor] | None = None,
    optimizer: Mapping[str, Any] | None = None,
    step: int | None = None,
    rng_state: torch.Tensor | None = None,
    tree: Mapping[str, torch.Tensor] | None = None,
    parameters: list[torch.Tensor] | None = None,
    algorithm: str | None = None,
) -> None:
    """Write a checkpoint. By default the optimizer's options tell which algorithm it is."""
    saved = {f"model.{name}": value for name, value in (model or {}).items()}
    saved |= {f"tree.{name}": value for name, value in (tree or {}).items()}
    if optimizer is not None:
        saved |= _import_optimizer(optimizer, algorithm)
        saved |= _locate_parameters(optimizer, saved, parameters)
    if step is not None:
        saved["step"] = torch.tensor(int(step))
    if rng_state is not None:
        saved["random.cpu"] = rng_state
    for name, value in saved.items():
        if not isinstance(value, torch.Tensor):
            raise ArgumentError(f"{name} is a {type(value).__name__}, and not a tensor")
    checkpoint.write(path, saved)


def to_pytorch_file(source: checkpoint.Path, target: checkpoint.Path) -> None:
    """torch.save what to_state_dicts gives. The target is replaced only once that is complete."""
    content, path = to_state_dicts(source), Path(target)
    with TemporaryDirectory(dir=path.parent) as folder:
        with Path(folder, "new").open("wb") as file:
            torch.save(content, file)
            file.flush()
            os.fsync(file.fileno())
        Path(folder, "new").replace(path)


def from_pytorch_file(
    source: checkpoint.Path, target: checkpoint.Path, *, algorithm: str | None = None
) -> list[str]:
    """Convert a model's state_dict, or a dict as to_state_dicts gives. Return the keys left out."""
    try:
        content = dict(torch.load(source, map_location="cpu", weights_only=True))
    except OSError:
        raise
    except Exception as error:  # unpickling raises all kinds
        raise FileError(f"'{source}' is neither a checkpoint nor a dict from torch.save") from error
    if all(isinstance(value, torch.Tensor) for value in content.values()):
        content = {"model": content}
    parts = {_PARTS[key]: value for key, value in content.items() if key in _PARTS}
    if not parts.keys() & {"model", "optimizer", "tree"}:
        raise FileError(f"'{source}' has no 'model' or 'optimizer' among {list(content)}")
    from_state_dicts(target, algorithm=algorithm, **parts)
    return [key for key in content if key not in _PARTS]


def _below(saved: Tensors, prefix: str) -> Tensors:
    return {name[len(prefix) :]: value for name, value in saved.items() if name.startswith(prefix)}


def _by_position(items: Tensors) -> list[torch.Tensor]:
    return [items[name] for name in sorted(items, key=int)]


def _numbered(saved: Tensors, prefix: str) -> dict[int, Tensors]:
    found: dict[int, Tensors] = defaultdict(dict)
    for name, value in _below(saved, prefix).items():
        number, _, item = name.partition(".")
        found[int(number)][item] = value
    return dict(sorted(found.items()))


def _text(text: str) -> torch.Tensor:
    return torch.tensor(list(text.encode()), dtype=torch.uint8)


def _export_optimizer(saved: Tensors) -> dict[str, Any]:
    algorithm = saved["optim.algorithm"].numpy().tobytes().decode()
    if algorithm == "LBFGS":
        return {}  # PyTorch's cannot stand inside a line search
    members = defaultdict(list)
    for position, group in enumerate(_by_position(_below(saved, "optim.group."))):
        members[int(group)].append(position)
    groups = [
        _spelling.options_to_pytorch(algorithm, {name: float(x) for name, x in options.items()})
        | {"params": members[index]}
        for index, options in _numbered(saved, "optim.options.").items()
    ]
    states = {
        position: _spelling.state_to_pytorch(algorithm, state)
        for position, state in _numbered(saved, "optim.state.").items()
    }
    return {"state": {key: state for key, state in states.items() if state}, "param_groups": groups}


def _infer_algorithm(group: Mapping[str, Any]) -> str:
    # Older releases of PyTorch lack some of these, and they tell no algorithm from another.
    common = {"maximize", "foreach", "fused", "capturable", "differentiable"}
    keys = {
        name: _spelling.pytorch_defaults(name).keys() - common
        for name in _algorithms.__all__
        if name not in ("AdamW", "LBFGS")
    }
    fitting = [name for name in keys if keys[name] <= group.keys()]
    if not fitting:
        raise ArgumentError(f"no algorithm has the options {', '.join(group)}; name one")
    best = max(fitting, key=lambda name: len(keys[name]))
    return "AdamW" if best == "Adam" and group["decoupled_weight_decay"] else best


def _import_optimizer(state_dict: Mapping[str, Any], algorithm: str | None) -> Tensors:
    groups = state_dict["param_groups"]
    algorithm = algorithm or _infer_algorithm(groups[0])
    if algorithm not in _algorithms.__all__ or algorithm == "LBFGS":
        raise ArgumentError(f"the state of {algorithm} cannot be converted")
    known = {*_spelling.option_names(algorithm), "initial_learning_rate"} - {"fused"}
    saved = {"optim.algorithm": _text(algorithm), "optim.skipped_steps": torch.tensor(0)}
    for index, group in enumerate(groups):
        for name, value in _spelling.options_from_pytorch(group).items():
            if name == "adjust_lr_fn":
                value = _spelling.ADJUSTMENTS.index(value or "original")
            if name in known and value is not None:
                number = torch.tensor(float(value), dtype=torch.float64)
                saved[f"optim.options.{index}.{name}"] = number
    members = [(index, key) for index, group in enumerate(groups) for key in group["params"]]
    for position, (index, key) in enumerate(members):
        saved[f"optim.group.{position}"] = torch.tensor(index)
        state = _spelling.state_from_pytorch(algorithm, state_dict["state"].get(key, {}))
        saved |= {f"optim.state.{position}.{name}": value for name, value in state.items()}
    return saved


def _locate_parameters(
    state_dict: Mapping[str, Any], saved: Tensors, parameters: list[torch.Tensor] | None
) -> Tensors:
    """Says which tensors the optimizer is of, where that is known."""
    groups = state_dict["param_groups"]
    own = {f"optim.parameter.{i}": value for i, value in enumerate(parameters or [])}
    named = [f"model.{name}" for group in groups for name in group.get("param_names", [])]
    names = list(own) or [name for name in named if name in saved]
    if len(names) == sum(len(group["params"]) for group in groups):
        return own | {"optim.parameter_names": _text("\n".join(names))}
    if own:
        raise ArgumentError("`parameters` must list all of the optimizer's parameters")
    return {}
