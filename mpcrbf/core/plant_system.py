"""A plant's true equations as a `System`, so that the same controllers run on them."""

import contextlib
import weakref
from collections.abc import Mapping, Sequence

import casadi as ca
import numpy as np

from .equation_plant import EquationPlant
from .kernel import evaluate
from .plant import PlantError
from .signals import Signal, names_of, nominal_of
from .system import Equations, Group, Noise, System, disturbance_gain
from .types import Array

SUBSTEP_TOLERANCE = 1e-4
"""The fixed-step prediction's error in one sample, in the outputs' spreads."""

_systems: weakref.WeakKeyDictionary[EquationPlant, System] = weakref.WeakKeyDictionary()


def system_of(plant: EquationPlant) -> System:
    """The state is the plant's, over its `state_scale`, then the last input. theta is `p`."""
    if plant not in _systems:
        _systems[plant] = _system(plant.replace())
    return _systems[plant]


def _system(plant: EquationPlant) -> System:
    start, y = plant.start()
    theta, scale = plant.nominal_parameters, plant.state_scale
    known = [names_of(plant.parameters).index(name) for name in plant.measured]
    inputs = _group(plant.inputs, dict(plant.safe_ranges))
    disturbances = _group([plant.parameters[i] for i in known], {})
    visited = _step_responses(plant, inputs)
    reach = np.abs(np.array([y_k for *_, y_k in visited] + [y]) - y).max(axis=0) / np.sqrt(3)
    everywhere = np.full(len(y), np.inf)
    outputs = Group(
        names_of(plant.outputs), y, np.where(reach > 0, reach, 1), -everywhere, everywhere
    )

    def rest(_: Array, u: Array, d: Array) -> Array:
        p, x = theta.copy(), start
        p[known] = disturbances.unscale(d)
        with contextlib.suppress(ValueError):
            x = plant.settle(start, inputs.unscale(u), p)
        return np.concatenate([x / scale, u])

    for substeps in (1, 2, 3, 4, 6, 8, 12, 16, 24, 32):
        equations = _equations(plant, inputs, outputs, disturbances, known, substeps)
        if not plant.continuous or _accurate(plant, equations, inputs, outputs, visited):
            break
    u, d = np.zeros(len(inputs)), np.zeros(len(known))
    gain = disturbance_gain(equations, theta, np.append(start / scale, u), u, d)
    sensor = (np.array([s.noise for s in plant.outputs]) / outputs.spread) ** 2 + 1e-8
    slow = sensor / gain**2
    noise = Noise(sensor, 1e-3 * slow, 0 * slow, 0 * sensor, gain)
    return System(
        equations, theta, inputs, outputs, disturbances, plant.dt, noise, rest, plant.delay
    )


def _group(signals: Sequence[Signal], safe: Mapping[str, tuple[float, float]]) -> Group:
    """A signal's spread is that of an even test over its safe range."""
    low, high = np.array([signal.limits for signal in signals]).reshape(-1, 2).T
    centre = nominal_of(signals)
    span = np.array([np.ptp(safe.get(signal.name, signal.limits)) for signal in signals])
    guess = np.where(centre == 0, 1, 0.1 * abs(centre))
    spread = np.where(np.isfinite(span) & (span > 0), span / np.sqrt(12), guess)
    return Group(names_of(signals), centre, spread, low, high)


def _step_responses(plant: EquationPlant, inputs: Group) -> list[tuple[Array, Array, Array]]:
    """(x, u, next y) along a step of each input, up and down, by one spread and a half."""
    visited, step = [], plant.stepper()
    for move in np.vstack([np.diag(inputs.spread), -np.diag(inputs.spread)]):
        x, u = plant.start()[0], np.clip(inputs.centre + 1.5 * move, inputs.low, inputs.high)
        with contextlib.suppress(PlantError):
            for _ in range(plant.delay + plant.hold[1]):
                after, y = step(x, u, plant.nominal_parameters)
                if np.isfinite(y).all():
                    visited.append((x, u, y.copy()))
                x = after.copy()
    return visited


def _accurate(
    plant: EquationPlant,
    equations: Equations,
    inputs: Group,
    outputs: Group,
    visited: list[tuple[Array, Array, Array]],
) -> bool:
    theta, errors = plant.nominal_parameters, []
    d, b = np.zeros(len(plant.measured)), np.zeros(len(outputs))
    for x, u, y in visited:
        state = np.concatenate([x / plant.state_scale, inputs.scale(u)])
        after = evaluate(equations.step, state, inputs.scale(u), d, b, theta)[0]
        errors.append(evaluate(equations.output, after, d, theta)[0] - outputs.scale(y))
    # Most steps, not all: an ignition cannot be followed at any fixed step.
    return not errors or bool((np.abs(errors).max(axis=1) < SUBSTEP_TOLERANCE).mean() >= 0.97)


def _equations(
    plant: EquationPlant,
    inputs: Group,
    outputs: Group,
    disturbances: Group,
    known: list[int],
    substeps: int,
) -> Equations:
    size, scale = len(plant.states), ca.DM(plant.state_scale)
    state, u = ca.SX.sym("x", size + len(inputs)), ca.SX.sym("u", len(inputs))
    d, b = ca.SX.sym("d", len(known)), ca.SX.sym("b", len(outputs))
    theta = ca.SX.sym("theta", len(plant.parameters))
    p = ca.SX(theta)
    for i, at in enumerate(known):
        p[at] = d[i] * disturbances.spread[i] + disturbances.centre[i]
    held = u * ca.DM(inputs.spread) + ca.DM(inputs.centre)
    x, h = plant.jump_function(state[:size] * scale, held, p), plant.dt / substeps
    for _ in range(substeps if plant.continuous else 0):
        k1 = plant.rate_function(x, held, p)
        k2 = plant.rate_function(x + h / 2 * k1, held, p)
        k3 = plant.rate_function(x + h / 2 * k2, held, p)
        x = x + h / 6 * (k1 + 2 * (k2 + k3) + plant.rate_function(x + h * k3, held, p))
    y = (plant.output_function(state[:size] * scale, p) - ca.DM(outputs.centre)) / ca.DM(
        outputs.spread
    )
    # b pushes the state the shortest way that moves each output by b.
    slope = ca.Function("slope", [state, d, theta], [ca.jacobian(y, state)[:, :size]])
    start = np.append(plant.start()[0] / plant.state_scale, np.zeros(len(inputs)))
    push = np.linalg.pinv(slope(start, 0, plant.nominal_parameters).full())
    after = ca.vertcat(x / scale + ca.sparsify(ca.DM(push), 1e-12) @ b, u)
    return Equations(
        ca.Function("step", [state, u, d, b, theta], [ca.cse(after)]),
        ca.Function("output", [state, d, theta], [y]),
        ca.Function("novelty", [state, u, d, theta], [ca.SX(0)]),
        estimated=size,
    )
