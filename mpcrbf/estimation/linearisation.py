"""A system's slopes and equilibria, in scaled signals."""

import functools
from typing import NamedTuple

import casadi as ca
import numpy as np

from ..codegen.kernel import evaluate
from ..core.system import Equations, System
from ..core.types import Array

GAIN_STEPS = 20
"""The default horizon of MPC."""
LARGEST_GAIN = GAIN_STEPS * (GAIN_STEPS + 1) / 2
"""A double integrator's. Feedback will stop anything faster."""


class Slopes(NamedTuple):
    """dx+ = state dx + drivers (du, dd) + disturbance db,    dy = output dx."""

    state: Array
    drivers: Array
    disturbance: Array
    output: Array


def linearised(equations: Equations, theta: Array, x: Array, u: Array, d: Array) -> Slopes:
    return Slopes(*(matrix.full() for matrix in slopes_function(equations)(x, u, d, 0, theta)))


@functools.lru_cache(maxsize=32)
def slopes_function(equations: Equations) -> ca.Function:
    symbols = x, u, d, b, theta = equations.symbols()
    after = equations.step(*symbols)
    slopes = [ca.jacobian(after, by) for by in (x, ca.vertcat(u, d), b)]
    output_slope = ca.jacobian(equations.output(x, d, theta), x)
    return ca.Function("slopes", [*symbols], [*slopes, output_slope])


def disturbance_gain(equations: Equations, theta: Array, x: Array, u: Array, d: Array) -> Array:
    """`Noise.gain` around an operating point."""
    slopes = linearised(equations, theta, x, u, d)
    response = np.zeros_like(slopes.disturbance)
    gain = np.ones(equations.outputs)
    for _ in range(GAIN_STEPS):
        response = slopes.state @ response + slopes.disturbance
        gain = np.maximum(gain, np.abs(np.diag(slopes.output @ response)))
    return np.minimum(gain, LARGEST_GAIN)


def imbalance(equations: Equations, x: Array, u: Array, d: Array, theta: Array) -> Array:
    """How far one step moves the outputs."""
    after = evaluate(equations.step, x, u, d, np.zeros(equations.outputs), theta)[0]
    y_before, y_after = (evaluate(equations.output, state, d, theta)[0] for state in (x, after))
    return y_after - y_before


def equilibrium(system: System, guess: Array, u: Array, d: Array) -> Array:
    """The resting outputs nearest to `guess`, or NaN."""
    from scipy.optimize import root

    def drift(y: Array) -> Array:
        return imbalance(system.equations, system.rest(y, u, d), u, d, system.theta)

    # The solver's finite differences are relative, and would vanish at y = 0: hence y + 1.
    found = root(lambda y: drift(y - 1), guess + 1, options={"eps": 1e-12})
    solved = np.abs(found.fun).max() < 1e-9
    return np.asarray(found.x - 1) if solved else np.full(len(guess), np.nan)
