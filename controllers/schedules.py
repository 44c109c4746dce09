"""What users ask of a step, as tables over the coming samples: setpoints, limits and forecasts."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mpcrbf.codegen.buffers import Buffers, parameter
from mpcrbf.core.checks import by_name, is_interval, position, vector
from mpcrbf.core.controller import Setpoint, StepLimits
from mpcrbf.core.labels import floats, in_order
from mpcrbf.core.scaling import SignalGroup
from mpcrbf.core.types import Array
from mpcrbf.estimation.estimator import Estimator

from .settings import Settings
from .stated_limits import StatedLimits


class ScheduleBuffers(Buffers):
    """In the signals' own units. A row is for the present move, or for the sample after it."""

    setpoints: Array = parameter("steps", "tracked")
    """Of the outputs, then the derived signals. NaN for none."""
    lows: Array = parameter("steps", "signals")
    highs: Array = parameter("steps", "signals")
    """Of the inputs, then the tracked signals. NaN where an input has its `default_range`."""
    forecast: Array = parameter("steps", "disturbances")
    """NaN where the disturbance stays as it is now."""
    default_range: Array = parameter(2, "inputs")
    stated_rates: Array = parameter(2, "inputs")
    derived_scaling: Array = parameter(2, "derived")


class Schedules:
    """Checks what users give, and writes the tables. The last value of a sequence holds on."""

    def __init__(self, estimator: Estimator, derived: SignalGroup, steps: int, soft: bool) -> None:
        self._inputs, self._disturbances = estimator.inputs, estimator.disturbances.names
        self.tracked = estimator.outputs.names + derived.names
        self._keeps_output_limits = soft
        self.buffers = own = ScheduleBuffers(
            steps=steps,
            tracked=len(self.tracked),
            signals=len(self._inputs) + len(self.tracked),
            disturbances=len(self._disturbances),
            inputs=len(self._inputs),
            derived=len(derived),
        )
        own.setpoints[:], own.forecast[:] = np.nan, np.nan
        own.derived_scaling[:] = derived.centre, derived.spread
        self._known, self._forecasting = set(self.tracked), False

    def configure(self, settings: Settings) -> None:
        stated = StatedLimits.of(settings, self._inputs, self.tracked)
        own = self.buffers
        self._require_kept(settings.limits or ())
        self._stated = np.hstack([np.where(stated.defaults, np.nan, stated.inputs), stated.zones])
        own.default_range[:], own.stated_rates[:] = stated.inputs, stated.rates
        self._written: StepLimits | None = None
        self.write_limits({})

    def write_setpoints(self, setpoint: Setpoint) -> None:
        if setpoint is None:
            raise ValueError("`setpoint` must map output names to values. Use {} for none.")
        if self._plain_numbers(setpoint):
            self.buffers.setpoints[:] = [setpoint.get(name, math.nan) for name in self.tracked]
            return
        table = np.full_like(self.buffers.setpoints, np.nan)
        for name, value in by_name(setpoint, "setpoint").items():
            column = table[:, position(name, self.tracked, "output")]
            if not np.isfinite(path := _path(value)).all():
                raise ValueError(
                    f"The setpoint of {name!r} must be a finite number or a sequence of them, "
                    f"not {value!r}."
                )
            _fill(column, path)
        self.buffers.setpoints[:] = table

    def write_limits(self, limits: StepLimits) -> None:
        """In place of the settings' own, for the sides that are given."""
        if self._plain_limits(limits) and limits == self._written:
            return
        own, names = self.buffers, self._inputs.names + self.tracked
        table = np.repeat(self._stated[:, None], len(own.lows), axis=1)
        for name, limit in by_name(limits, "limits").items():
            at = position(name, names)
            self._require_kept([name])
            for column, side in zip(table[:, :, at], _sides(name, limit), strict=True):
                if side is not None:
                    _fill(column, np.where(np.isnan(side), column[0], side))
            low, high = table[:, :, at]
            if at < len(self._inputs):
                low, high = np.where(
                    np.isnan([low, high]), own.default_range[:, at, None], [low, high]
                )
            if not is_interval(low, high).all():
                raise ValueError(
                    f"The limit of {name!r} needs low <= high at every sample, with the "
                    f"controller's own for a side that is None, not {limit!r}."
                )
        own.lows[:], own.highs[:] = table
        self._written = dict(limits) if self._plain_limits(limits) else None

    def write_disturbances(self, disturbance: Any) -> Array:
        """Keep any forecast, and return the present values, which have yet to be believed."""
        names, forecast = self._disturbances, self.buffers.forecast
        if (
            type(disturbance) is np.ndarray
            and disturbance.shape == (len(names),)
            and not self._forecasting
        ):
            return disturbance
        if disturbance is None and names:
            raise ValueError(f"Pass `disturbance`, with values for {list(names)}.")
        if not (paths := _forecasts(disturbance, names)):
            if self._forecasting:
                forecast[:], self._forecasting = np.nan, False
            return vector(
                () if disturbance is None else disturbance, names, "disturbance", finite=False
            )
        for name, path in zip(names, paths, strict=True):
            if not np.isfinite(path[1:]).all():
                raise ValueError(f"The forecast of {name!r} must be finite numbers, one a sample.")
        for column, path in zip(forecast.T, paths, strict=True):
            _fill(column, np.append(np.nan, path[1:]))
        self._forecasting = True
        return np.array([path[0] for path in paths])

    def _plain_numbers(self, setpoint: Setpoint) -> bool:
        """The usual case, which needs no further checks and is several times quicker."""
        return (
            type(setpoint) is dict
            and setpoint.keys() <= self._known
            and all(isinstance(v, float) and math.isfinite(v) for v in setpoint.values())
        )

    @staticmethod
    def _plain_limits(limits: StepLimits) -> bool:
        """Whether they hold no sequence, so that equal ones need not be written again."""
        return type(limits) is dict and all(
            type(pair) is tuple and all(side is None or type(side) is float for side in pair)
            for pair in limits.values()
        )

    def _require_kept(self, limited: Any) -> None:
        for name in () if self._keeps_output_limits else limited:
            if name in self._known:
                raise ValueError(f"This controller cannot keep a limit on {name!r}. Use MPC.")


