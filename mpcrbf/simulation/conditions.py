"""All that happens to a loop from outside."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..core.types import Array
from .faults import Injected


@dataclass(frozen=True)
class Conditions:
    """A row a sample. NaN is no setpoint."""

    setpoints: Array
    parameters: Array
    noise: Array
    faults: Injected | None = None
    dither: Array | None = None
    """Added to the inputs, within the plant's limits."""
    derived_setpoints: Mapping[str, Array] = field(default_factory=dict)
    limits: Mapping[str, Array] = field(default_factory=dict)
    """Those that change in time: a row of lows and one of highs, with NaN for none."""
