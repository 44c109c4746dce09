"""A Dataset from a file."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np

from ...core.checks import number
from ...reporting.files import PathLike
from ..dataset import Dataset
from .layout import Column, Layout, find_layout
from .sources import Source, open_sources
from .table import read_table
from .timing import evident_time, require_consecutive, timed

Columns: TypeAlias = Column | Sequence[Column]


def read_data(
    path: PathLike,
    inputs: Columns,
    outputs: Columns,
    time: Columns | None = None,
    dt: float | None = None,
    *,
    disturbances: Columns = (),
    dayfirst: bool | None = None,
    decimal: str | None = None,
    sheet: str | int | None = None,
) -> Dataset:
    """Read a CSV, TSV, space-padded or .xlsx file onto a regular grid, with NaN in the gaps.

    Columns are given by name, or by position from 0. `time` is one column or `[date, clock]`.
    Timestamps give `dt` in seconds and numbers in their own unit; passing `dt` as well sets the
    grid. Without `time`, rows are consecutive samples `dt` apart, by default 1.

    `dayfirst` settles dates such as 01/02/2024, and `decimal` ("." or ",") numbers such as 1,234.
    `sheet` is a name or position; by default it is the first sheet that has the columns.
    The result's `notes` say what was skipped, moved or found missing.
    """
    groups = [_listed(inputs), _listed(outputs), _listed(disturbances)]
    asked, time = [column for group in groups for column in group], _listed(time)
    dt = None if dt is None else number(dt, "dt", above=0)
    if not groups[0] or not groups[1]:
        raise ValueError("Give at least one column in inputs= and one in outputs=.")
    if len(time) > 2:
        raise ValueError(f"time must be one column or [date, clock], not {time}.")
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', not {decimal!r}.")

    with open_sources(Path(path).expanduser(), sheet) as sources:
        layout = _first_with(sources, asked + time)
        signals = _signal_columns(layout, asked)
        clock = _time_columns(layout, time) if time else evident_time(layout, signals)
        table = read_table(layout, signals, clock, decimal)

    values, time_unit = table.values, ""
    if time:
        example = " and ".join(f"{layout.names[i]!r}, as in {layout.cells(i)[:2]}" for i in clock)
        driving = np.repeat([True, False, True], [len(group) for group in groups])
        values, dt = timed(table, driving, example, dt, dayfirst)
        time_unit = "s" if table.stamps else layout.units[clock[0]]
    elif clock:
        require_consecutive(table, [layout.names[i] for i in clock])

    names = [_signal_name(layout, column, i) for column, i in zip(asked, signals, strict=True)]
    ends = [len(groups[0]), len(groups[0]) + len(groups[1])]
    u, y, d = np.split(values, ends, axis=1)
    return Dataset(
        u,
        y,
        dt or 1.0,
        names[: ends[0]],
        names[ends[0] : ends[1]],
        d=d,
        disturbances=names[ends[1] :],
        units={n: layout.units[i] for n, i in zip(names, signals, strict=True) if layout.units[i]},
        time_unit=time_unit,
        notes=table.notes,
    )


def _listed(columns: Columns | None) -> list[Column]:
    if isinstance(columns, Iterable) and not isinstance(columns, str):
        return list(columns)
    return [] if columns is None else [columns]


def _first_with(sources: Sequence[Source], columns: Sequence[Column]) -> Layout:
    """The layout of the first table that has all the columns."""
    layouts, problems = [], []
    for source in sources:
        try:
            layout = find_layout(source, columns)
            for column in columns:
                layout.find(column)
            layouts.append(layout)
        except ValueError as error:
            problems.append(f"In {source.name}: {error}" if len(sources) > 1 else str(error))
    if not layouts:
        raise ValueError("\n".join(problems))
    if len(layouts) > 1:
        first, *others = (layout.source.name for layout in layouts)
        layouts[0].notes.append(f"Read {first}, not {', '.join(others)}. Choose with sheet=.")
    return layouts[0]


def _signal_columns(layout: Layout, asked: Sequence[Column]) -> list[int]:
    columns = [layout.find(column) for column in asked]
    for i in columns:
        if columns.count(i) > 1:
            raise ValueError(f"Column {layout.names[i]!r} is chosen twice. Give it one role.")
    return columns


def _time_columns(layout: Layout, time: Sequence[Column]) -> list[int]:
    columns = [layout.find(column) for column in time]
    other_half = f"{layout.names[columns[0]]} clock"
    if len(columns) == 1 and layout.source.delimiter == " " and other_half in layout.names:
        columns.append(layout.names.index(other_half))
    return columns


def _signal_name(layout: Layout, asked: Column, column: int) -> str:
    by_position = not isinstance(asked, str) or asked.strip() == str(column)
    return layout.names[column] if by_position else str(asked)
