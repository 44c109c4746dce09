"""A model's runs and forecasts on stretches that it was not fitted to, and what they add up to."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from ..core.system import System
from ..core.types import Array
from ..estimation.forecasting import Track, ahead, filtered, forecasts, free_run, settled_state
from ..models.calibration import Calibration
from ..models.validation import SHORT_RUN, Runs, Validation, root_mean_square
from .records import Scaled, fold_rows, runs

HORIZON, CORRELATION_LAGS = 30, 25
SCORED_STEPS = (2, 4, 8, 16, HORIZON)
PARTS = 8
ADRIFT, ADRIFT_POWER = 0.5, 0.25
"""Under feedback, a free run's error counts only beyond this many spreads, and to this power."""
WARMUP = 100
"""Rows before a stretch, for the filter to find the state and the load."""


@dataclass(frozen=True)
class HeldOut:
    """Every array ends with an axis of outputs or drivers. Where rows line up for a picture
    or a correlation, a row of NaN ends each stretch."""

    y: Array
    drivers: Array
    run: Array
    run_errors: Array
    """Less their mean, which under a load is mostly luck. The score counts them both ways."""
    innovations: Array
    normalised_innovations: Array
    errors: Array
    """Of forecasts from some of the rows: (origins, HORIZON, outputs)."""
    normalised_errors: Array
    """Over the deviations that the filter expects."""

    @classmethod
    def joined(cls, parts: Sequence["HeldOut"]) -> "HeldOut":
        if not parts:
            raise ValueError("Too few samples in a row to check a model on. Give longer records.")
        return cls(
            *(np.concatenate([getattr(part, f.name) for part in parts]) for f in fields(cls))
        )

    @classmethod
    def along(
        cls, system: System, track: Track, warmup: int, stable: bool, stride: int
    ) -> "HeldOut":
        """The stretch follows `warmup` rows of the track. Unless `stable`, runs are short."""
        states, innovations, variances = filtered(system, track)
        y, drivers, blind = track.y[warmup:], track.drivers[warmup:], track.blind[warmup:] > 0
        origins, known = states[warmup - 1 : -1], np.where(blind, np.nan, y)
        mean, variance, _ = forecasts(
            system, origins[::stride], ahead(drivers, HORIZON)[::stride], HORIZON
        )
        errors = ahead(_ended(known), HORIZON)[:-1:stride] - mean
        if stable:
            run = _free_runs(system, track, warmup)
        else:
            short = forecasts(system, origins, ahead(drivers, SHORT_RUN), SHORT_RUN).y
            run = np.vstack([short[0, :-1], short[:, -1]])[: len(y)]
        innovations = np.where(blind, np.nan, innovations[warmup:])
        run_errors = np.ma.masked_invalid(run - y).anom(axis=0).filled(np.nan)
        return cls(
            y=_ended(y),
            drivers=_ended(drivers),
            run=_ended(run),
            run_errors=run_errors,
            innovations=_ended(innovations),
            normalised_innovations=innovations / np.sqrt(variances[warmup:]),
            errors=errors,
            normalised_errors=errors / np.sqrt(variance.clip(0) + system.noise.sensor),
        )

    def scores(self, feedback: bool, stable: bool) -> Array:
        """Each output's RMSE, as a geometric mean: half over forecasts, and half for the free run.
        Each of the data's `PARTS` has a row, so that one wild stretch cannot swamp the rest.

        Under feedback the coming inputs carry news of the coming noise, which a wrong model could
        exploit, so the first step is what counts. But that may be a wrong guess, so a model that
        cannot run freely is marked down.
        """
        one_step = _by_part(self.innovations)
        if feedback:
            adrift = np.fmax(_by_part(self.run - self.y) / ADRIFT, 1) if stable else 1.0
            return _geometric_mean([one_step * adrift**ADRIFT_POWER])
        ahead = _geometric_mean(
            [one_step, *(_by_part(self.errors[:, n - 1]) for n in SCORED_STEPS)]
        )
        run = _geometric_mean([_by_part(self.run - self.y), _by_part(self.run_errors)])
        return _geometric_mean([ahead, run]) if stable else ahead

    def near_scores(self) -> Array:
        """Likewise, of the first few steps alone."""
        later = (_by_part(self.errors[:, n - 1]) for n in SCORED_STEPS[:2])
        return _geometric_mean([_by_part(self.innovations), *later])

    def calibration(self) -> Calibration:
        later = Calibration.of(self.normalised_errors).ratios[1:]
        return Calibration(
            np.vstack([Calibration.of(self.normalised_innovations[:, None]).ratios, later])
        )

    def validation(self, linear: "HeldOut", training_rows: Array) -> Validation:
        y, run, linear_run = (rows[:-1].round(7) for rows in (self.y, self.run, linear.run))
        return Validation(
            errors=root_mean_square(run - y),
            linear_errors=root_mean_square(linear_run - y),
            horizon_errors=root_mean_square(self.errors),
            linear_horizon_errors=root_mean_square(linear.errors),
            correlations=_correlations(self.innovations, self.drivers),
            samples=len(y),
            runs=Runs(y, run, linear_run, training_rows),
        )


def held_out_tracks(records: Sequence[Scaled], fold: int, depth: int) -> list[tuple[Track, int]]:
    """Each record's stretch of that fold, and the rows of warm-up before it."""
    tracks = []
    for y, v in records:
        rows = fold_rows(len(y), fold)
        if rows.stop == rows.start:
            continue
        first = max(rows.start - WARMUP, 0)
        warmup = max(rows.start - first, min(WARMUP // 2, (rows.stop - rows.start) // 3), 1)
        # The drivers start earlier still, so that no dead time reaches before them.
        earlier = max(first - depth, 0)
        track = Track.of(y[earlier : rows.stop], v[earlier : rows.stop], depth, lead=False)
        warmup += first - earlier
        if len(track.y) > warmup + 1 and np.isfinite(y[first : earlier + warmup]).any(axis=0).all():
            tracks.append((track, warmup))
    return tracks


def _free_runs(system: System, track: Track, warmup: int) -> Array:
    """A new one after each gap in the drivers."""
    run = np.full_like(track.y, np.nan)
    for start, end in runs(track.blind[warmup:, 0] == 0) + warmup:
        run[start:end] = free_run(
            system, settled_state(system, track[:start]), track.drivers[start:end]
        )
    return run[warmup:]


def _by_part(errors: Array) -> Array:
    return np.array([root_mean_square(part) for part in np.array_split(errors, PARTS)])


def _geometric_mean(sizes: Sequence[Array]) -> Array:
    """Of those that are known."""
    logs = np.ma.masked_invalid(np.log(np.clip(sizes, 1e-6, 1e6)))
    return np.asarray(np.exp(logs.mean(axis=0).filled(np.log(1e6))))


def _ended(rows: Array) -> Array:
    return np.vstack([rows, np.nan * rows[:1]])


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
