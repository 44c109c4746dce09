"""One Newton step on the augmented Lagrangian of the linearised problem, linear in the horizon.

Backward, the cost to go is dx' P dx / 2 + p' dx, and each stage's best move is found as

    dmove = feedback dx + feedforward

Forward, that gives the new plan. The feedback also keeps unstable models well conditioned, and
turns the last plan into a close guess for the next state.
"""

import functools

import casadi as ca

from mpcrbf.codegen.expressions import symmetric, upper_triangle
from mpcrbf.codegen.statements import BACKWARD, Along, Body, Results, With, on_matrices
from mpcrbf.core.types import Expr

from .lagrangian import Anchor, expansion
from .linearised import Linearised

MOST_WRITTEN_OUT = 12_000
"""Roughly, the operations in a stage of the sweep. Written out one by one they run several times
faster, but beyond this they take minutes to compile, and are left as matrix products."""
STEP_DISCOUNT = 0.8
"""A change late in the plan matters less to convergence: only the first move is applied."""


def newton_step(model: Linearised) -> Body:
    """From `iterate` and `multipliers` to a new `plan` with its `forces`. It sums the squares of

    gradient_residual   what the expansion did not foresee, as when a row meets its limit
    shortfall           the distance by which the rows miss what they would be at the solution
    step_size           the change of the inputs from the nominal ones
    """
    size, problem = len(model.reached), model.problem
    small = size**2 * (problem.inputs + 4) <= MOST_WRITTEN_OUT
    sweep = With(_sweep if small else _sweep_on_matrices, model)
    to_go = {"big_p": size * (size + 1) // 2, "small_p": size}
    back = "nominal damping slopes iterate multipliers stages"
    forth = "nominal damping nominal_states slopes feedback feedforward expected multipliers stages"
    sums = {"gradient_residual": 1, "shortfall": 1, "step_size": 1, "faded": 1}
    return [
        Along(sweep, problem.horizon, back, BACKWARD, **to_go),
        Along(With(_advance, model), problem.horizon, forth, dx=size, **sums),
    ]


def _sweep(
    model: Linearised,
    big_p: Expr,
    small_p: Expr,
    nominal: Expr,
    damping: Expr,
    slopes: Expr,
    iterate: Expr,
    multipliers: Expr,
    stages: Expr,
    context: Expr,
    stiffness: Expr,
) -> Results:
    given = nominal, damping, slopes, iterate, multipliers, stages, context, stiffness
    terms = _stage_terms(model, *(each.numel() for each in given))
    a, b, q, cross, r, by_state, by_move, free, expected = terms(*given)
    big_p = symmetric(big_p + q)
    small_p = small_p + by_state
    weighted = big_p @ b + cross
    root = free * _inverse_root(b.size2())(upper_triangle(b.T @ weighted + cross.T @ b + r))
    coupling, pull = root @ (weighted.T @ a), root @ (b.T @ small_p + by_move)
    return {
        "big_p": upper_triangle(a.T @ (big_p @ a) - coupling.T @ coupling),
        "small_p": a.T @ small_p - coupling.T @ pull,
        "feedback": ca.vec(-root.T @ coupling),
        "feedforward": -root.T @ pull,
        "expected": expected,
    }


@on_matrices
@functools.wraps(_sweep)
def _sweep_on_matrices(model: Linearised, **variables: Expr) -> Results:
    return _sweep(model, **variables)


@functools.lru_cache(maxsize=64)
def _stage_terms(model: Linearised, *sizes: int) -> ca.Function:
    """A and B; the stage's curvature and gradient by the next state and by the move; `free`; and,
    for `_advance`, its gradient and curvature by the signals."""
    problem = model.problem
    given = [ca.SX.sym("given", size) for size in sizes]
    nominal, damping, slopes, iterate, multipliers, stages, context, stiffness = given
    a, b, c, d = model.matrices(slopes)
    gradient, curvature, _ = expansion(
        problem, iterate, Anchor(nominal, damping), multipliers, stiffness, stages, context
    )
    gradient += curvature @ (nominal - iterate)
    curvatures = upper_triangle(c.T @ curvature @ c), c.T @ curvature @ d, d.T @ curvature @ d
    expected = ca.vertcat(gradient, *curvature.nonzeros())
    free = problem.stage.split(stages).free
    results = [a, b, *curvatures, c.T @ gradient, d.T @ gradient, free, expected]
    return ca.Function("stage_terms", given, results, {"cse": True})


@functools.cache
def _inverse_root(size: int) -> ca.Function:
    """From a matrix's upper triangle to M with M' M = matrix^-1: its Cholesky factor's inverse."""
    upper = ca.SX.sym("upper", size * (size + 1) // 2)
    return ca.Function(
        "inverse_root", [upper], [ca.solve(ca.chol(symmetric(upper)).T, ca.SX.eye(size))]
    )


def _advance(
    model: Linearised,
    dx: Expr,
    gradient_residual: Expr,
    shortfall: Expr,
    step_size: Expr,
    faded: Expr,
    nominal: Expr,
    damping: Expr,
    nominal_states: Expr,
    slopes: Expr,
    feedback: Expr,
    feedforward: Expr,
    expected: Expr,
    multipliers: Expr,
    stages: Expr,
    context: Expr,
    stiffness: Expr,
) -> Results:
    problem, (a, b, c, d) = model.problem, model.matrices(slopes)
    dmove = ca.reshape(feedback, problem.inputs, -1) @ dx + feedforward
    after = a @ dx + b @ dmove
    dz = c @ after + d @ dmove
    found = expansion(
        problem, nominal + dz, Anchor(nominal, damping), multipliers, stiffness, stages, context
    )
    foreseen = (
        expected[: dz.numel()] + ca.SX(found.curvature.sparsity(), expected[dz.numel() :]) @ dz
    )
    return {
        "dx": after,
        "gradient_residual": gradient_residual + ca.sumsqr(found.gradient - foreseen),
        "shortfall": shortfall + ca.sumsqr(found.forces - multipliers) * (1 / stiffness) ** 2,
        "step_size": step_size + (1 - faded) * ca.sumsqr(after[-problem.inputs :]),
        "faded": 1 - (1 - faded) * STEP_DISCOUNT**2,
        "plan": nominal + dz,
        "planned_states": nominal_states + dx,
        "forces": found.forces,
    }
