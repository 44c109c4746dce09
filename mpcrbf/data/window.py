"""ARMA windows: which past values a model sees."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..core.checks import count, position
from ..core.types import Array, Mask

Counts = int | Mapping[str, int]
MOST_LAGS = 50
MOST_DELAY = 500


class Regressor(NamedTuple):
    signal: int
    """Counting the outputs, then the drivers."""
    age: int
    tau: float = 0.0
    """If not 0, the signal passes a first-order filter with this time constant, in samples."""


@dataclass(frozen=True)
class Window:
    """The regressors of y[k+1], given outputs y and drivers v (inputs, then disturbances):

    each output         y[k], ..., y[k - output_lags + 1]
    each driver         v[k - delay], ..., v[k - delay - driver_lags + 1]
    each driver again   f[k] = f[k-1] + (v[k - delay] - f[k-1]) / tau, for each tau in its `filters`

    A filter gives a channel a lag of its own, and a long memory in one regressor.
    """

    output_lags: tuple[int, ...]
    driver_lags: tuple[int, ...]
    delays: tuple[int, ...]
    filters: tuple[tuple[float, ...], ...] = ()
    """For each driver, or empty for none."""

    @classmethod
    def named(
        cls, outputs: Sequence[str], drivers: Sequence[str], lags: Counts, delays: Counts = 0
    ) -> "Window":
        """From one count for all signals, or counts by name. A name left out has one lag."""
        lag = _by_name(lags, [*outputs, *drivers], "lags", least=1, most=MOST_LAGS)
        delay = _by_name(delays, drivers, "delays", least=0, most=MOST_DELAY)
        return cls(lag[: len(outputs)], lag[len(outputs) :], delay)

    @property
    def fed_back(self) -> int:
        """How many of the regressors, from the first, are outputs."""
        return sum(self.output_lags)

    @property
    def size(self) -> int:
        return self.fed_back + sum(self.driver_lags) + sum(map(len, self.filters))

    @property
    def depth(self) -> int:
        """The number of rows that one window covers."""
        return 1 + max((regressor.age for regressor in self.layout()), default=0)

    def layout(self) -> list[Regressor]:
        starts = (0,) * len(self.output_lags) + self.delays
        lags = self.output_lags + self.driver_lags
        lagged = [
            Regressor(i, starts[i] + age) for i, ages in enumerate(lags) for age in range(ages)
        ]
        filters = enumerate(self.filters, start=len(self.output_lags))
        return lagged + [Regressor(i, starts[i], tau) for i, taus in filters for tau in taus]

    def signals(self) -> list[int]:
        """The signal that each regressor comes from."""
        return [regressor.signal for regressor in self.layout()]

    def labels(self, names: Sequence[str]) -> list[str]:
        return [
            f"{names[signal]} over {tau:g} samples" if tau else f"{names[signal]}[k{-age or ''}]"
            for signal, age, tau in self.layout()
        ]

    def regressors(self, y: Array, v: Array) -> Array:
        """A row for each k, with NaN where the window reaches a gap or before the record."""
        signals = np.hstack([y, v])
        result = np.empty((len(y), self.size))
        for column, (signal, age, tau) in zip(result.T, self.layout(), strict=True):
            aged = _aged(signals[:, signal], age)
            column[:] = _filtered(aged, tau) if tau else aged
        return result

    def rows(self, y: Array, v: Array) -> tuple[Array, Array]:
        """Regressors and targets, for the windows that span no missing value."""
        x, target = self.regressors(y, v)[:-1], y[1:]
        whole = complete(x) & complete(target)
        for i, delay in enumerate(self.delays):
            for age in range(delay):
                whole &= ~np.isnan(_aged(v[:-1, i], age))
        return x[whole], target[whole]


def complete(rows: Array) -> Mask:
    return np.asarray(~np.isnan(rows).any(axis=1))


def held(values: Array) -> Array:
    """Each gap filled with the value before it, or at the start with the first one."""
    known = ~np.isnan(values)
    if known.all():
        return values
    rows = np.arange(len(values)).reshape(-1, *[1] * (values.ndim - 1))
    latest = np.maximum.accumulate(np.where(known, rows, known.argmax(axis=0)), axis=0)
    return np.take_along_axis(values, latest, axis=0)


def _aged(values: Array, age: int) -> Array:
    age = min(age, len(values))
    return np.concatenate([np.full(age, np.nan), values[: len(values) - age]])


def _filtered(values: Array, tau: float) -> Array:
    from scipy.signal import lfilter

    filled = held(values)
    result: Array = filled[0] + lfilter([1 / tau], [1, 1 / tau - 1], filled - filled[0])
    return result


def _by_name(
    counts: Counts, names: Sequence[str], what: str, least: int, most: int
) -> tuple[int, ...]:
    if not isinstance(counts, Mapping):
        return (count(counts, what, least, most),) * len(names)
    for name in counts:
        position(name, names)
    return tuple(count(counts.get(n, least), f"{what}[{n!r}]", least, most) for n in names)
