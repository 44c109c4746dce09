"""The fast solver: Gauss-Newton iterations from the last plan, with DAQP where limits are met."""

import itertools
from collections.abc import Iterator

import numpy as np

from mpcrbf.core.kernel import Kernels
from mpcrbf.core.types import Array, Mask

from .nearest_plan import NearestPlan
from .problem import Problem
from .stages import library

ITERATIONS, STEPS_BEYOND = 20, 200
MISS, BETTER_PLAN = 0.05, 0.9
"""How far off, in spreads, a plan may end; and the share of its cost that another must beat."""
FIRST_TRIES, LATER_TRIES = (4, 12, 40), 200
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
        self._linearise, self._placed = 0, arrays.get("reserves_placed")
        self._constrained = False
        self._small, self._miss = 1e-4, np.inf
        self._stuck = arrays["stuck"] = np.zeros(1)

    def configure(self, limited: Mask, penalties: Array, tolerance: float, explore: bool) -> None:
        self._penalties[:], self._multipliers[:, ~limited] = penalties, 0.0
        self._nearest = NearestPlan(self.problem, self.arrays, limited)
        self._small, self._miss = tolerance**2, MISS**2 if explore else np.inf

    def forget(self) -> None:
        self._guess[:] = self._multipliers[:] = self._w[:] = self._stuck[:] = 0.0

    def renew_hope(self) -> None:
        self._stuck[:] = 0

    def solve(self) -> bool:
        """Improve the plan until its next change is small, and keep it as the next guess."""
        if self._placed is not None:
            self._linearise = 0 if self._placed[0] else 3
        self._calls[self._linearise]()
        self._calls[1]()
        progress = self._progress
        if progress[1] > 0 or not progress[0] < self._small:
            if not self._iterate():
                return False
            self._multipliers[:-1] = self._multipliers[1:]
        if progress[2] > self._miss and not self._explore():
            return False
        self._guess[:] = self._shifted
        return True

    def _iterate(self) -> bool:
        for remaining in reversed(range(ITERATIONS)):
            if not self._progress[0] < np.inf or not self._respect_limits():
                return False
            if self._progress[0] < self._small:
                return True
            if not self._search() or not remaining:
                return self._stay()
            self._calls[1]()
        return True

    def _explore(self) -> bool:
        """A plan that ends off the setpoint may be stalled at a zero of the gain, or on the wrong
        side of one. Try again from other inputs, ever more rarely while that does not help."""
        self._stuck += 1
        if (steps := int(self._stuck[0])) not in FIRST_TRIES and steps % LATER_TRIES:
            return True
        proposal = self.arrays["proposal"]
        best, lowest = proposal.copy(), BETTER_PLAN * self._true_cost(proposal)
        for start in self._other_starts():
            self._guess[:] = start
            self._calls[self._linearise]()
            self._calls[1]()
            if self._iterate() and (cost := self._true_cost(proposal)) < lowest:
                best, lowest = proposal.copy(), cost
        self._true_cost(best)
        return self._stay()

    def _true_cost(self, guess: Array) -> float:
        """An offset at the end counts on past the horizon: crossing a peak pays only slowly."""
        self._guess[:] = guess
        self._calls[self._linearise]()
        horizon, outputs = self.problem.horizon, self.problem.outputs
        last = self.problem.stage.views(self.arrays["stages"].reshape(horizon, -1)[-1])
        start = 2 * self.problem.inputs + self.problem.states
        y = self.arrays["points"].reshape(horizon, -1)[-1, start : start + outputs]
        beyond = STEPS_BEYOND * last.weight @ (y - last.reference) ** 2
        return float(self._merit[0] + self._merit[1:] @ self._penalties + beyond)

    def _other_starts(self) -> Iterator[Array]:
        """Guesses whose feedback takes one input near an end of its range, and holds it."""
        inputs, n = self.problem.inputs, self.problem.states
        t = self.problem.tuning.views(self.arrays["tuning"])
        low, high = np.maximum(t.u_low, -3), np.minimum(t.u_high, 3)
        for i, share in itertools.product(range(inputs), (0.1, 0.9)):
            start, slot = np.zeros(self._guess.shape[1]), n - inputs + i
            start[inputs + slot] = low[i] + share * (high[i] - low[i])
            start[inputs + n + slot * inputs + i] = -1.0
            yield start

    def _respect_limits(self) -> bool:
        """Replace the unconstrained step by the nearest one within the limits."""
        self._constrained = self._progress[1] > 0
        if not self._constrained:
            return True
        self._calls[2]()
        if not self._nearest.solve():
            return False
        self._calls[1]()
        self._w[:] = 0.0
        return bool(self._progress[0] < np.inf)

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
            self._calls[self._linearise]()
            if self._merit @ prices < before:
                return True
        self._guess[:] = start
        self._calls[self._linearise]()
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
        self._calls[self._linearise]()
        np.nan_to_num(self.arrays["gains"], copy=False, posinf=0, neginf=0)
        solved = self._stay()
        self._guess[:] = self._shifted
        return solved
