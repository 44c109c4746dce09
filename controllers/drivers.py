"""Checks on the signals that drive a model: the inputs as applied, and measured disturbances."""

import functools
from dataclasses import dataclass
from itertools import compress

import casadi as ca
import numpy as np

from mpcrbf.codegen.buffers import Buffers, Scalar, copier, parameter, scratch, state
from mpcrbf.codegen.expressions import function
from mpcrbf.codegen.kernel import Kernels
from mpcrbf.core.types import Array, Expr
from mpcrbf.estimation.estimator import Estimator
from mpcrbf.estimation.sensor_checks import IMPOSSIBLE, REACH, within_reach

READBACK_LEAP = 2.0
"""In spreads: over half the tested range."""


class DriverBuffers(Buffers):
    """Each array has the inputs, and then the disturbances."""

    known: Array = parameter(4, "drivers")
    """The centres, the spreads, and the lows and highs of the known range."""
    idle: Array = state("drivers")
    """1 for one that is out of service."""
    last_read: Array = state("drivers")
    """Believed or not; NaN if it was impossible."""
    rejected: Array = state("drivers")
    any_rejected: Scalar = state()
    rejected_steps: Scalar = state()
    read: Array = scratch("drivers")
    first: Array = scratch("drivers")
    """1 where there is no earlier value to compare with."""
    believed: Array = scratch("drivers")
    next_read: Array = scratch("drivers")


class Drivers:
    """Writes the values that it believes into the sample. Any other leaves the last one there."""

    def __init__(self, estimator: Estimator) -> None:
        sample, groups = estimator.sample, (estimator.inputs, estimator.disturbances)
        self._sample, self._inputs = sample, len(estimator.inputs)
        self.names = estimator.inputs.names + estimator.disturbances.names
        self.buffers = own = DriverBuffers(drivers=len(self.names))
        own.known[:] = np.hstack([[g.centre, g.spread, g.low, g.high] for g in groups])
        own.last_read[:], self._tested_inputs = np.nan, estimator.inputs.range
        self.idle_inputs = own.idle[: self._inputs]
        self._applied, self._disturbances = np.split(own.read, [self._inputs])
        self._first_applied, self._first_disturbances = np.split(own.first, [self._inputs])
        believed_u, believed_d = np.split(own.believed, [self._inputs])
        self._steps = [
            Kernels(_check(*map(len, groups)), own, sample)["check"].run,
            copier(own.next_read, own.last_read),
            copier(sample.d, sample.d_before),
            copier(believed_u, sample.u),
            copier(believed_d, sample.d),
        ]

    def allow(self, input_limits: Array) -> None:
        """An input may be wherever its test or its limits let it."""
        ends = np.where(np.isfinite(input_limits), input_limits, self._tested_inputs)
        both = np.vstack([ends, self._tested_inputs])
        self.buffers.known[2:, : self._inputs] = both.min(axis=0), both.max(axis=0)

    def take(self, applied: Array | None, d: Array, first_applied: bool, first_d: bool) -> bool:
        """Without `applied`, the inputs are the last move. Says whether all were believed."""
        own = self.buffers
        self._applied[:], self._disturbances[:] = self._sample.u if applied is None else applied, d
        self._first_applied[:], self._first_disturbances[:] = first_applied, first_d
        for step in self._steps:
            step()
        own.rejected_steps.value = (own.rejected_steps.value + 1) * own.any_rejected.value
        return not own.any_rejected.value

    def forgive(self) -> None:
        own = self.buffers
        own.rejected[:] = own.rejected_steps.value = own.any_rejected.value = 0
        own.last_read[:] = np.nan

    def rejected(self) -> list[str]:
        return list(compress(self.names, self.buffers.rejected))


@dataclass(frozen=True)
class _Signals:
    read: Expr
    last_read: Expr
    first: Expr
    believed: Expr
    centre: Expr
    spread: Expr
    low: Expr
    high: Expr


def _applied(u: _Signals) -> tuple[Expr, Expr]:
    """Which are possible, and which are believed. One far outside its range waits for the next to
    confirm it, since a readback may drop to zero for a sample."""
    low, high = ca.fmin(u.low, u.believed), ca.fmax(u.high, u.believed)
    possible = within_reach(u.read, u.centre, u.spread, low, high) + (u.read == u.believed) > 0

    def far(value: Expr) -> Expr:
        return (value < low - READBACK_LEAP * u.spread) + (value > high + READBACK_LEAP * u.spread)

    return possible, possible * (u.first + far(u.last_read) + (1 - far(u.read)) > 0)


def _disturbances(d: _Signals) -> tuple[Expr, Expr]:
    """The same. A leap waits for the next reading, and far out a mere repeat confirms nothing."""
    possible = ca.fabs(d.read - d.centre) < IMPOSSIBLE * d.spread
    leapt, leapt_before = (
        ca.fabs(v - d.believed) > REACH * d.spread for v in (d.read, d.last_read)
    )
    near = within_reach(d.read, d.centre, d.spread, d.low, d.high)
    confirmed = near * (d.first + leapt_before) + leapt_before * (d.read != d.last_read)
    return possible, possible * (confirmed + (1 - leapt) > 0)


@functools.cache
def _check(inputs: int, disturbances: int) -> ca.Function:
    size = inputs + disturbances
    u, d, known = ca.SX.sym("u", inputs), ca.SX.sym("d", disturbances), ca.SX.sym("known", size, 4)
    given = {name: ca.SX.sym(name, size) for name in ("read", "last_read", "first", "idle")}
    read, last, idle = given["read"], ca.vertcat(u, d), given["idle"]
    table = ca.horzcat(read, given["last_read"], given["first"], last, known)
    own_u, own_d = (_Signals(*ca.horzsplit(t)) for t in ca.vertsplit(table, [0, inputs, size]))
    possible, good = map(ca.vcat, zip(_applied(own_u), _disturbances(own_d), strict=True))
    # An input that is out of service still follows `applied`, and a disturbance does not.
    taken = good * ca.vertcat(ca.DM.ones(inputs), 1 - idle[inputs:size, 0])
    rejected = (1 - good) * (1 - idle)
    results = {
        "believed": ca.if_else(taken, read, last),
        "next_read": ca.if_else(possible, read, np.nan),
        "rejected": rejected,
        "any_rejected": ca.mmax(rejected),
    }
    return function("check", given | {"u": u, "d": d, "known": known}, results)
