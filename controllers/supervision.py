"""What every controller here does the same way: reading setpoints, and giving up."""

import copy
import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from mpcrbf.core.controller import Controller, ControllerError, Setpoint, Status
from mpcrbf.core.signals import count, position, vector
from mpcrbf.core.types import Array

from .limits import by_name

Handler = Callable[[Status], ArrayLike | None]
PATIENCE = 30


class Configured(Controller):
    """Keeps its subject and settings. Those left out are filled in as they are worked out."""

    DERIVED: tuple[tuple[str, tuple[str, ...]], ...] = ()
    """Settings that, if they were left out, are worked out again when these others change."""

    def __init__(self, subject: Any, settings: dict[str, Any]) -> None:
        check_supervision(settings)
        self._subject, self._settings = subject, settings
        self._derived = {name for name, _ in self.DERIVED if settings[name] is None}

    @property
    def settings(self) -> dict[str, Any]:
        return {
            n: copy.copy(v) if isinstance(v, dict | list) else v for n, v in self._settings.items()
        }

    def replace(self, **settings: Any) -> Self:
        derived = self._derived - set(settings)
        stale = {
            name: None for name, by in self.DERIVED if name in derived and set(by) & set(settings)
        }
        other = type(self)(self._subject, **self._merged(settings | stale))
        other._derived |= derived
        return other

    def __copy__(self) -> Self:
        return copy.deepcopy(self)


def check_supervision(settings: dict[str, Any]) -> None:
    count(settings["patience"], "patience")
    if not (settings["on_failure"] is None or callable(settings["on_failure"])):
        raise ValueError(
            f"`on_failure` must be a function of the status, not {settings['on_failure']!r}."
        )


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
    handler: Handler | None,
    status: Status,
    steps: int,
    inputs: tuple[str, ...],
    last: Array,
    signals: list[str],
) -> Array:
    """The user's move, once patience has run out. Without a handler this raises."""
    if handler is None:
        cause = f"A measurement of {signals} has been missing, spiking or frozen"
        raise ControllerError(
            f"{'No move could be computed' if status.solve_failed else cause} for {steps} steps "
            "in a row. Check the plant and its sensors, or pass `on_failure` to take over."
        )
    chosen = handler(status)
    return last.copy() if chosen is None else vector(chosen, inputs, "The result of on_failure")
