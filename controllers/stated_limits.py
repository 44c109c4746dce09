"""The limits in a controller's settings, checked and laid out as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mpcrbf.core.checks import by_name, interval, position, rate_interval
from mpcrbf.core.scaling import SignalGroup
from mpcrbf.core.types import Array, Default, Limit, Mask

from .settings import Settings


@dataclass(frozen=True)
class StatedLimits:
    """Lows in the first row and highs in the second, in the signals' units."""

    inputs: Array
    rates: Array
    zones: Array
    """Of the outputs and derived signals."""
    defaults: Mask
    """The sides of `inputs` that nobody stated."""

    @classmethod
    def of(cls, settings: Settings, inputs: SignalGroup, tracked: Sequence[str]) -> "StatedLimits":
        """An input's side that is left out, or None, is that of its known range."""
        ranges = inputs.range
        defaults = np.full((2, len(inputs)), not inputs.range_is_stated)
        rates, zones = (np.outer([-np.inf, np.inf], np.ones(len(g))) for g in (inputs, tracked))
        for name, limit in by_name(settings.limits, "limits").items():
            at = position(name, (*inputs.names, *tracked))
            pair = interval(limit, name)
            if at >= len(inputs):
                zones[:, at - len(inputs)] = pair
                continue
            for side, given in enumerate(limit):
                if given is not None:
                    ranges[side, at] = pair[side]
                    defaults[side, at] = isinstance(given, Default)
            if ranges[0, at] > ranges[1, at]:
                raise ValueError(
                    f"The limit {limit!r} of {name!r} lies outside its range in the data, "
                    f"{inputs.low[at]:g} to {inputs.high[at]:g}. Give both sides."
                )
        for name, rate in by_name(settings.rate_limits, "rate_limits").items():
            rates[:, position(name, inputs.names, "input")] = rate_interval(rate, name)
        return cls(ranges, rates, zones, defaults)

    def input_settings(self, inputs: SignalGroup) -> dict[str, Limit]:
        """As `limits` that give these again."""
        low, high = (
            [(Default if default else float)(side) for side, default in zip(*row, strict=True)]
            for row in zip(self.inputs, self.defaults, strict=True)
        )
        return dict(zip(inputs.names, zip(low, high, strict=True), strict=True))
