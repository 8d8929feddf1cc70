"""Spell the header's declarations in Fortran."""

import header
from header import Variable

_POINTER = "type(c_ptr)"
_TYPES = {
    "bool": "logical(c_bool)",
    "char": "character(len=1, kind=c_char)",
    "double": "real(c_double)",
    "int32_t": "integer(c_int32_t)",
    "int64_t": "integer(c_int64_t)",
    "ftorch_flag": "integer(c_int32_t)",
    "ftorch_status": "integer(c_int)",
    **{name: _POINTER for name in header.handle_types()},
    **{name: "type(c_funptr)" for name in header.callback_types()},
    **{name: f"type({name})" for name in header.structs()},
}


def value_type(variable: Variable) -> str:
    """The type of a struct's field or a function's result."""
    return _POINTER if variable.stars else _TYPES[variable.c_type]


def field(variable: Variable) -> str:
    extent = f"({variable.extent})" if variable.extent else ""
    return f"{value_type(variable)} :: {variable.name}{extent}"


def dummy(argument: Variable) -> str:
    name = argument.name
    if argument.stars == 2:
        return f"{_POINTER}, intent(inout) :: {name}"
    if argument.c_type == "void" or (argument.stars == 0 and argument.extent is None):
        return f"{value_type(argument)}, value, intent(in) :: {name}"
    intent = "in" if argument.is_const else "inout"
    optional = ", optional" if name.startswith("optional_") else ""
    extent = "(*)" if argument.extent == "" or argument.c_type == "char" else ""
    return f"{_TYPES[argument.c_type]}, intent({intent}){optional} :: {name}{extent}"
