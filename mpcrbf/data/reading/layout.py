"""Where a table's header, units and data are, and which column a name means."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_low
from typing import TypeAlias

from ...core.checks import count, position
from .cells import Cell, Row, folded, is_label, is_value
from .source import Source
from .text_file import TextFile
from .timestamps import is_timestamp

Column: TypeAlias = str | int

_UNIT_SUFFIX = re.compile(r"(.+?)\s*[(\[]([^()\[\]]*)[)\]]")
_UNIT = re.compile(
    r"[(\[].*[)\]]|\S{0,8}[/%°]\S{0,8}|-|units?|deg ?[cfk]?|[cfk]|m?s|sec|min|hr?|[kcm]?[mglvaw]"
    r"|m?bar[ag]?|[kmh]?pa|psi[ag]?|[rg]pm|ppm|k?hz|ph|m3|(yy|hh|dd).*"
)


@dataclass(frozen=True)
class Layout:
    """`rows` is a sample of the data, which begin at row `start` of the source's head."""

    source: Source
    names: list[str]
    units: list[str]
    start: int
    rows: list[Row]
    notes: list[str]

    def cells(self, column: int) -> list[Cell]:
        return [row[column] for row in self.rows if row[column] != ""]

    def holds_timestamps(self, column: int) -> bool:
        values = [str(cell) for cell in self.cells(column)[:100] if is_value(cell)]
        # Eight digits alone are more likely a counter than a date.
        stamps = [
            text for text in values if is_timestamp(text) and not re.fullmatch(r"\d{8}", text)
        ]
        return 2 * len(stamps) > len(values)

    def find(self, column: Column) -> int:
        if isinstance(column, str):
            found = matches(column, self.names)
            if len(found) > 1:
                raise ValueError(
                    f"{column!r} names columns {found} of {self.source.name}. "
                    "Choose one by its position."
                )
            if found or not column.strip().isdecimal():
                return found[0] if found else position(column, self.names, "column")
            column = int(column)
        what = f"A position among the columns {self.names}"
        return count(column, what, least=0, most=len(self.names) - 1)


