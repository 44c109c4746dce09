"""MPC as a control law: the settings as the problem's numbers, and the choice of solver."""

import numpy as np

from mpcrbf.codegen.buffers import Buffers, state
from mpcrbf.core.controller import Trace
from mpcrbf.core.types import Array
from mpcrbf.estimation.filter import KalmanFilter
from mpcrbf.models.dynamics import Dynamics

from ..back_off import BackOff
from ..law import Law
from ..limits import Bounds
from ..settings import numbers_by_name
from .gauss_newton import GaussNewton, new_plan
from .ipopt import Ipopt
from .problem import Problem
from .settings import MPCSettings

TARGET_WEIGHT = 0.01
"""Against the largest output weight, so that a target yields to a setpoint."""
SMALLEST_MOVE_WEIGHT = 1e-8
"""It keeps the Riccati sweep's Cholesky factor defined."""
PENALTY, PENALTY_PER_RANK = 1e3, 30.0
"""Of a spread's violation of an output limit. To be exact it must exceed the limit's multiplier,
which with weights of at most 1 is of the order of the horizon."""
LINEAR_WARINESS = 0.1
"""Against 1 for a curved model. A small test gives a linear one, which must serve beyond it."""
NEW_SETPOINT = 0.05
"""In spreads. After a change this large, other starts are worth trying again."""


class MPCBuffers(Buffers):
    last_setpoint: Array = state("outputs")
    """Scaled, and 0 for none."""


class MPCLaw(Law):
    keeps_output_limits = True

    def __init__(self, dynamics: Dynamics, estimator: KalmanFilter, settings: MPCSettings) -> None:
        super().__init__(estimator)
        self._dynamics, self._estimator, self._system = dynamics, estimator, estimator.system
        self._problem = problem = Problem(self._system.equations, settings.steps)
        self._given = given = problem.buffers()
        self._tuning, self._stages = (
            problem.tuning.views(given.tuning),
            problem.stage.views(given.stages),
        )
        self._own, plan = MPCBuffers(outputs=problem.outputs), new_plan(problem)
        self.back_off = BackOff(dynamics, estimator, plan)
        self._shared = [given, plan, self.back_off.buffers, self.decision, *estimator.buffers]
        self.solver = GaussNewton(problem, given, plan, estimator.numbers, self._shared)
        self._ipopt: Ipopt | None = None
        self._plan, self._adapting = plan, settings.adapt
        self.buffers += [self._own, given, plan, self.back_off.buffers, self.solver.buffers]
        self.kernels += [self.solver.kernels, self.back_off.kernels]
        given.familiar_range[:] = estimator.numbers.known_range
        self.configure(settings)

    def configure(self, settings: MPCSettings) -> None:
        """Everything is checked first, so that a refused change leaves the law as it was."""
        inputs, outputs, tuning = self._system.inputs, self._system.outputs, self._tuning
        free = settings.free_moves(self._problem.horizon)
        weights = settings.output_weights(outputs) * outputs.spread**2
        move_weights = settings.input_move_weights(inputs) * inputs.spread**2
        no_targets = np.full(len(inputs), np.nan)
        targets = numbers_by_name(
            settings.targets, inputs.names, no_targets, "targets", least=-np.inf
        )
        default = TARGET_WEIGHT * (weights.max() or 1.0) * inputs.spread**-2
        target_weights = numbers_by_name(
            settings.target_weights, inputs.names, default, "target_weights"
        )
        penalties = PENALTY * PENALTY_PER_RANK ** settings.ranks(outputs)

        # Only ratios matter, so the largest weight becomes 1 and the penalties keep their rank.
        size = max(weights.max(), move_weights.max()) or 1.0
        emphasis = np.append(np.ones(len(free) - 1), float(settings.terminal_weight))
        self._weights = np.outer(emphasis, weights / size)
        tuning.move_weight[:] = np.maximum(move_weights / size, SMALLEST_MOVE_WEIGHT)
        tuning.target_weight[:] = ~np.isnan(targets) * (target_weights * inputs.spread**2 / size)
        tuning.target[:] = np.nan_to_num(inputs.scale(targets))
        wariness = LINEAR_WARINESS if self._dynamics.linear else 1.0
        tuning.wariness[:] = wariness * (bool(settings.wary) and self._dynamics.learned)
        self._stages.free[:, 0], self._given.penalties[:] = free, penalties
        self._settings, self._by_ipopt = settings, settings.solver == "ipopt"

    def limit(self, bounds: Bounds) -> None:
        settings = self._settings
        bounds.write_scaled(self._tuning, self._system.inputs, self._system.outputs)
        self.back_off.configure(settings.confidence, bounds)
        limited = np.isfinite(np.hstack([bounds.inputs, bounds.rates, bounds.outputs])).any(axis=0)
        multistart = settings.adapt or not self._dynamics.linear
        self.solver.configure(np.asarray(limited), float(settings.tolerance), multistart)

    def aim(self, setpoints: Array) -> None:
        stages, tuning = self._stages, self._tuning
        reference = self._system.outputs.scale(setpoints[: self._problem.horizon])
        first, last = reference[0], reference[-1]
        steady = len(reference) == 1
        tuning.setpoint_low[:] = first if steady else reference.min(axis=0)
        tuning.setpoint_high[:] = first if steady else reference.max(axis=0)
        if any(abs(change) > NEW_SETPOINT for change in (last - self._own.last_setpoint).tolist()):
            self.solver.reset_multistart()
        tracked = ~np.isnan(first)
        np.multiply(self._weights, tracked, out=stages.weight)
        reference = np.where(tracked, reference, 0.0)
        stages.reference[:] = self._own.last_setpoint[:] = reference[-1]
        stages.reference[: len(reference)] = reference

    def decide(self) -> bool:
        if self.back_off.active:
            self.back_off.kernel.run()
        self.decision.used_fallback.value = 0
        solved = (not self._by_ipopt and self.solver.solve()) or self._solve_by_ipopt()
        if self._adapting:  # the next plan may go where the model has just learned
            self._given.familiar_range[:] = self._estimator.numbers.known_range
        return solved

    def reset(self) -> None:
        self.solver.forget()

    def recover(self) -> None:
        self.solver.forget()

    def traces(self) -> dict[str, Trace]:
        return self.back_off.traces()

    @property
    def plan(self) -> tuple[Array, Array]:
        planned = self.solver.planned
        return self._system.inputs.unscale(planned.u), self._system.outputs.unscale(planned.y)

    def _solve_by_ipopt(self) -> bool:
        if not self._by_ipopt:
            self.solver.forget()
        self._ipopt = self._ipopt or Ipopt(self._problem, self._given, self._shared)
        moves = self._ipopt.solve(
            self._plan.guess, self.back_off.buffers.margins, self._estimator.numbers.theta
        )
        self.decision.used_fallback.value = not self._by_ipopt
        return moves is not None and self.solver.adopt(moves)
