"""What a supervisor may ask of any estimator, and the simplest one."""

from abc import ABC, abstractmethod

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike

from ..codegen.buffers import Buffers, Scalar, parameter, scratch, state
from ..codegen.kernel import Kernels
from ..core.checks import vector
from ..core.controller import Trace
from ..core.scaling import SignalGroup
from ..core.types import Array, Expr
from .sensor_checks import LATEST, plausible


class Sample(Buffers):
    """The loop's signals at time k, in their own units."""

    y: Array = scratch("outputs")
    """y[k], as read. It may be NaN."""
    u: Array = state("inputs")
    """u[k-1], the inputs that led to it."""
    d: Array = state("disturbances")
    """d[k], or the last plausible value."""
    d_before: Array = scratch("disturbances")
    """d[k-1]."""
    y_scaling: Array = parameter(2, "outputs")
    u_scaling: Array = parameter(2, "inputs")
    d_scaling: Array = parameter(2, "disturbances")
    """Each holds the centres, then the spreads."""


def scaled_symbol(name: str, size: int) -> tuple[dict[str, Expr], Expr]:
    """A kernel's arguments for one signal of the `Sample`, and that signal scaled."""
    value, scaling = ca.SX.sym(name, size), ca.SX.sym("scaling", size, 2)
    arguments = {name: value, f"{name[0]}_scaling": scaling}
    return arguments, (value - scaling[:, 0]) / scaling[:, 1]


class EstimatorReport(Buffers):
    rejected_steps: Scalar = state()
    """The longest run of rejected readings that is still going on."""
    novelty: Scalar = state()
    """Above 1, the plant is outside the data that the model has seen."""


class Estimator(ABC):
    """Turns the `sample` into what a control law works from."""

    def __init__(
        self, inputs: SignalGroup, outputs: SignalGroup, disturbances: SignalGroup, dt: float
    ) -> None:
        self.inputs, self.outputs, self.disturbances, self.dt = inputs, outputs, disturbances, dt
        sample = Sample(inputs=len(inputs), outputs=len(outputs), disturbances=len(disturbances))
        sample.y_scaling[:] = outputs.centre, outputs.spread
        sample.u_scaling[:] = inputs.centre, inputs.spread
        sample.d_scaling[:] = disturbances.centre, disturbances.spread
        sample.u[:], sample.d[:] = inputs.centre, disturbances.centre
        self.sample, self.report = sample, EstimatorReport()
        self.buffers: list[Buffers] = [sample, self.report]
        self.kernels: list[Kernels] = []

    @abstractmethod
    def reset(self, at_rest: bool) -> None:
        """Start from the sample. `at_rest` says that its signals are known to be steady."""

    @abstractmethod
    def update(self, learn: bool) -> bool:
        """Take in the sample, and say whether the law has enough to act on.

        `learn` is False when its inputs or disturbances are in doubt.
        """

    @abstractmethod
    def rejected_outputs(self) -> list[str]:
        """Those whose last reading was not believed."""

    def recover(self) -> None:  # noqa: B027
        """Called after a step on which no move could be computed."""

    def traces(self) -> dict[str, Trace]:
        return {}

    def read_disturbances(self, disturbance: ArrayLike | None) -> Array:
        names = self.disturbances.names
        if disturbance is None and names:
            raise ValueError(f"Pass `disturbance`, with values for {list(names)}.")
        return vector(
            () if disturbance is None else disturbance, names, "disturbance", finite=False
        )


class HeldReadings(Buffers):
    last_reading: Array = state("outputs")
    steps_waited: Array = state("outputs")


class Readings(Estimator):
    """For a law with no model: the readings themselves. If one is implausible, there is nothing.

    `intervals` are as in `Noise`. A laboratory's last reading stands until the next is overdue.
    """

    def __init__(
        self, inputs: SignalGroup, outputs: SignalGroup, dt: float, intervals: Array | None = None
    ) -> None:
        super().__init__(inputs, outputs, SignalGroup.empty(), dt)
        self._intervals = np.ones(len(outputs)) if intervals is None else intervals
        self._held = HeldReadings(outputs=len(outputs)) if self._intervals.max() > 1 else None
        self.buffers += [self._held] if self._held else []

    def reset(self, at_rest: bool) -> None:
        self.report.rejected_steps.value = 0
        if held := self._held:
            held.last_reading[:], held.steps_waited[:] = self.sample.y, 0

    def update(self, learn: bool) -> bool:
        y, rejected = self.sample.y, self.report.rejected_steps
        if held := self._held:
            held.steps_waited[:] = np.where(absent := np.isnan(y), held.steps_waited + 1, 0)
            np.copyto(held.last_reading, y, where=~absent)
            np.copyto(
                y, held.last_reading, where=held.steps_waited < np.floor(LATEST * self._intervals)
            )
        if (good := plausible(self.outputs, y)).all():
            rejected.value = 0
            return True
        rejected.value += 1 / self._intervals[~good].min()
        return False

    def rejected_outputs(self) -> list[str]:
        good = plausible(self.outputs, self.sample.y)
        return [name for name, ok in zip(self.outputs.names, good, strict=True) if not ok]

    def read_disturbances(self, disturbance: ArrayLike | None) -> Array:
        """They are accepted and ignored, so that any controller fits the same loop."""
        return np.empty(0)
