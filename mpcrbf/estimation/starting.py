"""Where the filter starts from one sample, in scaled signals."""

import functools

import casadi as ca
import numpy as np

from ..codegen.expressions import finite, least_squares, scaled, upper_triangle
from ..codegen.statements import Results, on_matrices
from ..core.system import Equations
from ..core.types import Expr
from .kalman import filter_packing, noise_packing
from .linearisation import slopes_function
from .sensor_checks import history_packing, plausible

UNSETTLED_VARIANCE = 1e-2
"""Of a start that is not known to be at rest: a tenth of a spread, squared."""


@on_matrices
def start_filter(
    equations: Equations,
    y: Expr,
    u: Expr,
    d_before: Expr,
    y_scaling: Expr,
    u_scaling: Expr,
    d_scaling: Expr,
    theta: Expr,
    noise: Expr,
    start_variance: Expr,
    at_rest: Expr,
) -> Results:
    """At rest, b is whatever makes the sample an equilibrium."""
    outputs = equations.outputs
    assumed = noise_packing(equations).split(noise)
    y = scaled(y, y_scaling)
    y = ca.if_else(plausible(y), y, 0)
    none = ca.DM.zeros(outputs)
    # One noisy reading fills the whole window, so its errors move together.
    misread = ca.horzcat(none, ca.diag(ca.sqrt(assumed.sensor + assumed.colour)))
    drivers = scaled(u, u_scaling), scaled(d_before, d_scaling)
    x, b = _starting_point(equations)(y + ca.densify(misread), *drivers, theta, at_rest)
    z = ca.vertcat(x[: equations.estimated, :], b)
    errors = z[:, 1:] - z[:, 0]
    variance = ca.if_else(at_rest, 0.01 * ca.mmin(assumed.sensor), UNSETTLED_VARIANCE)
    independent = ca.vertcat(variance + start_variance, 10 * assumed.drift)
    covariance = errors @ errors.T + ca.diag(independent)
    if equations.coloured:
        covariance = ca.diagcat(covariance, ca.diag(assumed.colour))
    colour = ca.DM.zeros(outputs * equations.coloured)
    history = history_packing(outputs)
    known = {"level": y, "estimate": y, "reading": none + np.nan, "power": none + 1}
    return {
        "filter_state": filter_packing(equations).pack(
            x=x[:, 0], b=b[:, 0], colour=colour, covariance=upper_triangle(covariance)
        ),
        "sensor_history": history.pack(**dict.fromkeys(history.names, none) | known),
        "estimate": y,
        "load": b[:, 0] * assumed.gain,
    }


@functools.lru_cache(maxsize=64)
def _starting_point(equations: Equations) -> ca.Function:
    """The state that shows the outputs y, and at rest the load b that holds it there."""
    y, u, d, theta = equations.rest.mx_in()
    at_rest = ca.MX.sym("at_rest")
    x, n = equations.rest(y, u, d, theta), equations.estimated
    shown = equations.output(x, d, theta)
    steady = at_rest * equations.starts_steady
    if equations.rests_anywhere:
        b = shown - equations.output(equations.step(x, u, d, 0, theta), d, theta)
    else:
        # To first order, a load moves the plant's own rest to y:
        #     (A - I) dx + D b = 0,    C dx = y - shown
        a, _, push, c = slopes_function(equations)(x, u, d, 0, theta)
        balance = ca.blockcat(
            a[:n, :n] - ca.DM.eye(n), push[:n, :], c[:, :n], ca.DM(y.numel(), y.numel())
        )
        found = least_squares(balance, ca.vertcat(ca.DM.zeros(n), y - shown))
        change = ca.if_else(steady, found[:n], push[:n, :] @ (y - shown))
        b = found[n:]
        x = ca.vertcat(x[:n] + ca.if_else(finite(change), change, 0), x[n:])
    b = ca.if_else(steady * finite(b), b, 0)
    return ca.Function("starting_point", [y, u, d, theta, at_rest], [x, ca.densify(b)])
