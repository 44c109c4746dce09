"""The fast solver: Gauss-Newton iterations from the last plan, with a search on the true cost."""

import math

import casadi as ca

from mpcrbf.codegen.buffers import Buffers, Scalar, state
from mpcrbf.codegen.expressions import any_of, clip, finite
from mpcrbf.codegen.statements import Along, Assign, Body, Results, When, While, With, on_matrices
from mpcrbf.core.types import Array, Expr

from .linearised import Linearised
from .problem import Problem
from .quadratic import solve_linearised

MOST_ITERATIONS = 20
BACKTRACKS, SHORTENING = 4, 0.37
"""So the shortest step that is tried is a twentieth."""
BEST_CONTRACTION = 0.3
"""However well the last iterations went, the next step is expected to be this share of the last."""
SHORTEST_ROUGH_STEP = 0.1
"""In spreads."""
PRICE_OVER_MULTIPLIER = 4.0
"""What a violation costs in the search. The full penalty would refuse good steps on a curve."""


class PlanBuffers(Buffers):
    """A row for each stage, in scaled signals."""

    plan: Array = state("horizon", "signals")
    planned_states: Array = state("horizon", "reached")
    """Before each move."""
    feedback: Array = state("horizon", "gains")
    multipliers: Array = state("horizon", "rows")
    contraction: Scalar = state()
    """The ratio of the last two steps that were taken on one sample."""


def plan_buffers(model: Linearised) -> PlanBuffers:
    problem, reached = model.problem, len(model.reached)
    sizes = {"signals": problem.signals.size, "rows": problem.row_count}
    return PlanBuffers(
        horizon=problem.horizon, reached=reached, gains=problem.inputs * reached, **sizes
    )


FORGET = Assign(plan=0, planned_states=0, feedback=0, multipliers=0, contraction=1)
"""The plan that holds the inputs."""
TAKE_NOMINAL = Assign(plan="nominal", planned_states="nominal_states")


def optimise(model: Linearised) -> Body:
    """Improve the plan to `tolerance`, in at most `iterations_left` linearisations after the first.

    It needs `start_state`, `stages`, `context` and `theta`, and writes `solved` and `unconverged`.
    It adds its work to `iterations` and `sweeps`.
    """
    problem = model.problem
    roll_out = model.roll_out()
    solve = solve_linearised(model)
    soft = problem.row_count - problem.hard_rows
    search: Body = [
        Along(With(_largest_multipliers, problem), problem.horizon, "multipliers", largest=soft),
        With(_begin_search, problem),
        Assign(start="nominal", start_states="nominal_states", share=1, shortening=1),
        While("shortening", roll_out, _compare, When("shortening", _shorten), most=BACKTRACKS),
        _count,
    ]
    # A search that finds nothing better is at a kink or a minimum, and its start is the answer.
    # If its direction was only rough, though, that start is solved for properly first.
    back = Assign(plan="start", planned_states="start_states", contraction=1)
    stop = When("shortening", back, otherwise=[TAKE_NOMINAL])
    retry = When("shortening", back, Assign(rough_from=math.inf), roll_out)
    iterate = When("go_on", retry, *solve, _note_contraction, _assess, otherwise=[stop, _end])
    return [
        _allow_rough,
        roll_out,
        *solve,
        _assess,
        While("improving", *search, iterate, most=MOST_ITERATIONS),
    ]


def _allow_rough(tolerance: Expr) -> Results:
    return {"rough_from": ca.fmax(ca.fmax(tolerance, ca.sqrt(tolerance)), SHORTEST_ROUGH_STEP)}


def _assess(
    step_size: Expr,
    gradient_residual: Expr,
    cost: Expr,
    qp_open: Expr,
    contraction: Expr,
    tolerance: Expr,
    iterations: Expr,
) -> Results:
    """A step leaves an error of about its own square, or its share by the last contraction."""
    size = ca.sqrt(step_size)
    solved = finite(step_size + gradient_residual + cost)
    error = size * clip(size, contraction, 1)
    return {
        "solved": solved,
        "improving": solved * ca.logic_or(error > tolerance, qp_open),
        "last_size": size,
        "unconverged": 0,
        "iterations": iterations + 1,
    }


def _note_contraction(step_size: Expr, last_size: Expr, share: Expr) -> Results:
    ratio = ca.if_else(share < 1, 1, ca.sqrt(step_size) / last_size)
    return {"contraction": ca.fmax(ca.fmin(ratio, 1), BEST_CONTRACTION)}


def _largest_multipliers(problem: Problem, largest: Expr, multipliers: Expr) -> Results:
    size = ca.fabs(multipliers[problem.hard_rows :])
    return {"largest": ca.if_else(size > largest, size, largest)}


def _begin_search(
    problem: Problem, largest: Expr, context: Expr, cost: Expr, violation: Expr
) -> Results:
    prices = ca.fmin(PRICE_OVER_MULTIPLIER * largest, problem.context.split(context).penalty)
    return {"violation_prices": prices, "merit": cost + ca.dot(prices, violation)}


def _compare(cost: Expr, violation: Expr, violation_prices: Expr, merit: Expr) -> Results:
    return {"shortening": 1 - (cost + ca.dot(violation_prices, violation) < merit)}


@on_matrices
def _shorten(
    plan: Expr, planned_states: Expr, start: Expr, start_states: Expr, share: Expr
) -> Results:
    return {
        "plan": start + SHORTENING * (plan - start),
        "planned_states": start_states + SHORTENING * (planned_states - start_states),
        "share": SHORTENING * share,
    }


def _end(shortening: Expr, qp_open: Expr, rough: Expr) -> Results:
    """Only a search that fails along a well-solved direction shows that nothing is left to gain."""
    return {"improving": 0, "unconverged": any_of(1 - shortening, qp_open, rough)}


def _count(iterations_left: Expr, shortening: Expr, rough: Expr) -> Results:
    return {
        "iterations_left": iterations_left - 1,
        "go_on": ca.logic_or(1 - shortening, rough) * (iterations_left > 1),
    }
