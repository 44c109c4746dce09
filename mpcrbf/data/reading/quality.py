"""A historian's verdict on each of its values."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np

from ...core.types import Mask
from .cells import Cell, folded, readings

NAME = re.compile(r"(.*?)[ ._/-]*(quality|status|qual)( ?_?(code|detail))?|is ?_?good")
_BAD = re.compile(
    r"bad.*|invalid.*|.*(fail|error|fault|timeout).*|no ?(data|value)|not ?(connected|good)"
    r"|out ?of ?service|offline"
)


def bad_rows(
    marks: Any, column: str, good: Collection[Cell] | None, usual: Collection[str] = ()
) -> Mask:
    """`marks` is a Categorical. Without `good`, a word is bad if it plainly says so, and a numeric
    code if there are `usual` ones and it is not among them."""
    chosen = {_code(each) for each in good or ()}

    def is_bad(mark: str) -> bool:
        if good is not None:
            return bool(mark) and _code(mark) not in chosen
        if "good" in folded(column) and _code(mark) in ("false", "true", 0, 1):
            return _code(mark) in ("false", 0)
        if readings(mark):
            return bool(usual) and mark not in usual
        return bool(_BAD.fullmatch(folded(mark))) and not folded(mark).startswith(("no e", "no f"))

    return np.asarray(np.array([*map(is_bad, marks.categories)], dtype=bool)[marks.codes])


def commonest_code(marks: Any) -> list[str]:
    """The numeric code that most rows have, with any that are as common. Historians disagree on
    which is good: 192 for some, and 0 for others."""
    counts = marks.value_counts()
    counts = counts[np.array([bool(readings(mark)) for mark in counts.index], dtype=bool)]
    return list(counts.index[(counts == counts.max()) & (counts > 0)])


def account(name: str, marks: Any, bad: Mask) -> list[str]:
    if not bad.any():
        return []
    counts = marks[bad].value_counts().sort_values(ascending=False)
    found = ", ".join(f"{n:,} {mark!r}" for mark, n in counts[counts > 0][:4].items())
    if bad.all():
        raise ValueError(
            f"Every value of {name!r} is of bad quality ({found}). Name the codes to keep in good=."
        )
    return [
        f"Values of {name!r} left out for their quality: {found}. Name the good codes in good=."
    ]


def _code(mark: Cell) -> Cell:
    return min(readings(mark).values(), default=folded(mark))
