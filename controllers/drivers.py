"""Checks on the signals that drive a model: the inputs as applied, and measured disturbances."""

from dataclasses import dataclass, replace

import casadi as ca
import numpy as np

from mpcrbf.codegen.buffers import Buffers, Scalar, parameter, scratch, state
from mpcrbf.codegen.expressions import any_of, finite
from mpcrbf.codegen.statements import Assign, Results
from mpcrbf.core.types import Array, Expr
from mpcrbf.estimation.estimator import Estimator
from mpcrbf.estimation.sensor_checks import IMPOSSIBLE, REACH, within_reach

from .limits import with_defaults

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
    doubtful_steps: Scalar = state()
    """In a row, with any of them rejected."""
    applied_given: Scalar = state()
    """If not, the inputs are the last move."""
    read: Array = scratch("drivers")


FORGIVE = Assign(rejected=0, doubtful_steps=0, last_read=np.nan)


def driver_buffers(estimator: Estimator) -> DriverBuffers:
    groups = estimator.inputs, estimator.disturbances
    own = DriverBuffers(drivers=sum(map(len, groups)))
    own.known[:] = np.hstack([[g.centre, g.spread, g.low, g.high] for g in groups])
    own.last_read[:] = np.nan
    return own


@dataclass(frozen=True)
class _Signals:
    read: Expr
    last_read: Expr
    first: Expr
    """Above 0 where there is no earlier value to compare with."""
    believed: Expr
    centre: Expr
    spread: Expr
    low: Expr
    high: Expr


def _applied(u: _Signals) -> tuple[Expr, Expr]:
    """Which are possible, and which are believed. One far outside its range waits for the next to
    confirm it, since a readback may drop to zero for a sample."""
    low = ca.fmin(u.low, u.believed)
    high = ca.fmax(u.high, u.believed)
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


def check_drivers(
    read: Expr,
    last_read: Expr,
    applied_given: Expr,
    u: Expr,
    d: Expr,
    known: Expr,
    lows: Expr,
    highs: Expr,
    default_range: Expr,
    idle: Expr,
    inputs_unknown: Expr,
    awaiting_disturbances: Expr,
    doubtful_steps: Expr,
) -> Results:
    """Writes the values that it believes into the sample. Any other leaves the last one there."""
    inputs = u.numel()
    size = read.numel()
    last = ca.vertcat(u, d)
    read = ca.vertcat(ca.if_else(applied_given, read[:inputs], u), read[inputs:size, 0])
    first_d = ca.repmat(inputs_unknown + awaiting_disturbances, size - inputs, 1)
    table = ca.horzcat(
        read, last_read, ca.vertcat(ca.repmat(inputs_unknown, inputs, 1), first_d), last, known
    )
    own_u, own_d = (_Signals(*ca.horzsplit(t)) for t in ca.vertsplit(table, [0, inputs, size]))
    # An input may be wherever its test or its limits let it.
    limits = with_defaults(ca.horzcat(lows[:inputs, 0], highs[:inputs, 0]), default_range)
    low, high = ca.horzsplit(ca.if_else(finite(limits), limits, ca.horzcat(own_u.low, own_u.high)))
    own_u = replace(own_u, low=ca.fmin(low, own_u.low), high=ca.fmax(high, own_u.high))
    possible, good = map(ca.vcat, zip(_applied(own_u), _disturbances(own_d), strict=True))
    # An input that is out of service still follows `applied`, and a disturbance does not.
    taken = good * ca.vertcat(ca.DM.ones(inputs), 1 - idle[inputs:size, 0])
    believed = ca.if_else(taken, read, last)
    rejected = (1 - good) * (1 - idle)
    return {
        "u": believed[:inputs],
        "d": believed[inputs:size, 0],
        "d_before": d,
        "last_read": ca.if_else(possible, read, np.nan),
        "rejected": rejected,
        "doubtful_steps": any_of(rejected) * (doubtful_steps + 1),
    }
