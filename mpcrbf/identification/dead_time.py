"""A first estimate of each driver's dead time, from one long linear regression."""

from collections.abc import Sequence

import numpy as np

from ..core.types import Indices
from ..data.window import Window
from .segments import Scaled

LONGEST_DELAY = 120


def response_spans(records: Sequence[Scaled]) -> list[tuple[int, int]]:
    """For each driver, the first and last age at which it adds to a prediction of the outputs."""
    outputs, drivers = records[0][0].shape[1], records[0][1].shape[1]
    rows = sum(len(y) for y, _ in records)
    ages = min(LONGEST_DELAY, rows // (8 * drivers), max(len(y) for y, _ in records) // 4)
    while ages >= 3:
        window = Window((min(8, ages),) * outputs, (ages,) * drivers, (0,) * drivers)
        x, y = map(np.vstack, zip(*(window.rows(*record) for record in records), strict=True))
        if len(x) > 3 * window.size:
            break
        ages //= 2
    else:
        return [(0, 0)] * drivers
    x, y = x - x.mean(axis=0), y - y.mean(axis=0)
    covariance = np.linalg.inv(x.T @ x + 1e-6 * len(x) * np.eye(window.size))
    weights = covariance @ (x.T @ y)
    variance = ((y - x @ weights) ** 2).sum(axis=0) / (len(x) - window.size) + 1e-8

    def needless(columns: Indices) -> int:
        """How many of these columns, from the first, can go without a significant loss."""
        factor = np.linalg.cholesky(covariance[np.ix_(columns, columns)])
        losses = np.linalg.solve(factor, weights[columns]) ** 2 / variance
        # A chi-square test with a wide margin: a nonlinear plant's errors are not Gaussian.
        excess = losses - 2.5
        for_good = np.cumsum(excess, axis=0)
        for_good -= np.minimum(np.minimum.accumulate(for_good, axis=0), 0)
        if not (significant := (for_good > 15).any(axis=1)).any():
            return len(columns)
        first = int(significant.argmax())
        return max((i + 1 for i in range(first) if (for_good[i] < 3).all()), default=0)

    spans = []
    for start in range(window.fed_back, window.size, ages):
        columns = np.arange(start, start + ages)
        first, last = needless(columns), ages - 1 - needless(columns[::-1])
        spans.append((first, max(first, last)) if first < ages else (0, 0))
    return spans


def shows_feedback(records: Sequence[Scaled]) -> bool:
    """Whether past outputs help to predict a driver, beyond the drivers' own past."""
    rows = sum(len(y) for y, _ in records)
    outputs, drivers = records[0][0].shape[1], records[0][1].shape[1]
    window = Window((min(24, 2 + rows // 50),) * drivers, (3,) * outputs, (0,) * outputs)
    x, v = map(np.vstack, zip(*(window.rows(v, y) for y, v in records), strict=True))
    if len(x) <= 2 * window.size:
        return True
    x, v = x - x.mean(axis=0), v - v.mean(axis=0)
    alone, helped = (
        ((v - part @ np.linalg.lstsq(part, v)[0]) ** 2).mean(axis=0) + 1e-6
        for part in (x[:, : window.fed_back], x)
    )
    return bool((helped < alone * (0.98 - 12 * outputs / len(x))).any())
