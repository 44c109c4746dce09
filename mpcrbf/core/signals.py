"""Named signals."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from .checks import interval, number
from .types import Array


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


def label(name: str, unit: str) -> str:
    return f"{name} ({unit})" if unit else name
