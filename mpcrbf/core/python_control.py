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
LABEL_SPACING = 2.0**-10


def labels(names: Sequence[str]) -> list[str]:
    """python-control reads a dot as "system.signal", so FIC101.OP becomes FIC101_OP."""
    result = [name.replace(".", "_") for name in names]
    if clash := [name for name, new in zip(names, result, strict=True) if result.count(new) > 1]:
        raise ValueError(
            f"python-control allows no dots, and without them {clash} are alike. Rename one."
        )
    return result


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
        inputs=labels(inputs),
        outputs=labels(outputs),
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

    try:
        edges = np.cumsum([len(part) for part in parts(*start)])[:-1]
    except (TypeError, ValueError):
        raise TypeError(
            "This plant's state is inside another simulator, and python-control needs numbers. "
            "Use a Scenario, or the `to_control` of a model that is identified from it."
        ) from None

    def update(state: Array, drivers: Array) -> Array:
        *own, _ = np.split(state, edges)
        return np.concatenate(parts(*advance(tuple(own) if in_parts else own[0], drivers)))

    def output(state: Array, _: Array) -> Array:
        return state[edges[-1] :]

    return discrete_system(update, output, np.concatenate(parts(*start)), inputs, outputs, dt)


class InPlaceStep:
    """A `step(inputs) -> outputs` that keeps all that it remembers in `memory`.

    `control.linearize` nudges each state by a millionth, which would turn a flag on. So only the
    `signals`, which are views of that memory, become states. One more state is a label, under
    which the whole memory is kept here; a nudge does not change which label it is.
    """

    def __init__(
        self,
        step: Callable[[Array], Array],
        memory: Sequence[Array],
        signals: Sequence[Array],
        running: bool,
    ) -> None:
        self._running = running
        self._step, self._memory, self._signals = step, memory, signals
        self._kept: list[Array] = []
        self.start = self._state()

    def output(self, state: Array, inputs: Array) -> Array:
        if not 0 <= (label := round(state[0] / LABEL_SPACING)) < len(self._kept):
            raise ValueError("A controller's state must be zero, or one that it has reached.")
        if not (label or self._running or np.array_equal(state, self.start)):
            raise ValueError(
                "This controller has yet to find its starting point, so it cannot be linearised. "
                "Call `reset` and `step` at the operating point, and then `to_control`."
            )
        _write(self._kept[label], self._memory)
        _write(state[1:], self._signals)
        return self._step(inputs)

    def update(self, state: Array, inputs: Array) -> Array:
        self.output(state, inputs)
        return self._state()

    def _state(self) -> Array:
        self._kept.append(np.concatenate([[], *(array.ravel() for array in self._memory)]))
        label = (len(self._kept) - 1) * LABEL_SPACING
        return np.concatenate([[label], *(array.ravel() for array in self._signals)])


def _write(values: Array, arrays: Sequence[Array]) -> None:
    ends = np.cumsum([array.size for array in arrays], dtype=int)
    for array, own in zip(arrays, np.split(values, ends), strict=False):
        array[...] = own.reshape(array.shape)
