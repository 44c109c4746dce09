"""Plants, models and controllers as python-control systems.

python-control calls an output function several times a step, some with trial inputs, so each
function here depends on its arguments alone. Every state is a deviation, and starts at zero.
"""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import control
import numpy as np

from .controller import Controller
from .kernel import evaluate
from .plant import Plant
from .signals import names_of
from .system import System, linearised
from .types import Array

Law = Callable[[Array, Array], Array]


def plant_system(plant: Plant) -> Any:
    """The inputs are the plant's, then its measured disturbances."""
    x, y = plant.start()
    parts = [np.array(part, dtype=float) for part in (x if isinstance(x, tuple) else [x])]
    start, edges = np.concatenate([*parts, y]), np.cumsum([len(part) for part in parts])
    known, step = [names_of(plant.parameters).index(n) for n in plant.measured], plant.stepper()

    def update(state: Array, drivers: Array) -> Array:
        *own, _ = np.split(start + state, edges)
        p, u = plant.nominal_parameters, drivers[: len(plant.inputs)]
        p[known] = drivers[len(u) :]
        after, y = step(tuple(own) if isinstance(x, tuple) else own[0], u, p)
        return np.asarray(
            np.concatenate([*(after if isinstance(x, tuple) else [after]), y]) - start
        )

    inputs, outputs = (*names_of(plant.inputs), *plant.measured), names_of(plant.outputs)
    return _system(
        update, lambda state, _: (start + state)[edges[-1] :], len(start), inputs, outputs, plant.dt
    )


def model_system(system: System, y: Array, drivers: Array) -> Any:
    equations, (start, _, known) = system.equations, _point(system, y, drivers)

    def update(state: Array, drivers: Array) -> Array:
        u, d = _scaled(system, drivers)
        return (
            evaluate(equations.step, start + state, u, d, np.zeros(len(y)), system.theta)[0] - start
        )

    def output(state: Array, _: Array) -> Array:
        return system.outputs.unscale(
            evaluate(equations.output, start + state, known, system.theta)[0]
        )

    names = system.inputs.names + system.disturbances.names
    return _system(update, output, len(start), names, system.outputs.names, system.dt)


def state_space(system: System, y: Array, drivers: Array) -> Any:
    a, b, _, c = linearised(system.equations, system.theta, *_point(system, y, drivers))
    b = b / np.append(system.inputs.spread, system.disturbances.spread)
    inputs, outputs = [*system.inputs.names, *system.disturbances.names], [*system.outputs.names]
    return control.ss(
        a, b, c * system.outputs.spread[:, None], 0, system.dt, inputs=inputs, outputs=outputs
    )


def controller_system(original: Controller) -> Any:
    controller, outputs = copy.deepcopy(original), original.outputs
    arrays = controller.memory()
    start = np.concatenate([array.ravel() for array in arrays])
    edges = np.cumsum([array.size for array in arrays])[:-1]

    def decide(state: Array, signals: Array) -> Array:
        # The first entry says whether a step has been taken; the rest is then the memory itself.
        for array, values in zip(
            arrays, np.split(state[1:] if state[0] else start, edges), strict=True
        ):
            array[...] = values.reshape(array.shape)
        y, targets, d = np.split(signals, [len(outputs), 2 * len(outputs)])
        setpoint = {name: [value] for name, value in zip(outputs, targets, strict=True)}
        return controller.step(y, setpoint, disturbance=d if len(d) else None)

    def update(state: Array, signals: Array) -> Array:
        decide(state, signals)
        return np.concatenate([[1.0], *(array.ravel() for array in arrays)])

    inputs = (*outputs, *(f"{name} setpoint" for name in outputs), *original.disturbances)
    return _system(update, decide, 1 + len(start), inputs, original.inputs, original.dt or True)


def _scaled(system: System, drivers: Array) -> tuple[Array, Array]:
    u, d = np.split(drivers, [len(system.inputs)])
    return system.inputs.scale(u), system.disturbances.scale(d)


def _point(system: System, y: Array, drivers: Array) -> tuple[Array, Array, Array]:
    u, d = _scaled(system, drivers)
    return system.rest(system.outputs.scale(y), u, d), u, d


def _system(
    update: Law, output: Law, states: int, inputs: Sequence[str], outputs: Sequence[str], dt: float
) -> Any:
    laws = (lambda t, x, u, params, law=law: law(x, u) for law in (update, output))
    return control.nlsys(*laws, states=states, inputs=list(inputs), outputs=list(outputs), dt=dt)
