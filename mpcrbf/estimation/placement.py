"""Placing spare populations where the plant stays beyond the training data."""

from typing import NamedTuple

import numpy as np

from ..codegen.buffers import Buffers, Scalar, state
from ..core.types import Array
from ..networks.spares import REACH, Spares

STEPS_TO_PLACE, STEPS_TO_TRUST = 2, 12
"""One novel window may be noise. A dozen are more than a local linear model has weights."""
NARROWEST, WIDTH_PER_DISTANCE = 0.7, 0.25
"""In spreads. Farther from the data its spreads say less, and a spare must cover more."""


class PlacementBuffers(Buffers):
    visits: Array = state("spares")
    uncovered_steps: Scalar = state()
    """Novel windows in a row that no spare reaches."""


class Placed(NamedTuple):
    terms: range
    """Where the new spare's weights stand among all the spares'."""
    width: float


class Placement:
    """Writes into `spares`, whose arrays are views of a running model's numbers."""

    def __init__(self, spares: Spares, known_range: Array, signal_columns: list[int]) -> None:
        self._spares, self._known_range, self._columns = spares, known_range, signal_columns
        self.buffers = PlacementBuffers(spares=len(spares.sharpness))
        self.buffers.visits[:] = spares.trusted * STEPS_TO_TRUST

    @property
    def terms_in_use(self) -> int:
        return int(np.count_nonzero(self._spares.sharpness) * (self._spares.centres.shape[1] + 1))

    def familiar(self) -> None:
        """Note a window that is not novel, or not to be believed."""
        self.buffers.uncovered_steps.value = 0

    def novel(self, window: Array) -> Placed | None:
        """Count a novel window toward the spare that reaches it, or in time place a new one."""
        spares, visits, uncovered = self._spares, self.buffers.visits, self.buffers.uncovered_steps
        placed = spares.sharpness > 0
        widths_away = ((window - spares.centres) ** 2).mean(axis=1) ** 0.5 * spares.sharpness
        nearest = int(np.where(placed, widths_away, np.inf).argmin())
        waited, uncovered.value = uncovered.value + 1, 0
        if placed[nearest] and widths_away[nearest] < REACH:
            visits[nearest] += 1
            spares.trusted[nearest] = visits[nearest] >= STEPS_TO_TRUST
            (low, high), signals = self._known_range, window[self._columns]
            self._known_range[:] = np.minimum(low, signals), np.maximum(high, signals)
            return None
        # Once all are placed, only a long stay is worth giving up the least visited one.
        if waited < (STEPS_TO_TRUST if placed.all() else STEPS_TO_PLACE):
            uncovered.value = waited
            return None
        new, terms = int(np.where(placed, visits, -1).argmin()), len(window) + 1
        width = max(NARROWEST, WIDTH_PER_DISTANCE * float(np.mean(window**2)) ** 0.5)
        spares.centres[new], spares.sharpness[new] = window, 1 / width
        spares.trusted[new] = visits[new] = 0
        return Placed(range(new * terms, (new + 1) * terms), width)
