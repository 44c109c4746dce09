"""A system's runs and forecasts on a stretch that it was not fitted to, and what they add up to."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..core.system import System
from ..core.types import Array
from ..estimation.forecasting import Track, ahead, filtered, forecasts, free_run, settled_state
from ..models.calibration import Calibration
from ..models.validation import SHORT_RUN, Validation, root_mean_square
from .segments import runs

HORIZON, CORRELATION_LAGS = 30, 25


@dataclass(frozen=True)
class HeldOutRun:
    """The stretch follows `warmup` rows of the track."""

    y: Array
    drivers: Array
    run: Array
    errors: Array
    """Of forecasts from each row: (rows, HORIZON, outputs), NaN past the end."""
    deviations: Array
    """Those that the filter expects of the errors."""

    @classmethod
    def of(cls, system: System, track: Track, warmup: int, stable: bool) -> "HeldOutRun":
        states = filtered(system, track).states[warmup - 1 : -1]
        y, drivers = track.y[warmup:], track.drivers[warmup:]
        mean, variance, _ = forecasts(system, states, ahead(drivers, HORIZON), HORIZON)
        if stable:
            run = _free_runs(system, track, warmup)
        else:
            run = np.vstack([mean[0, : SHORT_RUN - 1], mean[:, SHORT_RUN - 1]])[: len(y)]
        known = np.where(track.blind[warmup:] > 0, np.nan, y)
        errors = ahead(np.vstack([known, np.nan * y[:1]]), HORIZON)[:-1] - mean
        return cls(y, drivers, run, errors, np.sqrt(np.maximum(variance, 0) + system.noise.sensor))


def calibration_of(held_out: Sequence[HeldOutRun]) -> Calibration:
    return Calibration.of(np.concatenate([each.errors / each.deviations for each in held_out]))


def validation_of(
    own: Sequence[HeldOutRun], linear: Sequence[HeldOutRun], training_rows: Array
) -> Validation:
    errors, linear_errors = (np.concatenate([r.errors for r in group]) for group in (own, linear))
    return Validation(
        y=_joined([each.y for each in own]),
        run=_joined([each.run for each in own]),
        linear_run=_joined([each.run for each in linear]),
        horizon_errors=root_mean_square(errors),
        linear_horizon_errors=root_mean_square(linear_errors),
        correlations=_correlations(errors[:, 0], np.vstack([each.drivers for each in own])),
        training_rows=training_rows,
    )


def _free_runs(system: System, track: Track, warmup: int) -> Array:
    """A new one after each gap in the drivers."""
    run = np.full_like(track.y, np.nan)
    for start, end in runs(track.blind[warmup:, 0] == 0) + warmup:
        state = settled_state(system, track[max(start - 100, 0) : start])
        run[start:end] = free_run(system, state, track.drivers[start:end])
    return run[warmup:]


def _joined(parts: list[Array]) -> Array:
    return np.vstack([np.vstack([part, np.nan * part[:1]]) for part in parts])[:-1].round(7)


def _correlations(errors: Array, drivers: Array) -> Array:
    def standard(values: Array) -> Array:
        values = np.nan_to_num(values)
        return np.asarray((values - values.mean(axis=0)) / (values.std(axis=0) + 1e-300))

    errors, drivers = standard(errors), standard(drivers)
    result = np.zeros((CORRELATION_LAGS, 1 + drivers.shape[1], errors.shape[1]))
    for lag in range(1, min(CORRELATION_LAGS + 1, len(errors))):
        result[lag - 1, 0] = (errors[:-lag] * errors[lag:]).sum(axis=0)
        result[lag - 1, 1:] = drivers[: len(drivers) + 1 - lag].T @ errors[lag - 1 :]
    return result / len(errors)
