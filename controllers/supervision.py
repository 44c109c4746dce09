"""What every controller here does the same way: reading setpoints, and giving up."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from mpcrbf.core.controller import ControllerError, Setpoint, Status
from mpcrbf.core.signals import position, vector
from mpcrbf.core.types import Array

from .limits import by_name

Handler = Callable[[Status], ArrayLike | None]
PATIENCE = 30


def setpoint_table(setpoint: Setpoint, outputs: tuple[str, ...]) -> Array:
    """A row for each coming sample, with NaN for an output that has no setpoint."""
    if setpoint is None:
        raise ValueError("`setpoint` must map output names to values. Use {} for none.")
    if type(setpoint) is dict and setpoint.keys() <= set(outputs):
        values = [*setpoint.values()]
        if all(isinstance(value, float) and math.isfinite(value) for value in values):
            return np.array([[setpoint.get(name, math.nan) for name in outputs]])
    paths = {}
    for name, value in by_name(setpoint, "setpoint").items():
        at = position(name, outputs, "output")
        try:
            path = np.array(value, dtype=float, ndmin=1)
        except (TypeError, ValueError):
            path = np.empty(0)
        if path.ndim != 1 or not len(path) or not np.isfinite(path).all():
            raise ValueError(
                f"The setpoint of {name!r} must be a finite number or a sequence of them, "
                f"not {value!r}."
            )
        paths[at] = path
    table = np.full((max(map(len, paths.values()), default=1), len(outputs)), np.nan)
    for at, path in paths.items():
        table[:, at], table[: len(path), at] = path[-1], path
    return table


def taken_over(
    handler: Handler | None, status: Status, steps: int, inputs: tuple[str, ...], last: Array
) -> Array:
    """The user's move, once patience has run out. Without a handler this raises."""
    if handler is None:
        cause = "A measurement has been missing, spiking or frozen"
        raise ControllerError(
            f"{'No move could be computed' if status.solve_failed else cause} for {steps} steps "
            "in a row. Check the plant and its sensors, or pass `on_failure` to take over."
        )
    chosen = handler(status)
    return last.copy() if chosen is None else vector(chosen, inputs, "The result of on_failure")
