"""The pieces from which a stored format is described. Each both writes and reads JSON values."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...core.types import Array


@dataclass(frozen=True)
class Codec:
    write: Callable[[Any], Any]
    read: Callable[[Any], Any]


class InvalidValueError(ValueError):
    """A stored value cannot be right. The message says which, and why."""


def require(holds: object, problem: str) -> None:
    if not holds:
        raise InvalidValueError(problem)


def _plain(kind: type, *also: type) -> Codec:
    def read(value: Any) -> Any:
        finite = not isinstance(value, float) or math.isfinite(value)
        require(type(value) in (kind, *also) and finite, f"{value!r:.30} is no {kind.__name__}")
        return kind(value)

    return Codec(kind, read)


def _array(gaps: bool, least: float = -math.inf) -> Codec:
    """Nested lists, with null for a missing value."""

    def read(rows: Any) -> Array:
        array = np.array(rows, dtype=float)
        require(array.ndim, "a list is missing")
        require(not (np.isinf(array) if gaps else ~np.isfinite(array)).any(), "a number is missing")
        require(not (array < least).any(), "a number is too small")
        return array

    return Codec(lambda array: np.ma.masked_invalid(array).tolist(), read)


TEXT, FLAG, WHOLE, NUMBER = _plain(str), _plain(bool), _plain(int), _plain(float, int)
TEXT_BY_NAME = Codec(dict, lambda stored: {name: TEXT.read(text) for name, text in stored.items()})
ARRAY, WITH_GAPS = _array(gaps=False), _array(gaps=True)
NON_NEGATIVE, POSITIVE = _array(gaps=False, least=0), _array(gaps=False, least=1e-300)


def list_of(item: Codec) -> Codec:
    def read(values: Any) -> tuple[Any, ...]:
        require(isinstance(values, list), "a list is missing")
        return tuple(item.read(value) for value in values)

    return Codec(lambda values: [item.write(value) for value in values], read)


def optional(present: Codec) -> Codec:
    return Codec(
        write=lambda value: None if value is None else present.write(value),
        read=lambda value: None if value is None else present.read(value),
    )


def part(kind: Callable[..., Any], /, **entries: tuple[str, Codec]) -> Codec:
    """An object. Each entry is `key_in_the_file=(attribute of kind, its codec)`."""

    def entry(stored: Any, key: str, codec: Codec) -> Any:
        try:
            return codec.read(stored[key])
        except InvalidValueError as error:
            raise InvalidValueError(f"{key}: {error}") from None

    return Codec(
        write=lambda value: {
            key: codec.write(getattr(value, attribute))
            for key, (attribute, codec) in entries.items()
        },
        read=lambda stored: kind(
            **{attribute: entry(stored, key, codec) for key, (attribute, codec) in entries.items()}
        ),
    )


def one_of(**kinds: tuple[type, Codec]) -> Codec:
    """One of several parts, told apart in the file by its "kind"."""
    names = {kind: name for name, (kind, _) in kinds.items()}

    def write(value: Any) -> dict[str, Any]:
        name = names[type(value)]
        return {"kind": name, **kinds[name][1].write(value)}

    return Codec(write, read=lambda stored: kinds[stored["kind"]][1].read(stored))
