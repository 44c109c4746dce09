"""Putting records on one grid, with the inputs held between the times that they were logged."""

from collections.abc import Sequence

import numpy as np

from ...core.types import Array, Mask
from .grid import Grid, Show, in_order, nearest, on_grid, sampling_step
from .record import Record

MANY_GAPS, SHARE_BEFORE_GAPS = 10, 0.03
"""An outage or two make fewer gaps than a deadband does, however narrow."""
FEWEST_TO_LEAD = 20
"""Values of an input, for its times to set the grid."""
LONGEST_WAIT = 1.5
"""In its own steps: how long a value stands, of an input that has times of its own."""


def merged(
    records: Sequence[Record],
    driving: Mask,
    names: Sequence[str],
    dt: float | None,
    show: Show,
    notes: list[str],
) -> tuple[Array, float]:
    """All the signals a step apart, and that step. `driving` marks inputs and disturbances.

    The record with the shortest regular step sets the grid.
    """
    leader = (
        min(records, key=lambda record: _rank(record, driving)) if len(records) > 1 else records[0]
    )
    grid = on_grid(leader.times, leader.good_values, driving[leader.signals], dt, show, notes)
    values = np.empty((len(grid.values), len(names)))
    values[:, leader.signals] = grid.values
    logs = []
    for record in records:
        times, own = in_order(record.times, record.values, show, notes)
        places = grid.places(times)
        if record is not leader:
            values[:, record.signals] = _on_others_grid(
                grid, places, own, names[record.signals[0]], notes
            )
        step = 0.0 if record is leader or len(places) < 2 else float(np.median(np.diff(places)))
        logs += [(i, places, column, step) for i, column in zip(record.signals, own.T, strict=True)]
    measured_rows = with_an_output(values, driving)
    for i, places, logged, step in logs:
        if driving[i]:
            notes += hold(
                values[:, i], places, logged, measured_rows, LONGEST_WAIT * step, names[i]
            )
        if i not in leader.signals and (missing := np.isnan(values[:, i]).sum()):
            notes.append(f"Samples at which {names[i]!r} has no value: {missing:,}.")
    return values, grid.dt


def with_an_output(values: Array, driving: Mask) -> Mask:
    """The samples at which the logger was at work."""
    return np.asarray(np.isfinite(values[:, ~driving]).any(axis=1))


def hold(
    column: Array, places: Array, logged: Array, measured_rows: Mask, wait: float, name: str
) -> list[str]:
    """Fill the column's gaps with the last logged value that is less than `wait` samples old, or
    however old if it is logged only on change. A value that is marked as bad ends the hold."""
    if not np.isnan(column).any():
        return []
    places, logged = places[~np.isnan(logged)], logged[~np.isnan(logged)]
    marked = np.isin(np.arange(len(column)), np.rint(places[np.isinf(logged)]))
    on_change = _logged_on_change(column[measured_rows & ~marked])
    gaps = np.flatnonzero(np.isnan(column))
    last = np.searchsorted(places, gaps + 0.5) - 1
    kept = (
        (last >= 0)
        & np.isfinite(logged[last])
        & (on_change | (gaps - places[last] < wait) & (wait > 0))
    )
    column[gaps[kept]] = logged[last[kept]]
    return [f"Held {name!r} between its logged values, for {kept.sum():,} samples."] * bool(
        kept.any()
    )


def _logged_on_change(column: Array) -> bool:
    """Such a signal has many gaps, or long ones, and never says the same twice running."""
    present = ~np.isnan(column)
    count, gaps = present.sum(), np.count_nonzero(present[:-1] & ~present[1:])
    many = gaps >= MANY_GAPS and gaps > SHARE_BEFORE_GAPS * count
    sparse = many or (gaps >= min(2, count) and (4 * gaps > count or 2 * count < len(column)))
    return bool(sparse and 10 * np.count_nonzero(np.diff(column) == 0) <= count)


def _rank(record: Record, driving: Mask) -> tuple[int, float]:
    """With no regular step anywhere, the outputs lead."""
    times = np.unique(record.times)
    if len(times) < 2:
        return 3, 0.0
    step, regular = sampling_step(times - times[0])
    # A few changes of an input may fall on a regular step by chance, or come in a burst.
    full = len(times) * step > (times[-1] - times[0]) / 2
    drives = driving[record.signals].all()
    if regular and (not drives or (full and len(times) >= FEWEST_TO_LEAD)):
        return 0, step * (1.02 if drives else 1)
    return 1 + int(drives), step


def _on_others_grid(grid: Grid, places: Array, values: Array, name: str, notes: list[str]) -> Array:
    inside = (places >= -0.5) & (places < len(grid.values) - 0.5)
    if not inside.all():
        notes.append(
            f"Values of {name!r} outside the period that sets the grid: {(~inside).sum():,}."
        )
    return nearest(
        places[inside], np.where(np.isinf(values), np.nan, values)[inside], len(grid.values)
    )
