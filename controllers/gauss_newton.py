"""The fast solver: Gauss-Newton iterations from the last plan, with DAQP where limits are met."""

import daqp
import numpy as np

from mpcrbf.core.kernel import Kernels
from mpcrbf.core.types import Array

from .problem import Problem
from .stages import library

ACTIVE, LOWER, SOFT = 1, 2, 8  # DAQP's flags for a constraint
SOFTNESS = 1e-3
"""The reciprocal of a small quadratic term beside each linear penalty, which DAQP needs."""
BACKTRACKS = (1.0, 0.5, 0.2, 0.05)


class GaussNewton:
    def __init__(self, problem: Problem, arrays: dict[str, Array]) -> None:
        horizon, inputs, n = problem.horizon, problem.inputs, problem.states
        self.problem, self.arrays = problem, arrays
        # One spare row that holds the input, so that shifting the plan is a single copy.
        proposal = np.zeros((horizon + 1, inputs + n + inputs * n))
        arrays["proposal"], self._shifted = proposal[:-1], proposal[1:]
        self.kernels = Kernels(library(problem), arrays)
        self._calls, self._progress = self.kernels.calls, arrays["progress"].data
        self._guess = arrays["guess"].reshape(horizon, -1)
        self._w, self._merit = arrays["w"].reshape(-1), arrays["merit"]
        self._penalties = arrays["penalties"] = np.ones(problem.outputs)
        self._multipliers = arrays["multipliers"] = np.zeros(
            (horizon, 2 * inputs + problem.outputs)
        )
        self._qp: daqp.Model | None = None
        self._constrained = False
        self.tolerance, self.iterations = 1e-2, 20

    def set_penalties(self, penalties: Array) -> None:
        self._penalties[:], self._qp = penalties, None

    def forget(self) -> None:
        self._guess[:] = self._multipliers[:] = self._w[:] = 0.0

    def solve(self) -> bool:
        """Improve the plan until its next change is small, and keep it as the next guess."""
        self._calls[0]()
        self._calls[1]()
        small = self.tolerance**2
        if self._progress[1] > 0 or not self._progress[0] < small:
            if not self._iterate(small):
                return False
            self._multipliers[:-1] = self._multipliers[1:]
        self._guess[:] = self._shifted
        return True

    def _iterate(self, small: float) -> bool:
        for remaining in reversed(range(self.iterations)):
            if not self._progress[0] < np.inf or not self._respect_limits():
                return False
            if self._progress[0] < small:
                return True
            improved = self._search()
            if not improved or not remaining:
                return self._stay()
            self._calls[1]()
        return True

    def _respect_limits(self) -> bool:
        """Replace the unconstrained step by the nearest one within the limits."""
        self._constrained = self._progress[1] > 0
        if not self._constrained:
            return True
        self._calls[2]()
        arrays = self.arrays
        slopes = arrays["slopes"].reshape(-1, len(self._w))
        above, below = arrays["room_above"].reshape(-1), arrays["room_below"].reshape(-1)
        if self._qp is None:
            self._qp = self._new_qp(slopes, above, below)
        last = self._multipliers.reshape(-1)
        warm = self._senses + (last != 0) * np.where(last < 0, ACTIVE + LOWER, ACTIVE).astype(
            np.intc
        )
        for senses in (warm, self._senses):
            if self._qp.update(A=slopes, bupper=above, blower=below, sense=senses) >= 0:
                w, cost, flag, info = self._qp.solve()
                if flag > 0 and cost < np.inf:
                    self._w[:], last[:] = w, info["lam"]
                    self._calls[1]()
                    self._w[:] = 0.0
                    return bool(self._progress[0] < np.inf)
        self._qp = None
        return False

    def _new_qp(self, slopes: Array, above: Array, below: Array) -> daqp.Model:
        """DAQP minimises |w|^2 / 2, half of our cost, so its penalties are half of ours."""
        weights = np.zeros_like(self._multipliers)
        weights[:, -self.problem.outputs :] = self._penalties / 2
        self._senses = np.where(weights.ravel() > 0, SOFT, 0).astype(np.intc)
        qp, size, open_ = daqp.Model(), len(self._w), np.full(len(above), np.inf)
        qp.setup(
            np.eye(size), np.zeros(size), np.ones_like(slopes), open_, -open_, self._senses.copy()
        )
        qp.settings = {"primal_tol": 1e-9, "iter_limit": 50 * len(above)}
        softness = SOFTNESS / np.maximum(weights.ravel(), 1)
        qp.soft_weights(rho_l=softness, rho_u=softness, w_l=weights.ravel(), w_u=weights.ravel())
        return qp

    def _search(self) -> bool:
        """Step toward the proposal as far as the true cost, with its violations, falls."""
        proposal = self.arrays["proposal"]
        start, kept = proposal.copy(), self.problem.inputs + self.problem.states
        start[:, :kept] = self.arrays["points"].reshape(len(start), -1)[:, :kept]
        # Prices just above the multipliers: the full penalty would refuse good steps on a curve.
        prices = np.ones(len(self._merit))
        prices[1:] = 0.0
        if self._constrained:
            largest = np.abs(self._multipliers[:, -self.problem.outputs :]).max(axis=0)
            prices[1:] = np.minimum(4 * largest, self._penalties)
        before = self._merit @ prices
        for length in BACKTRACKS:
            self._guess[:] = proposal if length == 1 else start + length * (proposal - start)
            self._calls[0]()
            if self._merit @ prices < before:
                return True
        self._guess[:] = start
        self._calls[0]()
        return False

    def _stay(self) -> bool:
        """Make the plan just rolled out the proposal: it is feasible, and the best one found."""
        inputs, gains = self.problem.inputs, self.arrays["gains"].reshape(self.problem.horizon, -1)
        gains[:, inputs * self.problem.states :] = 0.0
        self._calls[1]()
        return bool(self._progress[0] < np.inf)

    def adopt(self, moves: Array) -> bool:
        """Take another solver's moves as the plan."""
        self.forget()
        self._guess[:, : self.problem.inputs] = moves
        self._calls[0]()
        np.nan_to_num(self.arrays["gains"], copy=False, posinf=0, neginf=0)
        solved = self._stay()
        self._guess[:] = self._shifted
        return solved
