"""The fast solver: Gauss-Newton iterations from the last plan, with DAQP where limits are met."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from mpcrbf.codegen.buffers import Buffers, copier
from mpcrbf.codegen.kernel import Kernels
from mpcrbf.core.types import Array, Mask
from mpcrbf.estimation.filter import FixedNumbers

from ..back_off import Plan
from .least_distance import LeastDistanceQP
from .problem import Problem, ProblemBuffers
from .solver_buffers import SolverBuffers
from .stages import library, stages_of

ITERATIONS, STEPS_BEYOND = 20, 200
MISS, BETTER_PLAN = 0.05, 0.9
"""How far off, in spreads, a plan may end; and the share of its cost that another must beat."""
FIRST_TRIES, LATER_TRIES = (4, 12, 40), 200
BACKTRACKS = (1.0, 0.5, 0.2, 0.05)


def new_plan(problem: Problem) -> Plan:
    return Plan(horizon=problem.horizon, guess=stages_of(problem).guess.size)


class GaussNewton:
    """`shared` is all the buffers of others that its kernels use."""

    def __init__(
        self,
        problem: Problem,
        given: ProblemBuffers,
        plan: Plan,
        numbers: FixedNumbers,
        shared: Sequence[Buffers],
    ) -> None:
        stages, horizon, inputs = stages_of(problem), problem.horizon, problem.inputs
        self.problem, self._stages, self._given, self._guess = problem, stages, given, plan.guess
        self.buffers = own = SolverBuffers(
            horizon=horizon,
            one_more=horizon + 1,
            inputs=inputs,
            signals=inputs + problem.outputs,
            moves=horizon * inputs,
            merit=1 + problem.outputs,
            rows=stages.plan.size,
            point=stages.point.size,
            gains=stages.gains.size,
            guess=stages.guess.size,
        )
        self.planned, self._proposal = stages.plan.views(own.plan), own.proposal[:-1]
        self.kernels = Kernels(library(problem), own, *shared)
        self._direct, self._condense = self.kernels["direct"], self.kernels["condense"]
        self._spares_idle = numbers.spares_idle
        self._shift_plan = copier(own.proposal[1:], plan.guess)
        self._clear_w = copier(np.zeros_like(own.w), own.w)
        self._linearise = self._with_spares = self._without_spares = self.kernels["linearise"]
        if problem.equations.step_without_spares is not None:
            self._without_spares = self.kernels["linearise_without_spares"]
        self._constrained = False

    def configure(self, limited: Mask, tolerance: float, multistart: bool) -> None:
        self.buffers.multipliers[:, ~limited] = 0.0
        self._qp = LeastDistanceQP(self.buffers, self._given.penalties, limited)
        self._small, self._miss = tolerance**2, MISS**2 if multistart else np.inf

    def forget(self) -> None:
        self._guess[:] = self.buffers.multipliers[:] = 0.0
        self.reset_multistart()

    def reset_multistart(self) -> None:
        self.buffers.steps_off_setpoint.value = 0

    def solve(self) -> bool:
        """Improve the plan until its next change is small, and keep it as the next guess."""
        own = self.buffers
        self._linearise = self._without_spares if self._spares_idle.value else self._with_spares
        self._clear_w()
        self._linearise.run()
        self._direct.run()
        if own.breach.value > 0 or not own.step_size.value < self._small:
            if not self._iterate():
                return False
            own.multipliers[:-1] = own.multipliers[1:]
        if own.miss.value > self._miss and not self._explore():
            return False
        self._shift_plan()
        return True

    def _iterate(self) -> bool:
        for remaining in reversed(range(ITERATIONS)):
            if not self.buffers.step_size.value < np.inf or not self._respect_limits():
                return False
            if self.buffers.step_size.value < self._small:
                return True
            if not self._search() or not remaining:
                return self._stay()
            self._direct.run()
        return True

    def _explore(self) -> bool:
        """A plan that ends off the setpoint may be stalled at a zero of the gain, or on the wrong
        side of one. Try again from other inputs, ever more rarely while that does not help."""
        self.buffers.steps_off_setpoint.value += 1
        steps = int(self.buffers.steps_off_setpoint.value)
        if steps not in FIRST_TRIES and steps % LATER_TRIES:
            return True
        proposal = self._proposal
        best, lowest = proposal.copy(), BETTER_PLAN * self._true_cost(proposal)
        for start in self._other_starts():
            self._guess[:] = start
            self._linearise.run()
            self._direct.run()
            if self._iterate() and (cost := self._true_cost(proposal)) < lowest:
                best, lowest = proposal.copy(), cost
        self._true_cost(best)
        return self._stay()

    def _true_cost(self, guess: Array) -> float:
        """An offset at the end counts on past the horizon: crossing a peak pays only slowly."""
        self._guess[:] = guess
        self._linearise.run()
        last = self.problem.stage.views(self._given.stages[-1])
        y = self._stages.point.views(self.buffers.points[-1]).y
        beyond = STEPS_BEYOND * last.weight @ (y - last.reference) ** 2
        return float(
            self.buffers.merit[0] + self.buffers.merit[1:] @ self._given.penalties + beyond
        )

    def _other_starts(self) -> Iterator[Array]:
        """Guesses whose feedback takes one input near an end of its range, and holds it."""
        inputs, n = self.problem.inputs, self.problem.states
        t = self.problem.tuning.views(self._given.tuning)
        low, high = np.maximum(t.u_low, -3), np.minimum(t.u_high, 3)
        for i, share in itertools.product(range(inputs), (0.1, 0.9)):
            start, slot = np.zeros(self._guess.shape[1]), n - inputs + i
            start[inputs + slot] = low[i] + share * (high[i] - low[i])
            start[inputs + n + slot * inputs + i] = -1.0
            yield start

    def _respect_limits(self) -> bool:
        """Replace the unconstrained step by the nearest one within the limits."""
        self._constrained = self.buffers.breach.value > 0
        if not self._constrained:
            return True
        self._condense.run()
        if not self._qp.solve():
            return False
        self._direct.run()
        self._clear_w()
        return bool(self.buffers.step_size.value < np.inf)

    def _search(self) -> bool:
        """Step toward the proposal as far as the true cost, with its violations, falls."""
        proposal = self._proposal
        start, kept = proposal.copy(), self.problem.inputs + self.problem.states
        start[:, :kept] = self.buffers.points[:, :kept]
        # Prices just above the multipliers: the full penalty would refuse good steps on a curve.
        prices = np.ones(len(self.buffers.merit))
        prices[1:] = 0.0
        if self._constrained:
            largest = np.abs(self.buffers.multipliers[:, -self.problem.outputs :]).max(axis=0)
            prices[1:] = np.minimum(4 * largest, self._given.penalties)
        before = self.buffers.merit @ prices
        for length in BACKTRACKS:
            self._guess[:] = proposal if length == 1 else start + length * (proposal - start)
            self._linearise.run()
            if self.buffers.merit @ prices < before:
                return True
        self._guess[:] = start
        self._linearise.run()
        return False

    def _stay(self) -> bool:
        """Make the plan just rolled out the proposal: it is feasible, and the best one found."""
        gains = self._stages.gains.views(self.buffers.gains)
        gains.feedforward[:] = gains.root[:] = 0.0
        self._direct.run()
        return bool(self.buffers.step_size.value < np.inf)

    def adopt(self, moves: Array) -> bool:
        """Take another solver's moves as the plan."""
        self.forget()
        self._clear_w()
        self._guess[:, : self.problem.inputs] = moves
        self._linearise.run()
        np.nan_to_num(self.buffers.gains, copy=False, posinf=0, neginf=0)
        solved = self._stay()
        self._shift_plan()
        return solved
