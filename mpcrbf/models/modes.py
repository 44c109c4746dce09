"""States that no sensor shows, for a block whose response has more poles than its window."""

from dataclasses import dataclass

import casadi as ca
import numpy as np

from ..core.types import Array, Expr, Fields

USUAL_MOVE = 0.1
"""The variance of a driver's change in a sample: a spread in every ten."""


@dataclass(frozen=True)
class Modes:
    """z[k] = transition z[k-1] + gains v[k - delay]

    v are the block's drivers, each with its own dead time. `effect` z[k] adds to its equation.
    """

    transition: Array
    gains: Array
    effect: Array

    def __len__(self) -> int:
        return len(self.transition)

    @property
    def resting(self) -> Array:
        """z for a unit of each driver."""
        return np.linalg.solve(np.eye(len(self)) - self.transition, self.gains)

    @property
    def slowest_pole(self) -> float:
        return float(np.abs(np.linalg.eigvals(self.transition)).max(initial=0))

    def standardised(self) -> "Modes":
        """The same response, from states that stray from rest independently, and usually by 1. So
        a filter that starts in mid-record can treat them like any other."""
        from scipy.linalg import solve_discrete_lyapunov

        spread = solve_discrete_lyapunov(
            self.transition, USUAL_MOVE * self.resting @ self.resting.T
        )
        values, vectors = np.linalg.eigh(spread)
        root = vectors * np.sqrt(values.clip(1e-8 * values.max() + 1e-24))
        transition, gains = (np.linalg.solve(root, a) for a in (self.transition @ root, self.gains))
        return Modes(transition, gains, self.effect @ root)

    @property
    def numbers(self) -> dict[str, Array]:
        """Transposed, since CasADi stores them by column."""
        step = np.hstack([self.transition, self.gains])
        return {"modes_step": step.T, "modes_rest": self.resting.T, "modes_effect": self.effect}

    def after(self, z: Expr, v: Expr, numbers: Fields) -> Expr:
        return ca.reshape(numbers.modes_step, len(self), -1) @ ca.vertcat(z, v)

    def at_rest(self, v: Expr, numbers: Fields) -> Expr:
        return ca.reshape(numbers.modes_rest, len(self), -1) @ v
