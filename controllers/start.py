"""Finding a point to start from: inputs that are known, and readings that can be believed."""

from itertools import compress

import casadi as ca
import numpy as np

from mpcrbf.codegen.buffers import Buffers, Scalar, state
from mpcrbf.core.types import Array
from mpcrbf.estimation.estimator import Estimator
from mpcrbf.estimation.sensor_checks import plausible, within_reach


class StartBuffers(Buffers):
    inputs: Array = state("inputs")
    outputs: Array = state("outputs")
    """NaN until they are known. The outputs are the last that were offered."""
    doubted: Array = state("outputs")
    found: Scalar = state()
    steps_waited: Scalar = state()
    awaiting_disturbances: Scalar = state()
    """`reset` is not told the disturbances, so the estimator starts again once they are known."""


class Start:
    def __init__(self, estimator: Estimator) -> None:
        self._estimator, self._sample = estimator, estimator.sample
        self.buffers = StartBuffers(inputs=len(estimator.inputs), outputs=len(estimator.outputs))
        self.buffers.inputs[:] = self.buffers.outputs[:] = np.nan

    @property
    def knows_inputs(self) -> bool:
        return bool(self.buffers.found.value or np.isfinite(self.buffers.inputs).all())

    def begin(self) -> None:
        """Anew, from the sample's inputs."""
        own, sample = self.buffers, self._sample
        own.inputs[:], sample.u_sent[:], own.outputs[:] = sample.u, sample.u, np.nan
        own.found.value = own.steps_waited.value = self._estimator.report.rejected_steps.value = 0
        own.awaiting_disturbances.value = len(sample.d) > 0

    def believes_readings(self) -> bool:
        """One that is far out may be a failed sensor's, until it is seen to change."""
        own, sample, group = self.buffers, self._sample, self._estimator.outputs
        near = within_reach(*map(ca.DM, (sample.y, group.centre, group.spread, *group.range)))
        live = plausible(group, sample.y) & (np.abs(sample.y - own.outputs) > 0)
        own.doubted[:] = (near.full().ravel() == 0) & ~live & (sample.out_of_service == 0)
        own.outputs[:] = np.where(sample.out_of_service, group.centre, sample.y)
        return not own.doubted.any()

    def reset_estimator(self) -> None:
        """At rest at the start, under the disturbances that are known by now."""
        sample, readings = self._sample, self._sample.y.copy()
        sample.y[:], sample.d_before[:] = self.buffers.outputs, sample.d
        self._estimator.reset(at_rest=True)
        sample.y[:] = readings

    def doubted_outputs(self) -> list[str]:
        return list(compress(self._estimator.outputs.names, self.buffers.doubted))
