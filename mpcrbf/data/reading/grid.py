"""Samples at recorded times, put on a regular grid."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from ...core.types import Array, Indices, Mask

MOST_POINTS = 50_000_000
STEP_OVER_NOISE = 10
"""A change this many times a signal's median change from row to row is a step, and not noise."""
Show = Callable[[float], str]


class Steps(NamedTuple):
    """Where an input steps between rows that share a time."""

    rows: Indices
    before: Array
    """For each of those rows, every signal's first value at its time."""


class Grid(NamedTuple):
    values: Array
    dt: float
    row_times: Array
    row_places: Array
    """Where the rows that made it stand on it, in samples."""

    def places(self, times: Array) -> Array:
        """Of any other times."""
        within = times.clip(self.row_times[0], self.row_times[-1])
        return np.asarray(
            np.interp(within, self.row_times, self.row_places) + (times - within) / self.dt
        )


def on_grid(
    times: Array, values: Array, driving: Mask, dt: float | None, show: Show, notes: list[str]
) -> Grid:
    """The values a step apart, with NaN in the gaps. Adds to `notes`.

    `driving` marks the columns of inputs and disturbances.
    """
    times, values = in_order(times, values, show, notes)
    times, values = _without_strays(times, values, show, notes)
    steps = _steps_at_repeats(times, values, driving)
    times, values = _without_repeats(times, values, dt, show, notes)
    if len(times) < 2:
        raise ValueError("The time column needs at least two different times. Check time=.")
    elapsed = times - times[0]
    step, regular = sampling_step(elapsed)
    if dt is None and not regular:
        raise ValueError(
            f"The times are not evenly spaced: steps run from {np.diff(times).min():g} to "
            f"{np.diff(times).max():g}. Pass dt= to put them on a grid, "
            f"such as dt={_likely_step(elapsed):.3g}."
        )
    dt = dt or step
    _require_dense(times, dt, show)
    follows_logger = regular and abs(dt / step - 1) < 0.02
    places = _places(elapsed, step) if follows_logger else elapsed / dt
    size = round(places[-1]) if follows_logger else int((elapsed[-1] + min(step, dt) / 2) / dt)
    if size == 0:
        raise ValueError(
            f"dt={dt:g} is longer than the record, which spans {elapsed[-1]:g}. "
            "Give dt in the unit of the time column, or in seconds for timestamps."
        )
    rows, before = _steps_with_no_sample_before(steps, places, size)
    row_places = places + (0 in rows)
    if len(rows):
        notes.append(
            f"Steps between rows that share a time, with no sample just before: {len(rows):,}, "
            f"the first at {show(times[rows[0]])}. Kept the earlier row too, one sample before."
        )
        places = np.insert(places, rows, _slots(places[rows]) - 1)
        values = np.insert(values, rows, before, axis=0)
        if rows[0] == 0:
            places, size = places + 1, size + 1
    _note_moves(places, size + 1, dt, notes)
    return Grid(nearest(places, values, size + 1), dt, times, row_places)


def in_order(times: Array, values: Array, show: Show, notes: list[str]) -> tuple[Array, Array]:
    steps = np.diff(times)
    if (steps < 0).sum() > (steps > 0).sum():
        times, values = times[::-1], values[::-1]
        notes.append("Reversed the rows, which ran newest first.")
    back = np.flatnonzero(np.diff(times) < 0)
    if not len(back):
        return times, values
    order = np.argsort(times, kind="stable")
    ordered, values = times[order], values[order]
    # Rows that interleave with other, different rows are a second run, not late arrivals.
    distinct = np.append(True, (np.diff(ordered) > 0) | _changed(values))
    switches = np.abs(np.diff(order[distinct])) > 2
    if switches.sum() > 4 * len(back):
        raise ValueError(
            f"Time goes back from {show(times[back[0]])} to {show(times[back[0] + 1])} and covers "
            "the same period with other values. Put each run in a file of its own."
        )
    notes.append(f"Sorted the rows by time. Places out of order: {len(back):,}.")
    return ordered, values


