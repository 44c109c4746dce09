"""For scarce data: average several small networks, and teach their average to one.

A short record fits many networks equally well, and they disagree on new inputs. Their average errs
less than a typical one, and the distilled network keeps the control step as cheap as before.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import trim_mean

from ...data.window import Window, held
from ...models.block import Block
from ..records import Scaled, selected, without_fold
from .candidate import REFIT_STEPS, PopulationCandidate
from .fit import Fit, Guide
from .refinement import relaxed
from .search import FULL
from .training import SHARP, SMOOTH, Trainer

MEMBERS, MEMBER_POPULATIONS, DISTILLED_POPULATIONS = 12, 3, 4
"""A larger distilled network copies the runs as well, but goes astray once a filter corrects it."""
MOST_DRIVERS = 2
"""With more, the mirrored records pair the drivers in ways of which the members know nothing."""
SLOW_FILTER = 16.0
"""In samples. It gives some members a memory that their lags do not."""
SETTLING_ROWS = 100
BOLDER = (1.5, -1.5)
"""Factors on the recorded drivers, so that the distilled network is also taught their ends."""


@dataclass(frozen=True, eq=False)
class Ensemble(PopulationCandidate):
    """`fit` is the distilled network, on the real records."""

    members: tuple[Fit, ...] = ()

    @classmethod
    def around(
        cls, single: PopulationCandidate, guide: Callable[[Fit], Guide | None]
    ) -> "Ensemble":
        """Its members vary the window of a network whose fit the data left loose."""
        trainer, window = single.trainer, single.fit.segments.window
        drivers, delays = len(window.delays), tuple(delay // 4 for delay in window.delays)
        short = Window((2,) * len(window.output_lags), (2,) * drivers, delays)
        longer = Window((3,) * len(window.output_lags), (3,) * drivers, delays)
        windows = short, longer, replace(short, filters=((SLOW_FILTER,),) * drivers)
        trained = [
            replace(trainer, seed=trainer.seed + i).blended(
                windows[i % 3], MEMBER_POPULATIONS, (SMOOTH, SHARP)[i % 2], FULL
            )
            for i in range(MEMBERS)
        ]
        typical = np.median([each.score for each in trained])
        members = tuple(each.fit for each in trained if each.score <= 1.5 * typical)
        covering = replace(longer, filters=windows[2].filters)
        teacher = _teacher(trainer, members)
        taught = teacher.blended(covering, DISTILLED_POPULATIONS, SMOOTH, FULL).fit
        real = trainer.segments(covering)
        taught = teacher.guided(taught, guide(taught.on(real))).on(real)
        return cls(single.outputs, single.records, single.drivers, trainer, taught, members=members)

    def without_fold(self, fold: int) -> Block:
        records = selected(without_fold(self.records, fold), self.outputs, self.drivers)
        rest = replace(self.trainer, records=records)
        members = [
            relaxed(m.on(rest.segments(m.segments.window)), REFIT_STEPS, stable=True)
            for m in self.members
        ]
        teacher = _teacher(self.trainer, tuple(members))
        taught = teacher.blended(self.fit.segments.window, DISTILLED_POPULATIONS, SMOOTH, FULL).fit
        taught = relaxed(replace(taught, guide=self.fit.guide), REFIT_STEPS, stable=True)
        return self._block_of(taught.on(self.fit.segments))


def _teacher(trainer: Trainer, members: tuple[Fit, ...]) -> Trainer:
    """On the members' mean response to the recorded drivers, forwards, backwards and bolder."""
    recorded = [np.nan_to_num(held(v)) for _, v in trainer.records]
    low, high = np.vstack(recorded).min(axis=0), np.vstack(recorded).max(axis=0)
    tests = [*recorded, *(np.clip(factor * v, low, high) for v in recorded for factor in BOLDER)]
    tests = [
        np.pad(v, ((SETTLING_ROWS, 0), (0, 0)), "edge") for v in [*tests, *(v[::-1] for v in tests)]
    ]
    rng, deviation = np.random.default_rng(trainer.seed), np.sqrt(trainer.variances.sensor)
    simulated: list[Scaled] = []
    for v, *runs in zip(tests, *(member.free_runs(tests) for member in members), strict=True):
        # Without the sensor's noise, the distilled network would learn lags that amplify it.
        simulated.append(
            (rng.normal(trim_mean(runs, 0.2), deviation)[SETTLING_ROWS:], v[SETTLING_ROWS:])
        )
    return replace(trainer, records=simulated)
