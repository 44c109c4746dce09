"""Reading the setpoints that users pass to `step`."""

import math
from typing import Any

import numpy as np

from mpcrbf.core.checks import by_name, position
from mpcrbf.core.controller import Setpoint
from mpcrbf.core.types import Array


def setpoint_table(setpoint: Setpoint, outputs: tuple[str, ...]) -> Array:
    """A row for each coming sample, with NaN for an output that has no setpoint."""
    if setpoint is None:
        raise ValueError("`setpoint` must map output names to values. Use {} for none.")
    if _plain_numbers(setpoint, outputs):
        return np.array([[setpoint.get(name, math.nan) for name in outputs]])
    paths = {
        position(name, outputs, "output"): _path(name, value)
        for name, value in by_name(setpoint, "setpoint").items()
    }
    table = np.full((max(map(len, paths.values()), default=1), len(outputs)), np.nan)
    for column, path in paths.items():
        table[:, column] = path[-1]
        table[: len(path), column] = path
    return table


def _plain_numbers(setpoint: Setpoint, outputs: tuple[str, ...]) -> bool:
    """The usual case, which needs no further checks and is several times quicker."""
    return (
        type(setpoint) is dict
        and setpoint.keys() <= set(outputs)
        and all(isinstance(value, float) and math.isfinite(value) for value in setpoint.values())
    )


def _path(name: str, value: Any) -> Array:
    try:
        path = np.array(value, dtype=float, ndmin=1)
    except (TypeError, ValueError):
        path = np.empty(0)
    if path.ndim != 1 or not len(path) or not np.isfinite(path).all():
        raise ValueError(
            f"The setpoint of {name!r} must be a finite number or a sequence of them, "
            f"not {value!r}."
        )
    return path
