"""Checks on the names and numbers that users give. Each error names the cause and the remedy."""

import math
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, TypeVar

import numpy as np

from .labels import floats, in_order
from .types import Array, Default, Expr, Limit

K = TypeVar("K")
T = TypeVar("T")
DT_TOLERANCE = 0.02
"""Sample times this close count as equal: a logger's jitter shifts its mean step by about 1%."""


def position(name: str, known: Sequence[str], kind: str = "signal") -> int:
    """Where `name` stands in `known`; the error for an unknown name lists the known ones."""
    if name not in known:
        listed = ", ".join(map(repr, known)) or "none"
        raise ValueError(f"Unknown {kind} {name!r}. Known: {listed}.")
    return known.index(name)


def require_distinct(names: Sequence[str]) -> None:
    for name in names:
        if names.count(name) > 1:
            raise ValueError(f"The name {name!r} is used twice. Give each signal its own name.")


# These three take numbers, arrays or symbols, so that exported C refuses what Python does.


def is_at_least(value: Expr, least: float) -> Expr:
    return (abs(value) < math.inf) * (value >= least)


def is_interval(low: Expr, high: Expr) -> Expr:
    return (low <= high) * (low < math.inf) * (high > -math.inf)


def allows_rest(down: Expr, up: Expr) -> Expr:
    return (down <= 0) * (up >= 0)


def number(value: Any, what: str, *, least: float = -math.inf, above: float = -math.inf) -> float:
    """`value` as a finite float within its bound."""
    try:
        result = float(value)
    except (TypeError, ValueError):
        result = math.nan
    if not (is_at_least(result, least) and result > above):
        bound = f" of at least {least:g}" if least > -math.inf else ""
        bound = f" above {above:g}" if above > -math.inf else bound
        raise ValueError(f"{what} must be a finite number{bound}, not {value!r}.")
    return result


def count(value: Any, what: str, least: int = 1, most: float = math.inf) -> int:
    """`value` as a whole number within its bounds."""
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        bound = f"from {least} to {most:,}" if most < math.inf else f"of at least {least}"
        raise ValueError(f"{what} must be a whole number {bound}, not {value!r}.")
    return int(value)


def probability(value: Any, what: str, above: float = 0.0) -> float:
    if not above < number(value, what) < 1:
        raise ValueError(f"{what} must lie between {above:g} and 1, such as 0.95, not {value!r}.")
    return float(value)


def interval(limit: Limit, name: str) -> tuple[float, float]:
    """A `(low, high)` pair with None as an open side."""
    try:
        low, high = limit
        low = -math.inf if low is None else float(low)
        high = math.inf if high is None else float(high)
    except (TypeError, ValueError):
        raise ValueError(
            f"The limit of {name!r} must be (low, high), with None for an open side, not {limit!r}."
        ) from None
    if not is_interval(low, high):
        raise ValueError(f"The limit of {name!r} needs low <= high, not {limit!r}.")
    return low, high


def stated_interval(limit: Limit, name: str) -> tuple[float, float]:
    """The same, with a side that is only a default left open too."""
    interval(limit, name)
    low, high = (None if isinstance(side, Default) else side for side in limit)
    return interval((low, high), name)


def rate_interval(rate: Limit | float, name: str) -> tuple[float, float]:
    """`(down, up)`, from that or from the size of the largest move."""
    if not isinstance(rate, tuple | list | np.ndarray):
        size = number(rate, f"The rate limit of {name!r}", least=0)
        return -size, size
    low, high = interval(rate, name)
    if not allows_rest(low, high):
        raise ValueError(
            f"The rate limit of {name!r} must allow the input to stay still: low <= 0 <= high, "
            f"not {rate!r}."
        )
    return low, high


def vector(values: Any, names: Sequence[str], what: str, *, finite: bool = True) -> Array:
    """One value for each of `names`, in their order. Labelled values are matched by name."""
    ordered = in_order(values, names, what)
    try:
        result = floats(ordered).reshape(len(names))
    except (TypeError, ValueError):
        raise ValueError(
            f"{what} must hold one number for each of {list(names)}, not {values!r}."
        ) from None
    if finite and not np.isfinite(result).all():
        raise ValueError(f"{what} must be finite, not {values!r}.")
    return result


def by_name(values: Mapping[K, T] | None, what: str) -> dict[K, T]:
    if values is not None and not hasattr(values, "items"):  # a pandas Series will do
        raise ValueError(f"`{what}` must map signal names to values, not be {values!r}.")
    return {} if values is None else dict(values.items())


def require_same_dt(subject: str, dt: float, other: str, other_dt: float, remedy: str) -> None:
    if abs(dt / other_dt - 1) > DT_TOLERANCE:
        raise ValueError(f"{subject} steps by {dt:g} but {other} by {other_dt:g}. {remedy}")
