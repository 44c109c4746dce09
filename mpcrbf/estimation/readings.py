"""The estimator for laws that act on the readings themselves, such as PID."""

import numpy as np
from numpy.typing import ArrayLike

from ..codegen.buffers import Buffers, state
from ..core.system import System
from ..core.types import Array
from .filter import KalmanFilter


class ReadingsBuffers(Buffers):
    last_reading: Array = state("outputs")
    inputs_when_live: Array = state("outputs", "inputs")
    """A row for each sensor: the inputs when its reading last changed."""


class Readings(KalmanFilter):
    """The filter only checks the sensors. While one is rejected, the law has nothing to act on.

    A laboratory's last reading stands until the next is overdue. An output that is out of service
    reads as its estimate.
    """

    def __init__(self, system: System) -> None:
        super().__init__(system.without_disturbances())
        self._held = ReadingsBuffers(outputs=len(self.outputs), inputs=len(self.inputs))
        self.buffers.append(self._held)

    def reset(self, at_rest: bool) -> None:
        super().reset(at_rest)
        self._held.last_reading[:] = self.outputs.unscale(self.history.estimate)
        self._held.inputs_when_live[:] = self.sample.u

    def update(self, learn: bool) -> bool:
        super().update(learn)
        held, sample, y = self._held, self.sample, self.sample.y
        if sample.out_of_service.any():
            np.copyto(
                y, self.outputs.unscale(self.report.estimate), where=sample.out_of_service > 0
            )
        np.copyto(y, held.last_reading, where=~np.isfinite(y))
        held.inputs_when_live += sample.u - sample.u_sent  # an operator's moves are never undone
        held.inputs_when_live[y != held.last_reading] = sample.u
        held.last_reading[:] = y
        if rejected := self.report.rejected_steps.value > 0:
            self.recover()
        return not rejected

    def inputs_to_hold(self) -> Array:
        """What the law did to chase a reading that turns out to be frozen is taken back."""
        frozen = np.flatnonzero(self.history.frozen)
        return np.asarray(self._held.inputs_when_live[frozen[0]] if len(frozen) else self.sample.u)

    def read_disturbances(self, disturbance: ArrayLike | None) -> Array:
        """They are accepted and ignored, so that any controller fits the same loop."""
        return np.empty(0)
