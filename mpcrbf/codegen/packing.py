"""Named fields in one vector, which is how CasADi functions pass groups of values."""

import dataclasses
from collections.abc import Callable
from itertools import accumulate
from typing import Any, Generic, TypeVar, cast

import casadi as ca

from ..core.types import Array, Expr

T = TypeVar("T")


class Packing(Generic[T]):
    """`kind` holds the fields: a dataclass that names and describes them, or `Fields`."""

    def __init__(self, kind: Callable[..., T], /, **sizes: int) -> None:
        self._kind = kind
        self.names = tuple(sizes)
        self.size = sum(sizes.values())
        ends = zip(sizes, accumulate(sizes.values()), strict=True)
        self._slices = {name: slice(end - sizes[name], end) for name, end in ends}

    @classmethod
    def alike(cls, kind: Callable[..., T], size: int, /, **other_sizes: int) -> "Packing[T]":
        """For a dataclass whose fields all have one size, but for those that are named."""
        return cls(
            kind,
            **{field.name: size for field in dataclasses.fields(cast(Any, kind))} | other_sizes,
        )

    def symbols(self) -> tuple[Expr, T]:
        """A symbolic vector, and its fields."""
        parts = {name: ca.SX.sym(name, at.stop - at.start) for name, at in self._slices.items()}
        return ca.vertcat(*parts.values()), self._kind(**parts)

    def split(self, packed: Expr) -> T:
        """The fields of a symbolic vector, or the rows of each in a matrix of such columns."""
        edges = [0, *(at.stop for at in self._slices.values())]
        return self._kind(**dict(zip(self._slices, ca.vertsplit(packed, edges), strict=True)))

    def views(self, array: Array) -> T:
        """The fields of an array, along its last axis. Writing to one changes the array."""
        return self._kind(**{name: array[..., at] for name, at in self._slices.items()})

    def pack(self, **fields: Expr) -> Expr:
        if fields.keys() != self._slices.keys():
            raise KeyError(f"Give exactly the fields {list(self._slices)}, not {list(fields)}.")
        return ca.densify(ca.vertcat(*(ca.vec(fields[name]) for name in self._slices)))
