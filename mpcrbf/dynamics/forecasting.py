"""Filtering, forecasting and free runs along a whole record, in standardised signals."""

import functools
from dataclasses import dataclass, replace

import casadi as ca
import numpy as np

from ..core.kernel import function, scan
from ..core.system import Equations, Noise, System
from ..core.types import Array
from ..data.window import held
from .kalman import Belief, belief_numbers, belief_record, noise_numbers, noise_symbols

PROCESS_RATIOS = (1e-3, 0.03, 1.0, 30.0, 1e3, 3e4, 1e6)
DRIFT_RATIOS, DRIFT_STEPS = (1e-5, 1e-3, 0.03, 1.0), 15


@dataclass(frozen=True)
class Track:
    """A record as the filter reads it: row k has y[k] and the drivers that led to it."""

    y: Array
    drivers: Array
    blind: Array
    """1 where the window reaches into a gap in the drivers, or before the record."""

    @classmethod
    def of(cls, y: Array, drivers: Array, depth: int, lead: bool) -> "Track":
        missing = np.full((1, drivers.shape[1]), np.nan)
        earlier = np.vstack([missing, drivers[1:] if lead else drivers[:-1]])
        unknown = np.isnan(earlier).any(axis=1)
        blind = np.convolve(unknown, np.ones(depth))[: len(y), None] > 0
        earlier[0] = drivers[0]
        return cls(y, np.nan_to_num(held(earlier)), blind.astype(float))

    def __getitem__(self, rows: slice) -> "Track":
        return Track(self.y[rows], self.drivers[rows], self.blind[rows])


def filtered(system: System, track: Track, start: Array | None = None) -> list[Array]:
    """For each row: the belief after it, the error of its prediction, and that error's variance."""
    if start is None:
        u, d = np.split(track.drivers[0], [len(system.inputs)])
        x = system.rest(np.nan_to_num(held(track.y)[0]), u, d)
        variances = np.concatenate([np.ones(system.equations.estimated), 100 * system.noise.drift])
        start = belief_numbers(x, np.zeros(len(system.outputs)), np.diag(variances))
    constants = [system.theta, noise_numbers(system.noise)]
    rows = [track.drivers, track.y, track.blind]
    return scan(_filter_step(system.equations), start, rows, constants)


def settled_state(system: System, track: Track) -> Array:
    """The state after the last row, with no unknown disturbance."""
    noise = replace(system.noise, drift=0 * system.noise.drift, gain=np.inf * system.noise.gain)
    belief: Array = filtered(replace(system, noise=noise), track)[0][-1]
    return belief[belief_record(system.equations).slices["x"]]


def free_run(system: System, state: Array, drivers: Array) -> Array:
    step = _free_step(system.equations)
    parts: list[Array] = [np.empty((0, len(system.outputs)))]
    for start in range(0, len(drivers), 65536):
        states, y = scan(step, state, [drivers[start : start + 65536]], [system.theta])
        state = states[-1]
        parts.append(y)
    return np.concatenate(parts)


def forecasts(system: System, beliefs: Array, drivers: Array, steps: int) -> list[Array]:
    """From each belief, along its (steps, drivers) future: outputs, their variance and novelty."""
    constants = [system.theta, noise_numbers(system.noise)]
    rows = [beliefs, drivers]
    _, *results = scan(_forecast_steps(system.equations, steps), np.zeros(1), rows, constants)
    return [result.reshape(len(beliefs), steps, -1) for result in results]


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
    beliefs, error, variance = filtered(system, track)
    error[track.blind[:, 0] > 0] = np.nan
    origins = np.arange(len(error) // 10, len(error) - steps, 5)
    if steps == 1 or not len(origins):
        return error, variance, error
    future = origins[:, None] + 1 + np.arange(steps)
    mean = forecasts(system, beliefs[origins], track.drivers[future], steps)[0]
    return error, variance, track.y[origins + steps] - mean[:, -1]


def _mean(values: Array) -> Array:
    known = np.isfinite(values)
    return np.asarray(np.where(known, values, 0).sum(axis=0) / np.maximum(known.sum(axis=0), 1))


@functools.lru_cache(maxsize=32)
def forecast_step(equations: Equations) -> ca.Function:
    """(belief, drivers, theta, noise) -> (belief, outputs, their variance, novelty)."""
    packed, belief, inputs, noise = _symbols(equations)
    u, d = ca.vertsplit(
        inputs["drivers"], [0, equations.step.size1_in(1), inputs["drivers"].numel()]
    )
    belief.predict(u, d, noise)
    y, variance, _ = belief.expect(d)
    results = {"after": belief.pack(), "y": y, "variance": variance, "novelty": belief.novelty}
    return function("forecast", {"belief": packed, **inputs}, results)


@functools.lru_cache(maxsize=32)
def _forecast_steps(equations: Equations, steps: int) -> ca.Function:
    step = forecast_step(equations)
    belief, drivers, theta, noise = step.mx_in()
    unused, future = ca.MX.sym("unused"), ca.MX.sym("future", drivers.numel() * steps)
    _, *results = step.mapaccum(steps)(belief, ca.reshape(future, -1, steps), theta, noise)
    inputs = [unused, belief, future, theta, noise]
    return ca.Function("forecasts", inputs, [unused, *map(ca.vec, results)])


@functools.lru_cache(maxsize=32)
def _filter_step(equations: Equations) -> ca.Function:
    packed, belief, inputs, noise = _symbols(equations)
    u, d = ca.vertsplit(
        inputs["drivers"], [0, equations.step.size1_in(1), inputs["drivers"].numel()]
    )
    y, blind = ca.SX.sym("y", belief.b.numel()), ca.SX.sym("blind")
    noise.process = noise.process + blind
    belief.predict(u, d, noise)
    expected, variance, slope = belief.expect(d)
    belief.correct(y - expected, slope, noise.sensor, ca.fabs(y) < np.inf)
    arguments = {"belief": packed, "drivers": inputs["drivers"], "y": y, "blind": blind} | inputs
    results = {"after": belief.pack(), "error": y - expected, "variance": variance + noise.sensor}
    return function("filter", arguments, results)


@functools.lru_cache(maxsize=32)
def _free_step(equations: Equations) -> ca.Function:
    x, u, d, b, theta = equations.symbols()
    after = equations.step(x, u, d, ca.SX.zeros(b.numel()), theta)
    results = {"after": after, "y": equations.output(after, d, theta)}
    return function("free", {"x": x, "drivers": ca.vertcat(u, d), "theta": theta}, results)


def _symbols(equations: Equations) -> tuple[ca.SX, Belief, dict[str, ca.SX], ca.SX]:
    _, u, d, b, theta = equations.symbols()
    packed, parts = belief_record(equations).symbols()
    numbers, noise = noise_symbols(b.numel())
    inputs = {"drivers": ca.vertcat(u, d), "theta": theta, "noise": numbers}
    return packed, Belief(equations, parts, theta), inputs, noise
