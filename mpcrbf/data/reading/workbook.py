"""The sheets of an .xlsx workbook as rows of cells."""

import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from ...core.checks import position
from . import source
from .cells import Row, cell_of, folded
from .source import ADVICE, HEAD_ROWS, Source, require_within

SHEET_ROWS = 2**20


@contextmanager
def open_sheets(path: Path, sheet: str | int | None) -> Iterator[Sequence[Source]]:
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
            archive.getinfo("xl/workbook.xml")
        require_within(path.name, size, source.MOST_UNPACKED_BYTES, "bytes unpacked")
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # about styles that it leaves out
            with closing(pd.ExcelFile(path, engine="openpyxl")) as file:
                if not file.book.worksheets:
                    raise ValueError(
                        f"{path.name} has no sheets that can be read, as when it is saved as a "
                        'Strict Open XML Spreadsheet. Save it as an "Excel Workbook", or as CSV.'
                    )
                yield [Sheet(page) for page in _pages(file.book.worksheets, sheet)]
    except (zipfile.BadZipFile, KeyError, SyntaxError) as error:
        raise ValueError(
            f"{path.name} is not a readable workbook: {error}. If it is an archive, unpack it. "
            f"Otherwise: {ADVICE}"
        ) from None


def _pages(pages: list[Any], sheet: str | int | None) -> list[Any]:
    if sheet is None:
        return pages
    named = [page for page in pages if folded(page.title) == folded(sheet)]
    placed = [page for i, page in enumerate(pages) if str(i) == str(sheet)]
    found = named + placed if isinstance(sheet, str) else placed + named
    return found[:1] or [pages[position(str(sheet), [page.title for page in pages], "sheet")]]


class Sheet(Source):
    def __init__(self, page: Any) -> None:
        page.reset_dimensions()  # some programs write a wrong size
        self.page, self.name, self.empty_rows = page, f"sheet {page.title!r}", 0
        self.head = list(islice(self._rows(), HEAD_ROWS))

    def _rows(self) -> Iterator[Row]:
        self.empty_rows = waiting = 0
        for cells in islice(self.page.iter_rows(values_only=True), SHEET_ROWS):
            row = [cell_of(value) for value in cells]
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