def _without_strays(
    times: Array, values: Array, show: Show, notes: list[str]
) -> tuple[Array, Array]:
    """Leave out the few times that lie further from the record than it is long."""
    few = min(1 + len(times) // 20, 10)
    if len(times) < 2 * few + 2:
        return times, values
    low, high = times[few], times[-1 - few]
    reach = (high - low) * max(1, 100 / len(times)) or math.inf
    stray = (times < low - reach) | (times > high + reach)
    if not stray.any():
        return times, values
    notes.append(
        f"Rows left out for a time far from all others: {stray.sum():,}, "
        f"such as {show(times[stray][0])}."
    )
    return times[~stray], values[~stray]


def _without_repeats(
    times: Array, values: Array, dt: float | None, show: Show, notes: list[str]
) -> tuple[Array, Array]:
    """One row for each time, with each signal's last value at that time."""
    repeated = np.diff(times) == 0
    if not repeated.any():
        return times, values
    conflicts = repeated & _changed(values)
    if dt is None and conflicts.sum() > max(len(times) / 4, 2):
        raise ValueError(
            f"{conflicts.sum():,} rows repeat a time, such as {show(times[conflicts.argmax()])}, "
            "with other values. If there is a clock column, pass time=[date, clock]. If the times "
            "are too coarse, pass dt= without time=."
        )
    notes.append(
        f"Rows that repeat a time: {repeated.sum():,}, of which {conflicts.sum():,} with other "
        "values. Kept the last."
    )
    slots = np.concatenate([[0], np.cumsum(~repeated)])
    return times[np.append(~repeated, True)], _last_in_slots(slots, values, slots[-1] + 1)


def _steps_at_repeats(times: Array, values: Array, driving: Mask) -> Steps:
    """Rows are counted as `_without_repeats` leaves them."""
    moved_on = np.diff(times) > 0
    if moved_on.all():
        return Steps(np.empty(0, np.intp), values[:0])
    rows = np.concatenate([[0], np.cumsum(moved_on)])
    last = _last_in_slots(rows, values, rows[-1] + 1)
    first = _last_in_slots(rows[-1] - rows[::-1], values[::-1], rows[-1] + 1)[::-1]
    stepped = np.zeros(len(last), dtype=bool)
    for before, after in zip(first.T[driving], last.T[driving], strict=True):
        known = ~np.isnan(after)
        between_times = np.abs(before[known][1:] - after[known][:-1])
        noise = np.median(between_times) if len(between_times) else 0.0
        stepped |= np.abs(after - before) > STEP_OVER_NOISE * noise
    return Steps(np.flatnonzero(stepped), first[stepped])


def _steps_with_no_sample_before(steps: Steps, places: Array, size: int) -> Steps:
    """Those at the start or after a gap. Any other shows against the sample before it."""
    rows = steps.rows
    slots = _slots(places[rows])
    hidden = (rows == 0) | ((slots - _slots(places[rows - 1]) > 1) & (slots <= size))
    return Steps(rows[hidden], steps.before[hidden])


def _slots(places: Array) -> Indices:
    return np.asarray(np.floor(places + 0.5), dtype=np.intp)


def _changed(values: Array) -> Mask:
    return np.asarray(((values[1:] > values[:-1]) | (values[1:] < values[:-1])).any(axis=1))


def sampling_step(elapsed: Array) -> tuple[float, bool]:
    """The logger's step, as the roundest number that its jitter allows, and whether it kept it."""
    steps = np.diff(elapsed)
    median = float(np.quantile(steps, 0.5, method="lower"))
    step = float(steps[np.abs(steps / median - 1) < 0.6].mean())
    places = _places(elapsed, step)
    counts = np.diff(np.rint(places))
    near = (counts >= 0) & (counts <= 3)
    if (counts < 1).mean() > 0.1 or np.abs(places - np.rint(places)).mean() > 0.18:
        return median, False
    step = float(steps[near].sum() / counts[near].sum())
    jitter = float(np.std(steps[near] - counts[near] * step))
    slack = 3 * jitter / near.sum() + min(jitter, 0.002 * step) + 1e-9 * step
    rounded = (float(f"{step:.{digits}e}") for digits in range(17))
    return next(short for short in rounded if abs(short - step) <= slack), True


def _likely_step(elapsed: Array) -> float:
    """A logger that skips unchanged values still keeps to its shortest step."""
    steps = np.diff(elapsed)
    multiples, usual = steps / steps.min(), np.median(steps)
    keeps_to_it = usual < 10 * steps.min() and np.abs(multiples - np.rint(multiples)).max() < 0.05
    return float(steps.min() if keeps_to_it else f"{usual:.2g}")


def _places(elapsed: Array, step: float) -> Array:
    """Times in steps, less the slow drift of the logger's clock, so that drift opens no gaps.

    The drift is the phase of the times within a step, averaged over neighbouring samples.
    """
    angle = 2 * np.pi * elapsed / step
    sine, cosine = (uniform_filter1d(part(angle), 21) for part in (np.sin, np.cos))
    places: Array = (angle - np.unwrap(np.arctan2(sine, cosine))) / (2 * np.pi)
    return np.asarray(places - round(places[0]))


def _require_dense(times: Array, dt: float, show: Show) -> None:
    points = (times[-1] - times[0]) / dt
    if points > min(max(20 * len(times), 100_000), MOST_POINTS):
        widest = np.diff(times).argmax()
        raise ValueError(
            f"{len(times):,} rows would spread over {points:,.0f} samples of dt={dt:g}. The widest "
            f"gap is from {show(times[widest])} to {show(times[widest + 1])}. Correct those times, "
            "split the file there, or pass a larger dt=."
        )


def nearest(places: Array, values: Array, size: int) -> Array:
    """Each grid point takes the nearest value within half a step. The places are in order."""
    slots = np.clip(_slots(places), 0, size)
    if (np.diff(slots) <= 0).any():
        order = np.lexsort((-np.abs(places - slots), slots))
        slots, values = slots[order], values[order]
    return _last_in_slots(slots, values, size + 1)[:size]


def _note_moves(places: Array, size: int, dt: float, notes: list[str]) -> None:
    slots = np.clip(_slots(places), 0, size)
    offsets = np.abs(places - slots)
    taken = np.bincount(slots, minlength=size)[:size] > 0
    if spare := len(slots) - int(taken.sum()):
        notes.append(f"Rows left out between grid points {dt:g} apart: {spare:,}.")
    elif offsets.max() > 0.005:
        notes.append(f"Moved times onto the grid by up to {offsets.max():.0%} of a step.")
    if not taken.all():
        gaps = np.count_nonzero(taken[:-1] & ~taken[1:])
        notes.append(
            f"Missing samples, filled with NaN: {size - taken.sum():,}. Gaps: {gaps:,}, "
            f"the first at sample {taken.argmin():,}."
        )


def _last_in_slots(slots: Indices, values: Array, size: int) -> Array:
    grid = np.full((size, values.shape[1]), np.nan)
    for target, column in zip(grid.T, values.T, strict=True):
        rows = np.flatnonzero(~np.isnan(column))
        last = rows[np.diff(slots[rows], append=size) != 0]
        target[slots[last]] = column[last]
    return grid
