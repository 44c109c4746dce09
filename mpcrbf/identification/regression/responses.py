"""The regression's step responses, and the channels and dead times that they show."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ...core.types import Array
from ..candidate import onsets
from ..records import FOLDS, Scaled, causal, rows_in, thinned
from .arx import NUDGE, Regression

MOST_ROWS, DRAWS = 20_000, 16
FEWEST_STEPS, MOST_STEPS = 20, 600
RUNAWAY = 100.0
"""In spreads. An unstable response is followed this far."""
SIGNIFICANT, SIZEABLE = 2.5, 0.05
"""A response counts if it passes this many of its deviations, or this share of a spread."""
LEAD_GAIN = 0.95
"""A false lead would put a controller one sample out, so it must lower the innovations this far."""


@dataclass(frozen=True, eq=False)
class Responses:
    """Arrays are (steps, outputs, drivers). Each is 0 until the user's `delays` have passed."""

    regression: Regression
    delays: Sequence[int] | None
    _refits: dict[int, "Responses"] = field(default_factory=dict)

    @classmethod
    def of(cls, records: list[Scaled], delays: Sequence[int] | None) -> "Responses":
        return cls(Regression.of(thinned(records, MOST_ROWS), delays), delays)

    def on(self, records: list[Scaled]) -> "Responses":
        """All outputs ask, and one refit serves them."""
        if id(records) not in self._refits:
            self._refits[id(records)] = self.of(records, self.delays)
        return self._refits[id(records)]

    @cached_property
    def means(self) -> Array:
        steps = min(self.regression.features.longest_record, MOST_STEPS) + max(self.delays or [0])
        means = self.regression.step_responses(steps)[0]
        bounded = np.logical_and.accumulate(np.abs(means).max(axis=(1, 2)) < RUNAWAY)
        return np.asarray(means[: max(FEWEST_STEPS, bounded.sum())])

    @cached_property
    def without_folds(self) -> list[Array]:
        refits = (self.regression.without_fold(fold) for fold in range(FOLDS))
        steps = len(self.means)
        return [each.step_responses(steps)[0].clip(-RUNAWAY, RUNAWAY) for each in refits]

    @cached_property
    def errors(self) -> Array:
        """Draws of them, scaled so that their squares sum to the variance."""
        means, *nudged = self.regression.step_responses(len(self.means), DRAWS)
        return np.asarray((nudged - means) / NUDGE / np.sqrt(DRAWS))

    @cached_property
    def deviations(self) -> Array:
        return np.asarray(np.linalg.norm(self.errors, axis=0))

    @cached_property
    def dead_times(self) -> list[dict[int, int]]:
        """For each output: the drivers whose effect stands out, and when it begins."""
        least = (SIGNIFICANT * self.deviations).clip(1e-9, SIZEABLE)
        found = np.asarray((np.abs(self.means) > least).any(axis=0))
        starts = np.broadcast_to(self.delays or onsets(self.means), found.shape)
        return [
            {driver: int(own[driver]) for driver in np.flatnonzero(row).tolist()}
            for own, row in zip(starts, found, strict=True)
        ]


def with_likelier_lead(
    records: list[Scaled], delays: Sequence[int] | None
) -> tuple[bool, Responses]:
    """Whether a row's own drivers explain much of an output, and the responses read that way."""
    plain, led = (Responses.of(causal(records, lead), delays) for lead in (False, True))
    rows = sum((~np.isnan(y)).sum(axis=0) for y, _ in records)
    needed = -2 * np.log(LEAD_GAIN) * rows + np.log(rows_in(records))
    lead = bool((led.regression.evidence - plain.regression.evidence > needed).any())
    return lead, led if lead else plain
