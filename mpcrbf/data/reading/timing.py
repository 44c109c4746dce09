"""A table's time column: using the one that was given, and heeding one that was not."""

import re
from collections.abc import Sequence

import numpy as np

from ...core.types import Array, Mask
from . import timestamps
from .cells import folded, readings
from .grid import on_grid
from .layout import Layout
from .table import TableColumns

_TIME_NAME = re.compile(r"(time ?(stamp)?|date ?(time)?|elapsed( time)?)([ _]?[(\[].*|_\w{1,3})?")


def evident_time(layout: Layout, signals: Sequence[int]) -> list[int]:
    """The column, or the date and clock columns, that look like the time of each row."""
    others = [i for i in range(len(layout.names)) if i not in signals and layout.cells(i)]
    stamped = [i for i in others if layout.holds_timestamps(i)]
    parts = {i: [timestamps.split(str(cell)) for cell in layout.cells(i)[:20]] for i in stamped}
    clocks = [i for i in stamped if any(clock and not day for day, clock in parts[i])]
    dates = [i for i in stamped if i not in clocks]
    named = [i for i in others if _TIME_NAME.fullmatch(folded(layout.names[i]))]
    return dates[:1] + clocks[:1] or [i for i in named if readings(layout.cells(i)[0])][:1]


def require_consecutive(table: TableColumns, names: Sequence[str]) -> None:
    """Refuse to take rows as consecutive samples when the file's own times deny it."""
    remedy = f"Pass time={names[0] if len(names) == 1 else list(names)!r} to use its times."
    # Of the two orders of day and month, the one that gives the shorter record is the kinder.
    candidates = [times[~np.isnan(times)] for times in np.atleast_2d(table.times.T)]
    times = min(candidates, key=lambda times: (-len(times), np.abs(np.diff(times)).sum()))
    if table.stamps and "" in table.stamps.dates:
        times = np.unwrap(times, period=timestamps.DAY)
    steps = np.diff(times)
    moving = steps[steps != 0]
    if not len(moving):
        return
    if (moving < 0).mean() > 0.5:
        raise ValueError(f"Column {names[0]!r} shows that the rows run newest first. {remedy}")
    coarse = len(moving) < 0.75 * len(steps)
    step = np.quantile(np.abs(moving), 0.5, method="lower")
    uneven = (steps < 0) | (steps > 1.75 * step) | ((steps == 0) & (not coarse))
    if uneven.any():
        found = (
            f"Column {names[0]!r} shows dropped, repeated or misplaced rows, "
            f"first after data row {uneven.argmax() + 1:,}. {remedy}"
        )
        if table.stamps and not coarse:
            raise ValueError(found)
        table.notes.append(found)
    else:
        table.notes.append(f"Took the rows as consecutive, ignoring {names[0]!r}. {remedy}")


def timed(
    table: TableColumns, driving: Mask, example: str, dt: float | None, dayfirst: bool | None
) -> tuple[Array, float]:
    """The table's values on a regular grid, and its step.

    `driving` marks the inputs and disturbances, and `example` describes the time column.
    """
    times = table.stamps.choose(table.times, dayfirst) if table.stamps else table.times
    values, unknown = table.values, np.isnan(times)
    if unknown.mean() > 0.5:
        raise ValueError(
            f"Cannot read most times in {example}. "
            "Write them as numbers, or as timestamps such as 2024-01-31 14:05:00."
        )
    if unknown.any():
        table.notes.append(
            f"Rows left out for lack of a readable time: {unknown.sum():,}, "
            f"the first being data row {unknown.argmax() + 1:,}."
        )
        times, values = times[~unknown], values[~unknown]
    if table.stamps:
        times = timestamps.undo_clock_changes(times, table.notes)
        return on_grid(times, values, driving, dt, timestamps.show, table.notes)
    values, dt = on_grid(times, values, driving, dt, "{:.12g}".format, table.notes)
    if dt < 0.1 and 36_526 < times.min() < times.max() < 55_000:  # the years 2000 to 2050
        table.notes.append(
            f"If these times are spreadsheet dates, dt is in days: {dt * timestamps.DAY:.4g} s."
        )
    return values, dt
