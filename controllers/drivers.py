"""Checks on the signals that drive a model: the inputs as applied, and measured disturbances."""

from itertools import compress

import numpy as np

from mpcrbf.codegen.buffers import Buffers, Scalar, state
from mpcrbf.core.types import Array
from mpcrbf.estimation.estimator import Estimator
from mpcrbf.estimation.sensor_checks import REACH, plausible, within_reach

READBACK_LEAP = 2.0
"""In spreads: over half the tested range."""


class DriverBuffers(Buffers):
    applied_read: Array = state("inputs")
    disturbance_read: Array = state("disturbances")
    """The last readings, believed or not."""
    out_of_service: Array = state("drivers")
    rejected: Array = state("drivers")
    """1 for each of the inputs, and then of the disturbances."""
    rejected_steps: Scalar = state()


class Drivers:
    """Writes the values that it believes into the sample. Any other leaves the last one there."""

    def __init__(self, estimator: Estimator) -> None:
        self._sample = estimator.sample
        self._inputs, self._disturbances = estimator.inputs, estimator.disturbances
        self.names = estimator.inputs.names + estimator.disturbances.names
        self.buffers = own = DriverBuffers(
            disturbances=len(self._disturbances), inputs=len(self._inputs), drivers=len(self.names)
        )
        own.applied_read[:] = np.nan
        own.disturbance_read[:] = self._disturbances.centre
        self._bad_inputs, self._bad_disturbances = np.split(own.rejected, [len(self._inputs)])
        self.idle_inputs, self._idle_disturbances = np.split(
            own.out_of_service, [len(self._inputs)]
        )

    def take_applied(self, u: Array | None, limits: Array, first: bool) -> None:
        """Without it, the inputs are the last move. One that is far outside its range waits for
        the next to confirm it, since a readback may drop to zero for a sample."""
        self._bad_inputs[:] = 0.0
        if u is None:
            self.buffers.applied_read[:] = np.nan
            return
        last, group, read = self._sample.u, self._inputs, self.buffers.applied_read
        stated = np.where(np.isfinite(limits), limits, last)
        low, high = (
            np.min([*group.range, *stated, last], 0),
            np.max([*group.range, *stated, last], 0),
        )
        margin = READBACK_LEAP * group.spread
        far, far_before = ((each < low - margin) | (each > high + margin) for each in (u, read))
        possible = within_reach(group, u, np.array([low, high]))
        read[:] = np.where(possible, u, np.nan)
        np.copyto(last, u, where=(good := possible & (first | far_before | ~far)))
        self._bad_inputs[:] = ~good & (self.idle_inputs == 0)

    def take_disturbances(self, d: Array, first: bool) -> None:
        """A leap waits for the next reading to confirm it. Far out, a mere repeat does not."""
        sample, group, read = self._sample, self._disturbances, self.buffers.disturbance_read
        leap, in_service = REACH * group.spread, self._idle_disturbances == 0
        leapt, leapt_before = (np.abs(each - sample.d) > leap for each in (d, read))
        near = within_reach(group, d, group.range)
        confirmed = (near & (first | leapt_before)) | (leapt_before & (d != read))
        good = plausible(group, d) & (confirmed | ~leapt)
        read[:], sample.d_before[:] = d, sample.d
        np.copyto(sample.d, d, where=good & in_service)
        self._bad_disturbances[:] = ~good & in_service

    def count(self) -> bool:
        """Note how the step went, and say whether all of its values were believed."""
        good, steps = not self.buffers.rejected.any(), self.buffers.rejected_steps
        steps.value = 0 if good else steps.value + 1
        return good

    def forgive(self) -> None:
        self.buffers.rejected[:] = self.buffers.rejected_steps.value = 0
        self.buffers.applied_read[:] = np.nan

    def rejected(self) -> list[str]:
        return list(compress(self.names, self.buffers.rejected))