def find_layout(source: Source, wanted: Sequence[Column]) -> Layout:
    if source.names is not None:
        return _as_named(source, source.names)
    widest = max(map(len, source.head), default=0)
    rows = [_padded(row, widest) for row in source.head]
    body = rows[len(rows) // 2 :][-30:]
    valued = sorted({i for row in body for i, cell in enumerate(row) if is_value(cell)})
    if not valued:
        raise ValueError(
            f"Found no rows of numbers in {source.name}. It needs a row for each sample, with "
            "columns separated by commas, semicolons, tabs or spaces."
        )
    usual = max(median_low(_values(row, valued) for row in body), 1)
    typical = next(i for i, row in enumerate(rows) if _values(row, valued) >= usual)
    header = _header(rows[: typical + 1], valued, wanted)
    if header is not None and _is_title(source, header, rows[typical], wanted):
        header = None
    below = 0 if header is None else header + 1
    partial = (i for i in range(below, typical) if _is_data(rows[i], valued, header is not None))
    start = next(partial, max(below, typical))
    if start == len(rows):
        raise ValueError(f"Found no rows of numbers below the header of {source.name}.")
    width = median_low(_width(row) for row in rows[start:])
    if header is None:
        names = [""] * max(width, valued[-1] + 1)
    else:
        names = _names(source, header, rows[typical][:width])
    if header is not None and header + 1 < start:
        names = _over_values(names, rows[header + 1][: _width(rows[header + 1])])
    unit_rows = [i for i in range(below, start) if header is not None and _is_units(rows[i])][:1]
    given = _padded(rows[unit_rows[0]] if unit_rows else [], len(names))
    skipped = [rows[i] for i in range(start) if i != header and i not in unit_rows]
    first = " ".join(map(str, skipped[0])).strip()[:40] if skipped else ""
    return Layout(
        source,
        [name or f"column {i}" for i, name in enumerate(names)],
        [_unit(name, cell) for name, cell in zip(names, given, strict=True)],
        start,
        [_padded(row, len(names)) for row in rows[start:]],
        [f"Rows skipped above the data: {len(skipped)}, from {first!r}."] if skipped else [],
    )


def _as_named(source: Source, names: Sequence[str]) -> Layout:
    if not source.head:
        raise ValueError(f"Found no rows of numbers in {source.name}.")
    units = [_unit(*pair) for pair in zip(names, _padded([*source.units], len(names)), strict=True)]
    return Layout(
        source, list(names), units, 0, [_padded(row, len(names)) for row in source.head], []
    )


def _over_values(names: list[str], below: Row) -> list[str]:
    """A tag's name may head a pair of columns, with Time and Value in the row below."""
    result, names = list(names), [*names, *[""] * len(below)]
    for i in range(len(below) - 1):
        if (
            names[i]
            and names[i + 1] in ("", names[i])
            and re.match("time|date", folded(below[i]))
            and below[i + 1]
        ):
            result[i : i + 2] = str(below[i]), names[i]
    return result


def _header(rows: list[Row], valued: list[int], wanted: Sequence[Column]) -> int | None:
    """The row with the most wanted names; failing that, the last and fullest row of labels."""
    asked = [name for name in wanted if isinstance(name, str) and not is_value(name)]
    ranks = []
    for i, row in enumerate(rows):
        named = sum(bool(matches(name, _uncommented(row))) for name in asked)
        labels = sum(is_label(row[column]) for column in valued)
        if named or (2 * labels > len(valued) and not is_value(row[valued[0]])):
            ranks.append((named, not _is_units(row), labels, i))
    return max(ranks)[-1] if ranks else None


def _is_title(source: Source, header: int, sample: Row, wanted: Sequence[Column]) -> bool:
    """Whether the row is prose, which spaces split like names: too many words, then an empty line.

    Without the empty line it may name a column that the rows lack, which would shift positions.
    """
    if not isinstance(source, TextFile) or source.delimiter != " ":
        return False
    by_name = any(isinstance(column, str) and not is_value(column) for column in wanted)
    set_apart = not "".join(source.lines[source.lines_before[header] + 1 :][:1]).strip()
    if by_name or not set_apart or _width(source.head[header]) <= _width(sample):
        return False
    try:
        _names(source, header, sample[: _width(sample)])
    except ValueError:
        return True
    return False


def _names(source: Source, header: int, sample: Row) -> list[str]:
    """The header's names, one for each column of a `sample` row at least."""
    row = source.head[header]
    names = _uncommented(row[: _width(row)])
    if not isinstance(source, TextFile) or source.delimiter != " ":
        if source.delimiter == "," and len(row) < len(sample):
            raise _mismatch(source, names, sample, "Put numbers with decimal commas in quotes.")
        return names + [""] * (len(sample) - len(names))
    names = [name for name in names if name]
    if len(names) > len(sample):  # wider gaps may set apart names that contain spaces
        line = source.lines[source.lines_before[header]].lstrip("#% ").rstrip()
        names = apart if len(apart := re.split(r"\s{2,}", line)) == len(sample) else names
    for i in reversed(range(1, len(names))):
        if re.fullmatch(r"[(\[].*[)\]]", names[i]):
            names[i - 1 : i + 1] = [f"{names[i - 1]} {names[i]}"]
    clocks = [i for i, cell in enumerate(sample) if i and ":" in str(cell) and is_value(cell)]
    if clocks and len(names) == len(sample) - 1:  # the space inside a timestamp split it
        names.insert(clocks[0], f"{names[clocks[0] - 1]} clock")
    if len(names) != len(sample):
        raise _mismatch(source, names, sample, "Put names that contain spaces in quotes.")
    return names


def _mismatch(source: Source, names: list[str], sample: Row, remedy: str) -> ValueError:
    return ValueError(
        f"The header of {source.name} has {len(names)} names, {names}, but its rows have "
        f"{len(sample)} cells, as in {sample}. Give each column one name. {remedy}"
    )


def matches(name: str, names: Sequence[str]) -> list[int]:
    """Exact matches; else those but for case and spaces; else those but for a unit in brackets."""
    bare = [match[1] if (match := _UNIT_SUFFIX.fullmatch(other)) else other for other in names]
    return (
        [i for i, other in enumerate(names) if other == name.strip()]
        or [i for i, other in enumerate(names) if folded(other) == folded(name)]
        or [i for i, other in enumerate(bare) if other == name.strip()]
        or [i for i, other in enumerate(bare) if folded(other) == folded(name)]
    )


def _uncommented(row: Row) -> list[str]:
    return [re.sub(r"^[#%](\s+|$)|^#(?=\w)", "", str(row[0])), *map(str, row[1:])]


def _is_data(row: Row, valued: list[int], below_header: bool) -> bool:
    """Whether a row above the first typical one is a sample with values missing."""
    if is_label(row[valued[0]]) or set(row) - {""} == {"-"}:
        return below_header and _values(row, valued) > 0 and not _is_units(row)
    if _values(row, valued):
        return _width(row) > 1 or not is_label(row[0])
    return not any(is_label(row[i]) for i in valued) and not (is_label(row[0]) and _width(row) == 1)


def _is_units(row: Row) -> bool:
    cells = [folded(cell) for cell in row if cell != ""]
    return 2 * sum(bool(_UNIT.fullmatch(cell)) for cell in cells) >= len(cells)


def _unit(name: str, below: Cell) -> str:
    match = _UNIT_SUFFIX.fullmatch(name)
    return re.sub(r"^[(\[](.*)[)\]]$|^-$", r"\1", str(below)) or (match[2] if match else "")


def _values(row: Row, valued: list[int]) -> int:
    return sum(is_value(row[i]) for i in valued)


def _width(row: Row) -> int:
    return max(i + 1 for i, cell in enumerate(row) if cell != "")


def _padded(row: Row, width: int) -> Row:
    return [*row, *[""] * (width - len(row))][:width]
