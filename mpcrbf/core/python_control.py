"""Anything that steps, as a discrete python-control system.

python-control calls an output function several times a step, some with trial inputs, so each
function here depends on its arguments alone. Every state starts at zero.
"""

from collections.abc import Callable, Sequence
from typing import Any

import control
import numpy as np

from .types import Array

StateFunction = Callable[[Array, Array], Array]
"""Of the state and the inputs."""


def discrete_system(
    update: StateFunction,
    output: StateFunction,
    start: Array,
    inputs: Sequence[str],
    outputs: Sequence[str],
    dt: float,
) -> Any:
    """Its state is the deviation from `start`."""
    return control.nlsys(
        lambda t, x, u, params: update(start + x, u) - start,
        lambda t, x, u, params: output(start + x, u),
        states=len(start),
        inputs=list(inputs),
        outputs=list(outputs),
        dt=dt,
    )


def simulator_system(
    advance: Callable[[Any, Array], tuple[Any, Array]],
    start: tuple[Any, Array],
    inputs: Sequence[str],
    outputs: Sequence[str],
    dt: float,
) -> Any:
    """For `advance(x, inputs) -> (x, y)`, where x is an array or a tuple of arrays."""
    in_parts = isinstance(start[0], tuple)

    def parts(x: Any, y: Array) -> list[Array]:
        return [np.array(part, dtype=float) for part in (*(x if in_parts else [x]), y)]

    edges = np.cumsum([len(part) for part in parts(*start)])[:-1]

    def update(state: Array, drivers: Array) -> Array:
        *own, _ = np.split(state, edges)
        return np.concatenate(parts(*advance(tuple(own) if in_parts else own[0], drivers)))

    def output(state: Array, _: Array) -> Array:
        return state[edges[-1] :]

    return discrete_system(update, output, np.concatenate(parts(*start)), inputs, outputs, dt)


def in_place_system(
    step: Callable[[Array], Array],
    memory: Sequence[Array],
    inputs: Sequence[str],
    outputs: Sequence[str],
    dt: float,
) -> Any:
    """For `step(inputs) -> outputs`, which keeps all that it remembers in `memory`.

    The first state says whether a step has been taken. The others are then the memory itself:
    a deviation would round it, and the memory may hold NaN.
    """
    start = np.concatenate([array.ravel() for array in memory])
    edges = np.cumsum([array.size for array in memory])[:-1]

    def output(state: Array, signals: Array) -> Array:
        remembered = np.split(state[1:] if state[0] else start, edges)
        for array, values in zip(memory, remembered, strict=True):
            array[...] = values.reshape(array.shape)
        return step(signals)

    def update(state: Array, signals: Array) -> Array:
        output(state, signals)
        return np.concatenate([[1.0], *(array.ravel() for array in memory)])

    return discrete_system(update, output, np.zeros(1 + len(start)), inputs, outputs, dt)
