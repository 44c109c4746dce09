"""Values that change with time."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..core.checks import number
from ..core.types import Array, Indices


@dataclass(frozen=True)
class Ramp:
    """Straight lines between `{time: value}` points, as for a slow drift."""

    points: Mapping[float, float]


Schedule = float | Mapping[float, float] | Ramp | Callable[[float], float]


def changes_in_time(limit: object) -> bool:
    """Whether a (low, high) has a schedule for a side."""
    sides = limit if isinstance(limit, tuple | list) and len(limit) == 2 else ()
    return any(callable(side) or isinstance(side, Mapping | Ramp) for side in sides)


def sample_at(time: float | Array, dt: float) -> Indices:
    """The first sample at or after `time`, whatever the rounding of time / dt."""
    return np.asarray(np.ceil(time / dt - 1e-6), dtype=np.intp)


def schedule_values(
    schedule: Schedule, name: str, before: float, dt: float, samples: int, keep_pulses: bool = False
) -> Array:
    """The value at each sample. It is `before` until the schedule's first time.

    With `keep_pulses`, a sample that has several times since the last takes the mean since then.
    """
    what = f"A value of {name!r}"
    k = np.arange(samples)
    if callable(schedule):
        return np.array([number(schedule(time), what) for time in (k * dt).tolist()])
    points = schedule.points if isinstance(schedule, Ramp) else schedule
    if not isinstance(points, Mapping):
        return np.full(samples, number(points, what))
    pairs = [
        (number(t, f"A time of {name!r}", least=0), number(v, what)) for t, v in points.items()
    ]
    if not pairs:
        raise ValueError(f"The schedule of {name!r} is empty. Give {{time: value}}.")
    times, values = np.array(sorted(pairs)).T
    ramp = isinstance(schedule, Ramp)
    due = sample_at(times, dt)
    if ramp:
        result = np.interp((k + 1e-9) * dt, times, values, left=before).astype(float)
    else:
        result = np.append(before, values)[np.searchsorted(due, k, side="right")]
    if keep_pulses:
        crowded = np.unique(due[1:][(np.diff(due) == 0) & (due[1:] < samples)])
        ends = (_area(times, values, before, ramp, (crowded - back) * dt) for back in (0, 1))
        result[crowded] = np.subtract(*ends) / dt
    return result


def _area(times: Array, values: Array, before: float, ramp: bool, until: Array) -> Array:
    """Under a schedule, from its first time to each of those."""
    heights = (values[:-1] + values[1:]) / 2 if ramp else values[:-1]
    at_points = np.append(0, np.cumsum(heights * np.diff(times)))
    last = (np.searchsorted(times, until, side="right") - 1).clip(0)
    since = (values[last] + np.interp(until, times, values)) / 2 if ramp else values[last]
    return np.asarray(
        at_points[last] + np.where(until < times[0], before, since) * (until - times[last])
    )


def limit_values(limit: Sequence[Schedule | None], name: str, dt: float, samples: int) -> Array:
    """A row of lows and one of highs. A side is NaN until its schedule's first time."""
    none = np.full(samples, np.nan)
    low, high = (
        none if s is None else schedule_values(s, name, np.nan, dt, samples) for s in limit
    )
    if (crossed := np.flatnonzero(low > high)).size:
        raise ValueError(
            f"The limit of {name!r} needs low <= high, which fails at t = {crossed[0] * dt:g}."
        )
    return np.array([low, high])
