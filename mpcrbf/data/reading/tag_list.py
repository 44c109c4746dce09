"""A list of tag, time and value: a row for each value that a historian has stored."""

import re
from collections.abc import Iterable

import numpy as np

from ...core.checks import position
from . import quality
from .cells import folded, is_label, is_value
from .layout import Layout, find_layout, matches
from .record import Record
from .request import Found, Request
from .source import Source
from .table import Wanted, read_columns
from .timing import evident_time, time_columns

_TAG = re.compile(r"((tag|point|item|signal|variable|sensor|channel)[ _]?(name|id|path)?|name)s?")
_VALUE = re.compile(r"(\w+[ _])?_?(value|val|reading|wert)( ?[(\[].*)?")
_UNIT = re.compile(r"(eng(ineering)?[ _]?)?units?|uom")


def tag_layout(source: Source, request: Request) -> tuple[Layout, int] | None:
    """The layout and its column of tags, if the table is such a list."""
    roles = [*request.time, request.tag, request.value, request.quality]
    layout = find_layout(source, [role for role in roles if role is not None])
    if request.tag is not None:
        return layout, layout.find(request.tag)
    if not all(isinstance(name, str) for name in request.signals):
        return None
    worded = [i for i in range(len(layout.names)) if any(map(is_label, layout.cells(i)[:100]))]
    tags = {i: [*map(str, set(layout.cells(i)))] for i in worded}
    holding = [i for i in worded if any(matches(str(name), tags[i]) for name in request.signals)]
    found = holding or _named(layout, _TAG, worded)
    return (layout, found[0]) if found else None


def read_tag_list(layout: Layout, tag: int, request: Request) -> Found:
    names, others = list(map(str, request.signals)), set(range(len(layout.names))) - {tag}
    clock = time_columns(layout, request.time) or evident_time(layout, [tag])
    if not clock:
        raise ValueError(f"A list of tags needs its times. Pass time=, as one of {layout.names}.")
    others -= set(clock)
    marks = _named(layout, quality.NAME, others)
    marks = marks[:1] if request.quality is None else [layout.find(request.quality)]
    quality.require_column(request.good, marks)
    value = _value_column(layout, request, others - set(marks))
    unit = _named(layout, _UNIT, others)[:1]
    seen: set[str] = set()

    def is_wanted(label: str) -> bool:
        seen.add(label)
        return any(matches(name, [label]) for name in names)

    notes, wanted = list(layout.notes), Wanted([value], [clock], [tag, *marks, *unit], is_wanted)
    read = read_columns(layout, wanted, request.decimal, request.format, notes)
    whole = Record([], read.numbers[value][:, None], read.times[clock], read.rows)
    records, units, known = [], [], sorted(seen - {"", layout.names[tag]})
    for place, name in enumerate(names):
        rows = np.asarray(read.labels[tag] == _tag(name, known))
        values = whole.values[rows]
        if not np.isfinite(values).any():
            raise ValueError(
                f"The tag {name!r} has no numbers in {layout.names[value]!r}. "
                "Choose another, or pass value=."
            )
        for column in marks:
            own = read.labels[column][rows]
            usual = quality.commonest_code(own) + quality.commonest_code(read.labels[column])
            bad = quality.bad_rows(own, layout.names[column], request.good, usual)
            values[bad] = np.inf
            notes = notes + quality.account(name, own, bad, request.good is not None)
        records.append(Record([place], values, whole.times[rows], whole.rows[rows]))
        units.append(str(read.labels[unit[0]][rows][0]) if unit else "")
    notes += read.readers[value].account(read.numbers[value])
    return Found(names, units, records, clock, read.stamps, notes, needs_times=True)


def _tag(name: str, known: list[str]) -> str:
    if len(found := matches(name, known)) > 1:
        raise ValueError(
            f"{name!r} could be any of the tags {[known[i] for i in found]}. Spell out one."
        )
    return known[found[0] if found else position(name, known[:100], "tag")]


def _value_column(layout: Layout, request: Request, others: set[int]) -> int:
    if request.value is not None:
        return layout.find(request.value)
    numeric = [
        i
        for i in sorted(others)
        if any(map(is_value, layout.cells(i))) and not layout.holds_timestamps(i)
    ]
    if (
        len(found := _named(layout, _VALUE, numeric) or _named(layout, _VALUE, others) or numeric)
        != 1
    ):
        raise ValueError(
            f"Cannot tell which column of {layout.source.name} holds the tags' values. "
            f"Pass value=, as one of {layout.names}."
        )
    return found[0]


def _named(layout: Layout, pattern: re.Pattern[str], among: Iterable[int]) -> list[int]:
    return [i for i in sorted(among) if pattern.fullmatch(folded(layout.names[i]))]
