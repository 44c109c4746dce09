"""What the solver says of its last step."""

import math
from typing import NamedTuple

import casadi as ca

from mpcrbf.codegen.buffers import Buffers, Scalar, scratch
from mpcrbf.codegen.statements import Along, Assign, Body, Results, With
from mpcrbf.core.types import Expr

from .problem import Problem


class SolverReport(NamedTuple):
    iterations: int
    """Linearisations that were solved, those of other starts included, and IPOPT's iterations."""
    sweeps: int
    """Riccati sweeps over the horizon. Limits that begin or cease to bind take more of them."""
    cost: float
    """Of the plan, by the stated weights, from the end of the dead time that all inputs share.
    It leaves out the penalties on output limits, and is NaN if there is no plan."""


class ReportBuffers(Buffers):
    iterations: Scalar = scratch()
    sweeps: Scalar = scratch()
    plan_cost: Scalar = scratch()


NOTHING_YET = Assign(iterations=0, sweeps=0, plan_cost=math.nan)


def note_failure(deciding: Expr, iterations: Expr, sweeps: Expr) -> Results:
    """The work on a solve that failed still counts, but that of an earlier step does not."""
    return {
        "iterations": ca.if_else(deciding, iterations, 0),
        "sweeps": ca.if_else(deciding, sweeps, 0),
        "plan_cost": math.nan,
    }


def note_cost(problem: Problem) -> Body:
    return [Along(With(_add_stage, problem), problem.horizon, "plan stages", plan_cost=1)]


def _add_stage(
    problem: Problem, plan_cost: Expr, plan: Expr, stages: Expr, context: Expr, cost_unit: Expr
) -> Results:
    z, stage = problem.signals.split(plan), problem.stage.split(stages)
    cost = problem.cost(z, stage, problem.context.split(context))
    return {"plan_cost": plan_cost + cost_unit * cost}
