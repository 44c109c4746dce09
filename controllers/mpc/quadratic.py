"""The linearised problem with its limits, by Newton steps on an augmented Lagrangian.

The first step takes the limits that bind, and their multipliers, from the last plan, and is mostly
the only one. If it meets other limits, further steps follow, each with an exact line search. Once a
step is exact, the multipliers are updated and the springs stiffened, until the rows hold.
"""

import casadi as ca

from mpcrbf.codegen.statements import Along, Assign, Body, Results, When, While, With, on_matrices
from mpcrbf.core.types import Expr

from .lagrangian import Anchor, expansion
from .linearised import Linearised
from .problem import Problem
from .riccati import newton_step

MOST_STEPS, MOST_TRIALS = 63, 31
"""Newton steps on one linearisation, and trials in one line search."""
FIRST_STIFFNESS, STIFFENING, LAST_STIFFNESS = 500.0, 4.0, 1e10
"""Against weights of at most 1. Soft springs find the binding limits quickly, and stiff ones their
multipliers."""
ROUGH_ROWS, ROUGH_GRADIENT = 3000.0, 1000.0
"""What multiplies the tolerances for a step longer than `rough_from`, which another will follow."""
ROUNDING = 1e-13
"""Of a row, in spreads. The stiffness magnifies it in the gradient."""
SEARCH_TOLERANCE = 0.03


def solve_linearised(model: Linearised) -> Body:
    """Improves `plan` and `multipliers`, to the tolerances, or else leaves `qp_open` at 1."""
    problem = model.problem
    step = [*newton_step(model), _check_residuals]
    slope = Along(
        With(_slope, problem),
        problem.horizon,
        "iterate plan nominal damping multipliers stages",
        rise=1,
        bend=1,
    )
    search: Body = [
        Assign(length=1, too_short=0, too_long=1, searching=1),
        While("searching", slope, _next_length, most=MOST_TRIALS),
        _move_iterate,
    ]
    # The last plan does not fit the new linearisation, so the first step is taken in full.
    toward_plan = When("on_model", *search, otherwise=[Assign(iterate="plan")])
    tighten: Body = [Assign(iterate="plan", multipliers="forces"), _stiffen]
    again = When("inexact", toward_plan, otherwise=tighten), Assign(on_model=1), *step
    return [
        Assign(iterate="plan", stiffness=FIRST_STIFFNESS, on_model=0),
        *step,
        While("qp_open", *again, most=MOST_STEPS - 1),
        When("inexact", otherwise=[Assign(multipliers="forces")]),
    ]


def _check_residuals(
    gradient_residual: Expr,
    shortfall: Expr,
    step_size: Expr,
    stiffness: Expr,
    rough_from: Expr,
    gradient_tolerance: Expr,
    row_tolerance: Expr,
    sweeps: Expr,
) -> Results:
    rough = step_size > rough_from**2
    gradient_tolerance *= ca.if_else(rough, ROUGH_GRADIENT, 1)
    inexact = ca.sqrt(gradient_residual) > gradient_tolerance + ROUNDING * stiffness
    missing = ca.sqrt(shortfall) > row_tolerance * ca.if_else(rough, ROUGH_ROWS, 1)
    return {
        "inexact": inexact,
        "qp_open": ca.logic_or(inexact, missing),
        "rough": rough,
        "sweeps": sweeps + 1,
    }


def _stiffen(stiffness: Expr) -> Results:
    return {"stiffness": ca.fmin(STIFFENING * stiffness, LAST_STIFFNESS)}


def _slope(
    problem: Problem,
    rise: Expr,
    bend: Expr,
    iterate: Expr,
    plan: Expr,
    nominal: Expr,
    damping: Expr,
    multipliers: Expr,
    stages: Expr,
    context: Expr,
    stiffness: Expr,
    length: Expr,
) -> Results:
    """The Lagrangian's first and second derivatives by the `length` of the step."""
    step = plan - iterate
    found = expansion(
        problem,
        iterate + length * step,
        Anchor(nominal, damping),
        multipliers,
        stiffness,
        stages,
        context,
    )
    return {
        "rise": rise + ca.dot(found.gradient, step),
        "bend": bend + ca.bilin(found.curvature, step, step),
    }


def _next_length(length: Expr, too_short: Expr, too_long: Expr, rise: Expr, bend: Expr) -> Results:
    """Newton's method within a bracket. The rise is piecewise linear, so it ends exactly."""
    too_short = ca.if_else(rise < 0, length, too_short)
    too_long = ca.if_else(rise < 0, too_long, length)
    guess = length - rise / bend
    guess = ca.if_else((guess > too_short) * (guess <= too_long), guess, (too_short + too_long) / 2)
    searching = ca.fabs(guess - length) > SEARCH_TOLERANCE * guess
    return {"length": guess, "too_short": too_short, "too_long": too_long, "searching": searching}


@on_matrices
def _move_iterate(iterate: Expr, plan: Expr, length: Expr) -> Results:
    return {"iterate": iterate + length * (plan - iterate)}
