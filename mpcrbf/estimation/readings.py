"""The estimator for laws that act on the readings themselves, such as PID."""

import casadi as ca

from ..codegen.buffers import Buffers, state
from ..codegen.expressions import finite, unscaled
from ..codegen.statements import Body, Results, When
from ..core.system import System
from ..core.types import Array, Expr
from .filter import KalmanFilter
from .sensor_checks import history_packing


class ReadingsBuffers(Buffers):
    last_reading: Array = state("outputs")
    inputs_when_live: Array = state("outputs", "inputs")
    """A row for each sensor: the inputs when its reading last changed."""


class Readings(KalmanFilter):
    """The filter only checks the sensors. While one is rejected, the law has nothing to act on.

    A laboratory's last reading stands until the next is overdue. An output that is out of service
    reads as its estimate. Measured disturbances count as unmeasured.
    """

    ignores_disturbances = True

    def __init__(self, system: System) -> None:
        super().__init__(system.without_disturbances())
        self.buffers.append(ReadingsBuffers(outputs=len(self.outputs), inputs=len(self.inputs)))

    def reset(self) -> Body:
        return [*super().reset(), _start]

    def update(self) -> Body:
        return [*super().update(), _fill_in, _hold, When("rejected_steps", *self.recover())]

    def signal_memory(self) -> list[Array]:
        return [self.sample.u]  # the filter's estimate does not reach the law


def _start(estimate: Expr, y_scaling: Expr, u: Expr) -> Results:
    when_live = ca.repmat(u, 1, estimate.numel())
    return {"last_reading": unscaled(estimate, y_scaling), "inputs_when_live": when_live}


def _fill_in(
    y: Expr, last_reading: Expr, estimate: Expr, y_scaling: Expr, out_of_service: Expr
) -> Results:
    y = ca.if_else(out_of_service, unscaled(estimate, y_scaling), y)
    y = ca.if_else(finite(y), y, last_reading)
    return {"y": y, "last_reading": y, "repeated": y == last_reading}


def _hold(
    repeated: Expr,
    inputs_when_live: Expr,
    u: Expr,
    u_sent: Expr,
    sensor_history: Expr,
    rejected_steps: Expr,
) -> Results:
    """What the law did to chase a reading that turns out to be frozen is taken back."""
    frozen, held = history_packing(repeated.numel()).split(sensor_history).frozen, u
    by_operator = u - u_sent  # which is never undone
    when_live = [
        ca.if_else(repeated[i], earlier + by_operator, u)
        for i, earlier in enumerate(ca.horzsplit(inputs_when_live))
    ]
    for i in reversed(range(len(when_live))):
        held = ca.if_else(frozen[i], when_live[i], held)
    informed = rejected_steps == 0
    return {"inputs_when_live": ca.horzcat(*when_live), "held": held, "informed": informed}
