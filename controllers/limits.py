"""Limits by signal name, checked and laid out as arrays."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from mpcrbf.core.kernel import Fields, clip
from mpcrbf.core.signals import interval, number, position
from mpcrbf.core.system import Group
from mpcrbf.core.types import Array, Expr, Limit

T = TypeVar("T")
Limits = Mapping[str, Limit]
RateLimits = Mapping[str, Limit | float]


@dataclass(frozen=True)
class Bounds:
    """Lows in the first row and highs in the second, in the signals' units."""

    inputs: Array
    rates: Array
    outputs: Array

    @classmethod
    def of(
        cls, inputs: Group, outputs: Group, limits: Limits | None, rate_limits: RateLimits | None
    ) -> "Bounds":
        """An input's side that is left out, or None, is that of its known range."""
        ranges = np.array([inputs.low, inputs.high])
        rates, zones = (np.outer([-np.inf, np.inf], np.ones(len(g))) for g in (inputs, outputs))
        for name, limit in by_name(limits, "limits").items():
            at = position(name, inputs.names + outputs.names)
            pair = interval(limit, name)
            if at >= len(inputs):
                zones[:, at - len(inputs)] = pair
                continue
            ranges[:, at] = np.where([side is None for side in limit], ranges[:, at], pair)
            if ranges[0, at] > ranges[1, at]:
                raise ValueError(
                    f"The limit {limit!r} of {name!r} lies outside its range in the data, "
                    f"{inputs.low[at]:g} to {inputs.high[at]:g}. Give both sides."
                )
        for name, rate in by_name(rate_limits, "rate_limits").items():
            rates[:, position(name, inputs.names, "input")] = _rate(rate, name)
        return cls(ranges, rates, zones)

    def write(self, tuning: Fields, inputs: Group, outputs: Group) -> None:
        """Fill in `bounds_fields`."""
        tuning.hard_low[:], tuning.hard_high[:] = self.inputs
        tuning.hard_rate_low[:], tuning.hard_rate_high[:] = self.rates
        tuning.u_low[:], tuning.u_high[:] = inputs.scale(self.inputs)
        tuning.rate_low[:], tuning.rate_high[:] = self.rates / inputs.spread
        tuning.y_low[:], tuning.y_high[:] = outputs.scale(self.outputs)

    def clip(self, u: Array, previous: Array) -> Array:
        """Where the two disagree, the range wins over the rate."""
        within_rate = np.minimum(np.maximum(u, previous + self.rates[0]), previous + self.rates[1])
        return np.asarray(np.minimum(np.maximum(within_rate, self.inputs[0]), self.inputs[1]))


def bounds_fields(inputs: int, outputs: int) -> dict[str, int]:
    """The limits as a kernel reads them: scaled, except the `hard_` ones."""
    sizes = {"u": inputs, "rate": inputs, "hard": inputs, "hard_rate": inputs, "y": outputs}
    return {f"{name}_{side}": size for name, size in sizes.items() for side in ("low", "high")}


def first_move(planned: Expr, signals: Mapping[str, Expr], tuning: Fields) -> Expr:
    """In the inputs' own units, and clipped there, so that rounding cannot break a limit."""
    last, start = signals["u"], signals["y"].numel()
    centre, spread = (signals["scaling"][start : start + last.numel(), i] for i in (0, 1))
    u = clip(planned * spread + centre, last + tuning.hard_rate_low, last + tuning.hard_rate_high)
    return clip(u, tuning.hard_low, tuning.hard_high)


def by_name(values: Mapping[str, T] | None, what: str) -> dict[str, T]:
    if values is not None and not isinstance(values, Mapping):
        raise ValueError(f"`{what}` must map signal names to values, not be {values!r}.")
    return dict(values or {})


def numbers_by_name(
    values: Mapping[str, float] | None, group: Group, default: Array, what: str, least: float = 0
) -> Array:
    result = default.copy()
    for name, value in by_name(values, what).items():
        at = position(name, group.names, "signal")
        result[at] = number(value, f"{what}[{name!r}]", least=least)
    return result


def ranges_around(
    setting: str, values: Mapping[str, float], factor: float
) -> dict[str, tuple[float, float]]:
    return {f"{setting}.{name}": (v / factor, v * factor) for name, v in values.items() if v}


def _rate(rate: Limit | float, name: str) -> tuple[float, float]:
    if not isinstance(rate, tuple | list | np.ndarray):
        size = number(rate, f"The rate limit of {name!r}", least=0)
        return -size, size
    low, high = interval(rate, name)
    if not low <= 0 <= high:
        raise ValueError(
            f"The rate limit of {name!r} must allow the input to stay still: low <= 0 <= high, "
            f"not {rate!r}."
        )
    return low, high
