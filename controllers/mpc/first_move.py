"""From the plan to the move, and to the limits that are expected to give way."""

import casadi as ca
import numpy as np

from mpcrbf.codegen.expressions import (
    any_of,
    beyond,
    first_columns,
    later_columns,
    scaled,
    unscaled,
)
from mpcrbf.codegen.statements import Along, Assign, Body, Results, When, With, on_matrices
from mpcrbf.core.types import Expr

from ..limits import in_force
from .layout import Layout
from .problem import Problem

GIVES_WAY = 1e-4
"""In spreads. A plan that passes a limit by less is only within the solver's tolerance."""


def conclude(layout: Layout) -> Body:
    """Writes `wanted` and `giving_way`, from the plan."""
    problem, lead = layout.problem, layout.short.lead
    passed = Along(With(_passed, problem), problem.horizon, "plan stages", passed=problem.tracked)
    early = Along(_passed_early, lead, "early_outputs lows highs", passed="passed")
    return [
        _note_pressure,
        When("pressed", passed, otherwise=[Assign(passed=0)]),
        *([early] if lead else []),
        _first_stage,
        With(_first_move, problem),
        *([_stay_in_reach] if problem.horizon > 1 else []),
    ]


@on_matrices
def _note_pressure(multipliers: Expr, violation: Expr) -> Results:
    """With neither, no limit is passed, which saves looking."""
    return {"pressed": any_of(ca.norm_inf(ca.vec(multipliers)), violation)}


def _passed(problem: Problem, passed: Expr, plan: Expr, stages: Expr) -> Results:
    stage = problem.stage.split(stages)
    violation = problem.violation(problem.signals.split(plan), stage)[: problem.tracked]
    soft = 1 - ca.DM(problem.derived.hard_among_tracked)  # the limiter has the rest
    return {"passed": passed + soft * (violation > stage.margin + GIVES_WAY)}


def _passed_early(
    passed: Expr,
    early_outputs: Expr,
    lows: Expr,
    highs: Expr,
    u: Expr,
    y_scaling: Expr,
    out_of_service: Expr,
) -> Results:
    rows = slice(u.numel(), u.numel() + early_outputs.numel())
    zones = scaled(in_force(ca.horzcat(lows, highs)[rows, :], out_of_service), y_scaling)
    outside = ca.fabs(beyond(early_outputs, *ca.horzsplit(zones))) > GIVES_WAY
    return {"passed": passed + ca.vertcat(outside, np.zeros(passed.numel() - outside.numel()))}


@on_matrices
def _first_stage(plan: Expr, multipliers: Expr, stages: Expr) -> Results:
    columns = {"first": plan, "first_forces": multipliers, "first_stage": stages}
    return {name: first_columns(matrix, 1) for name, matrix in columns.items()}


def _first_move(
    problem: Problem,
    first: Expr,
    first_forces: Expr,
    first_stage: Expr,
    passed: Expr,
    u_scaling: Expr,
) -> Results:
    """An input that a limit holds is put exactly on it, and not just within the tolerance."""
    z = problem.signals.split(first)
    stage = problem.stage.split(first_stage)
    hard = problem.hard_rows
    gaps = ca.if_else(first_forces > 0, stage.high, stage.low) - problem.rows(z)
    by_range, by_rate = ca.vertsplit(
        ca.if_else(first_forces * (ca.fabs(gaps) < GIVES_WAY), gaps, 0)[:hard], problem.inputs
    )
    u = z.u + ca.if_else(by_range, by_range, by_rate)
    return {"wanted": unscaled(u, u_scaling), "giving_way": passed}


@on_matrices
def _stay_in_reach(
    wanted: Expr, lows: Expr, highs: Expr, rate_limits: Expr, u_scaling: Expr
) -> Results:
    """On a ramp toward a coming input limit, not even the solver's tolerance may make it late."""
    inputs = wanted.numel()
    ahead = (1 - 1e-9) * ca.DM(range(1, lows.size2())).T
    latest = later_columns(highs, 1)[:inputs, :] - rate_limits[:, 0] @ ahead
    earliest = later_columns(lows, 1)[:inputs, :] - rate_limits[:, 1] @ ahead
    low = ca.vcat([ca.mmax(row) for row in ca.vertsplit(earliest)])
    nudge = beyond(wanted, low, ca.vcat([ca.mmin(row) for row in ca.vertsplit(latest)]))
    return {"wanted": wanted - ca.if_else(ca.fabs(nudge) < GIVES_WAY * u_scaling[:, 1], nudge, 0)}
