"""What a user can tell the filter, in place of what it assumes."""

from dataclasses import dataclass, replace

import numpy as np

from mpcrbf.core.system import QUIET_SHARE, QUIETEST_SENSOR, System
from mpcrbf.core.types import Array
from mpcrbf.models.dynamics import Dynamics

from .settings import ByName, numbers_by_name


@dataclass(frozen=True, kw_only=True)
class Uncertainty:
    """Standard deviations, by name and in the signals' own units.

    sensor     of each output's readings
    load       of how far an unmeasured load shifts each output from one sample to the next
    start      of each state at `reset`, for a plant's equations
    process    of the error that each sample adds to each state, likewise
    """

    sensor: ByName | None = None
    load: ByName | None = None
    start: ByName | None = None
    process: ByName | None = None

    def applied_to(self, system: System, dynamics: Dynamics) -> System:
        noise, outputs = system.noise, system.outputs
        sensor = self._variances("sensor", outputs.names, outputs.spread, noise.sensor)
        load_scale = outputs.spread * noise.gain * np.sqrt(QUIET_SHARE)
        drift = self._variances("load", outputs.names, load_scale, noise.drift)
        system = replace(
            system, noise=replace(noise, sensor=sensor.clip(QUIETEST_SENSOR), drift=drift)
        )
        if not (self.start or self.process):
            return system
        if (scaling := dynamics.true_state_scaling) is None:
            raise ValueError("A learned model has no named states. Give only `sensor` and `load`.")
        scale = scaling.spread[: len(dynamics.state_names)]
        start, process = (
            self._variances(kind, dynamics.state_names, scale, 0 * scale)
            for kind in ("start", "process")
        )
        return replace(system, start_variance=start, state_noise=process)

    def _variances(self, kind: str, names: tuple[str, ...], scale: Array, default: Array) -> Array:
        stated = numbers_by_name(getattr(self, kind), names, np.full(len(names), np.nan), kind)
        return np.where(np.isnan(stated), default, (stated / scale) ** 2)
