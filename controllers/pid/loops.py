"""What fixed and scheduled PID share: the pairing of inputs with outputs, and the gains' units."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from mpcrbf.core.checks import by_name, position
from mpcrbf.core.system import System
from mpcrbf.core.types import Array
from mpcrbf.estimation.estimator import Estimator
from mpcrbf.estimation.readings import Readings
from mpcrbf.models.subjects import Subject, dynamics_of, require_fit_for_control

from ..operating_points import Point, steady_point
from ..settings import Settings
from ..supervised import Supervised
from .law import GainSchedule, Loops, PIDLaw
from .tuning import pairing

TERMS = ("kp", "ki", "kd")


@dataclass(frozen=True, kw_only=True)
class LoopSettings(Settings):
    pairs: Mapping[str, str] | None


G = TypeVar("G", bound=LoopSettings)


class PairedLoops(Supervised[G, PIDLaw]):
    """Gains are arrays of shape (3, loops). The user's are in the signals' units and the plant's
    time; the law's are per sample; and the tuner's are per sample in scaled signals."""

    keeps_applied = True

    def __init__(self, subject: Subject, settings: G) -> None:
        require_fit_for_control(subject)
        super().__init__(subject, settings)

    @abstractmethod
    def _schedule(self, settings: G) -> GainSchedule: ...

    def completed(self, settings: G) -> G:
        if settings.pairs is not None:
            return settings
        inputs, outputs = self._system.inputs.names, self._system.outputs.names
        loops = pairing(steady_point(dynamics_of(self.subject), np.zeros(len(inputs))))
        pairs = zip(loops.inputs, loops.outputs, strict=True)
        return replace(settings, pairs={inputs[i]: outputs[o] for i, o in pairs})

    def compose(self, settings: G) -> tuple[Estimator, PIDLaw]:
        readings = Readings(self._system)
        return readings, PIDLaw(readings, self._loops(settings), self._schedule(settings))

    @property
    def _system(self) -> System:
        return dynamics_of(self.subject).system

    def _as_read(self, points: list[Point]) -> list[Point]:
        """A laboratory's reading is up to an interval old, which the loop feels as dead time."""
        ages = self._system.noise.interval.astype(int) - 1
        return [point.with_output_delays(ages) for point in points]

    def _loops(self, settings: G) -> Loops:
        pairs = by_name(settings.pairs, "pairs")
        system = self._system
        return Loops(
            np.array([position(name, system.inputs.names, "input") for name in pairs]),
            np.array([position(name, system.outputs.names, "output") for name in pairs.values()]),
        )

    @property
    def _per_sample(self) -> Array:
        """The user's gains times this are the law's."""
        return np.array([[1], [self._system.dt], [1 / self._system.dt]])

    def _in_users_units(self, tuned_gains: Array, loops: Loops) -> Array:
        ratio = (
            self._system.inputs.spread[loops.inputs] / self._system.outputs.spread[loops.outputs]
        )
        return np.asarray(tuned_gains * (ratio / self._per_sample))
