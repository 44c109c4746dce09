"""A trained NARX model as `Dynamics`."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..core.scaling import Scaling, SignalGroup
from ..core.system import Noise, System
from ..core.types import Array
from ..estimation.adaptation import Adaptable
from ..estimation.forecasting import free_run
from ..networks.mixture import Mixture
from ..networks.spares import Spares
from .calibration import Calibration
from .dynamics import Dynamics, Invertible
from .narx import Narx

SETTLING_STEPS = 512
"""A free run this long finds the stable equilibrium where there are several."""


@dataclass(frozen=True, eq=False)
class LearnedDynamics(Dynamics):
    narx: Narx
    mixture: Mixture
    """EM's mixture over the scaled window and next outputs, from which `Inversion` starts."""
    noise: Noise
    calibration: Calibration
    inputs: SignalGroup
    outputs: SignalGroup
    disturbances: SignalGroup
    dt: float
    stable: bool
    """Whether it may be run freely."""
    objections: tuple[str, ...] = field(default=(), kw_only=True)
    """Why its data cannot support control."""

    @cached_property
    def system(self) -> System:
        narx = self.narx
        groups = (self.inputs, self.outputs, self.disturbances)
        equations = replace(narx.equations, coloured=bool(self.noise.colour.any()))
        delays = max(narx.input_delays), min(narx.input_delays)
        return System(equations, narx.theta, *groups, self.dt, self.noise, *delays)

    @property
    def linear(self) -> bool:
        return self.narx.linear

    @property
    def learned(self) -> bool:
        return True

    @property
    def network_signals(self) -> tuple[SignalGroup, SignalGroup]:
        """What the network predicts, and its drivers."""
        return self.outputs, SignalGroup.joined(self.inputs, self.disturbances)

    @property
    def state_scaling(self) -> Scaling:
        """What gives the state in the signals' own units."""
        signals = SignalGroup.joined(self.outputs, self.system.drivers)
        at = self.narx.state_signals
        return Scaling(signals.centre[at], signals.spread[at])

    def steady_outputs(self, u: Array, d: Array, guess: Array | None = None) -> Array:
        if guess is None and self.stable:
            # From the mean by a ramp, since a jump would take it through states that it never saw.
            start = self.system.rest(np.zeros(len(self.outputs)), 0 * u, 0 * d)
            ramp = np.linspace(0, 2, SETTLING_STEPS).clip(max=1)
            guess = free_run(self.system, start, np.outer(ramp, np.append(u, d)))[-1]
        return super().steady_outputs(u, d, guess)

    def interval_widths(self, level: float, steps: int) -> Array:
        return super().interval_widths(level, steps) * self.calibration.at(level, steps)

    def adaptable(self) -> Adaptable:
        narx, outputs = self._with_spares.narx, len(self.outputs)
        signals = narx.window.signals()
        priors = np.zeros((outputs, *[narx.network_terms] * 2))
        for block in narx.blocks:
            terms = len(block.weights)
            priors[list(block.outputs), :terms, :terms] = block.change_prior()
        return Adaptable(
            self._with_spares.system,
            narx.adaptable_views,
            priors,
            newest_outputs=narx.newest_outputs,
            signal_columns=[signals.index(i) for i in range(outputs + len(self.inputs))],
        )

    def adapted(self, theta: Array, b: Array) -> Self:
        return replace(self, narx=self._with_spares.narx.adapted(theta, b))

    def invertible(self) -> Invertible:
        window, first = self.narx.window, len(self.outputs)
        newest = (window.signals().index(first + i) for i in range(len(self.inputs)))
        return Invertible(self.mixture, tuple(newest))

    @cached_property
    def _with_spares(self) -> Self:
        if self.narx.spares:
            return self
        spares = Spares.unplaced(self.narx.window.size, len(self.outputs), len(self.inputs))
        return replace(self, narx=replace(self.narx, spares=spares))

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}
