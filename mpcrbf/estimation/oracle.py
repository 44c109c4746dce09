"""The estimator that a simulation can tell the truth: a yardstick for the others."""

import casadi as ca
import numpy as np

from ..codegen.buffers import Buffers, Scalar, state
from ..codegen.expressions import scaled
from ..codegen.statements import Assign, Body, Results, When, With
from ..core.scaling import Scaling
from ..core.system import Equations, System
from ..core.types import Array, Expr
from .filter import ChangingNumbers, KalmanFilter
from .kalman import filter_packing


class OracleBuffers(Buffers):
    true_state: Array = state("states")
    """Scaled."""
    revealed: Scalar = state()
    """1 from `reveal` until the step that uses it."""


class Oracle(KalmanFilter):
    """Takes the plant's state and parameters on each step before which they were revealed, and
    filters the readings on any other. The system's state starts with the plant's, by `scaling`."""

    numbers_kind = ChangingNumbers

    def __init__(self, system: System, scaling: Scaling) -> None:
        super().__init__(system)
        self._scaling = scaling
        self._told = OracleBuffers(states=len(scaling.centre))
        self.buffers.append(self._told)

    def reveal(self, true_state: Array, parameters: Array) -> None:
        if len(true_state) != len(self._told.true_state) or np.ndim(true_state[0]):
            raise ValueError("An oracle needs the plant that it was built on. Pass oracle=False.")
        self._told.true_state[:] = self._scaling.scale(true_state)
        self.numbers.theta[:] = parameters
        self._told.revealed.value = 1

    def update(self) -> Body:
        exact = With(_take_truth, self.system.equations), Assign(load=0, informed=1, held="u")
        return [
            When("revealed", *exact, otherwise=super().update()),
            Assign(state_is_exact="revealed", revealed=0),
        ]


def _take_truth(
    equations: Equations, true_state: Expr, u: Expr, u_scaling: Expr, y: Expr, y_scaling: Expr
) -> Results:
    x = ca.vertcat(true_state, scaled(u, u_scaling))
    certain = ca.SX(filter_packing(equations).size - x.numel(), 1)
    return {"filter_state": ca.vertcat(x, certain), "estimate": scaled(y, y_scaling)}
