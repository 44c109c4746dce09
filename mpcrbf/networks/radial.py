"""Classical radial basis functions (Broomhead and Lowe)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import casadi as ca
import numpy as np

from ..core.types import Array, Expr
from .basis import Basis

TINY = 1e-30  # keeps logarithms and slopes finite at a centre
PROFILES: dict[str, Callable[[Any, Any], Any]] = {
    "gaussian": lambda s, math: math.exp(-s),
    "multiquadric": lambda s, math: math.sqrt(1 + s),
    "inverse_multiquadric": lambda s, math: 1 / math.sqrt(1 + s),
    "thin_plate": lambda s, math: 0.5 * s * math.log(s + TINY),
    "cubic": lambda s, math: s * math.sqrt(s + TINY),
    "linear": lambda s, math: math.sqrt(s + TINY),
}
"""phi as a function of s = (r / width)^2, in NumPy or CasADi."""


@dataclass(frozen=True)
class Radial(Basis):
    """y = sum over j of w[j] phi(|x - centre[j]| / width) + a polynomial of `degree` -1, 0 or 1.

    The first row of `shape` is 1 / width for each input, and the others are the centres.
    Normalised bases are divided by the sum of their sizes.
    """

    shape: Array
    profile: str
    normalised: bool
    degree: int

    def __len__(self) -> int:
        return len(self.shape) - 1

    def features(self, x: Array) -> Array:
        squares = self._squares(x)
        if self._shifted:
            squares -= squares.min(axis=1, keepdims=True)
        values = PROFILES[self.profile](squares, np)
        if self.normalised:
            values /= np.abs(values).sum(axis=1, keepdims=True) + TINY
        return np.hstack([values, self.polynomial(x)])

    def gates(self, x: Array) -> Array:
        """A row belongs to its nearest centre."""
        return np.asarray(self._squares(x).argmin(axis=1) == np.arange(len(self))[:, None], float)

    def polynomial(self, x: Array) -> Array:
        return np.column_stack([np.ones(len(x)), x])[:, : self._terms]

    def expression(self, x: Expr, shape: Expr, weights: Expr) -> Expr:
        scale, *centres = ca.horzsplit(shape.T)
        squares = ca.vertcat(*(ca.sumsqr((x - centre) * scale) for centre in centres))
        values = PROFILES[self.profile](
            squares - ca.floor(ca.mmin(squares)) if self._shifted else squares, ca
        )
        if self.normalised:
            values /= ca.sum1(ca.fabs(values)) + TINY
        return weights.T @ ca.vertcat(values, *ca.vertsplit(ca.vertcat(1, x))[: self._terms])

    def common(self, size: int) -> Array:
        return np.eye(size)[:, len(self) :]

    def _squares(self, x: Array) -> Array:
        from scipy.spatial.distance import cdist

        return np.asarray(cdist(x * self.shape[0], self.shape[1:] * self.shape[0], "sqeuclidean"))

    @property
    def _terms(self) -> int:
        return (0, 1, 1 + len(self.shape.T))[self.degree + 1]

    @property
    def _shifted(self) -> bool:
        """Normalised Gaussians would all underflow far from the centres."""
        return self.normalised and self.profile == "gaussian"
