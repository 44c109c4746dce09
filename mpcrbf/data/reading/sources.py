"""Telling what kind of table was given. The content decides, and not the extension."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from . import source
from .frames import Frame, matlab_tables, parquet_table
from .source import ADVICE, Source, require_within
from .text_file import HEAD_BYTES, LabVIEWFile, TextFile
from .workbook import open_sheets


@contextmanager
def open_sources(given: Any, sheet: str | int | None) -> Iterator[Sequence[Source]]:
    """The tables that are to be tried: most kinds of file have one."""
    if isinstance(given, pd.DataFrame):
        yield [Frame("the DataFrame", given)]
        return
    if not isinstance(given, str | os.PathLike):
        raise TypeError(
            f"Give one file or DataFrame, not a {type(given).__name__}. For several files, "
            "read each and give `identify` the list, or join them first with pandas.concat."
        )
    path = Path(given).expanduser()
    with path.open("rb") as file:
        sample = file.read(HEAD_BYTES)
    require_within(path.name, path.stat().st_size, source.MOST_BYTES, "bytes")
    if sample.startswith(b"\xd0\xcf\x11\xe0"):
        raise ValueError(f"{path.name} is an old .xls or has a password. {ADVICE}")
    if sample.startswith((b"\x1f\x8b", b"7z\xbc\xaf", b"\xfd7zXZ")):
        raise ValueError(f"{path.name} is compressed. Unpack it first.")
    if sample.startswith(b"PK\x03\x04"):
        with open_sheets(path, sheet) as sheets:
            yield sheets
    elif sheet is not None:
        raise ValueError(f"{path.name} is not a workbook, so it has no sheets. Leave out sheet=.")
    elif sample.startswith(b"PAR1") and b"\0" in sample:
        yield [parquet_table(path)]
    elif sample[126:128] in (b"IM", b"MI") and 0 in sample[124:126]:
        yield matlab_tables(path)
    else:
        if path.stat().st_size > source.MOST_ROWS:
            _require_few_lines(path, b"\n" if b"\n" in sample else b"\r")
        yield [
            (
                LabVIEWFile
                if b"LabVIEW Measurement\t" in sample[:25].replace(b",", b"\t")
                else TextFile
            )(path, sample)
        ]


def _require_few_lines(path: Path, line_end: bytes) -> None:
    lines = 0
    with path.open("rb") as file:
        while block := file.read(HEAD_BYTES):
            lines += block.count(line_end)
            require_within(path.name, lines, source.MOST_ROWS, "rows")
