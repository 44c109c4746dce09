"""Filtering, forecasting and free runs along a whole record, in scaled signals."""

import functools
from dataclasses import dataclass, replace
from typing import NamedTuple

import casadi as ca
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..codegen.expressions import function
from ..codegen.scan import scan
from ..core.system import Equations, System
from ..core.types import Array, Expr
from ..data.window import held
from .kalman import SymbolicFilter, filter_numbers, filter_packing, noise_numbers, noise_packing

FREE_RUN_BLOCK = 65536  # the states of only this many rows are kept at a time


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


class Filtered(NamedTuple):
    """A row for each of a track's."""

    states: Array
    """Each packed `FilterState`, after that row's correction."""
    innovations: Array
    variances: Array


class Forecasts(NamedTuple):
    """Each is (origins, steps, outputs), but for one novelty a step."""

    y: Array
    variance: Array
    """But for the white sensor noise."""
    novelty: Array


def filtered(system: System, track: Track, start: Array | None = None) -> Filtered:
    """Without `start`, it begins at rest at the first row, uncertain by a whole spread."""
    if start is None:
        x = system.rest(np.nan_to_num(held(track.y)[0]), *system.split(track.drivers[0]))
        variances = np.concatenate([np.ones(system.equations.estimated), 100 * system.noise.drift])
        start = filter_numbers(system, x, np.zeros(len(system.outputs)), np.diag(variances))
    rows = [track.drivers, track.y, track.blind]
    constants = _constants(system)
    return Filtered(*scan(_filter_step(system.equations), start, rows, constants))


def settled_state(system: System, track: Track) -> Array:
    """The state after the last row, with no unmeasured disturbance."""
    noise = replace(system.noise, drift=0 * system.noise.drift, gain=np.inf * system.noise.gain)
    last = filtered(replace(system, noise=noise), track).states[-1]
    return np.asarray(filter_packing(system.equations).views(last).x)


def free_run(system: System, state: Array, drivers: Array) -> Array:
    step = _free_step(system.equations)
    parts: list[Array] = [np.empty((0, len(system.outputs)))]
    for start in range(0, len(drivers), FREE_RUN_BLOCK):
        states, y = scan(step, state, [drivers[start : start + FREE_RUN_BLOCK]], [system.theta])
        state = states[-1]
        parts.append(y)
    return np.concatenate(parts)


def forecasts(system: System, states: Array, drivers: Array, steps: int) -> Forecasts:
    """From each filter state, along its own future drivers, of shape (steps, drivers)."""
    step = _forecast_steps(system.equations, steps)
    _, *results = scan(step, np.zeros(1), [states, drivers], _constants(system))
    return Forecasts(*(result.reshape(len(states), steps, -1) for result in results))


def ahead(values: Array, steps: int) -> Array:
    """For each row, it and those after it, with the last one repeated: (rows, steps, columns)."""
    padded = np.pad(values, ((0, steps - 1), (0, 0)), mode="edge")
    return sliding_window_view(padded, steps, axis=0).swapaxes(1, 2)


@functools.lru_cache(maxsize=32)
def forecast_step(equations: Equations) -> ca.Function:
    """(filter state, drivers, theta, noise) -> (filter state, outputs, their variance, novelty)."""
    row = _Row(equations)
    row.estimate.predict(row.u, row.d, row.noise)
    expected = row.estimate.outputs(row.d)
    results = {"after": row.estimate.pack(), "y": expected.y, "variance": expected.variance}
    return function("forecast", row.arguments(), results | {"novelty": row.estimate.novelty})


def _constants(system: System) -> list[Array]:
    return [system.theta, noise_numbers(system)]


@functools.lru_cache(maxsize=32)
def _forecast_steps(equations: Equations, steps: int) -> ca.Function:
    step = forecast_step(equations)
    state, drivers, theta, noise = step.mx_in()
    no_carry, future = ca.MX.sym("no_carry"), ca.MX.sym("future", drivers.numel() * steps)
    _, *results = step.mapaccum(steps)(state, ca.reshape(future, -1, steps), theta, noise)
    arguments = [no_carry, state, future, theta, noise]
    return ca.Function("forecasts", arguments, [no_carry, *map(ca.vec, results)])


@functools.lru_cache(maxsize=32)
def _filter_step(equations: Equations) -> ca.Function:
    row = _Row(equations)
    y = ca.SX.sym("y", equations.outputs)
    blind = ca.SX.sym("blind")
    # With its drivers unknown, the plant may have moved by a whole spread.
    row.estimate.predict(row.u, row.d, replace(row.noise, process=row.noise.process + blind))
    expected = row.estimate.outputs(row.d)
    innovation, variance = y - expected.y, expected.variance + row.noise.sensor
    row.estimate.correct(innovation, expected.slope, row.noise.sensor, ca.fabs(y) < np.inf)
    results = {"after": row.estimate.pack(), "innovation": innovation, "variance": variance}
    return function("filter", row.arguments(y=y, blind=blind), results)


@functools.lru_cache(maxsize=32)
def _free_step(equations: Equations) -> ca.Function:
    x, u, d, b, theta = equations.symbols()
    after = equations.step(x, u, d, ca.SX.zeros(b.numel()), theta)
    results = {"after": after, "y": equations.output(after, d, theta)}
    return function("free", {"x": x, "drivers": ca.vertcat(u, d), "theta": theta}, results)


class _Row:
    """Symbols for the filter at one row of a track."""

    def __init__(self, equations: Equations) -> None:
        _, self.u, self.d, _, self._theta = equations.symbols()
        self._state, before = filter_packing(equations).symbols()
        self._noise, self.noise = noise_packing(equations).symbols()
        self.estimate = SymbolicFilter(equations, before, self._theta)

    def arguments(self, **more: Expr) -> dict[str, Expr]:
        """In the order of `scan`: the carry, the row, the constants."""
        row = {"drivers": ca.vertcat(self.u, self.d), **more}
        return {"state": self._state, **row, "theta": self._theta, "noise": self._noise}
