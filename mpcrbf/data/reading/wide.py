"""A table with a column for each signal, and one time column for all or one for each."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...core.types import Array
from . import quality
from .cells import folded, readings
from .layout import Layout
from .record import Record
from .request import Found, Request
from .table import Clock, Wanted, read_columns
from .timing import evident_time, time_columns

_TIME_WORD = re.compile(r"time ?(stamp)?|zeit|x_value|\bt(?=_)|(?<=_)t\b")
_OF_A_VALUE = r"([ ._/-]*(value|val|pv|v))?( ?[(\[].*)?"


def read_wide(layout: Layout, request: Request) -> Found:
    signals = [layout.find(column) for column in request.signals]
    for i in signals:
        if signals.count(i) > 1:
            raise ValueError(f"Column {layout.names[i]!r} is chosen twice. Give it one role.")
    clock = time_columns(layout, request.time) or evident_time(layout, signals)
    clocks = _own_clocks(layout, signals, clock)
    marks = _quality_columns(layout, signals, request)
    notes, wanted = list(layout.notes), Wanted(signals, [*filter(None, clocks)], [*marks.values()])
    read = read_columns(layout, wanted, request.decimal, request.format, notes)
    records = []
    for own in dict.fromkeys(clocks):
        places = [place for place, each in enumerate(clocks) if each == own]
        values = np.column_stack([read.numbers[signals[place]] for place in places])
        times = read.times.get(own, read.rows.astype(float))
        rows = _until_it_runs_out(times, values) if len(set(clocks)) > 1 else slice(None)
        for place, column in zip(places, values[rows].T, strict=True):
            i = signals[place]
            notes += read.readers[i].account(column)
            if i in marks:
                own_marks = read.labels[marks[i]][rows]
                notes += _mark_bad(
                    column, own_marks, layout.names[i], layout.names[marks[i]], request
                )
        records.append(Record(places, values[rows], times[rows], read.rows[rows]))
    names = [
        layout.names[i] if not isinstance(asked, str) or asked.strip() == str(i) else asked
        for asked, i in zip(request.signals, signals, strict=True)
    ]
    if len(records) > 1 or (clock and clocks[0] != clock):
        pairs = (
            f"{name!r} by {layout.names[own[0]]!r}" for name, own in zip(names, clocks, strict=True)
        )
        notes.append(f"Each signal goes by its own times: {', '.join(pairs)}.")
    return Found(names, [layout.units[i] for i in signals], records, clock, read.stamps, notes)


def _until_it_runs_out(times: Array, values: Array) -> slice:
    filled = ~np.isnan(np.column_stack([times, values])).all(axis=1)
    return slice(1 + np.flatnonzero(filled).max(initial=0))


def _own_clocks(layout: Layout, signals: Sequence[int], clock: Clock) -> list[Clock]:
    """Where several columns of times stand among the signals, each signal has the nearest before
    it. If the first signal has none before it, all have the nearest after."""
    if not clock:
        return [()] * len(signals)
    others = [
        own
        for first in range(len(layout.names) - len(clock) + 1)
        if not {*signals, *clock} & {*(own := tuple(first + i - clock[0] for i in clock))}
        and _runs_like(layout, own, clock)
    ]
    # Times that stand side by side, such as local and UTC, are those of the same rows.
    apart = [own for own in others if own[-1] + 1 != min(clock) and own[0] - 1 != max(clock)]
    known = sorted([clock, *apart])
    if min(signals) < known[0][0]:
        return [next((own for own in known if own[0] > i), clock) for i in signals]
    if max(clock) == len(layout.names) - 1:  # it heads no signal, so it was meant for all
        return [clock] * len(signals)
    return [max(own for own in known if own[0] < i) for i in signals]


def _runs_like(layout: Layout, own: Clock, clock: Clock) -> bool:
    """Whether those columns hold times of the same kind, which move on from row to row."""
    if not all(0 <= i < len(layout.names) and layout.cells(i) for i in own):
        return False
    cells = layout.cells(own[-1])
    if layout.holds_timestamps(clock[0]):
        return all(map(layout.holds_timestamps, own)) and 2 * len(set(cells)) > len(cells)
    if len(own) > 1 or not _named_as_own_time(layout, own[0], clock[0]):
        return False
    mine, theirs = (
        np.array([min(readings(cell).values(), default=np.nan) for cell in layout.cells(i)])
        for i in (own[0], clock[0])
    )
    if not len(theirs) or np.isnan(mine).any():
        return False
    steps = np.diff(mine)
    overlap = mine.min() <= np.nanmax(theirs) and mine.max() >= np.nanmin(theirs)
    return bool(overlap and ((steps > 0).all() or (steps < 0).all()))


def _named_as_own_time(layout: Layout, column: int, clock: int) -> bool:
    """Like the first time column, or after the signal beside it. Numbers that merely rise, such as
    a batch's age, are not the times of anything."""
    name, first = (re.sub(r"[\W\d]+$", "", layout.names[i]) for i in (column, clock))
    rest, found = _TIME_WORD.subn("", folded(name).partition("(")[0].partition("[")[0])
    stem = rest.strip(" ._-/:")
    beside = map(folded, layout.names[max(column - 1, 0) : column + 2 : 2])
    after_signal = bool(found and stem and any(stem in each for each in beside))
    return after_signal or name == first != "column"


def _quality_columns(layout: Layout, signals: Sequence[int], request: Request) -> dict[int, int]:
    """For each signal: the one that is named after it; or else one with a bare name just after it;
    or else the table's only Quality."""
    if request.quality is not None:
        return dict.fromkeys(signals, layout.find(request.quality))
    names = [folded(name) for name in layout.names]
    matches = {i: quality.NAME.fullmatch(name) for i, name in enumerate(names) if i not in signals}
    stems = {i: match[1] or "" for i, match in matches.items() if match}
    found = {}
    for signal in signals:
        named = [
            i
            for i, stem in stems.items()
            if stem and re.fullmatch(re.escape(stem) + _OF_A_VALUE, names[signal])
        ]
        after = [i for i, stem in stems.items() if not stem and i == signal + 1]
        only = [i for i in stems if len(stems) == 1 and names[i] == "quality"]
        if columns := named + after + only:
            found[signal] = columns[0]
    quality.require_column(request.good, found)
    return found


def _mark_bad(values: Array, marks: Any, name: str, title: str, request: Request) -> list[str]:
    """In such a table, a "quality" may be a measurement. OPC's code 192 shows that it is not."""
    coded = request.quality is not None or "192" in marks.categories
    bad = quality.bad_rows(marks, title, request.good, quality.commonest_code(marks) * coded)
    values[bad] = np.inf
    return quality.account(name, marks, bad, request.good is not None)
