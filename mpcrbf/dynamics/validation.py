"""How a model does on data that it was not fitted to, and the intervals that follow."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..core.system import System
from ..core.types import Array
from .forecasting import Track, filtered, forecasts, free_run, settled_state
from .segments import runs

HORIZON, CORRELATION_LAGS = 30, 25
LEVELS = (0.5, 0.8, 0.9, 0.95, 0.99)
SHORT_RUN = 5
"""An unstable model cannot run freely, so it is shown this many steps ahead."""


@dataclass(frozen=True)
class Validation:
    """Held-out results in standardised signals. A row of NaN separates stretches of the record."""

    y: Array
    run: Array
    linear_run: Array
    freely: bool
    """Whether the runs are free, or `SHORT_RUN` steps ahead."""
    horizon_errors: Array
    linear_horizon_errors: Array
    correlations: Array
    """Of one-step errors with earlier ones, then with each driver: (lags, 1 + drivers, outputs)."""
    stretch: Array
    """Held-out error quantiles over the filter's own: (HORIZON, LEVELS, outputs)."""
    cloud: Array
    """A sample of the training rows: drivers, then outputs."""

    @property
    def errors(self) -> Array:
        """Each output's RMSE, in its standard deviations."""
        return _rms(self.run - self.y)

    @property
    def linear_errors(self) -> Array:
        return _rms(self.linear_run - self.y)

    def multiples(self, level: float) -> Array:
        """How many of the filter's deviations hold `level` of the errors, by step and output."""
        from scipy.special import ndtri

        weights = [np.interp(level, LEVELS, basis) for basis in np.eye(len(LEVELS))]
        return np.asarray(ndtri((1 + level) / 2) * np.tensordot(self.stretch, weights, (1, 0)))


@dataclass(frozen=True)
class Trial:
    """One system on one held-out stretch, which follows `warmup` rows of `track`."""

    y: Array
    drivers: Array
    run: Array
    errors: Array
    """Of forecasts from each row: (rows, HORIZON, outputs), NaN past the end."""
    deviations: Array

    @classmethod
    def of(cls, system: System, track: Track, warmup: int, stable: bool) -> "Trial":
        beliefs = filtered(system, track)[0][warmup - 1 : -1]
        y, drivers = track.y[warmup:], track.drivers[warmup:]
        mean, variance, _ = forecasts(system, beliefs, ahead(drivers, HORIZON), HORIZON)
        known = np.where(track.blind[warmup:] > 0, np.nan, y)
        if stable:
            run = np.full_like(y, np.nan)
            for start, end in runs(track.blind[warmup:, 0] == 0) + warmup:
                state = settled_state(system, track[max(start - 100, 0) : start])
                run[start - warmup : end - warmup] = free_run(
                    system, state, track.drivers[start:end]
                )
        else:
            run = np.vstack([mean[0, : SHORT_RUN - 1], mean[:, SHORT_RUN - 1]])[: len(y)]
        errors = ahead(np.vstack([known, np.nan * y[:1]]), HORIZON)[:-1] - mean
        return cls(y, drivers, run, errors, np.sqrt(np.maximum(variance, 0) + system.noise.sensor))


def ahead(values: Array, steps: int) -> Array:
    """For each row, it and those after it, with the last one repeated: (rows, steps, columns)."""
    padded = np.pad(values, ((0, steps - 1), (0, 0)), mode="edge")
    return sliding_window_view(padded, steps, axis=0).swapaxes(1, 2)


def summarised(
    trials: Sequence[Trial], linear: Sequence[Trial], stable: bool, cloud: Array
) -> Validation:
    errors, linear_errors = (
        np.concatenate([t.errors for t in group]) for group in (trials, linear)
    )
    return Validation(
        _joined([trial.y for trial in trials]),
        _joined([trial.run for trial in trials]),
        _joined([trial.run for trial in linear]),
        stable,
        _rms(errors),
        _rms(linear_errors),
        _correlations(errors[:, 0], np.vstack([trial.drivers for trial in trials])),
        _stretch(np.abs(errors) / np.concatenate([trial.deviations for trial in trials])),
        cloud,
    )


def _joined(parts: list[Array]) -> Array:
    return np.vstack([np.vstack([part, np.nan * part[:1]]) for part in parts])[:-1].round(7)


def _rms(errors: Array) -> Array:
    known = np.isfinite(errors)
    with np.errstate(invalid="ignore", over="ignore"):
        return np.asarray(
            np.sqrt((np.where(known, errors, 0) ** 2).sum(axis=0) / known.sum(axis=0))
        )


def _stretch(sizes: Array) -> Array:
    from scipy.special import ndtri

    result, normal = (
        np.ones((HORIZON, len(LEVELS), sizes.shape[2])),
        ndtri((1 + np.array(LEVELS)) / 2),
    )
    for step, output in np.ndindex(HORIZON, sizes.shape[2]):
        known = sizes[:, step, output][np.isfinite(sizes[:, step, output])]
        if len(known) >= 10:
            result[step, :, output] = np.quantile(known, LEVELS, method="weibull") / normal
        elif step:
            result[step, :, output] = result[step - 1, :, output]
    return np.maximum(result, 1e-3)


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
