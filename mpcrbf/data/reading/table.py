"""The wanted columns of a table, read block by block into arrays."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ...core.types import Array
from .cells import NumberColumn, decimal_mark, folded, is_label, readings
from .layout import Layout
from .timestamps import TimestampColumn

FOOTER_ROWS = 20
_SUMMARY = re.compile(r"(grand )?(totals?|summe|sum|average|avg|mean|min|max|count)(imum)?:?")


@dataclass(frozen=True)
class TableColumns:
    """`times` is as the file has them, or from `stamps` if that is not None."""

    values: Array
    times: Array
    stamps: TimestampColumn | None
    notes: list[str]


def read_table(
    layout: Layout, signals: Sequence[int], time: Sequence[int], decimal: str | None
) -> TableColumns:
    stamped = len(time) == 2 or any(map(layout.holds_timestamps, time))
    stamps = TimestampColumn(layout.names[time[0]]) if stamped else None
    numeric = [*signals, *([] if stamped else time)]
    mark, known = _decimal_mark(layout, numeric, decimal)
    numbers = [NumberColumn(layout.names[i], mark, known) for i in numeric]
    notes = list(layout.notes)
    value_blocks, time_blocks = [], []
    for block in _blocks(layout, numeric, time if stamped else [], mark, notes):
        columns = [number.convert(block[i]) for number, i in zip(numbers, numeric, strict=True)]
        value_blocks.append(np.column_stack(columns[: len(signals)]))
        if time:
            time_blocks.append(stamps.convert(*(block[i] for i in time)) if stamps else columns[-1])
    values = np.concatenate(value_blocks)
    for number, column in zip(numbers, values.T, strict=False):
        notes += number.account(column)
    if layout.source.empty_rows:
        notes.append(f"Empty rows skipped: {layout.source.empty_rows:,}.")
    return TableColumns(values, np.concatenate(time_blocks or [np.empty(0)]), stamps, notes)


def _decimal_mark(layout: Layout, columns: Sequence[int], given: str | None) -> tuple[str, bool]:
    """The mark, and whether it is known well enough to take the other one for thousands."""
    cells = [cell for i in columns for cell in layout.cells(i)]
    mark = given or decimal_mark(cells) or decimal_mark(c for r in layout.rows[:100] for c in r)
    if mark:
        return mark, True
    # Semicolons are there because the comma is taken.
    return "," if layout.source.delimiter == ";" else ".", False


def _blocks(
    layout: Layout, numeric: Sequence[int], text: Sequence[int], mark: str, notes: list[str]
) -> Iterator[Any]:
    """Blocks of data rows. The first column is read to find a footer, and the last and the one
    after it to find rows whose cells have shifted."""
    width, source = len(layout.names), layout.source
    first = next(i for i in range(width) if layout.cells(i))
    last = [width - 1] if source.delimiter == " " else []
    columns = sorted({first, *numeric, *text, *last, width})
    blocks = source.blocks(layout.start, width + 1, columns, text, mark)
    held = next(blocks)
    for block in blocks:
        if len(block) < FOOTER_ROWS:
            block = pd.concat([held, block])
        else:
            yield _aligned(held, layout)
        held = block
    yield _aligned(_without_footer(held, first, notes), layout)


def _without_footer(block: Any, first: int, notes: list[str]) -> Any:
    labels: list[str] = []
    for _, row in block.iloc[:-FOOTER_ROWS:-1].iterrows():
        label = row[first]
        is_remark = not any(readings(cell) for cell in row) and row.count() == 1
        is_summary = _SUMMARY.fullmatch(folded(label)) and label != block[first].iloc[0]
        if not (is_label(label) and (is_remark or is_summary)) or len(labels) + 1 == len(block):
            break
        labels.append(label)
    if labels:
        notes.append(f"Rows skipped below the data: {len(labels)}, from {labels[-1][:40]!r}.")
    return block.iloc[: len(block) - len(labels)]


def _aligned(block: Any, layout: Layout) -> Any:
    width, source = len(layout.names), layout.source
    # A remark beside the table does no harm, but an extra number means that a cell was split.
    extra = [row for row, cell in block[width].dropna().items() if readings(cell)]
    if extra and source.delimiter:
        raise ValueError(
            f"Data row {extra[0] + 1:,} of {source.name} has more than {width} cells. "
            "Put cells that contain the separator in quotes, or name every column."
        )
    if source.delimiter == " " and (short := block[width - 1].isna()).any():
        raise ValueError(
            f"Data row {short.idxmax() + 1:,} of {source.name} has fewer than {width} cells, and "
            "spaces do not show which is missing. Write NaN in its place, or remove the row."
        )
    return block
