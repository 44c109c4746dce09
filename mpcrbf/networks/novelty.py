"""How unlike the training data a point is, by the mixture's density there."""

from dataclasses import dataclass

import casadi as ca
import numpy as np

from ..core.types import Array, Expr
from .basis import quadratic_terms
from .mixture import Mixture


@dataclass(frozen=True)
class Density:
    """score = (typical - log density) / (typical - rare): 0 at a typical point, 1 at a rare one.

    Of the training rows, half are less dense than `typical` and one in a thousand than `rare`.
    The log density is the nearest population's, which needs no exponential.
    """

    mixture: Mixture
    typical: float
    rare: float

    @classmethod
    def calibrated(cls, mixture: Mixture, log_densities: Array) -> "Density":
        typical, rare = np.quantile(log_densities, [0.5, 1e-3])
        return cls(mixture, typical, min(rare, typical - 3.0))

    @property
    def numbers(self) -> Array:
        """Each population's score, as coefficients of the monomials."""
        coefficients = -self.mixture.coefficients()
        coefficients[:, 0] += self.typical
        return coefficients.T / (self.typical - self.rare)

    def expression(self, x: Expr, numbers: Expr) -> Expr:
        scores = ca.reshape(numbers, len(self.mixture), -1) @ quadratic_terms(x)
        return ca.mmin(scores)
