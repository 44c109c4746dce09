"""One stage's augmented Lagrangian, which turns its limits into a smooth, convex cost.

With m a row's multiplier and s the `stiffness`, the row pushes back with the force

    clip(s (how far row + m / s is beyond its limits), -penalty, penalty)

That is also its next multiplier. The clip, on soft rows only, makes their penalty exact.
"""

from typing import NamedTuple

import casadi as ca

from mpcrbf.codegen.expressions import beyond, finite
from mpcrbf.core.types import Expr

from .problem import Problem


class Expansion(NamedTuple):
    """By the stage's signals. The curvature is Gauss-Newton's."""

    gradient: Expr
    curvature: Expr
    forces: Expr


class Anchor(NamedTuple):
    """The signals that were linearised about, and the `damping` that draws the plan toward them."""

    nominal: Expr
    damping: Expr


def damping_of(problem: Problem, at: Expr, multipliers: Expr, stages: Expr, context: Expr) -> Expr:
    """The damping of each signal; empty if none is curved. Without it, a step along a curved limit
    that binds hard would fly off it. It is Gershgorin's bound on the signals' second derivatives,
    weighted by their multipliers and prices."""
    packed, z = problem.signals.symbols()
    stage = problem.stage.split(stages)
    y = z.tracked[: problem.outputs]
    shared = problem.context.split(context)
    signals = problem.with_derived(z.u, z.move, y, stage, shared)
    linear_part = ca.dot(multipliers, problem.rows(problem.signals.split(signals)))
    linear_part += ca.dot(shared.price, signals) if problem.priced else 0
    hessian = ca.sparsify(ca.hessian(linear_part, packed)[0])
    if not hessian.nnz():
        return ca.SX(0, 1)
    bound = ca.diag(hessian) - ca.fabs(ca.diag(hessian)) + ca.sum2(ca.fabs(hessian))
    return ca.substitute(ca.if_else((bound > 0) * finite(bound), bound, 0), packed, at)


def expansion(
    problem: Problem,
    at: Expr,
    anchor: Anchor,
    multipliers: Expr,
    stiffness: Expr,
    stages: Expr,
    context: Expr,
) -> Expansion:
    packed, z = problem.signals.symbols()
    stage = problem.stage.split(stages)
    shared = problem.context.split(context)
    rows = problem.rows(z)
    force = stiffness * beyond(rows + multipliers * (1 / stiffness), stage.low, stage.high)
    hard, soft = ca.vertsplit(force, [0, problem.hard_rows, problem.row_count])
    excess = beyond(soft, -shared.penalty, shared.penalty)
    forces = ca.vertcat(hard, ca.if_else(excess, ca.sign(soft) * shared.penalty, soft))
    springs = ca.if_else(ca.vertcat(hard, ca.if_else(excess, 0, soft)), stiffness, 0)
    slope = ca.jacobian(rows, packed)
    gradient, curvature = slope.T @ forces, slope.T @ ca.diag(springs) @ slope
    for weight, residual in problem.squares(z, stage, shared):
        slope = ca.jacobian(residual, packed)
        twice = 2 * weight * ca.DM.ones(residual.shape)
        gradient += slope.T @ (twice * residual)
        curvature += slope.T @ ca.diag(twice) @ slope
    if anchor.damping.numel():
        gradient += anchor.damping * (packed - anchor.nominal)
        curvature += ca.diag(anchor.damping)
    gradient += shared.price if problem.priced else 0
    return Expansion(*ca.substitute([ca.densify(gradient), curvature, forces], [packed], [at]))
