"""The pieces from which a stored format is described. Each both writes and reads JSON values."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Codec:
    write: Callable[[Any], Any]
    read: Callable[[Any], Any]


TEXT, FLAG, WHOLE, NUMBER = (Codec(kind, kind) for kind in (str, bool, int, float))
TEXT_BY_NAME = Codec(dict, dict)
ARRAY = Codec(
    write=lambda array: np.ma.masked_invalid(array).tolist(),
    read=lambda rows: np.array(rows, dtype=float),
)
"""Nested lists, with null for a missing value."""


def list_of(item: Codec) -> Codec:
    return Codec(
        write=lambda values: [item.write(value) for value in values],
        read=lambda values: tuple(item.read(value) for value in values),
    )


def optional(present: Codec) -> Codec:
    return Codec(
        write=lambda value: None if value is None else present.write(value),
        read=lambda value: None if value is None else present.read(value),
    )


def part(kind: Callable[..., Any], /, **entries: tuple[str, Codec]) -> Codec:
    """An object. Each entry is `key_in_the_file=(attribute of kind, its codec)`."""
    return Codec(
        write=lambda value: {
            key: codec.write(getattr(value, attribute))
            for key, (attribute, codec) in entries.items()
        },
        read=lambda stored: kind(
            **{attribute: codec.read(stored[key]) for key, (attribute, codec) in entries.items()}
        ),
    )


def one_of(**kinds: tuple[type, Codec]) -> Codec:
    """One of several parts, told apart in the file by its "kind"."""
    names = {kind: name for name, (kind, _) in kinds.items()}

    def write(value: Any) -> dict[str, Any]:
        name = names[type(value)]
        return {"kind": name, **kinds[name][1].write(value)}

    return Codec(write, read=lambda stored: kinds[stored["kind"]][1].read(stored))
