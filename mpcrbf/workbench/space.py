"""The settings that a tuning may change, as a unit cube."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from ..core.checks import number, position
from ..core.controller import Controller
from ..core.types import Array

Ranges = Mapping[str, tuple[float, float]]
"""By a setting's name, or by "setting.signal" for one that maps signals to numbers."""
DEFAULT_FACTOR = 100.0


@dataclass(frozen=True)
class Space:
    """A range that keeps to one side of zero is searched on a log scale."""

    settings: dict[str, Any]
    start: dict[str, float]
    ranges: dict[str, tuple[float, float]]

    @classmethod
    def of(cls, controller: Controller, ranges: Ranges | None) -> "Space":
        settings = getattr(controller, "settings", {})
        values = dict(_numbers(settings))
        if not ranges:
            own: Ranges = getattr(controller, "tuning_ranges", dict)()
            floats = {
                n: v for n, v in values.items() if isinstance(v, float) and 0 < abs(v) < np.inf
            }
            ranges = own or {n: (v / DEFAULT_FACTOR, v * DEFAULT_FACTOR) for n, v in floats.items()}
        if not ranges:
            raise ValueError(
                f"{type(controller).__name__} has nothing to tune. Give it `settings` with its "
                "constructor's keywords, and name any whole numbers in `ranges`."
            )
        checked = {}
        for name, ends in ranges.items():
            position(name, list(values), "setting")
            low, high = sorted(number(end, f"An end of the range of {name!r}") for end in ends)
            checked[name] = (low, high)
        return cls(settings, {name: values[name] for name in checked}, checked)

    def values(self, point: Array) -> dict[str, float]:
        """Rounded, so that the printed settings are the very ones that were tried."""
        result: dict[str, float] = {}
        for (name, (low, high)), share in zip(self.ranges.items(), point.clip(0, 1), strict=True):
            value = low * (high / low) ** share if low * high > 0 else low + (high - low) * share
            result[name] = (
                round(value) if isinstance(self.start[name], int) else float(f"{value:.4g}")
            )
        return result

    def changes(self, values: Mapping[str, float]) -> dict[str, Any]:
        """The keywords for `replace`."""
        result: dict[str, Any] = {}
        for name, value in values.items():
            setting, _, signal = name.partition(".")
            if signal:
                result.setdefault(setting, dict(self.settings[setting]))[signal] = value
            else:
                result[setting] = value
        return result


def _numbers(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in settings.items():
        if isinstance(value, Mapping) and not prefix:
            yield from _numbers(value, f"{name}.")
        elif isinstance(value, Real) and not isinstance(value, bool):
            yield f"{prefix}{name}", value
