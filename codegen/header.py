"""Read the C header, for the fypp templates that generate both languages' bindings."""

import re
from dataclasses import dataclass
from graphlib import TopologicalSorter
from pathlib import Path


def declarations() -> str:
    """Every topic's declarations, each after those that it uses."""
    folder = Path(__file__).parents[1] / "include/ftorch"
    texts = {file.name: file.read_text(encoding="utf-8") for file in sorted(folder.glob("*.h"))}
    uses = {name: re.findall(r'#include "(.+)"', text) for name, text in texts.items()}
    return "".join(
        re.split(r"^FTORCH_\w+_DECLARATIONS$", texts[name], flags=re.MULTILINE)[1]
        for name in TopologicalSorter(uses).static_order()
    )


_COMMENTED = declarations()
_CODE = re.sub(r"/\*.*?\*/", "", _COMMENTED, flags=re.DOTALL)
_DECLARATOR = re.compile(r"\s*(const\s+)?(\w+)\s*(\**)\s*(\w+)(?:\[(\d*)\])?\s*")


@dataclass(frozen=True)
class Variable:
    """An argument, a struct's field, or a function with its result type."""

    name: str
    c_type: str
    is_const: bool
    stars: int
    extent: str | None  # "" for `name[]`


@dataclass(frozen=True)
class Argument:
    """An argument of an operation or a loss: `sort name`, and `?` if it is optional.

    | Sort | Takes |
    |---|---|
    | none given | A tensor |
    | any | A tensor, a number or a plain array |
    | either | The same, but one of the row's `either` and `mask` arguments is a tensor |
    | mask | The same, with logicals in place of numbers |
    | list | Tensors |
    | int, ints, real, flag, kind | An integer, several, a number, a logical, a dtype |
    """

    name: str
    sort: str
    is_optional: bool


_USUAL_ARGUMENTS = {"UNARY": "x", "BINARY": "either left, either right"}


@dataclass(frozen=True)
class Row:
    """A member of a regular family: `CONSTANT = n, /* spelling: details */`."""

    constant: str
    spelling: str
    details: str

    @property
    def key(self) -> str:
        """The constant without its family, such as "truediv"."""
        return self.constant.split("_", 2)[2].lower()

    @property
    def is_operator(self) -> bool:
        return not self.spelling.isidentifier()

    @property
    def arguments(self) -> list[Argument]:
        """Those in parentheses at the start of the details, or else the family's usual ones."""
        listed = re.match(r"\((.*?)\)", self.details)
        text = listed[1] if listed else _USUAL_ARGUMENTS.get(self.constant.split("_")[1], "")
        return [
            Argument(name, sort or "tensor", bool(optional))
            for sort, name, optional in re.findall(r"(?:(\w+) )?(\w+)(\?)?", text)
        ]

    @property
    def meaning(self) -> str:
        """The details without the arguments."""
        return re.sub(r"^\(.*?\) ?", "", self.details)

    @property
    def options(self) -> list[tuple[str, bool]]:
        """Each of an optimizer's options, and whether it is a flag."""
        return [(word.rstrip("?"), word.endswith("?")) for word in f"{self.details} fused?".split()]


def _variable(declarator: str) -> Variable:
    match = _DECLARATOR.fullmatch(declarator)
    if match is None:
        raise ValueError(f"ftorch.h: outside the supported subset of C: {declarator.strip()}")
    const, c_type, stars, name, extent = match.groups()
    return Variable(name, c_type, bool(const), len(stars), extent)


def constants() -> dict[str, int]:
    return {name: int(value) for name, value in re.findall(r"(FTORCH_\w+) = (-?\d+)", _CODE)}


def handle_types() -> list[str]:
    return re.findall(r"typedef struct \w+\* (\w+);", _CODE)


def callback_types() -> list[str]:
    return re.findall(r"typedef \w+ \(\*(\w+)\)", _CODE)


def structs() -> dict[str, list[Variable]]:
    return {
        name: [_variable(field) for field in body.split(";")[:-1]]
        for body, name in re.findall(r"typedef struct \{(.*?)\} (\w+);", _CODE, flags=re.DOTALL)
    }


def functions() -> dict[Variable, list[Variable]]:
    return {
        _variable(head): [] if arguments == "void" else list(map(_variable, arguments.split(",")))
        for head, arguments in re.findall(r"^([^(\n]+)\(([^)]*)\);", _CODE, flags=re.MULTILINE)
    }


def table(family: str) -> list[Row]:
    row = rf"(FTORCH_{family}_\w+) = \d+,\s*/\* (\S+?)(?:: (.*?))? \*/"
    return [
        Row(constant, spelling, " ".join(details.split()))
        for constant, spelling, details in re.findall(row, _COMMENTED, flags=re.DOTALL)
    ]


def operations() -> list[Row]:
    return table("UNARY") + table("BINARY") + table("MAKE")
