"""A historian's verdict on each of its values."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np

from ...core.types import Mask
from .cells import Cell, folded, readings

NAME = re.compile(
    r"(.*?)[ ._/(-]*(quality|status|qual|(?<=[ ._])q)( ?_?(code|detail))?\)?|is ?_?good"
)
_CODE = re.compile(r"[+-]?\d+(\.0*)?|0x[\da-f]+", re.I)
_BAD = re.compile(
    r"b|bad.*|invalid.*|.*(fail|error|fault|timeout).*|no ?(data|value)|not ?(connected|good)"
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
        if _CODE.fullmatch(mark):
            return bool(usual) and mark not in usual
        return bool(_BAD.fullmatch(folded(mark))) and not folded(mark).startswith(("no e", "no f"))

    return np.asarray(np.array([*map(is_bad, marks.categories)], dtype=bool)[marks.codes])


def commonest_code(marks: Any) -> list[str]:
    """The numeric code that most rows have, with any that are as common. Historians disagree on
    which is good: 192 for some, and 0 for others."""
    counts = marks.value_counts()
    counts = counts[np.array([bool(_CODE.fullmatch(mark)) for mark in counts.index], dtype=bool)]
    return list(counts.index[(counts == counts.max()) & (counts > 0)])


def account(name: str, marks: Any, bad: Mask, named: bool) -> list[str]:
    """`named` says whether the user gave the good ones."""
    if bad.all():
        raise ValueError(
            f"Every value of {name!r} is of bad quality ({_counted(marks)}). Name the codes to "
            "keep in good=."
        )
    notes, kept = [], marks[~bad]
    if bad.any():
        notes.append(f"Values of {name!r} left out for their quality: {_counted(marks[bad])}.")
    if not named and len(set(kept.unique()) - {""}) > 1:
        notes.append(f"Kept values of {name!r} that differ in quality: {_counted(kept)}.")
    return notes + ["If that is wrong, name the good codes in good=."] * (bool(notes) and not named)


def _counted(marks: Any) -> str:
    counts = marks.value_counts().sort_values(ascending=False)
    return ", ".join(f"{n:,} {mark!r}" for mark, n in counts[counts > 0].iloc[:4].items())


def _code(mark: Cell) -> Cell:
    return min(readings(mark).values(), default=folded(mark))


def require_column(good: object, columns: Collection[int]) -> None:
    if good is not None and not columns:
        raise ValueError("good= is given, but no column of quality was found. Name it in quality=.")
