"""Named signals, and checks on the names and numbers that users give for them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from .types import Array, Limit


@dataclass(frozen=True)
class Signal:
    """One input, output, state or parameter of a plant.

    `limits` is an input's working range, and `noise` a sensor's standard deviation.
    """

    name: str
    unit: str = ""
    nominal: float = 0.0
    limits: tuple[float, float] = (-math.inf, math.inf)
    noise: float = 0.0

    def __post_init__(self) -> None:
        number(self.nominal, f"The nominal value of {self.name!r}")
        number(self.noise, f"The noise of {self.name!r}", least=0)
        object.__setattr__(self, "limits", interval(self.limits, self.name))


def names_of(signals: Iterable[Signal]) -> tuple[str, ...]:
    return tuple(signal.name for signal in signals)


def nominal_of(signals: Iterable[Signal]) -> Array:
    return np.array([signal.nominal for signal in signals], dtype=float)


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


def number(value: Any, what: str, *, least: float = -math.inf, above: float = -math.inf) -> float:
    """`value` as a finite float within its bound."""
    try:
        result = float(value)
    except (TypeError, ValueError):
        result = math.nan
    if not (math.isfinite(result) and result >= least and result > above):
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
    if not low <= high or low == math.inf or high == -math.inf:
        raise ValueError(f"The limit of {name!r} needs low <= high, not {limit!r}.")
    return low, high


def vector(values: Any, names: Sequence[str], what: str, *, finite: bool = True) -> Array:
    """One value for each of `names`, in their order."""
    try:
        result = np.array(values, dtype=float).reshape(len(names))
    except (TypeError, ValueError):
        raise ValueError(
            f"{what} must hold one number for each of {list(names)}, not {values!r}."
        ) from None
    if finite and not np.isfinite(result).all():
        raise ValueError(f"{what} must be finite, not {values!r}.")
    return result


def label(name: str, unit: str) -> str:
    return f"{name} ({unit})" if unit else name
