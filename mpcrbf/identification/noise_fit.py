"""Choosing the filter's variances from a record."""

from dataclasses import replace

import numpy as np

from ..core.system import Noise, System
from ..core.types import Array
from ..estimation.forecasting import Track, filtered, forecasts

PROCESS_RATIOS = (1e-3, 0.03, 1.0, 30.0, 1e3, 3e4, 1e6)
DRIFT_RATIOS, DRIFT_STEPS = (1e-5, 1e-3, 0.03, 1.0), 15


def fitted_noise(system: System, tracks: list[Track]) -> Noise:
    """The variances that predict best, from a grid of ratios to `system.noise.sensor`.

    One-step likelihood settles the process noise. The drift is judged many steps ahead, where a
    disturbance that was wrongly taken to last does its harm.
    """
    base = system.noise
    slow = base.sensor / base.gain**2
    options = [replace(base, process=ratio * slow, drift=1e-5 * slow) for ratio in PROCESS_RATIOS]
    process = _best(system, tracks, options, 1).process
    options = [
        replace(base, process=process, drift=ratio * np.maximum(slow, process / 100))
        for ratio in DRIFT_RATIOS
    ]
    return _best(system, tracks, options, DRIFT_STEPS, rescale=True)


def _best(
    system: System, tracks: list[Track], options: list[Noise], steps: int, rescale: bool = False
) -> Noise:
    """For each output, the first option that no later one clearly beats."""
    best, result = np.full(len(system.outputs), np.inf), np.ones((3, len(system.outputs)))
    for noise in options:
        parts = [_errors(replace(system, noise=noise), track, steps) for track in tracks]
        error, variance, later = map(np.concatenate, zip(*parts, strict=True))
        level = np.maximum(_mean(error**2 / variance), 1e-9)
        score = np.log(level) + _mean(np.log(variance) + 0 * error)
        score = np.log(_mean(later**2) + 1e-30) if steps > 1 else score
        better = score < best - (0.03 if steps > 1 else 2e-3)
        variances = np.array([noise.sensor, noise.process, noise.drift]) * (level if rescale else 1)
        best[better], result[:, better] = score[better], variances[:, better]
    sensor, process, drift = result
    least = np.maximum(system.noise.resolution**2 / 12, 0.7 * system.noise.sensor)
    return replace(system.noise, sensor=np.maximum(sensor, least), process=process, drift=drift)


def _errors(system: System, track: Track, steps: int) -> tuple[Array, Array, Array]:
    """One-step errors, their variances, and a sample of the errors `steps` ahead."""
    states, error, variance = filtered(system, track)
    error[track.blind[:, 0] > 0] = np.nan
    origins = np.arange(len(error) // 10, len(error) - steps, 5)
    if steps == 1 or not len(origins):
        return error, variance, error
    future = origins[:, None] + 1 + np.arange(steps)
    mean = forecasts(system, states[origins], track.drivers[future], steps).y
    return error, variance, track.y[origins + steps] - mean[:, -1]


def _mean(values: Array) -> Array:
    known = np.isfinite(values)
    return np.asarray(np.where(known, values, 0).sum(axis=0) / np.maximum(known.sum(axis=0), 1))
