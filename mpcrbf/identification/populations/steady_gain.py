"""A reversal of the steady gain that the data do not show.

A slow plant never settles at the ends of its inputs' range, so a network is free to turn back
there, and a controller would then push the wrong way. Such a network is refitted with made-up
steady states at which the outputs go on as they were heading, or level off.
"""

from collections.abc import Iterator

import numpy as np

from ...core.types import Array
from ..records import Scaled
from .fit import Fit
from .training import SEGMENT

LEVELS, SETTLING_STEPS = 10, 400
NEAR = 0.2
"""In spreads. The data show a steady state if a window is this close to it in every regressor."""
REVERSAL, LEAST_GAIN = 0.15, 0.05
"""In spreads: a retreat worth mending, and the slope that is left where the outputs level off."""


def reversal_records(fit: Fit, records: list[Scaled]) -> list[Scaled]:
    return [record for ray in _rays(records) for record in _levelled(fit, ray)]


def _rays(records: list[Scaled]) -> Iterator[Array]:
    """Levels of the drivers, from their means out to each end of each one's range."""
    drivers = np.vstack([v for _, v in records])
    for end in (*np.diag(np.nanmin(drivers, axis=0)), *np.diag(np.nanmax(drivers, axis=0))):
        yield np.outer(np.linspace(0, 1, LEVELS + 1), end)


def _levelled(fit: Fit, levels: Array) -> list[Scaled]:
    """Steady records for the levels past the last that the data show, if the gain turns there."""
    (windows, readings), signals = fit.segments.measured(), fit.segments.window.signals()
    ramp = np.linspace(0, 2, SETTLING_STEPS).clip(max=1)
    y = np.array([run[-1] for run in fit.free_runs([np.outer(ramp, level) for level in levels])])
    shown = [
        np.abs(windows - steady).max(axis=1).min() < NEAR
        for steady in np.hstack([y, levels])[:, signals]
    ]
    last = int(np.flatnonzero(shown).max(initial=1).clip(1))
    heading = np.sign(y[last] - y[last - 1])
    onward = heading * y[last:]
    furthest = np.maximum.accumulate(onward)
    if (furthest - onward).max() < REVERSAL:
        return []
    distances = np.linalg.norm(levels[last:] - levels[last], axis=1, keepdims=True)
    sensible = np.clip(heading * furthest, readings.min(axis=0), readings.max(axis=0))
    pairs = zip(sensible + LEAST_GAIN * heading * distances, levels[last:], strict=True)
    return [(np.tile(y, (SEGMENT, 1)), np.tile(v, (SEGMENT, 1))) for y, v in pairs][1:]
