"""Local times run on through the hour that repeats, on a Sunday night, after summer time."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...core.types import Array
from .record import Record
from .timestamps import DAY, HOUR, show


def without_repeated_hours(records: Sequence[Record], notes: list[str]) -> list[Record]:
    """An hour that one record shows to repeat does so for all."""
    starts = sorted({start for record in records for start in _repeated_hours(record.times)})
    notes += [
        f"Took the repeated hour at {show(start)} as the end of summer time." for start in starts
    ]
    for start in reversed(starts):
        records = [replace(record, times=_run_on(record.times, start)) for record in records]
    return list(records)


def _repeated_hours(times: Array) -> list[float]:
    times = times[:: _direction(times)]
    steps = np.diff(times)
    if not len(steps) or not 0 < (step := np.median(steps)) < HOUR:
        return []
    after = times[1:][np.abs(steps + HOUR - step) < step / 2]
    on_sunday_night = ((after - 3 * DAY) % (7 * DAY) < 4 * HOUR) & (after > 365 * DAY)
    return list(after[on_sunday_night] // HOUR * HOUR)


def _run_on(times: Array, start: float) -> Array:
    order = _direction(times)
    times = times[::order]
    back = np.append(False, np.diff(times) < 0) & (times >= start) & (times < start + HOUR)
    later = (times >= start + HOUR) | (np.cumsum(back) > 0) & (times >= start)
    return np.asarray((times + HOUR * later)[::order])


def _direction(times: Array) -> int:
    return -1 if np.sign(np.diff(times)).sum() < 0 else 1