def _path(value: Any) -> Array:
    """One or more numbers. Anything else comes back as NaN, twice, for the caller to refuse."""
    try:
        path = np.atleast_1d(floats(value))
    except (TypeError, ValueError):
        path = np.empty(0)
    return path if path.ndim == 1 and len(path) else np.full(2, np.nan)


def _fill(column: Array, path: Array) -> None:
    column[:] = path[-1]
    column[: len(path)] = path[: len(column)]


def _sides(name: str, limit: Any) -> list[Array | None]:
    if isinstance(limit, tuple | list | np.ndarray) and len(limit) == 2:
        sides = [None if side is None else _path(side) for side in limit]
        if not any(side is not None and np.isnan(side).all() for side in sides):
            return sides
    raise ValueError(
        f"The limit of {name!r} must be (low, high), each None, a number or a sequence of numbers, "
        f"not {limit!r}."
    )


def _forecasts(disturbance: Any, names: Sequence[str]) -> list[Array]:
    """A path for each name, from sequences by name or a table of rows; none for a single row."""
    if hasattr(disturbance, "columns") and len(disturbance) > 1:
        disturbance = dict(disturbance.items())
    if isinstance(disturbance, Mapping):
        several = any(np.ndim(value) for value in disturbance.values())
        columns = in_order(disturbance, names, "disturbance") if several else ()
        columns = columns.values() if isinstance(columns, Mapping) else columns
    else:
        columns = (
            floats(disturbance).T
            if np.ndim(disturbance) == 2 and np.size(disturbance) > len(names)
            else ()
        )
    if len(columns) not in (0, len(names)):
        raise ValueError(f"A forecast must have a column for each of {list(names)}.")
    return [_path(column) for column in columns]
