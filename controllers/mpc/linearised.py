"""Rolling a plan out on the model, and the slopes along it:

    dx[k+1] = A dx[k] + B dmove[k],        dz[k] = C dx[k+1] + D dmove[k]

dx holds only the entries of the state that a move can reach.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import casadi as ca

from mpcrbf.codegen.expressions import jacobian
from mpcrbf.codegen.statements import Along, Results, Statement, When, With
from mpcrbf.core.types import Expr

from ..limits import limited
from .lagrangian import damping_of
from .problem import Problem, tamed


@dataclass(frozen=True, eq=False)
class Linearised:
    problem: Problem
    step_without_spares: ca.Function | None = None

    def roll_out(self) -> Statement:
        """Follow `plan`, with its `feedback` about `planned_states`, within the hard limits.

        What comes of it is `nominal` and `nominal_states`, with their `slopes`, `damping`, `cost`
        and `violation`.
        """
        problem = self.problem
        soft = self.problem.row_count - self.problem.hard_rows

        def by(step: ca.Function) -> Along:
            columns = "plan planned_states feedback multipliers stages"
            rule = With(_roll, self, step)
            return Along(rule, problem.horizon, columns, x="start_state", cost=1, violation=soft)

        if self.step_without_spares is None:
            return by(problem.step)
        return When("spares_idle", by(self.step_without_spares), otherwise=[by(problem.step)])

    @cached_property
    def reached(self) -> list[int]:
        """The entries of the state in dx. The last inputs are among them, at the end."""
        by_state, by_input = (self.problem.step.jac_sparsity(0, i) for i in (0, 1))
        rows = by_state.row()
        starts = by_state.colind()
        found = set(by_input.row())
        for entry in (waiting := list(found)):
            new = set(rows[starts[entry] : starts[entry + 1]]) - found
            found |= new
            waiting += new
        return sorted(found)

    def matrices(self, slopes: Expr) -> tuple[Expr, Expr, Expr, Expr]:
        """A, B, C and D. Their constant entries, such as a shifting window's ones, stay constants,
        and so cost no arithmetic."""
        values = iter(ca.vertsplit(slopes))
        size = len(self.reached)
        inputs = self.problem.inputs
        by_step, by_signals = (
            ca.SX(
                pattern.sparsity(),
                ca.vcat([e if e.is_constant() else next(values) for e in pattern.nonzeros()]),
            )
            for pattern in self._patterns
        )
        (a, b), (c, d) = (ca.horzsplit(m, [0, size, size + inputs]) for m in (by_step, by_signals))
        last_input = ca.horzcat(ca.DM(inputs, size - inputs), ca.DM.eye(inputs))
        return a + b @ last_input, b, c, d

    def with_slopes(self, step: ca.Function) -> ca.Function:
        """(x, u, stage, context, theta) -> the next state, z, and the slopes that vary."""
        problem = self.problem
        x, u, stage, context, theta = self._symbols
        _, by_signals = self._patterns
        by_step = self._patterns[0] if step is problem.step else self._step_slopes(step)
        by_step = ca.project(by_step, self._patterns[0].sparsity())
        s, c = problem.stage.split(stage), problem.context.split(context)
        after = step(x, u, s.d, c.b, theta)
        later, move = self._later
        z = problem.signals_after(later, move, s, c, theta)
        shown = ca.Function("shown", [later, move, stage, context, theta], [z, by_signals])
        z, by_signals = shown(after, u - x[-problem.inputs :], stage, context, theta)
        z, by_signals = (_derived_rows_tamed(m, len(problem.derived)) for m in (z, by_signals))
        varies = [not e.is_constant() for pattern in self._patterns for e in pattern.nonzeros()]
        slopes = compress([*by_step.nonzeros(), *by_signals.nonzeros()], varies)
        return ca.Function(
            "linearised", self._symbols, [after, z, ca.vertcat(ca.SX(0, 1), *slopes)]
        )

    @cached_property
    def _symbols(self) -> list[Expr]:
        problem = self.problem
        sizes = problem.states, problem.inputs, problem.stage.size, problem.context.size
        return [ca.SX.sym("given", size) for size in (*sizes, problem.step.size1_in(4))]

    @cached_property
    def _later(self) -> tuple[Expr, Expr]:
        return ca.SX.sym("x", self.problem.states), ca.SX.sym("move", self.problem.inputs)

    @cached_property
    def _patterns(self) -> tuple[Expr, Expr]:
        """The slopes of the next state by (x, u), and of z by (next state, move)."""
        problem, (x, move), (_, _, stage, context, theta) = self.problem, self._later, self._symbols
        given = problem.stage.split(stage), problem.context.split(context)
        z = problem.signals_after(x, move, *given, theta)
        return self._step_slopes(problem.step), jacobian(z, ca.vertcat(x[self.reached], move))

    def _step_slopes(self, step: ca.Function) -> Expr:
        problem, (x, u, stage, context, theta) = self.problem, self._symbols
        after = step(x, u, problem.stage.split(stage).d, problem.context.split(context).b, theta)
        return jacobian(after[self.reached], ca.vertcat(x[self.reached], u))


def _derived_rows_tamed(matrix: Expr, derived: int) -> Expr:
    rows = zip(matrix.row(), matrix.nonzeros(), strict=True)
    entries = [tamed(entry) if row >= matrix.size1() - derived else entry for row, entry in rows]
    return ca.SX(matrix.sparsity(), ca.vcat(entries))


def _roll(
    model: Linearised,
    step: ca.Function,
    x: Expr,
    cost: Expr,
    violation: Expr,
    plan: Expr,
    planned_states: Expr,
    feedback: Expr,
    multipliers: Expr,
    stages: Expr,
    context: Expr,
    theta: Expr,
) -> Results:
    problem, inputs = model.problem, model.problem.inputs
    stage, before = problem.stage.split(stages), x[-inputs:]
    correction = ca.reshape(feedback, inputs, -1) @ (x[model.reached] - planned_states)
    wanted = before + stage.free * (problem.signals.split(plan).move + correction)
    limits = ca.horzcat(stage.low, stage.high)
    u = limited(wanted, before, limits[:inputs, :], limits[inputs : 2 * inputs, :])
    after, nominal, slopes = model.with_slopes(step)(x, u, stages, context, theta)
    z = problem.signals.split(nominal)
    return {
        "x": after,
        "cost": cost + problem.cost(z, stage, problem.context.split(context)),
        "violation": violation + problem.violation(z, stage),
        "nominal": nominal,
        "nominal_states": x[model.reached],
        "slopes": slopes,
        "damping": damping_of(problem, nominal, multipliers, stages, context),
    }
