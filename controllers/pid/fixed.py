"""PID with fixed gains, tuned from a model or a plant in one line."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from mpcrbf.core.checks import by_name, number, position, vector
from mpcrbf.core.types import Array
from mpcrbf.models.subjects import Subject, dynamics_of

from ..operating_points import points_along, steady_point
from ..settings import PATIENCE, ByName, Handler, Limits, RateLimits, ranges_around
from .law import GainSchedule, Loops
from .loops import TERMS, LoopSettings, PairedLoops
from .tuning import tuned


@dataclass(frozen=True, kw_only=True)
class PIDSettings(LoopSettings):
    DERIVED: ClassVar = dict.fromkeys(TERMS, ("at", "pairs"))

    kp: ByName | None
    ki: ByName | None
    kd: ByName | None
    at: ArrayLike | None

    def by_term(self) -> dict[str, dict[str, float]]:
        return {term: by_name(getattr(self, term), term) for term in TERMS}

    def gains(self) -> Array:
        """Once they are completed."""
        return np.array(
            [[own[name] for name in self.pairs or ()] for own in self.by_term().values()]
        )


class PID(PairedLoops[PIDSettings]):
    """Gains are by input, in the signals' units and the plant's time. Those left out are tuned.

    The tuning suits every operating point whose gain has the sign that it has `at` these inputs,
    by default the nominal or mean ones. `pairs` maps inputs to outputs.
    """

    def __init__(
        self,
        model: Subject,
        limits: Limits | None = None,
        rate_limits: RateLimits | None = None,
        *,
        kp: ByName | None = None,
        ki: ByName | None = None,
        kd: ByName | None = None,
        pairs: Mapping[str, str] | None = None,
        at: ArrayLike | None = None,
        patience: int = PATIENCE,
        on_failure: Handler | None = None,
    ) -> None:
        settings = PIDSettings(
            limits=limits,
            rate_limits=rate_limits,
            kp=kp,
            ki=ki,
            kd=kd,
            at=at,
            pairs=pairs,
            patience=patience,
            on_failure=on_failure,
        )
        super().__init__(model, settings)

    def completed(self, settings: PIDSettings) -> PIDSettings:
        settings = super().completed(settings)
        loops = self._loops(settings)
        names = list(settings.pairs or ())
        given = settings.by_term()
        gains = np.full((3, len(names)), np.nan)
        for row, (term, values) in zip(gains, given.items(), strict=True):
            for name, value in values.items():
                row[position(name, names, "paired input")] = number(value, f"{term}[{name!r}]")
        if np.isnan(gains).any():
            gains = np.where(np.isnan(gains), self._tuned(settings.at, loops, gains), gains)
        kp, ki, kd = (dict(zip(names, row, strict=True)) for row in gains.tolist())
        return replace(settings, kp=kp, ki=ki, kd=kd)

    def tuning_ranges(self) -> dict[str, tuple[float, float]]:
        """Around the automatic tuning rather than the present gains, which may be far off."""
        gains = self._tuned(self._settings.at, self._loops(self._settings)) * self._per_sample
        # A term that the tuning all but dropped is searched around the size of the others.
        floors = np.abs(gains).max(axis=0) * [[0.1], [0.003], [0.1]]
        centres = np.copysign(np.maximum(np.abs(gains), floors), gains) / self._per_sample
        ranges: dict[str, tuple[float, float]] = {}
        for term, row in zip(TERMS, centres.tolist(), strict=True):
            ranges |= ranges_around(
                term, dict(zip(self._settings.pairs or (), row, strict=True)), 30
            )
        return ranges

    def _tuned(self, at: ArrayLike | None, loops: Loops, given: Array | None = None) -> Array:
        dynamics = dynamics_of(self.subject)
        inputs = self._system.inputs
        u = inputs.centre if at is None else vector(at, inputs.names, "at")
        here = steady_point(dynamics, inputs.scale(u))
        along = [] if here.unstable or dynamics.linear else points_along(dynamics, 5)
        others = [point for point in along if not point.unstable]
        units = self._in_users_units(np.ones((3, len(loops))), loops)
        kept = None if given is None else given / units
        return np.asarray(tuned(self._as_read([here, *others]), loops, kept) * units)

    def _schedule(self, settings: PIDSettings) -> GainSchedule:
        return GainSchedule((settings.gains() * self._per_sample)[None], np.zeros(1))
