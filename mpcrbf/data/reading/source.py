"""What the reader needs of any table, and the limits on its size."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

from .cells import Row

MOST_ROWS = 50_000_000
MOST_BYTES = 8 * 10**9
MOST_UNPACKED_BYTES = 10**9
"""Of a workbook or a MATLAB file, which are read whole."""
HEAD_ROWS = 1000
BLOCK_CELLS = 10**6
ADVICE = "Save it as CSV in UTF-8, or as .xlsx."


class Source(ABC):
    name: str
    head: list[Row]
    """Its first rows that are not empty, from which the layout is found."""
    delimiter = ""
    empty_rows = 0
    names: Sequence[str] | None = None
    """Those of its columns, if the format itself says. Then `head` is all data."""
    units: Sequence[str] = ()
    dt: float | None = None
    """In seconds, if the format states one."""
    index: int | None = None
    """The column that is a DataFrame's index of times."""

    @abstractmethod
    def blocks(
        self, start: int, width: int, columns: Sequence[int], text: Sequence[int], decimal: str
    ) -> Iterator[Any]:
        """DataFrames of `columns`, from `head[start]` on, with those in `text` left unparsed."""


def require_within(name: str, size: int, most: int, what: str) -> None:
    if size > most:
        raise ValueError(
            f"{name} is beyond the limit of {most:,} {what}. "
            "Export a shorter period or fewer columns, as CSV."
        )
