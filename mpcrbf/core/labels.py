"""Users' arrays: what their labels, masks and units say is never dropped."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from .types import Array


def floats(values: Any) -> Array:
    """A copy, with NaN for whatever a NumPy mask or pandas marks as missing."""
    if isinstance(values, np.ma.MaskedArray):
        return np.array(np.ma.filled(values.astype(float), np.nan))
    if hasattr(values, "isna") and np.asarray(values.isna()).any():
        return np.array(values.to_numpy(na_value=np.nan), dtype=float)
    return np.array(values, dtype=float)


def column_labels(table: Any) -> list[str] | None:
    """Those of a DataFrame, or the name of a Series. Numbers are positions, not labels."""
    return _texts(getattr(table, "columns", [getattr(table, "name", None)]))


def in_order(row: Any, names: Sequence[str], what: str) -> Any:
    """One value for each of `names`: by label from a mapping, a Series or a one-row DataFrame."""
    if hasattr(row, "columns") and len(row) == 1:
        row = row.iloc[0]
    if not (hasattr(row, "items") and (labels := _texts(row.keys()))):
        return row
    if len(labels) == len(names) == 1:
        places = [0]  # nothing can be crossed
    else:
        places = places_of(names, labels, what, "Name them so, or pass an array in that order.")
    if isinstance(row, Mapping):
        return [row[labels[place]] for place in places]
    return row.iloc[places]


def share_a_name(names: Sequence[str], labels: Sequence[str]) -> bool:
    return not {name.casefold() for name in names}.isdisjoint(map(str.casefold, labels))


def places_of(names: Sequence[str], labels: Sequence[str], what: str, remedy: str) -> list[int]:
    """Where each name stands among the labels. Letter case counts only where it has to."""
    places = []
    for name in names:
        found = [i for i, label in enumerate(labels) if label == name] or [
            i for i, label in enumerate(labels) if label.casefold() == name.casefold()
        ]
        if len(found) != 1 or found[0] in places:
            raise ValueError(
                f"{what} must have each of {list(names)} once, but has {list(labels)}. {remedy}"
            )
        places += found
    return places


def merged_units(
    units: Mapping[str, str], others: Mapping[str, str], source: str, other_source: str
) -> dict[str, str]:
    """A signal with no unit agrees with any. Two different ones are an error."""
    known = {name.casefold(): unit for name, unit in units.items() if unit}
    for name, unit in others.items():
        if unit and not _same_unit(first := known.get(name.casefold(), unit), unit):
            raise ValueError(
                f"{name} is in {unit} in {other_source}, but in {first} in {source}. Convert one, "
                "or spell them alike if they are the same unit."
            )
    return dict(units) | {name: unit for name, unit in others.items() if unit}


def _same_unit(one: str, other: str) -> bool:
    """Letter case is only spelling, but for that of mW and MW."""
    milli_and_mega = {one[0], other[0]} == {"m", "M"} and one[1:] == other[1:]
    return one.casefold() == other.casefold() and not milli_and_mega


def require_same_rows(*tables: Any) -> None:
    """Rows are paired by position, so the same labels in another order can only be a mistake."""
    indexes = [table.index for table in tables if hasattr(table, "iloc")]
    if any(not one.equals(other) and set(one) == set(other) for one, other in pairwise(indexes)):
        raise ValueError(
            "The tables have their rows in different orders. Sort them by their index."
        )


def _texts(labels: Any) -> list[str] | None:
    labels = list(labels)
    return labels if labels and all(isinstance(label, str) for label in labels) else None
