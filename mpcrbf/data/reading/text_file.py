"""Separated text, and LabVIEW's kind of it, as rows of cells."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TextIO

import pandas as pd
from bs4 import UnicodeDammit

from . import source
from .cells import Row, is_value, readings
from .source import ADVICE, HEAD_ROWS, Source

HEAD_BYTES = 2**20


class TextFile(Source):
    skipped = ""
    """A pattern for lines among the data that are not data."""

    def __init__(self, path: Path, sample: bytes) -> None:
        self.path, self.name = path, path.name
        while len(sample) > HEAD_BYTES // 2 and sample[-1] > 127:  # end on a whole character
            sample = sample[:-2]
        self.encoding = UnicodeDammit(
            sample or b" ", user_encodings=["utf-8", "cp1252"]
        ).original_encoding
        with self._open() as file:
            lines = _visible(file.read(HEAD_BYTES)).split("\n")
            self.lines = lines[: -1 if file.read(1) else None][: 2 * HEAD_ROWS]
        try:
            self.delimiter = max("\t;|, ", key=lambda delimiter: _fit(self.lines, delimiter))
            rows = list(_split(self.lines, self.delimiter))
        except csv.Error as error:
            raise ValueError(f"{path.name} is not a table: {error}. {ADVICE}") from None
        self.head, self.lines_before = [row for _, row in rows], [before for before, _ in rows]

    def _open(self) -> TextIO:
        return self.path.open(encoding=self.encoding, errors="replace")

    def blocks(
        self, start: int, width: int, columns: Sequence[int], text: Sequence[int], decimal: str
    ) -> Iterator[Any]:
        with self._open() as file:
            for _ in range(self.lines_before[start]):
                file.readline()
            body = _Body(file, self.delimiter, width, self.skipped)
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
                    chunksize=max(source.BLOCK_CELLS // width, 100),
                ):
                    yield block.rename(columns=int)
            except pd.errors.ParserError as error:
                raise ValueError(
                    f"{self.name} is not a table: {error}. Look for a quote that is not closed."
                ) from None
            self.empty_rows = body.empty_rows


class LabVIEWFile(TextFile):
    """Each line of a header starts with a word, and each segment of the data may have a header."""

    skipped = r"[A-Za-z*].*"

    def __init__(self, path: Path, sample: bytes) -> None:
        super().__init__(path, sample)
        first = {str(row[0]): row for row in reversed(self.head)}
        data = [i for i, row in enumerate(self.head) if not re.match(self.skipped, str(row[0]))]
        if "X_Value" not in first or not data:
            raise ValueError(
                f"{self.name} has no row of names from X_Value on, or no data below it."
            )
        self.names = [str(name) for name in first["X_Value"]]
        self.units = ["s", *map(str, first.get("Y_Unit_Label", [""])[1:])]
        steps = {cell for cell in first.get("Delta_X", [])[1:] if cell != ""}
        self.dt = min(readings(steps.pop()).values(), default=None) if len(steps) == 1 else None
        self.head = [self.head[i] for i in data]
        self.lines_before = [self.lines_before[i] for i in data]


class _Body(io.TextIOBase):
    """A file's remaining lines, less those of bare separators, under a header that numbers the
    columns. The header makes pandas pad short rows, which `names` with `usecols` does not."""

    def __init__(self, file: TextIO, delimiter: str, width: int, skipped: str) -> None:
        self.file, self.empty_rows = file, 0
        self.pending = delimiter.join(map(str, range(width)))
        self.skipped = re.compile(rf"\n{skipped}") if skipped else None
        self.empty = re.compile(rf'\n[{delimiter} "]+(?=\n|\Z)')

    def read(self, size: int | None = -1) -> str:
        lines = self.file.read(size or -1) + self.file.readline()
        if not lines:
            return ""
        lines, found = self.empty.subn("", "\n" + _visible(lines))
        lines = self.skipped.sub("", lines) if self.skipped else lines
        self.empty_rows += found
        lines, self.pending = self.pending + lines, ""
        return lines or "\n"


def _visible(text: str) -> str:
    return text.replace("\0", "").replace("\ufeff", "")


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
    if delimiter != " ":
        return digits
    # Spaces also occur inside cells, and then leave others joined.
    joined = sum(
        bool(re.search(r"[,;|]\d", str(c))) for row in rows for c in row if not is_value(c)
    )
    return 0.8 * digits * (joined < len(rows))
