"""PID with gains that follow the operating point."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from mpcrbf.core.checks import number, position
from mpcrbf.models.subjects import Subject, dynamics_of

from ..operating_points import points_along
from ..settings import PATIENCE, Handler, Limits, RateLimits
from .law import GainSchedule
from .loops import TERMS, LoopSettings, PairedLoops
from .tuning import schedule

GainTable = Mapping[str, Sequence[float]]
SCHEDULE_POINTS = 7


@dataclass(frozen=True, kw_only=True)
class ScheduledPIDSettings(LoopSettings):
    DERIVED: ClassVar = {"table": ("pairs",)}

    proportional: float
    integral: float
    derivative: float
    table: GainTable | None

    def factors(self) -> list[list[float]]:
        names = ("proportional", "integral", "derivative")
        return [[number(getattr(self, name), name, least=0)] for name in names]

    def gain_keys(self) -> list[str]:
        return [f"{term} {name}" for term in TERMS for name in self.pairs or ()]


class ScheduledPID(PairedLoops[ScheduledPIDSettings]):
    """PID gains tuned at several points along the first input, and interpolated.

    The schedule follows the first loop's output where that rises or falls steadily with the input,
    and the input otherwise. `table` lists the scheduling signal's levels under its name, and gains
    as "kp <input>". `proportional`, `integral` and `derivative` multiply them all.
    """

    def __init__(
        self,
        model: Subject,
        limits: Limits | None = None,
        rate_limits: RateLimits | None = None,
        *,
        proportional: float = 1.0,
        integral: float = 1.0,
        derivative: float = 1.0,
        table: GainTable | None = None,
        pairs: Mapping[str, str] | None = None,
        patience: int = PATIENCE,
        on_failure: Handler | None = None,
    ) -> None:
        settings = ScheduledPIDSettings(
            limits=limits,
            rate_limits=rate_limits,
            proportional=proportional,
            integral=integral,
            derivative=derivative,
            table=table,
            pairs=pairs,
            patience=patience,
            on_failure=on_failure,
        )
        super().__init__(model, settings)

    def completed(self, settings: ScheduledPIDSettings) -> ScheduledPIDSettings:
        settings = super().completed(settings)
        return settings if settings.table else replace(settings, table=self._tuned_table(settings))

    def _tuned_table(self, settings: ScheduledPIDSettings) -> GainTable:
        inputs = self._system.inputs
        outputs = self._system.outputs
        loops = self._loops(settings)
        points = points_along(dynamics_of(self.subject), SCHEDULE_POINTS)
        y = np.array([outputs.unscale(point.y)[loops.outputs[0]] for point in points])
        if (np.diff(y) > 0).all() or (np.diff(y) < 0).all():
            levels = {outputs.names[loops.outputs[0]]: y.tolist()}
        else:
            levels = {inputs.names[0]: [float(inputs.unscale(point.u)[0]) for point in points]}
        gains = self._in_users_units(np.array(schedule(self._as_read(points), loops)), loops)
        columns = gains.reshape(len(points), -1).T.tolist()
        return levels | dict(zip(settings.gain_keys(), columns, strict=True))

    def _schedule(self, settings: ScheduledPIDSettings) -> GainSchedule:
        table = settings.table or {}
        keys = settings.gain_keys()
        others = [key for key in table if key not in keys]
        lengths = set(map(len, table.values()))
        if len(others) != 1 or len(table) != len(keys) + 1 or len(lengths) != 1:
            raise ValueError(f"`table` needs equally long lists for one signal and for {keys}.")
        signal = position(others[0], self._system.outputs.names + self._system.inputs.names)
        levels = np.array(table[others[0]])
        order = np.argsort(levels)
        gains = (
            np.array([table[key] for key in keys], dtype=float).T[order].reshape(len(order), 3, -1)
        )
        return GainSchedule(gains * self._per_sample * settings.factors(), levels[order], signal)
