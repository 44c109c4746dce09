"""Text for C files: numbers, and users' names as strings or as identifiers."""

import math
import re
import textwrap
from collections.abc import Sequence

from ..core.types import Array

CONSTANT_NAN = "#define casadi_nan (0.0 * INFINITY) /* NAN is no constant in some C libraries. */\n"
"""CasADi's code and `number` both use this macro."""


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
    return "casadi_nan" if math.isnan(value) else "INFINITY" if value > 0 else "-INFINITY"


def string(text: str) -> str:
    """A literal in UTF-8. Whatever could end it, or form a trigraph, is escaped."""
    plain = re.compile(rb"[\w .,:()\[\]+-]")
    octets = (bytes([octet]) for octet in text.encode(errors="replace"))
    return '"' + "".join(o.decode() if plain.match(o) else f"\\{o[0]:03o}" for o in octets) + '"'


def identifiers(names: Sequence[str]) -> list[str]:
    """The ends of distinct identifiers. Where two would be alike, all end in their position."""
    plain = [re.sub(r"[^A-Za-z0-9]", "_", name) for name in names]
    return plain if len(set(plain)) == len(plain) else [f"{p}_{i}" for i, p in enumerate(plain)]
