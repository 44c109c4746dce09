"""What a supervisor may ask of any estimator."""

from abc import ABC, abstractmethod

import casadi as ca
import numpy as np

from ..codegen.buffers import Buffers, Scalar, parameter, scratch, state
from ..codegen.expressions import scaled
from ..codegen.procedures import Procedures
from ..codegen.statements import Body, Part
from ..core.controller import Trace
from ..core.scaling import SignalGroup
from ..core.system import System
from ..core.types import Array, Expr


class Sample(Buffers):
    """The loop's signals at time k, in their own units."""

    y: Array = scratch("outputs")
    """y[k], as read. It may be NaN."""
    u: Array = state("inputs")
    """u[k-1], the inputs that led to it."""
    u_sent: Array = state("inputs")
    """The controller's own last move. It differs from `u` under dither, or in manual."""
    d: Array = state("disturbances")
    """d[k], or the last plausible value."""
    d_before: Array = scratch("disturbances")
    """d[k-1]."""
    setpoint: Array = scratch("outputs")
    """NaN for none."""
    at_rest: Scalar = scratch()
    """For a reset: 1 if the signals are known to be steady."""
    learn: Scalar = scratch()
    """For an update: 0 when the inputs or disturbances are in doubt."""
    dead_time: Scalar = parameter()
    """The longest from any input, in samples."""
    out_of_service: Array = state("outputs")
    """1 for an output whose readings are ignored."""
    y_scaling: Array = parameter(2, "outputs")
    u_scaling: Array = parameter(2, "inputs")
    d_scaling: Array = parameter(2, "disturbances")
    """Each holds the centres, then the spreads."""


def scaled_symbol(name: str, size: int) -> tuple[dict[str, Expr], Expr]:
    """A function's arguments for one signal of the `Sample`, and that signal scaled. Its
    scaling is that of the group that the first letter of its name stands for."""
    value, scaling = ca.SX.sym(name, size), ca.SX.sym("scaling", size, 2)
    arguments = {name: value, f"{name[0]}_scaling": scaling}
    return arguments, scaled(value, scaling)


class EstimatorReport(Buffers):
    rejected_steps: Scalar = state()
    """The longest run of rejected readings that is still going on."""
    novelty: Scalar = state()
    """Above 1, the plant is outside the data that the model has seen."""
    estimate: Array = state("outputs")
    load: Array = state("outputs")
    """Scaled: the outputs, and what the unmeasured disturbance adds to them within 20 steps."""
    large_innovation: Array = state("outputs")
    """1 where the last innovations are far beyond what the model and its noise explain."""
    informed: Scalar = scratch()
    """1 if the law has enough to act on."""
    held: Array = scratch("inputs")
    """The inputs to keep while it cannot act."""


class Estimator(ABC):
    """Turns the `sample` into what a control law works from, by the statements that it gives."""

    system: System
    """What it takes the plant to be."""
    ignores_disturbances = False
    """Whether it has none but accepts any, so that its controller fits the same loop as others."""

    def __init__(
        self, inputs: SignalGroup, outputs: SignalGroup, disturbances: SignalGroup, dt: float
    ) -> None:
        self.inputs, self.outputs, self.disturbances, self.dt = inputs, outputs, disturbances, dt
        sample = Sample(inputs=len(inputs), outputs=len(outputs), disturbances=len(disturbances))
        sample.y_scaling[:] = outputs.centre, outputs.spread
        sample.u_scaling[:] = inputs.centre, inputs.spread
        sample.d_scaling[:] = disturbances.centre, disturbances.spread
        sample.u[:], sample.d[:] = inputs.centre, disturbances.centre
        sample.setpoint[:] = np.nan
        self.sample = sample
        self.report = EstimatorReport(inputs=len(inputs), outputs=len(outputs))
        self.buffers: list[Buffers] = [sample, self.report]

    @abstractmethod
    def reset(self) -> Body:
        """Start from the sample."""

    @abstractmethod
    def update(self) -> Body:
        """Take in the sample, and write the `report`."""

    @abstractmethod
    def rejected_outputs(self) -> list[str]:
        """Those whose last reading was not believed."""

    def recover(self) -> Body:
        """After a step on which no move could be computed."""
        return ()

    def as_part(self, body: Body) -> Part:
        """Its statements, which may write only its own buffers."""
        return Part("the estimator", self.buffers, body)

    def on_its_own(self) -> Procedures:
        """`reset` and `update`, for use outside a controller."""
        return Procedures(self.buffers, reset=self.reset(), update=self.update())

    def signal_memory(self) -> list[Array]:
        """See `Controller.signal_memory`."""
        return [self.sample.u, self.sample.d]

    def traces(self) -> dict[str, Trace]:
        return {}
