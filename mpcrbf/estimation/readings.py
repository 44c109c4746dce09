"""The estimator for laws that act on the readings themselves, such as PID."""

import functools

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike

from ..codegen.buffers import Buffers, Role, copier, scratch, state
from ..codegen.expressions import function
from ..codegen.kernel import Kernels
from ..core.system import System
from ..core.types import Array, Fields
from .filter import KalmanFilter


class ReadingsBuffers(Buffers):
    last_reading: Array = state("outputs")
    inputs_when_live: Array = state("outputs", "inputs")
    """A row for each sensor: the inputs when its reading last changed."""
    next_reading: Array = scratch("outputs")
    next_inputs: Array = scratch("outputs", "inputs")


class Readings(KalmanFilter):
    """The filter only checks the sensors. While one is rejected, the law has nothing to act on.

    A laboratory's last reading stands until the next is overdue. An output that is out of service
    reads as its estimate.
    """

    def __init__(self, system: System) -> None:
        super().__init__(system.without_disturbances())
        self._held = held = ReadingsBuffers(outputs=len(self.outputs), inputs=len(self.inputs))
        self.buffers.append(held)
        hold = _hold(len(self.inputs), len(self.outputs))
        self._hold_readings = Kernels(hold, held, self.sample, self.report)["hold"].run
        self._commit_held = copier(held.vectors[Role.SCRATCH], held.vectors[Role.STATE])
        self._use_held = copier(held.last_reading, self.sample.y)

    def reset(self, at_rest: bool) -> None:
        super().reset(at_rest)
        self._held.last_reading[:] = self.outputs.unscale(self.history.estimate)
        self._held.inputs_when_live[:] = self.sample.u

    def update(self, learn: bool) -> bool:
        super().update(learn)
        self._hold_readings()
        self._commit_held()
        self._use_held()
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


@functools.cache
def _hold(inputs: int, outputs: int) -> ca.Function:
    by_output = ("y", "last_reading", "estimate", "out_of_service")
    arguments = {name: ca.SX.sym(name, outputs) for name in by_output}
    arguments |= {name: ca.SX.sym(name, inputs) for name in ("u", "u_sent")}
    arguments["y_scaling"] = ca.SX.sym("y_scaling", outputs, 2)
    arguments["inputs_when_live"] = ca.SX.sym("inputs_when_live", inputs, outputs)
    given = Fields(**arguments)
    centre, spread = ca.horzsplit(given.y_scaling)
    y = ca.if_else(given.out_of_service, given.estimate * spread + centre, given.y)
    y = ca.if_else(ca.fabs(y) < np.inf, y, given.last_reading)
    by_operator = given.u - given.u_sent  # which is never undone
    when_live = [
        ca.if_else(y[i] == given.last_reading[i], earlier + by_operator, given.u)
        for i, earlier in enumerate(ca.horzsplit(given.inputs_when_live))
    ]
    return function("hold", arguments, {"next_reading": y, "next_inputs": ca.horzcat(*when_live)})
