"""A plant's steady state by Newton's method, as a CasADi function that a controller can call."""

import functools

import casadi as ca

from ..codegen.expressions import function, least_squares
from ..core.types import Expr
from .plant_equations import PlantEquations

MOST_STEPS, MOST_HALVINGS = (10, 10), (5, 6)
"""As factors: 100 and 30."""
SETTLED, GOOD_ENOUGH = 1e-13, 1e-9
"""Of the scaled imbalance: where the search stops, and what will do if it stalls."""


@functools.lru_cache(maxsize=64)
def settling(equations: PlantEquations, dt: float, scale: tuple[float, ...]) -> ca.Function:
    """See `EquationPlant.settling`."""
    jump_function, rate_function = equations.jump, equations.rate
    x, u, p = rate_function.sx_in()
    size = ca.DM(scale)
    change = (jump_function(x, u, p) - x + dt * rate_function(x, u, p)) / size
    imbalance = ca.Function("imbalance", [x, u, p], [change])
    slope = ca.Function("slope", [x, u, p], [ca.jacobian(change, x) @ ca.diag(size)])

    given = {
        "x": ca.MX.sym("x", x.shape),
        "u": ca.MX.sym("u", u.shape),
        "p": ca.MX.sym("p", p.shape),
    }
    x, u, p = given.values()
    move, to_beat = ca.MX.sym("move", x.shape), ca.MX.sym("to_beat")

    # A line search, which halves the move until it lowers the imbalance.
    better = ca.norm_2(imbalance(x + move, u, p)) < to_beat
    trial = [1 - better, ca.if_else(better, x + move, x), move / 2]
    search = _repeated([x, move], trial, [u, p, to_beat], MOST_HALVINGS)

    residual = imbalance(x, u, p)
    direction = -least_squares(slope(x, u, p), residual) * size
    unsettled = ca.norm_2(residual) >= SETTLED
    stalled, nearer, _ = search(unsettled, x, direction, u, p, ca.norm_2(residual))
    newton = _repeated([x], [unsettled * (1 - stalled), nearer], [u, p], MOST_STEPS)

    steady = newton(1, x, u, p)[1]
    found = ca.norm_2(imbalance(steady, u, p)) < GOOD_ENOUGH
    return function("settling", given, {"steady": steady, "found": found})


def _repeated(
    values: list[Expr], after: list[Expr], fixed: list[Expr], most: tuple[int, ...]
) -> ca.Function:
    """(going, *values, *fixed) -> (going, *values), once `going` is 0 or the passes have run out.

    `after` is what one pass makes of `going` and the values. CasADi has no loop that ends early, so
    the passes are in groups, and a group that is not needed is skipped whole.
    """
    arguments = [*values, *fixed]
    done = ca.Function("done", arguments, [ca.MX(0), *values])
    for passes in most:
        one_more = ca.Function.if_else("either", ca.Function("group", arguments, after), done)
        after = [1, *values]
        for _ in range(passes):
            after = one_more.call([*after, *fixed])
    return ca.Function.if_else("repeated", ca.Function("all", arguments, after), done)
