"""Spell the arguments of the header's operations and losses in Fortran and in Python."""

import itertools
from dataclasses import dataclass, replace

from header import Argument, Row

_TENSOR = "type(torch_tensor)"
_ANY = "class(*)"
_NUMBERS = [f"integer(int{bits})" for bits in (8, 16, 32, 64)] + ["real(real32)", "real(real64)"]
_PLAIN_TYPES = {"either": _NUMBERS, "mask": ["logical"]}
_ANNOTATIONS = {
    "tensor": "Tensor",
    "list": "Sequence[Tensor]",
    "int": "int",
    "ints": "int | Sequence[int]",
    "real": "float",
    "flag": "bool",
    "kind": "Kind",
}


@dataclass(frozen=True)
class Dummy:
    """An argument of one Fortran procedure."""

    argument: Argument
    type_name: str

    @property
    def declaration(self) -> str:
        if self.argument.sort == "list":
            return f"{_TENSOR}, intent(in), target :: {self.argument.name}(:)"
        has_any_rank = self.type_name != _TENSOR and self.argument.sort != "flag"
        attributes = ", target" * has_any_rank + ", optional" * self.argument.is_optional
        name = self.argument.name + "(..)" * has_any_rank
        return f"{self.type_name}, intent(in){attributes} :: {name}"

    @property
    def operand(self) -> str:
        if self.type_name == _TENSOR:
            return f"tensor_operand({self.argument.name})"
        return f"{'flag' if self.argument.sort == 'flag' else 'to'}_operand({self.argument.name})"


def dummy(argument: Argument) -> Dummy:
    return Dummy(argument, {"tensor": _TENSOR, "flag": "logical"}.get(argument.sort, _ANY))


def specifics(row: Row) -> dict[str, list[Dummy]]:
    """The procedures behind a generic. None matches a call that has no tensor in it, so operators
    and intrinsics keep their meaning on plain data."""
    deciding = [argument for argument in row.arguments if argument.sort in _PLAIN_TYPES]
    deciding.sort(key=lambda argument: argument.sort != "mask")
    found: list[list[Dummy]] = []
    for types in itertools.product(*([_TENSOR, *_PLAIN_TYPES[one.sort]] for one in deciding)):
        if deciding and _TENSOR not in types:
            continue
        # After the first tensor, one procedure serves every type. Operators leave other types
        # free for the user's own.
        typed = types[: types.index(_TENSOR) + 1] if types and not row.is_operator else types
        chosen = dict(zip(deciding, typed, strict=False))
        dummies = [
            Dummy(one, chosen[one]) if one in chosen else dummy(one) for one in row.arguments
        ]
        if dummies not in found:
            found.append(dummies)
    return {f"{row.key}_{number}": dummies for number, dummies in enumerate(found, 1)}


def derivative_specifics(row: Row) -> dict[str, list[Dummy]]:
    """By one tensor and, if the row allows it, by a list. common.fypp says why they are apart."""

    def with_sort(sort: str, *names: str) -> list[Dummy]:
        return [
            dummy(replace(one, sort=sort) if one.name in names else one) for one in row.arguments
        ]

    found = {"by_one": with_sort("tensor", "input")}
    if row.arguments[1].sort == "any":
        follows_input = row.spelling in ("jvp", "hvp")
        found["by_list"] = with_sort("list", "input", *["vector"] * follows_input)
    return found


def parameter(argument: Argument) -> str:
    """In a Python signature."""
    annotation = _ANNOTATIONS.get(argument.sort, "Operand")
    return f"{argument.name}: {annotation}" + " | None = None" * argument.is_optional
