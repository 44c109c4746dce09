"""Each signal's past, in terms on which a smooth, fading response has independent weights.

A response h has the prior covariance decay^max(i, j) between its ages i and j. The terms are that
matrix's leading eigenvectors, for each of a few decays.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.signal import fftconvolve

from ...core.types import Array, Indices, Mask
from ...data.window import held
from ..linear_algebra import root_of
from ..records import FOLDS, Scaled, fold_rows, reading_intervals

DECAYS = (0.5, 0.8, 0.93, 0.98)
MEMORY = 4.5
"""A response has this many times 1 / (1 - decay) ages. Its variance is then down to a hundredth."""
FEWEST_TERMS, MOST_TERMS, USUAL_COLUMNS = 8, 24, 500
"""For each signal and decay. There are fewer where all signals together would pass that."""
UNSETTLED_ROWS = 10
"""Left out at a record's start, and after a gap in a driver, where the past is only a guess."""


class Moments(NamedTuple):
    """X'X, X'y, y'y and the number of rows."""

    gram: Array
    cross: Array
    square: float
    rows: int


class Features:
    """The signals are the outputs and then the drivers. The last column is a constant."""

    def __init__(self, records: Sequence[Scaled], delays: Sequence[int] | None) -> None:
        self.outputs, drivers = (table.shape[1] for table in records[0])
        self.signals = self.outputs + drivers
        self.longest_record = max(len(y) for y, _ in records)
        ages = int(np.clip(self.longest_record // 4, 4, MEMORY / (1 - DECAYS[-1])))
        self.decays = [d for d in DECAYS if 2 / (1 - d) < ages] or DECAYS[:1]
        terms = int(np.clip(USUAL_COLUMNS // self.signals, FEWEST_TERMS, MOST_TERMS))
        self._intervals = np.append(reading_intervals(records), np.ones(drivers)).astype(int)

        roots = [[_root(d, ages, terms, n) for d in self.decays] for n in self._intervals.tolist()]
        waits = [0] * self.outputs + list(delays or [0] * drivers)
        self.bases = [
            np.pad(np.hstack(own), ((wait, max(waits) - wait), (0, 0)))
            for own, wait in zip(roots, waits, strict=True)
        ]
        """For each signal: a row for each age, and a column for each of its terms."""
        sizes = [[root.shape[1] for root in own] for own in roots]
        self.signal_of = np.repeat(np.arange(self.signals + 1), [*map(sum, sizes), 1])
        self._decay_of = np.concatenate([np.repeat(np.arange(len(own)), own) for own in sizes])

        tables = [self._table(y, v) for y, v in records]
        self.x, self.y, self._fold = map(np.concatenate, zip(*tables, strict=True))
        self._last_gram: tuple[Mask, Array] | None = None

    def columns(self, output: int, output_decay: int, driver_decay: int) -> Indices:
        """For one output. A laboratory's readings come too seldom to predict any but their own."""
        signal = self.signal_of[:-1]
        usable = (self._intervals[signal] == 1) | (signal == output)
        decay = np.where(signal < self.outputs, output_decay, driver_decay)
        return np.flatnonzero(np.append(usable & (self._decay_of == decay), True))

    def moments(self, output: int, without_fold: int | None = None) -> Moments:
        rows = ~np.isnan(self.y[:, output]) & (self._fold != without_fold)
        if self._last_gram is None or (self._last_gram[0] != rows).any():
            x = self.x[rows]
            self._last_gram = rows, x.T @ x
        y = np.where(rows, self.y[:, output], 0)
        return Moments(self._last_gram[1], y @ self.x, float(y @ y), int(rows.sum()))

    def _table(self, y: Array, v: Array) -> tuple[Array, Array, Indices]:
        """The terms, the outputs that follow them, and the fold of each row."""
        before = ((len(self.bases[0]) - 1, 0), (0, 0))
        past = np.pad(np.nan_to_num(held(np.hstack([y, v]))), before, "edge")
        columns = [
            fftconvolve(signal[:, None], basis, "valid", axes=0)
            for signal, basis in zip(past.T, self.bases, strict=True)
        ]
        unknown = np.append(True, np.isnan(v[1:]).any(axis=1))
        unsettled = np.ones(min(UNSETTLED_ROWS, 1 + len(y) // 20))
        kept = np.flatnonzero(np.convolve(unknown, unsettled)[: len(y) - 1] == 0)
        ends = [fold_rows(len(y), fold).stop for fold in range(FOLDS)]
        x = np.hstack([*columns, np.ones((len(y), 1))])
        return x[kept], y[kept + 1], np.searchsorted(ends, kept + 1, "right")


@functools.lru_cache(maxsize=64)
def _root(decay: float, ages: int, terms: int, interval: int) -> Array:
    """Of the prior covariance. A laboratory's past readings lie whole intervals back."""
    reached = np.arange(min(interval, ages) - 1, ages, interval)
    reached = reached[: 1 + int(MEMORY / (1 - decay))]
    covariance = decay ** np.maximum.outer(*[np.arange(len(reached))] * 2)
    root = np.zeros((ages, min(terms, len(reached))))
    root[reached] = root_of(covariance)[:, ::-1][:, :terms]
    return root
