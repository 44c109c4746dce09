"""A plant's equations as CasADi functions of (x, u, p), in the signals' own units."""

from dataclasses import dataclass
from functools import cached_property

import casadi as ca


@dataclass(frozen=True, eq=False)
class PlantEquations:
    """One sample is the `jump`, and then each of the `pieces` in turn."""

    jump: ca.Function
    pieces: tuple[tuple[float, ca.Function], ...]
    """Each one's share of the sample, and dx/dt in it. A dead time may end within a sample."""
    output: ca.Function
    undelayed_output: ca.Function
    """Both are of (x, p)."""
    without_history: ca.Function
    """The state whose dead times hold nothing but the present values."""
    shortest_delay: int
    """From any input to any output, in whole samples."""

    @property
    def rate(self) -> ca.Function:
        """At the end of the sample."""
        return self.pieces[-1][1]

    @cached_property
    def _key(self) -> tuple[object, ...]:
        """Equal equations share compiled code."""
        pieces = ((share, rate.serialize()) for share, rate in self.pieces)
        return self.jump.serialize(), self.output.serialize(), *pieces

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PlantEquations) and self._key == other._key
