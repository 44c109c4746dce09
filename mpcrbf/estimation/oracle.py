"""The estimator that a simulation can tell the truth: a yardstick for the others."""

import numpy as np

from ..codegen.buffers import Buffers, Scalar, state
from ..core.system import System
from ..core.types import Array
from .filter import ChangingNumbers, KalmanFilter


class OracleBuffers(Buffers):
    true_state: Array = state("states")
    revealed: Scalar = state()
    """1 from `reveal` until the step that uses it."""


class Oracle(KalmanFilter):
    """Takes the plant's state and parameters on each step before which they were revealed, and
    filters the readings on any other. The system's state starts with the plant's, over `scale`."""

    numbers_kind = ChangingNumbers

    def __init__(self, system: System, scale: Array) -> None:
        super().__init__(system)
        self._scale, self._told = scale, OracleBuffers(states=len(scale))
        self.buffers.append(self._told)

    def reveal(self, true_state: Array, parameters: Array) -> None:
        if len(true_state) != len(self._scale) or np.ndim(true_state[0]):
            raise ValueError("An oracle needs the plant that it was built on. Pass oracle=False.")
        self._told.true_state[:], self.numbers.theta[:] = true_state, parameters
        self._told.revealed.value = 1

    def update(self, learn: bool) -> bool:
        told, estimate = self._told, self.state
        self.numbers.state_is_exact.value = told.revealed.value
        if not told.revealed.value:
            return super().update(learn)
        told.revealed.value = 0
        estimate.x[: len(self._scale)] = told.true_state / self._scale
        estimate.x[len(self._scale) :] = self.inputs.scale(self.sample.u)
        estimate.b[:] = estimate.covariance[:] = self.report.load[:] = 0.0
        self.report.estimate[:] = self.outputs.scale(self.sample.y)
        return True
