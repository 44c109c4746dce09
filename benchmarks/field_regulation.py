"""Regulation: holding three setpoints against unmeasured steps that add to every input.

Setpoint steps forgive a poor model, since most of their cost is a transient that no controller can
avoid. Here the moves to the setpoints are left out of the cost. The yardstick is MPC on the true
equations behind the same sensors, whose filter tracks a load on each input, with the best of three
variances of that load. Beside it stands the best PI of a grid.
"""

from dataclasses import replace
from functools import cache, cached_property
from itertools import product

import casadi as ca
import numpy as np
from field_records import pi_loops

from mpcrbf.controllers import MPC
from mpcrbf.models.dynamics import Dynamics
from mpcrbf.models.subjects import dynamics_of

LEVELS = (0.5, 0.2, 0.8)
"""The setpoints, as shares of their range."""
LOADS = (0, 0, 0.1, -0.1, 0)
"""At each, as shares of an input's range, a settling time each. The first two are not scored."""
NOISE = 0.02
LOAD_DEVIATIONS = (0.01, 0.04, 0.15)
"""Of the yardstick's load in a sample, in the input's spreads."""
PI_GAINS, PI_RESETS = (0.5, 1, 2, 4, 8), (0.5, 1, 2)
"""Factors on the case's own tuning."""


class WithInputLoads(Dynamics):
    """A plant's equations, with a wandering load on each input among the estimated states."""

    def __init__(self, plant, deviation):
        self._plain, self._deviation = dynamics_of(plant).system, deviation

    @cached_property
    def system(self):
        plain = self._plain.equations
        x, u, d, b, theta = plain.symbols()
        load, last = ca.SX.sym("load", plain.inputs), ca.SX.sym("last", plain.inputs)
        state = ca.vertcat(x, load, last)
        after = ca.vertcat(plain.step(x, u + load, d, b, theta), load, u)
        at = plain.rest.mx_in()
        equations = replace(
            plain,
            step=ca.Function("step", [state, u, d, b, theta], [after]),
            output=ca.Function("output", [state, d, theta], [plain.output(x, d, theta)]),
            novelty=ca.Function("novelty", [state, u, d, theta], [ca.SX(0)]),
            rest=ca.Function("rest", at, [ca.vertcat(plain.rest(*at), 0 * at[1], at[1])]),
            estimated=plain.states + plain.inputs,
        )
        wander = np.append(np.zeros(plain.states), np.full(plain.inputs, self._deviation**2))
        return replace(self._plain, equations=equations, state_noise=wander)


def cost(case, decide, seed):
    """`decide(readings, setpoints)` gives the next inputs."""
    plant = case.plant(NOISE)
    lows, highs = np.transpose([case.setpoints[signal.name] for signal in plant.outputs])
    spans = np.array([np.ptp(case.limits[signal.name]) for signal in plant.inputs])
    weights = [case.weights[signal.name] for signal in plant.outputs]
    move_weights = [case.move_weights[signal.name] for signal in plant.inputs]
    rng, deviations = np.random.default_rng(seed), [signal.noise for signal in plant.outputs]
    step, parameters = plant.stepper(), plant.nominal_parameters
    (x, y), last, total = plant.start(), plant.nominal_input, 0.0
    for level, (stage, load) in product(LEVELS, enumerate(LOADS)):
        setpoint = lows + level * (highs - lows)
        for _ in range(case.settling):
            u = decide(rng.normal(y, deviations), setpoint)
            x, y = step(x, u + load * spans, parameters)
            total += (stage >= 2) * ((y - setpoint) ** 2 @ weights + (u - last) ** 2 @ move_weights)
            last = u
    return float(total)


def mpc_cost(case, subject, seed, **settings):
    plant, weights = case.plant(), {"weights": case.weights, "move_weights": case.move_weights}
    mpc = MPC(subject, limits=case.limits, **weights, **settings)
    mpc.reset(plant.start()[1], plant.nominal_input)
    return cost(case, lambda y, r: mpc.step(y, dict(zip(mpc.outputs, r, strict=True))), seed)


@cache
def yardstick_cost(case, seed):
    filters = (WithInputLoads(case.plant(NOISE), deviation) for deviation in LOAD_DEVIATIONS)
    return min(mpc_cost(case, each, seed, horizon=case.settling, patience=999) for each in filters)


@cache
def best_pi_cost(case, seed):
    tunings = (pi_loops(case, *factors) for factors in product(PI_GAINS, PI_RESETS))
    return min(cost(case, decide, seed) for decide in tunings)
