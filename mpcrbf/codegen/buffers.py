"""Declared memory: each part of a controller names its parameters, its state and its scratch.

    class IntegratorBuffers(Buffers):
        gain: Array = parameter("loops")
        integral: Array = state("loops")
        saturated_steps: Scalar = state()

    buffers = IntegratorBuffers(loops=2)

A parameter is written by settings and setpoints, never by a step. State is all that one step hands
to the next. Scratch is written in a step before it is read. Everything starts at zero.
"""

import ctypes
import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any, ClassVar

import numpy as np

from ..core.types import Array

Scalar = ctypes.c_double
"""One number, read and written as `.value`: several times quicker than an element of an array."""


class Role(Enum):
    PARAMETER = "parameter"
    STATE = "state"
    SCRATCH = "scratch"


@dataclass(frozen=True)
class Declaration:
    """Each dimension is a length, or the name of one. With none, the buffer is a `Scalar`."""

    role: Role
    dimensions: tuple[int | str, ...]

    def shape(self, sizes: dict[str, int]) -> tuple[int, ...]:
        return tuple(sizes[d] if isinstance(d, str) else d for d in self.dimensions)


def parameter(*dimensions: int | str) -> Any:
    return Declaration(Role.PARAMETER, dimensions)


def state(*dimensions: int | str) -> Any:
    return Declaration(Role.STATE, dimensions)


def scratch(*dimensions: int | str) -> Any:
    return Declaration(Role.SCRATCH, dimensions)


class Buffers:
    """Float64 arrays that never move, so that compiled functions can be bound to them once."""

    declarations: ClassVar[dict[str, Declaration]] = {}
    vectors: dict[Role, Array]
    """All the buffers of each role, end to end in the order of their declarations."""
    arrays: dict[str, Array]
    """Each buffer by its name, flat, for binding."""

    def __init_subclass__(cls) -> None:
        own = {name: v for name, v in vars(cls).items() if isinstance(v, Declaration)}
        cls.declarations = cls.declarations | own
        for name in own:
            delattr(cls, name)

    def __init__(self, **sizes: int) -> None:
        lengths, places = _layout(type(self), **sizes)  # type: ignore[arg-type]
        vectors = {role: np.zeros(length) for role, length in lengths.items()}
        arrays = {name: vectors[role][at] for name, role, at, _ in places}
        vars(self).update(vectors=vectors, arrays=arrays)
        for name, _, _, shape in places:
            flat = arrays[name]
            vars(self)[name] = flat.reshape(shape) if shape else Scalar.from_buffer(flat.data)

    def __setattr__(self, name: str, value: object) -> None:
        # `buffers.x += 1` changes x in place, and then assigns it to itself.
        if name not in self.declarations:
            raise AttributeError(
                f"{type(self).__name__} declares no {name!r}, only {list(self.declarations)}."
            )
        if value is not getattr(self, name):
            raise AttributeError(f"Write into {name!r}, with [:] or .value. It cannot be replaced.")


@functools.lru_cache(maxsize=1024)
def _layout(
    kind: type[Buffers], /, **sizes: int
) -> tuple[dict[Role, int], list[tuple[str, Role, slice, tuple[int, ...]]]]:
    """The length of each role's vector, and where each buffer stands in it."""
    declared = kind.declarations
    needed = {d for each in declared.values() for d in each.dimensions if isinstance(d, str)}
    if needed != set(sizes):
        raise TypeError(f"{kind.__name__} takes the sizes {sorted(needed)}, not {sizes}.")
    lengths, places = dict.fromkeys(Role, 0), []
    for name, each in declared.items():
        start, shape = lengths[each.role], each.shape(sizes)
        lengths[each.role] += math.prod(shape)
        places.append((name, each.role, slice(start, lengths[each.role]), shape))
    return lengths, places


def snapshot(buffers: Sequence[Buffers]) -> list[Array]:
    """All that steps write, for `restore`. Scratch is included, since users read results there."""
    return [each.vectors[role] for each in buffers for role in (Role.STATE, Role.SCRATCH)]


def restore(buffers: Sequence[Buffers], saved: Sequence[Array]) -> None:
    for vector, values in zip(snapshot(buffers), saved, strict=True):
        vector[:] = values
