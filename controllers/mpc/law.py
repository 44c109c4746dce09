"""MPC as a control law: the order of its parts, and the choice of solver."""

from collections.abc import Sequence

import casadi as ca
import numpy as np

from mpcrbf.codegen.buffers import Buffers, Scalar, state
from mpcrbf.codegen.expressions import first_columns, last_column, later_columns
from mpcrbf.codegen.procedures import Procedures
from mpcrbf.codegen.statements import Assign, Body, Results, Unused, When, With, on_matrices
from mpcrbf.core.controller import Trace
from mpcrbf.core.types import Array, Expr
from mpcrbf.estimation.filter import KalmanFilter
from mpcrbf.models.dynamics import Dynamics

from ..back_off import BackOff
from ..law import Law, Weights
from .first_move import conclude
from .gauss_newton import FORGET, MOST_ITERATIONS, TAKE_NOMINAL, optimise, plan_buffers
from .ipopt import Ipopt
from .layout import layout_of
from .multistart import MultistartBuffers, try_other_starts
from .posing import TuningBuffers, pose
from .problem import Problem
from .report import NOTHING_YET, ReportBuffers, SolverReport, note_cost, note_failure
from .settings import MPCSettings
from .steady_state import EconomicBuffers, aim_at_steady_state
from .weights import scale_weights, write_weights

GRADIENT_SHARE = 0.1
"""Of the tolerance: the gradient that a linearised problem may be left with."""
AFRESH = Assign(plan_is_stale=1, steady_plan=0, steps_off_setpoint=0, starts_left=0)
NO_ECONOMICS: Body = Assign(steady_plan=0), Unused("prices", "targets", "target_weights")
LEAVE_TO_IPOPT: Body = Assign(solved=0), Unused("start_state", "stages", "context", "cost_unit")


class MPCBuffers(Buffers):
    plan_is_stale: Scalar = state()
    """1 after a reset or a failure."""


