"""The wanted columns of a table, read block by block into arrays."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from ...core.types import Array, Indices
from .cells import NumberColumn, decimal_mark, folded, is_label, readings
from .layout import Layout
from .timestamps import TimestampReader

Clock = tuple[int, ...]
"""The column that holds some rows' times, or their date column and their clock column."""
NUMERIC_TIMES = ("number", "serial")
FOOTER_ROWS = 20
_SUMMARY = re.compile(r"(grand )?(totals?|summe|sum|average|avg|mean|min|max|count)(imum)?:?")


@dataclass(frozen=True)
class Wanted:
    """Columns, by their positions."""

    numbers: Sequence[int]
    clocks: Sequence[Clock]
    labels: Sequence[int] = ()
    keeps: Callable[[str], bool] | None = None
    """Whether to keep a row, by its first label."""


@dataclass(frozen=True)
class Columns:
    """A number is NaN where there is none, and infinite where a word such as Bad stands for it."""

    numbers: dict[int, Array]
    times: dict[Clock, Array]
    """As the file has them, or from `stamps` if that is not None."""
    labels: dict[int, Any]
    """pandas Categoricals of text."""
    rows: Indices
    """The number of each data row, from 0."""
    stamps: TimestampReader | None
    readers: dict[int, NumberColumn]


def read_columns(
    layout: Layout, wanted: Wanted, decimal: str | None, form: str | None, notes: list[str]
) -> Columns:
    clocks = list(dict.fromkeys(wanted.clocks))
    stamped = bool(clocks) and form not in NUMERIC_TIMES
    stamped = stamped and bool(form or len(clocks[0]) == 2 or layout.holds_timestamps(clocks[0][0]))
    stamps = TimestampReader(layout.names[clocks[0][0]], form) if stamped else None
    of_time = [column for clock in clocks for column in clock]
    numeric = [*wanted.numbers, *([] if stamped else of_time)]
    mark, known = _decimal_mark(layout, numeric, decimal)
    readers = {i: NumberColumn(layout.names[i], mark, known) for i in numeric}
    numbers: dict[int, list[Array]] = {i: [] for i in numeric}
    times: dict[Clock, list[Array]] = {clock: [] for clock in clocks}
    labels: dict[int, list[Any]] = {i: [] for i in wanted.labels}
    rows = []
    for block in _blocks(layout, numeric, [*of_time * stamped, *labels], mark, notes):
        if wanted.keeps:
            tags = _labels(block[wanted.labels[0]])
            block = block[np.array([*map(wanted.keeps, tags.categories)], dtype=bool)[tags.codes]]
        rows.append(block.index.to_numpy())
        for i, reader in readers.items():
            numbers[i].append(reader.convert(block[i]))
        for clock, parts in times.items():
            parts.append(
                stamps.convert(*(block[i] for i in clock)) if stamps else numbers[clock[0]][-1]
            )
        for i, texts in labels.items():
            texts.append(_labels(block[i]))
    if layout.source.empty_rows:
        notes.append(f"Empty rows skipped: {layout.source.empty_rows:,}.")
    return Columns(
        {i: np.concatenate(numbers[i]) for i in wanted.numbers},
        {clock: np.concatenate(parts) for clock, parts in times.items()},
        {i: union_categoricals(parts) for i, parts in labels.items()},
        np.concatenate(rows),
        stamps,
        readers,
    )


def _labels(cells: Any) -> Any:
    codes, distinct = pd.factorize(cells.to_numpy(dtype=object, na_value=""))
    texts = [f"{c:.15g}" if isinstance(c, int | float) else str(c).strip() for c in distinct]
    merged, names = pd.factorize(np.array(texts, dtype=object))
    return pd.Categorical.from_codes(merged[codes], pd.Index(names, dtype=object))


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
    first = next((i for i in range(width) if layout.cells(i)), 0)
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
    yield _aligned(held if source.names else _without_footer(held, first, notes), layout)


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
