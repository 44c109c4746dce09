"""A Dataset from a file."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from ...core.checks import number
from ..dataset import Dataset
from .layout import Column, Layout, find_layout
from .request import Request
from .source import Source
from .sources import open_sources
from .tag_list import read_tag_list, tag_layout
from .timing import require_known_format, sampled, time_columns
from .wide import read_wide

Columns: TypeAlias = Column | Sequence[Column]


def read_data(
    path: Any,
    inputs: Columns,
    outputs: Columns,
    time: Columns | None = None,
    dt: float | None = None,
    *,
    disturbances: Columns = (),
    dayfirst: bool | None = None,
    format: str | None = None,
    decimal: str | None = None,
    sheet: str | int | None = None,
    tag: Column | None = None,
    value: Column | None = None,
    quality: Column | None = None,
    good: Columns | None = None,
) -> Dataset:
    """Read a file or a pandas DataFrame onto a regular grid, with NaN in the gaps.

    The file is separated text, .xlsx, .lvm, .mat or Parquet. Columns are given by name, or by
    position from 0. `time` is one column or `[date, clock]`. Timestamps give `dt` in seconds and
    numbers in their own unit; passing `dt` as well sets the grid. Without `time`, rows are
    consecutive samples `dt` apart, by default 1.

    In a list of tag, time and value, the signals are tags. `tag`, `value` and `quality` name those
    columns where their headers do not, and `good` the quality codes to keep.

    `dayfirst` settles dates such as 01/02/2024, and `decimal` ("." or ",") numbers such as 1,234.
    `format` is that of the times: as for strptime, or "mm:ss", "hh:mm", "serial" or "number".
    `sheet` is a name or position; by default it is the first sheet that has the columns.
    The result's `notes` say what was skipped, moved, held or found missing.
    """
    groups = [_listed(inputs), _listed(outputs), _listed(disturbances)]
    request = Request(
        signals=[column for group in groups for column in group],
        time=_listed(time),
        dt=None if dt is None else number(dt, "dt", above=0),
        dayfirst=dayfirst,
        format=require_known_format(format),
        decimal=decimal,
        tag=tag,
        value=value,
        quality=quality,
        good=None if good is None else _listed(good),
    )
    if not groups[0] or not groups[1]:
        raise ValueError("Give at least one column in inputs= and one in outputs=.")
    if len(request.time) > 2:
        raise ValueError(f"time must be one column or [date, clock], not {time}.")
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', not {decimal!r}.")

    with open_sources(path, sheet) as sources:
        layout, tags = _first_with(sources, request)
        found = read_wide(layout, request) if tags is None else read_tag_list(layout, tags, request)
    driving = np.repeat([True, False, True], [len(group) for group in groups])
    values, dt, time_unit = sampled(found, layout, request, driving)

    names, ends = found.names, [len(groups[0]), len(groups[0]) + len(groups[1])]
    u, y, d = np.split(values, ends, axis=1)
    return Dataset(
        u,
        y,
        dt,
        names[: ends[0]],
        names[ends[0] : ends[1]],
        d=d,
        disturbances=names[ends[1] :],
        units={name: unit for name, unit in zip(names, found.units, strict=True) if unit},
        time_unit=time_unit,
        notes=list(dict.fromkeys(found.notes)),
    )


def _listed(columns: Columns | None) -> list[Column]:
    if isinstance(columns, Iterable) and not isinstance(columns, str):
        return list(columns)
    return [] if columns is None else [columns]


def _first_with(sources: Sequence[Source], request: Request) -> tuple[Layout, int | None]:
    """The layout of the first table that has all the signals, and its column of tags, if any."""
    layouts, problems = [], []
    for source in sources:
        try:
            layouts.append(_layout(source, request))
        except ValueError as error:
            problems.append(f"In {source.name}: {error}" if len(sources) > 1 else str(error))
    if not layouts:
        raise ValueError("\n".join(problems))
    if len(layouts) > 1:
        first, *others = (layout.source.name for layout, _ in layouts)
        remedy = " Choose with sheet=." * first.startswith("sheet")
        layouts[0][0].notes.append(f"Read {first}, not {', '.join(others)}.{remedy}")
    return layouts[0]


def _layout(source: Source, request: Request) -> tuple[Layout, int | None]:
    if request.tag is not None and (listed := tag_layout(source, request)):
        return listed
    try:
        layout = find_layout(source, [*request.signals, *request.time])
        for column in request.signals:
            layout.find(column)
        time_columns(layout, request.time)
    except ValueError:
        if listed := tag_layout(source, request):
            return listed
        raise
    return layout, None
