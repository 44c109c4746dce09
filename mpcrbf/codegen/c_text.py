"""Text for C files: CasADi's code, numbers, and users' names as strings or as identifiers."""

import math
import re
import textwrap
from collections.abc import Sequence

import casadi as ca

from ..core.types import Array

TAKEN = {"double", "float", "int", "math", "ptrdiff", "size", "stdio", "stdlib", "string", "wchar"}
"""The C library has a NAME.h or a NAME_t for each."""


def require_c_name(name: str) -> None:
    if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,59}", name)):
        raise ValueError(
            f"{name!r} cannot be a name in C. Use up to 60 ASCII letters, digits and underscores, "
            "with a letter first."
        )
    if name.lower() in TAKEN:
        raise ValueError(f"{name!r} clashes with a name in the C library. Choose another.")


def generated_code(functions: Sequence[ca.Function], prefix: str) -> str:
    """Every symbol in it starts with `prefix`, or is a function's name."""
    generator = ca.CodeGenerator(prefix, {"casadi_int": "int", "with_export": False})
    for function in functions:
        generator.add(function)
    return str(generator.dump())


def numbers(values: Array) -> str:
    """An initialiser that gives each back exactly."""
    return (
        "{"
        + "\n    ".join(textwrap.wrap(", ".join(map(number, values.ravel().tolist())), 96))
        + "}"
    )


def number(value: float) -> str:
    if math.isfinite(value):
        return repr(float(value))
    return "NAN" if math.isnan(value) else "INFINITY" if value > 0 else "-INFINITY"


def string(text: str) -> str:
    """A literal in UTF-8. Whatever could end it, or form a trigraph, is escaped."""
    plain = re.compile(rb"[\w .,:()\[\]+-]")
    octets = (bytes([octet]) for octet in text.encode(errors="replace"))
    return '"' + "".join(o.decode() if plain.match(o) else f"\\{o[0]:03o}" for o in octets) + '"'


def identifiers(names: Sequence[str]) -> list[str]:
    """The ends of distinct identifiers. Where two would be alike, all end in their position."""
    plain = [re.sub(r"[^A-Za-z0-9]", "_", name) for name in names]
    return plain if len(set(plain)) == len(plain) else [f"{p}_{i}" for i, p in enumerate(plain)]
