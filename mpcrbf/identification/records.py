"""Scaled experiments, and the ways in which identification cuts them up."""

from collections.abc import Sequence

import numpy as np

from ..core.types import Array, Indices, Mask

Scaled = tuple[Array, Array]
"""One experiment's standardised outputs and drivers."""
FOLDS = 4


def rows_in(records: Sequence[Scaled]) -> int:
    return sum(len(y) for y, _ in records)


def runs(usable: Mask) -> Indices:
    """The start and end of each unbroken run of True, a row each."""
    return np.flatnonzero(np.diff(usable, prepend=False, append=False)).reshape(-1, 2)


def thinned(records: list[Scaled], rows: int) -> list[Scaled]:
    """At most about that many rows, in a few long stretches spread over all records."""
    if (total := rows_in(records)) <= rows:
        return records
    length = min(rows // FOLDS, 5000)
    starts = [(y, v, k) for y, v in records for k in range(0, len(y), length)]
    wanted = max(1, rows * len(starts) // total)
    picked = [starts[round(i)] for i in np.linspace(0, len(starts) - 1, wanted)]
    return [(y[k : k + length], v[k : k + length]) for y, v, k in picked]


def selected(
    records: Sequence[Scaled], outputs: Sequence[int], drivers: Sequence[int]
) -> list[Scaled]:
    return [(y[:, list(outputs)], v[:, list(drivers)]) for y, v in records]


def causal(records: Sequence[Scaled], lead: bool) -> list[Scaled]:
    """The records in the convention in which u[k] first shows in y[k+1]."""
    return [(y, np.vstack([v[1:], v[-1:]]) if lead else v) for y, v in records]


def fold_rows(rows: int, fold: int) -> slice:
    """The stretch of a record that is held out in that fold."""
    return slice(rows * fold // FOLDS, rows * (fold + 1) // FOLDS)


def without_fold(records: Sequence[Scaled], fold: int) -> list[Scaled]:
    held_out = [fold_rows(len(y), fold) for y, _ in records]
    return [
        (y[rows], v[rows])
        for (y, v), own in zip(records, held_out, strict=True)
        for rows in (slice(own.start), slice(own.stop, None))
        if len(y[rows]) > 1
    ]


def reading_intervals(records: Sequence[Scaled]) -> Array:
    """For each output, the usual number of samples from one reading to the next."""
    intervals = []
    for output in range(records[0][0].shape[1]):
        gaps = np.concatenate(
            [np.diff(np.flatnonzero(~np.isnan(y[:, output]))) for y, _ in records]
        )
        intervals.append(np.floor(np.median(gaps)) if len(gaps) else 1.0)
    return np.array(intervals)


def interpolated(values: Array) -> Array:
    """One signal with straight lines across its gaps. It is 0 if it has no values at all."""
    known = np.flatnonzero(~np.isnan(values))
    return (
        np.interp(np.arange(len(values)), known, values[known])
        if len(known)
        else np.zeros(len(values))
    )


def bridged(y: Array) -> Array:
    """Outputs with straight lines across the gaps of up to two usual intervals: enough to give
    whole windows where readings come from a laboratory, or a few are lost."""
    if not np.isnan(y).any():
        return y
    result = y.copy()
    for column, interval in zip(result.T, reading_intervals([(y, y)]), strict=True):
        lines = interpolated(column)
        for start, end in runs(np.isnan(column)):
            if end - start < 2 * interval and start > 0 and end < len(column):
                column[start:end] = lines[start:end]
    return result
