"""What a cell of a table holds: a number, a time, a status or a label."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from ...core.types import Array
from .timestamps import is_timestamp

Cell: TypeAlias = str | float
Row: TypeAlias = list[Cell]

_STATUS = re.compile(r"|-+|\?+|#[\w/]+[!?]?|null|none|nan|n/?a|bad|error|no data|[+-]?inf(inity)?")
_ABSENT = ("", "nan", "null", "none")
_SWITCHES = {"true": 1.0, "false": 0.0, "on": 1.0, "off": 0.0}
_NUMBERS = {
    mark: re.compile(
        rf"[+-]?(?=[{mark}]?\d)(\d*|[1-9]\d{{0,2}}([{other} '\u2019]\d{{3}})+)"
        rf"([{mark}]\d*)?([ed][+-]?\d+)?"
    )
    for mark, other in (".,", ",.")
}


def folded(cell: Cell) -> str:
    """The text without regard to letter case, spacing or Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", str(cell)).casefold().split())


def cell_of(value: Any) -> Cell:
    """What a workbook or a DataFrame holds, as a number or as text."""
    if isinstance(value, str):
        return value.strip()
    if value is None or pd.isna(value) is True:
        return ""
    if isinstance(value, timedelta):
        minutes, seconds = divmod(value.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}"
    if isinstance(value, int | float):
        return +value  # a bool becomes 0 or 1
    return str(value)


def readings(cell: Cell) -> dict[str, float]:
    """The number that a cell holds, under each decimal mark that it can be read with."""
    text = folded(cell).replace("\u2212", "-")
    if text.endswith("-") or (text.startswith("(") and text.endswith(")")):
        text = "-" + text.lstrip("(")[:-1]
    return {
        mark: float(re.sub(rf"[^\de+\-{mark}]", "", text.replace("d", "e")).replace(",", "."))
        for mark, pattern in _NUMBERS.items()
        if pattern.fullmatch(text)
    }


def is_value(cell: Cell) -> bool:
    return bool(readings(cell)) or is_timestamp(str(cell))


def is_label(cell: Cell) -> bool:
    return not is_value(cell) and not _STATUS.fullmatch(folded(cell))


def decimal_mark(cells: Iterable[Cell]) -> str | None:
    """The mark of the first cell that can be read in one way only, such as 0,5 but not 1,234."""
    options = (readings(cell) for cell in cells if isinstance(cell, str))
    return next((mark for option in options if len(option) == 1 for mark in option), None)


@dataclass
class NumberColumn:
    """Turns the blocks of one column into floats, and counts the words that it meets.

    An empty cell becomes NaN, and a word such as Bad becomes infinite.
    """

    name: str
    mark: str
    mark_is_known: bool
    words: Counter[str] = field(default_factory=Counter)

    def convert(self, cells: Any) -> Array:
        if cells.dtype.kind in "fiub":
            values: Array = cells.to_numpy(dtype=float, copy=True)
            self.words["inf"] += int(np.isinf(values).sum())
        else:
            codes, distinct = pd.factorize(cells.to_numpy(dtype=object, na_value=""))
            texts = distinct.tolist()
            parsed = np.array([self._number(cell) for cell in texts], dtype=float)
            counts = np.bincount(codes)
            for i in np.flatnonzero(~np.isfinite(parsed)):
                self.words[str(texts[i]).strip()] += int(counts[i])
            values = parsed[codes]
        return values

    def _number(self, cell: Cell) -> float:
        if not isinstance(cell := cell_of(cell), str):
            return cell
        if ("," if self.mark == "." else ".") not in cell:
            try:
                return float(cell.replace(",", "."))
            except ValueError:
                pass
        options = readings(cell)
        if not options:
            return _SWITCHES.get(folded(cell), math.nan if folded(cell) in _ABSENT else math.inf)
        if self.mark not in options or (len(set(options.values())) > 1 and not self.mark_is_known):
            raise ValueError(
                f"Cannot tell the decimal mark of {cell.strip()!r} in column {self.name!r}. "
                "Pass decimal=',' or decimal='.', and use that mark throughout the column."
            )
        return options[self.mark]

    def account(self, values: Array) -> list[str]:
        """A note on the missing values of the whole column; an error if it has nothing else."""
        missing = int((~np.isfinite(values)).sum())
        words = Counter({repr(word): n for word, n in self.words.items() if word})
        words["empty"] = missing - words.total()
        found = ", ".join(f"{n:,} {word}" for word, n in (+words).most_common(4))
        if missing == len(values):
            raise ValueError(
                f"Column {self.name!r} holds no numbers ({found}). "
                "Choose another column, or export plain numbers without units."
            )
        return [f"Missing values in {self.name!r}: {missing:,} ({found})."] if missing else []
