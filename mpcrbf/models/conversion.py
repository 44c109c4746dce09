"""A system for other libraries, in the signals' own units."""

from typing import Any

import casadi as ca
import numpy as np

from ..codegen.kernel import evaluate
from ..core.scaling import Scaling
from ..core.system import System
from ..core.types import Array, Expr
from ..estimation.linearisation import linearised


def casadi_function(system: System, state_scaling: Scaling) -> ca.Function:
    """(state, drivers) -> (next state, next outputs)."""
    equations, theta = system.equations, ca.DM(system.theta)
    state, u, d, _, _ = equations.symbols()
    scaled_u, scaled_d = _scaled(u, system.inputs), _scaled(d, system.disturbances)
    after = equations.step(_scaled(state, state_scaling), scaled_u, scaled_d, 0, theta)
    y = equations.output(after, scaled_d, theta)
    results = [_unscaled(after, state_scaling), _unscaled(y, system.outputs)]
    names = ["state", "u"], ["next_state", "next_y"]
    return ca.Function("model", [state, ca.vertcat(u, d)], results, *names)


def control_system(system: System, y: Array, drivers: Array) -> Any:
    """A nonlinear python-control system whose state is zero at rest at this point."""
    from ..core.python_control import discrete_system

    equations = system.equations
    start, _, resting_d = _at_rest(system, y, drivers)

    def update(state: Array, drivers: Array) -> Array:
        u, d = system.split(system.drivers.scale(drivers))
        return evaluate(equations.step, state, u, d, np.zeros(len(y)), system.theta)[0]

    def output(state: Array, _: Array) -> Array:
        return system.outputs.unscale(evaluate(equations.output, state, resting_d, system.theta)[0])

    names = system.drivers.names, system.outputs.names
    return discrete_system(update, output, start, *names, system.dt)


def state_space(system: System, y: Array, drivers: Array) -> Any:
    """A python-control StateSpace about this point."""
    import control

    from ..core.python_control import labels

    slopes = linearised(system.equations, system.theta, *_at_rest(system, y, drivers))
    b, c = slopes.drivers / system.drivers.spread, slopes.output * system.outputs.spread[:, None]
    names = {"inputs": labels(system.drivers.names), "outputs": labels(system.outputs.names)}
    return control.ss(slopes.state, b, c, 0, system.dt, **names)


def _at_rest(system: System, y: Array, drivers: Array) -> tuple[Array, Array, Array]:
    u, d = system.split(system.drivers.scale(drivers))
    return system.rest(system.outputs.scale(y), u, d), u, d


def _scaled(value: Expr, scaling: Scaling) -> Expr:
    return (value - ca.DM(scaling.centre)) / ca.DM(scaling.spread)


def _unscaled(value: Expr, scaling: Scaling) -> Expr:
    return value * ca.DM(scaling.spread) + ca.DM(scaling.centre)
