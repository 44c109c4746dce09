"""A plant's steady state by Newton's method, as a CasADi function that a controller can call."""

import functools

import casadi as ca

from ..codegen.expressions import function, least_squares
from ..codegen.procedure import NEW, procedure
from ..codegen.statements import Assign, Results, While, With, on_matrices
from ..core.types import Expr
from .plant_equations import PlantEquations

MOST_STEPS, MOST_HALVINGS = 100, 30
SETTLED, GOOD_ENOUGH = 1e-13, 1e-9
"""Of the scaled imbalance: where the search stops, and what will do if it stalls."""


@functools.lru_cache(maxsize=64)
def settling(equations: PlantEquations, dt: float, scale: tuple[float, ...]) -> ca.Function:
    """See `EquationPlant.settling`."""
    jump_function, rate_function = equations.jump, equations.rate
    (x, u, p), size = rate_function.sx_in(), ca.DM(scale)
    change = (jump_function(x, u, p) - x + dt * rate_function(x, u, p)) / size
    imbalance = ca.Function("imbalance", [x, u, p], [change])
    slope = ca.Function("slope", [x, u, p], [ca.jacobian(change, x) @ ca.diag(size)])

    search = While("shortening", With(_try, imbalance), most=MOST_HALVINGS)
    newton = While("improving", With(_direction, imbalance, slope, scale), search, most=MOST_STEPS)
    shapes = {"x": x.shape, "u": u.shape, "p": p.shape}
    solve = procedure("newton", [Assign(improving=1), newton], shapes, ["x"])
    given = {name: ca.MX.sym(name, *shape) for name, shape in shapes.items()}
    steady = solve.call(given)[NEW + "x"]
    found = ca.norm_2(imbalance(steady, given["u"], given["p"])) < GOOD_ENOUGH
    return function("settling", given, {"steady": steady, "found": found})


@on_matrices
def _direction(
    imbalance: ca.Function, slope: ca.Function, scale: tuple[float, ...], x: Expr, u: Expr, p: Expr
) -> Results:
    residual = imbalance(x, u, p)
    size, move = ca.norm_2(residual), -least_squares(slope(x, u, p), residual) * ca.DM(scale)
    return {"move": move, "size": size, "shortening": size >= SETTLED, "improving": 0}


@on_matrices
def _try(imbalance: ca.Function, x: Expr, u: Expr, p: Expr, move: Expr, size: Expr) -> Results:
    better = ca.norm_2(imbalance(x + move, u, p)) < size
    x = ca.if_else(better, x + move, x)
    return {"x": x, "move": move / 2, "shortening": 1 - better, "improving": better}
