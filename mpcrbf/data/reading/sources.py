"""Text files and workbooks as rows of cells."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import timedelta
from itertools import islice
from pathlib import Path
from typing import Any, Protocol, TextIO

import charset_normalizer
import pandas as pd

from ...core.checks import position
from .cells import Cell, Row, folded, is_value

MOST_ROWS = 50_000_000
MOST_BYTES = 8 * 10**9
MOST_WORKBOOK_BYTES = 10**9
SHEET_ROWS = 2**20
HEAD_ROWS = 1000
HEAD_BYTES = 2**20
BLOCK_CELLS = 10**6
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
ADVICE = "Save it as CSV in UTF-8, or as .xlsx."


class Source(Protocol):
    """A table. `head` is its first rows that are not empty, from which the layout is found."""

    name: str
    delimiter: str
    head: list[Row]
    empty_rows: int

    def blocks(
        self, start: int, width: int, columns: Sequence[int], text: Sequence[int], decimal: str
    ) -> Iterator[Any]:
        """DataFrames of `columns`, from `head[start]` on, with those in `text` left unparsed."""


@contextmanager
def open_sources(path: Path, sheet: str | int | None) -> Iterator[Sequence[Source]]:
    """The one table of a text file, or the sheets of a workbook that are to be tried."""
    with path.open("rb") as file:
        sample = file.read(HEAD_BYTES)
    _require_within(path, path.stat().st_size, MOST_BYTES, "bytes")
    if sample.startswith(b"\xd0\xcf\x11\xe0"):
        raise ValueError(f"{path.name} is an old .xls or has a password. {ADVICE}")
    if sample.startswith(b"PK\x03\x04"):
        with _workbook(path) as book:
            yield [Sheet(page) for page in _pages(book.worksheets, sheet)]
    elif sheet is not None:
        raise ValueError(f"{path.name} is not a workbook, so it has no sheets. Leave out sheet=.")
    else:
        if path.stat().st_size > MOST_ROWS:
            _require_few_lines(path, b"\n" if b"\n" in sample else b"\r")
        yield [TextFile(path, sample)]


def _require_within(path: Path, size: int, most: int, what: str) -> None:
    if size > most:
        raise ValueError(
            f"{path.name} is beyond the limit of {most:,} {what}. "
            "Export a shorter period or fewer columns, as CSV."
        )


def _require_few_lines(path: Path, line_end: bytes) -> None:
    lines = 0
    with path.open("rb") as file:
        while block := file.read(HEAD_BYTES):
            lines += block.count(line_end)
            _require_within(path, lines, MOST_ROWS, "rows")


class TextFile:
    def __init__(self, path: Path, sample: bytes) -> None:
        self.path, self.name, self.empty_rows = path, path.name, 0
        while len(sample) > HEAD_BYTES // 2 and sample[-1] > 127:  # end on a whole character
            sample = sample[:-2]
        # A table is not prose, so the library's ranking by language gives way to this order.
        matches = charset_normalizer.from_bytes(sample, cp_isolation=ENCODINGS, threshold=10)
        match = min(matches, key=lambda match: ENCODINGS.index(match.encoding), default=None)
        if match is None:
            raise ValueError(f"{path.name} is not text in UTF-8, UTF-16 or Windows-1252. {ADVICE}")
        self.encoding = match.encoding.replace("utf_8", "utf_8_sig")
        with self._open() as file:
            lines = file.read(HEAD_BYTES).replace("\0", "").split("\n")
            lines = lines[: -1 if file.read(1) else None][: 2 * HEAD_ROWS]
        try:
            self.delimiter = max("\t;|, ", key=lambda delimiter: _fit(lines, delimiter))
            rows = list(_split(lines, self.delimiter))
        except csv.Error as error:
            raise ValueError(f"{path.name} is not a table: {error}. {ADVICE}") from None
        self.head = [row for _, row in rows]
        self.lines, self.lines_before = lines, [before for before, _ in rows]

    def _open(self) -> TextIO:
        return self.path.open(encoding=self.encoding, errors="replace")

    def blocks(
        self, start: int, width: int, columns: Sequence[int], text: Sequence[int], decimal: str
    ) -> Iterator[Any]:
        with self._open() as file:
            for _ in range(self.lines_before[start]):
                file.readline()
            body = _Body(file, self.delimiter, width)
            try:
                for block in pd.read_csv(
                    body,
                    sep=r"\s+" if self.delimiter == " " else self.delimiter,
                    usecols=[str(i) for i in columns],
                    dtype={str(i): object for i in text},
                    decimal=decimal,
                    index_col=False,
                    skipinitialspace=True,
                    keep_default_na=False,
                    na_values=[""],
                    low_memory=False,
                    chunksize=max(BLOCK_CELLS // width, 100),
                ):
                    yield block.rename(columns=int)
            except pd.errors.ParserError as error:
                raise ValueError(
                    f"{self.name} is not a table: {error}. Look for a quote that is not closed."
                ) from None
            self.empty_rows = body.empty_rows


class _Body(io.TextIOBase):
    """A file's remaining lines, less those of bare separators, under a header that numbers the
    columns. The header makes pandas pad short rows, which `names` with `usecols` does not."""

    def __init__(self, file: TextIO, delimiter: str, width: int) -> None:
        self.file, self.empty_rows = file, 0
        self.pending = delimiter.join(map(str, range(width)))
        self.empty = re.compile(rf'\n[{delimiter} "]+(?=\n|\Z)')

    def read(self, size: int | None = -1) -> str:
        lines = self.file.read(size or -1) + self.file.readline()
        if not lines:
            return ""
        lines, found = self.empty.subn("", "\n" + lines.replace("\0", ""))
        self.empty_rows += found
        lines, self.pending = self.pending + lines, ""
        return lines or "\n"


def _split(lines: Sequence[str], delimiter: str) -> Iterator[tuple[int, Row]]:
    """Each row that is not empty, after the number of lines above it."""
    if delimiter == " ":
        lines = [line.expandtabs().strip() for line in lines]
    reader, before = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 0
    for row in reader:
        if any(cell.strip() for cell in row):
            yield before, [cell.strip() for cell in row]
        before = reader.line_num


def _fit(lines: Sequence[str], delimiter: str) -> float:
    """How many digits end up in cells that are numbers or times.

    Counting separators would not do: a decimal comma is as regular as a separating one.
    """
    rows = [row for _, row in _split(lines, delimiter) if len(row) > 1][-30:]
    digits = sum(sum(map(str.isdigit, str(cell))) for row in rows for cell in row if is_value(cell))
    return digits * (0.8 if delimiter == " " else 1)  # spaces also occur inside cells


@contextmanager
def _workbook(path: Path) -> Iterator[Any]:
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
            archive.getinfo("xl/workbook.xml")
        _require_within(path, size, MOST_WORKBOOK_BYTES, "bytes unpacked")
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # about styles that it leaves out
            with closing(pd.ExcelFile(path, engine="openpyxl")) as file:
                yield file.book
    except (zipfile.BadZipFile, KeyError, SyntaxError) as error:
        raise ValueError(f"{path.name} is not a readable workbook: {error}. {ADVICE}") from None


def _pages(pages: list[Any], sheet: str | int | None) -> list[Any]:
    if sheet is None:
        return pages
    named = [page for page in pages if folded(page.title) == folded(sheet)]
    placed = [page for i, page in enumerate(pages) if str(i) == str(sheet)]
    found = named + placed if isinstance(sheet, str) else placed + named
    return found[:1] or [pages[position(str(sheet), [page.title for page in pages], "sheet")]]


class Sheet:
    delimiter = ""

    def __init__(self, page: Any) -> None:
        page.reset_dimensions()  # some programs write a wrong size
        self.page, self.name, self.empty_rows = page, f"sheet {page.title!r}", 0
        self.head = list(islice(self._rows(), HEAD_ROWS))

    def _rows(self) -> Iterator[Row]:
        self.empty_rows = waiting = 0
        for cells in islice(self.page.iter_rows(values_only=True), SHEET_ROWS):
            row = [_cell(value) for value in cells]
            if any(cell != "" for cell in row):
                self.empty_rows, waiting = self.empty_rows + waiting, 0
                yield row
            else:
                waiting += 1

    def blocks(
        self, start: int, width: int, columns: Sequence[int], text: Sequence[int], decimal: str
    ) -> Iterator[Any]:
        rows = islice(self._rows(), start, None)
        cells = [[row[i] if i < len(row) else "" for i in columns] for row in rows]
        block = pd.DataFrame(cells, columns=columns, dtype=object)
        yield block.mask(block == "")


def _cell(value: Any) -> Cell:
    if isinstance(value, timedelta):
        minutes, seconds = divmod(value.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}"
    if isinstance(value, int | float):
        return +value  # a bool becomes 0 or 1
    return "" if value is None else str(value).strip()
