"""A table's time column: using the one that was given, and heeding one that was not."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...core.types import Array, Mask
from . import timestamps
from .cells import folded, readings
from .grid import sampling_step
from .layout import Column, Layout, matches
from .merging import hold, merged, with_an_output
from .record import Record
from .request import Found, Request
from .summer_time import without_repeated_hours
from .table import NUMERIC_TIMES, Clock
from .timestamps import DAY, MATLAB_EPOCH, SPREADSHEET_EPOCH, TWO_FIELDS, TimestampReader

FIRST_DAY, LAST_DAY = 7305, 29585
"""1990 and 2050, in days since 1970."""
_TIME_NAME = re.compile(
    r"(time ?(stamp)?|date ?(time)?|elapsed( time)?|x_value)([ _]?[(\[].*|_\w{1,3})?"
)


def require_known_format(form: str | None) -> str | None:
    if form is not None and "%" not in str(form) and form not in (*TWO_FIELDS, *NUMERIC_TIMES):
        raise ValueError(
            "format must be 'mm:ss', 'hh:mm', 'serial', 'number', or as for strptime, such as "
            f"'%d/%m/%Y %H:%M', not {form!r}."
        )
    return form


def time_columns(layout: Layout, time: Sequence[Column]) -> Clock:
    """Where each signal has a time column of the same name, that name means the first."""
    alike = matches(time[0], layout.names) if len(time) == 1 and isinstance(time[0], str) else []
    columns = alike[:1] or [layout.find(column) for column in time]
    other_half = f"{layout.names[columns[0]]} clock" if columns else None
    if len(columns) == 1 and layout.source.delimiter == " " and other_half in layout.names:
        columns.append(layout.names.index(other_half))
    return tuple(columns)


def evident_time(layout: Layout, signals: Sequence[int]) -> Clock:
    """The column, or the date and clock columns, that look like the time of each row."""
    if layout.source.index is not None:
        return (layout.source.index,)
    others = [i for i in range(len(layout.names)) if i not in signals and layout.cells(i)]
    stamped = [i for i in others if layout.holds_timestamps(i)]
    parts = {i: [timestamps.split(str(cell)) for cell in layout.cells(i)[:20]] for i in stamped}
    clocks = [i for i in stamped if any(clock and not day for day, clock in parts[i])]
    dates = [i for i in stamped if i not in clocks]
    named = [i for i in others if _TIME_NAME.fullmatch(folded(layout.names[i]))]
    return tuple(dates[:1] + clocks[:1] or [i for i in named if readings(layout.cells(i)[0])][:1])


def sampled(
    found: Found, layout: Layout, request: Request, driving: Mask
) -> tuple[Array, float, str]:
    """The signals a step apart, that step, and its unit."""
    first, *others = found.records
    source = layout.source
    titles = [layout.names[i] for i in found.clock]
    alike = all(np.array_equal(first.times, each.times, equal_nan=True) for each in others)
    if request.time or found.needs_times or source.index is not None or not alike:
        return _by_times(found, layout, request, driving)
    if request.format and not found.clock:
        raise ValueError("format= is that of a time column. Name that column in time=.")
    if found.clock:
        _require_consecutive(first.times, found.stamps, titles, found.notes)
    logged = np.empty((len(first.values), len(driving)))
    for record in found.records:
        logged[:, record.signals] = record.values
    values, rows = np.where(np.isinf(logged), np.nan, logged), np.arange(len(logged), dtype=float)
    measured_rows = with_an_output(values, driving)
    for i in np.flatnonzero(driving):
        found.notes.extend(hold(values[:, i], rows, logged[:, i], measured_rows, 0, found.names[i]))
    return values, request.dt or source.dt or 1.0, "s" if source.dt else ""


def _require_consecutive(
    read: Array, stamps: TimestampReader | None, names: Sequence[str], notes: list[str]
) -> None:
    """Refuse to take rows as consecutive samples when the file's own times deny it."""
    remedy = f"Pass time={names[0] if len(names) == 1 else list(names)!r} to use its times."
    # Of the two orders of day and month, the one that gives the shorter record is the kinder.
    candidates = [times[np.isfinite(times)] for times in np.atleast_2d(read.T)]
    times = min(candidates, key=lambda times: (-len(times), np.abs(np.diff(times)).sum()))
    if stamps and stamps.undated:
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
        if stamps and not coarse:
            raise ValueError(found)
        notes.append(found)
    else:
        notes.append(f"Took the rows as consecutive, ignoring {names[0]!r}. {remedy}")


def _by_times(
    found: Found, layout: Layout, request: Request, driving: Mask
) -> tuple[Array, float, str]:
    records = [_timed(record, found, layout, request) for record in found.records]
    unit = layout.units[found.clock[0]]
    epoch = None if found.stamps else _epoch_of_serials(records, unit, request.format, found.notes)
    if epoch is not None:
        records = [replace(r, times=np.round((r.times - epoch) * DAY, 3)) for r in records]
    if found.stamps is None and epoch is None:
        return *merged(
            records, driving, found.names, request.dt, "{:.12g}".format, found.notes
        ), unit
    records = without_repeated_hours(records, found.notes)
    return *merged(records, driving, found.names, request.dt, timestamps.show, found.notes), "s"


def _timed(record: Record, found: Found, layout: Layout, request: Request) -> Record:
    times = found.stamps.choose(record.times, request.dayfirst) if found.stamps else record.times
    unknown = ~np.isfinite(times)
    if 2 * unknown.sum() > len(times) or not len(times):
        example = " and ".join(
            f"{layout.names[i]!r}, as in {layout.cells(i)[:2]}" for i in found.clock
        )
        raise ValueError(
            f"Cannot read most times in {example}. Give their format=, or write them as numbers, "
            "or as timestamps such as 2024-01-31 14:05:00."
        )
    if unknown.any():
        found.notes.append(
            f"Rows left out for lack of a readable time: {unknown.sum():,}, "
            f"the first being data row {record.rows[unknown.argmax()] + 1:,}."
        )
        return replace(record, times=times).only(~unknown)
    return replace(record, times=times)


def _epoch_of_serials(
    records: Sequence[Record], unit: str, form: str | None, notes: list[str]
) -> int | None:
    """Where 1970 stands, if the times count days as a spreadsheet or MATLAB does.

    Seconds since midnight are just as large. But their step is a round number, and that of days is
    round only in seconds.
    """
    times = np.unique(max(records, key=lambda record: len(record.times)).times)
    middle = float(np.median(times))
    epoch = MATLAB_EPOCH if middle > MATLAB_EPOCH else SPREADSHEET_EPOCH
    if form or len(times) < 2 or not FIRST_DAY < middle - epoch < LAST_DAY:
        return epoch if form == "serial" else None
    step = sampling_step(times - times[0])[0]
    if step >= 0.1 or re.fullmatch(
        r"m?s|secs?|seconds?|mins?|minutes?|h|hrs?|hours?", folded(unit)
    ):
        return None
    if step > 0.0005 and float(f"{step:.1e}") == step:
        notes.append("Took the times as plain numbers. If they count days, pass format='serial'.")
        return None
    notes.append("Took the times as dates that count days. If they do not, pass format='number'.")
    return epoch