class MPCLaw(Law):
    keeps_output_limits = has_fallback = True

    def __init__(self, dynamics: Dynamics, estimator: KalmanFilter, settings: MPCSettings) -> None:
        super().__init__(estimator, settings.derived_signals(estimator.system))
        self._dynamics, self._estimator, self.steps = dynamics, estimator, settings.steps
        self._layout = layout = layout_of(estimator.system.equations, self.steps, self.derived)
        problem = layout.problem
        self._tuning = TuningBuffers(
            horizon=self.steps,
            lead=layout.short.lead,
            outputs=problem.outputs,
            tracked=problem.tracked,
            signals=problem.signals.size,
        )
        self._economics = EconomicBuffers(
            rows=problem.row_count,
            inputs=problem.inputs,
            signals=problem.signals.size,
            priced=problem.inputs + problem.tracked,
        )
        self.weights: Weights = Weights(tracked=problem.tracked, inputs=problem.inputs)
        self._plan = plan_buffers(layout.model)
        self._back_off = BackOff(dynamics, estimator, self.steps)
        self._report = ReportBuffers()
        self._report.plan_cost.value = np.nan
        self.buffers += [MPCBuffers(), self.weights, self._tuning, self._economics, self._plan]
        self.buffers += [MultistartBuffers(tracked=problem.tracked), self._back_off.buffers]
        self.buffers.append(self._report)
        self._curved = settings.adapt or not dynamics.linear
        self._ipopt: tuple[Ipopt, Procedures] | None = None
        self.configure(settings)

    def configure(self, settings: MPCSettings) -> None:
        write_weights(
            settings,
            self._dynamics,
            self.derived,
            self.derived_signals,
            self.weights,
            self._tuning,
            self._economics,
        )
        self._back_off.configure(settings)
        self._economic = bool(settings.prices or settings.targets)
        self.prices = self._economics.stated_prices if settings.prices else None
        self._by_ipopt = settings.solver == "ipopt"

    def reset(self) -> Body:
        return [AFRESH, NOTHING_YET]

    def recover(self) -> Body:
        return [AFRESH, note_failure]

    def decide(self) -> Body:
        layout, model = self._layout, self._layout.model
        aim = aim_at_steady_state(layout, self._curved) if self._economic else NO_ECONOMICS
        solve = [
            _effort,
            *optimise(model),
            *(try_other_starts(model) if self._curved else ()),
            *conclude(layout),
            *note_cost(layout.problem),
        ]
        return [
            NOTHING_YET,
            When("plan_is_stale", FORGET, otherwise=[_shift]),
            *self._pose(),
            *aim,
            Assign(plan_is_stale=0),
            *(LEAVE_TO_IPOPT if self._by_ipopt else solve),
        ]

    def fall_back(self, buffers: Sequence[Buffers]) -> None:
        ipopt, procedures = self._ipopt = self._ipopt or self._new_ipopt(buffers)
        planned = self._layout.problem.signals.views(self._plan.plan).move
        if not self._by_ipopt:
            planned[:] = 0.0
        guess = planned.copy()
        procedures["pose"].run()
        moves, iterations = ipopt.solve(guess, self._estimator.numbers.theta)
        self._report.iterations.value += iterations
        if moves is not None:
            planned[:] = moves
            procedures["adopt"].run()
            self.decision.used_fallback.value = not self._by_ipopt

    def require_exportable(self) -> None:
        if self._by_ipopt:
            raise ValueError('IPOPT cannot be exported. Use the default solver, "gauss-newton".')

    def signal_memory(self) -> list[Array]:
        return []  # the plan is only where the next search starts

    def traces(self) -> dict[str, Trace]:
        return self._back_off.traces()

    @property
    def plan(self) -> tuple[Array, Array]:
        planned = self._layout.problem.signals.views(self._plan.plan)
        estimator = self._estimator
        u = np.pad(planned.u, ((0, self._layout.short.lead), (0, 0)), mode="edge")
        y = np.vstack([self._tuning.early_outputs, planned.tracked[:, : len(estimator.outputs)]])
        return estimator.inputs.unscale(u), estimator.outputs.unscale(y)

    @property
    def report(self) -> SolverReport:
        own = self._report
        return SolverReport(int(own.iterations.value), int(own.sweeps.value), own.plan_cost.value)

    def _pose(self) -> Body:
        moves = With(_planned_moves, self._layout.problem, self._back_off.steps)
        return [*self._back_off.statements(moves), scale_weights, *pose(self._layout)]

    def _new_ipopt(self, buffers: Sequence[Buffers]) -> tuple[Ipopt, Procedures]:
        layout, ipopt = self._layout, Ipopt(self._layout.problem)
        roll_out = layout.model.roll_out()
        for_other_solvers = Unused("slopes", "damping", "prices", "targets", "target_weights")
        posing = [*self._pose(), FORGET, roll_out, for_other_solvers]
        adopting = [
            roll_out,
            TAKE_NOMINAL,
            *conclude(layout),
            *note_cost(layout.problem),
            Assign(solved=1, unconverged=0),
        ]
        return ipopt, Procedures([*buffers, ipopt.posed], pose=posing, adopt=adopting)


def _effort(tolerance: Expr) -> Results:
    return {"iterations_left": MOST_ITERATIONS, "gradient_tolerance": GRADIENT_SHARE * tolerance}


@on_matrices
def _shift(plan: Expr, planned_states: Expr, feedback: Expr, multipliers: Expr) -> Results:
    """On by a sample, with the last stage repeated."""
    tables = {
        "plan": plan,
        "planned_states": planned_states,
        "feedback": feedback,
        "multipliers": multipliers,
    }
    return {
        name: ca.horzcat(later_columns(table, 1), last_column(table))
        for name, table in tables.items()
    }


@on_matrices
def _planned_moves(problem: Problem, steps: int, plan: Expr) -> Results:
    moves = problem.signals.split(first_columns(plan, min(steps, problem.horizon))).move
    return {"moves": ca.horzcat(moves, ca.DM.zeros(problem.inputs, steps - moves.size2()))}
