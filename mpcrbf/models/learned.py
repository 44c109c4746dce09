"""A trained NARX model as `Dynamics`."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..core.scaling import Scaling, SignalGroup
from ..core.system import Noise, System
from ..core.types import Array
from ..estimation.adaptation import Adaptable
from ..estimation.forecasting import free_run
from ..networks.basis import Gates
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
    """EM's mixture over the scaled window and next outputs."""
    noise: Noise
    calibration: Calibration
    inputs: SignalGroup
    outputs: SignalGroup
    disturbances: SignalGroup
    dt: float
    stable: bool
    """Whether it may be run freely."""

    @cached_property
    def system(self) -> System:
        narx, groups = self.narx, (self.inputs, self.outputs, self.disturbances)
        delays = narx.window.delays[: len(self.inputs)]
        return System(
            narx.equations,
            narx.theta,
            *groups,
            self.dt,
            self.noise,
            narx.rest,
            max(delays),
            min(delays),
        )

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
        groups, rest = (self.outputs, self.inputs, self.disturbances), self.narx.rest
        return Scaling(rest(*(g.centre for g in groups)), rest(*(g.spread for g in groups)))

    def steady_outputs(self, u: Array, d: Array, guess: Array | None = None) -> Array:
        if guess is None and self.stable:
            start = self.system.rest(np.zeros(len(self.outputs)), u, d)
            guess = free_run(self.system, start, np.tile(np.append(u, d), (SETTLING_STEPS, 1)))[-1]
        return super().steady_outputs(u, d, guess)

    def interval_widths(self, level: float, steps: int) -> Array:
        return super().interval_widths(level, steps) * self.calibration.at(level, steps)

    def adaptable(self) -> Adaptable:
        narx, outputs = self._with_spares.narx, len(self.outputs)
        signals = narx.window.signals()
        return Adaptable(
            self._with_spares.system,
            narx.adaptable_views,
            self._network_prior(),
            newest_outputs=[narx.slots.index((i, 0)) for i in range(outputs)],
            signal_columns=[signals.index(i) for i in range(outputs + len(self.inputs))],
        )

    def adapted(self, theta: Array, b: Array) -> Self:
        return replace(self, narx=self._with_spares.narx.adapted(theta, b))

    def invertible(self) -> Invertible:
        window, first = self.narx.window, len(self.outputs)
        newest = enumerate(window.delays[: len(self.inputs)], start=first)
        return Invertible(self.mixture, tuple(map(window.columns().index, newest)))

    @cached_property
    def _with_spares(self) -> Self:
        if self.narx.spares:
            return self
        spares = Spares.unplaced(self.narx.window.size, len(self.outputs), len(self.inputs))
        return replace(self, narx=replace(self.narx, spares=spares))

    def _network_prior(self) -> Array:
        """A change is alike in size in each direction that the windows take, and half of it is
        common to all the local models."""
        basis, size = self.narx.basis, self.narx.window.size
        if not (isinstance(basis, Gates) and basis.local_linear):
            return np.eye(len(self.narx.weights))
        windows = self.mixture.marginal(np.arange(size))
        means = np.column_stack([np.ones(len(windows)), windows.means])
        moments = (windows.shares * means.T) @ means
        moments[1:, 1:] += np.tensordot(windows.shares, windows.covariances, axes=1)
        whitening = np.linalg.inv(moments + 0.01 * np.eye(size + 1)) / (size + 1)
        return np.asarray(np.kron(1 + np.eye(len(basis)), whitening))

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}
