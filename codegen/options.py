"""Read the options in the header's tables of optimizers, schedules, layers and fit.

An option is `name` for a real, `name?` for a flag, or `name:kind`, where the kind is `int`, `text`,
`ints` or `reals` for a list, or `groups` for a real that may be given once for each group of
parameters. Options before a semicolon are required.
"""

from dataclasses import dataclass

import header

_TYPES = {
    "real": ("real(real64)", "float"),
    "flag": ("logical", "bool"),
    "int": ("integer", "int"),
    "text": ("character(len=*)", "str"),
    "ints": ("integer", "Sequence[int]"),
    "reals": ("real(real64)", "Sequence[float] | NDArray[Any]"),
    "groups": ("real(real64)", "float | Sequence[float]"),
}


@dataclass(frozen=True)
class Option:
    name: str
    kind: str
    is_required: bool

    @property
    def fortran_type(self) -> str:
        return _TYPES[self.kind][0]

    def fortran_dummy(self, per_group: bool = False) -> str:
        optional = "" if self.is_required else ", optional"
        extent = "(:)" if self._is_list(per_group) else ""
        return f"{self.fortran_type}, intent(in){optional} :: {self.name}{extent}"

    def fortran_append(self, per_group: bool = False) -> str:
        """The statement that adds it to the array `options`."""
        if self._is_list(per_group):
            condition = "" if self.is_required else f"if (present({self.name})) "
            return f'{condition}call add_list(options, "{self.name}", real({self.name}, real64))'
        kind = "real" if self.kind == "groups" else self.kind
        return f'call add_{kind}(options, "{self.name}", {self.name})'

    @property
    def python_parameter(self) -> str:
        return f"{self.name}: {_TYPES[self.kind][1]}{'' if self.is_required else ' | None = None'}"

    def _is_list(self, per_group: bool) -> bool:
        return self.kind in ("ints", "reals") or (self.kind == "groups" and per_group)


def of(row: header.Row) -> list[Option]:
    required, _, optional = row.details.replace("?", ":flag").rpartition(";")
    return [
        Option(name, kind or "real", is_required)
        for words, is_required in ((required, True), (optional, False))
        for name, _, kind in (word.partition(":") for word in words.split())
    ]


def of_family(family: str) -> list[Option]:
    """Every option that some row has, once."""
    return list({one.name: one for row in header.table(family) for one in of(row)}.values())


def python_arguments(options: list[Option]) -> str:
    """The call that converts them for the ABI."""
    given = ", ".join(f'"{option.name}": {option.name}' for option in options)
    lists = tuple(option.name for option in options if option.kind in ("ints", "reals", "groups"))
    return f"to_options({{{given}}}, lists={lists})"


def names(options: list[Option]) -> str:
    return ", ".join(option.name for option in options)


# The forms in which Fortran passes parameters, and the declaration of each.
SOURCES = {
    "parameters": "type(torch_tensor), intent(in) :: parameters(:)",
    "model": "type(torch_model), intent(in) :: model",
    "tree": "type(torch_tree), intent(in) :: tree",
}


def over_sources(prefix: str) -> str:
    return ", ".join(f"{prefix}_over_{source}" for source in SOURCES)
