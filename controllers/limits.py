"""The limits in force, and the last word on every move.

All is in the signals' own units, so that rounding cannot break a limit. A pair of limits is a
column of lows and one of highs.
"""

import casadi as ca
import numpy as np

from mpcrbf.codegen.buffers import Buffers, scratch, state
from mpcrbf.codegen.expressions import all_of, any_of, clip
from mpcrbf.codegen.statements import Body, Results, Unused, While, With
from mpcrbf.core.derived import Derived
from mpcrbf.core.types import Array, Expr

MOST_PROJECTIONS = 63
SHALLOWEST, DEEPEST = 1e-12, 1e-6
"""In spreads: how far inside a coupled limit a projection aims, so that it ends in a few passes."""
NO_ROOM = 1e-9
"""In spreads. A narrower pair of limits is an equation, which holds only to rounding."""


class LimitBuffers(Buffers):
    """They follow from the schedules, the start, and what is out of service."""

    input_limits: Array = state(2, "inputs")
    earlier_limits: Array = scratch(2, "inputs")
    """Those of the last step."""
    usual_range: Array = scratch(2, "inputs")
    """The default range, stretched to hold the inputs at the start."""
    rate_limits: Array = scratch(2, "inputs")
    zones: Array = scratch(2, "tracked")
    """Of the outputs and derived signals."""
    unmeasured: Array = scratch("tracked")
    """1 for an output that is out of service, or a signal derived from one."""
    move: Array = scratch("inputs")


def limits_in_force(
    derived: Derived,
    lows: Expr,
    highs: Expr,
    setpoints: Expr,
    default_range: Expr,
    stated_rates: Expr,
    start_inputs: Expr,
    input_limits: Expr,
    idle: Expr,
    out_of_service: Expr,
) -> Results:
    inputs = start_inputs.numel()
    low, high = ca.horzsplit(default_range)
    usual = ca.horzcat(ca.fmin(low, start_inputs), ca.fmax(high, start_inputs))
    unmeasured = ca.vertcat(out_of_service, ca.DM(derived.reads_outputs) @ out_of_service > 0)
    stated = ca.horzcat(lows[:, 0], highs[:, 0])
    return {
        "usual_range": usual,
        "earlier_limits": input_limits,
        "input_limits": in_force(with_defaults(stated[:inputs, :], usual), idle[:inputs]),
        "rate_limits": ca.if_else(ca.repmat(idle[:inputs], 1, 2), 0, stated_rates),
        "zones": in_force(stated[inputs:, :], unmeasured),
        "unmeasured": unmeasured,
        "setpoint": ca.if_else(out_of_service, np.nan, setpoints[: out_of_service.numel(), 0]),
    }


def with_defaults(stated: Expr, defaults: Expr) -> Expr:
    """NaN is a side that nobody stated."""
    return ca.if_else(stated <= np.inf, stated, defaults)


def in_force(limits: Expr, out_of_service: Expr) -> Expr:
    anywhere = ca.repmat(ca.DM([[-np.inf, np.inf]]), limits.size1(), 1)
    return ca.if_else(ca.repmat(out_of_service, 1, 2), anywhere, limits)


def limited(wanted: Expr, last: Expr, limits: Expr, rates: Expr) -> Expr:
    """The rate has the last word, so an input outside its limits comes back at that rate."""
    return clip(clip(wanted, *ca.horzsplit(limits)), last + rates[:, 0], last + rates[:, 1])


def limiter(derived: Derived) -> Body:
    """From `wanted` to `move`. `uncoupled` marks any hard derived limit that it still passes."""
    check = With(_check_coupled, derived)
    if not any(derived.hard):
        return [_clip, check, Unused("projecting")]
    projections = While("projecting", With(_project, derived), check, most=MOST_PROJECTIONS)
    return [_clip, check, projections, With(_stay_if_better, derived), check]


def _clip(wanted: Expr, u: Expr, input_limits: Expr, rate_limits: Expr) -> Results:
    return {"move": limited(wanted, u, input_limits, rate_limits)}


def _excess(derived: Derived, u: Expr, d: Expr, zones: Expr, derived_scaling: Expr) -> Expr:
    """How far each hard derived signal is above its limits, or if negative, below them. Where it
    has a limit and no value, as in 0 / 0, that counts as above."""
    outputs = zones.size1() - len(derived)
    _, spread = ca.horzsplit(derived_scaling)
    low, high = ca.horzsplit(zones[outputs:, :])
    value = derived.function(u, 0, d)
    slack = NO_ROOM * spread * (high - low < NO_ROOM * spread)
    excess = ca.if_else(value > high + slack, value - high, 0)
    excess -= ca.if_else(value < low - slack, low - value, 0)
    undefined = (1 - (value <= np.inf)) * ca.logic_or(low > -np.inf, high < np.inf)
    return ca.if_else(ca.DM(derived.hard), excess + undefined * spread, 0)


def _check_coupled(
    derived: Derived, move: Expr, d: Expr, zones: Expr, derived_scaling: Expr
) -> Results:
    uncoupled = _excess(derived, move, d, zones, derived_scaling) != 0 if derived else ca.SX(0, 1)
    return {"uncoupled": uncoupled, "projecting": any_of(uncoupled)}


def _project(
    derived: Derived,
    move: Expr,
    u: Expr,
    d: Expr,
    input_limits: Expr,
    rate_limits: Expr,
    zones: Expr,
    u_scaling: Expr,
    derived_scaling: Expr,
) -> Results:
    """A Newton step onto each broken limit in turn, by the inputs that are still free to move."""
    values = derived.function(move, 0, d)
    slopes = ca.Function("slopes", [move, d], [ca.jacobian(values, move)])
    lowest, highest = (limited(end, u, input_limits, rate_limits) for end in (-np.inf, np.inf))
    widths = (zones[:, 1] - zones[:, 0])[-len(derived) :]
    for i in np.flatnonzero(derived.hard).tolist():
        excess, spread = _excess(derived, move, d, zones, derived_scaling)[i], derived_scaling[i, 1]
        depth = ca.fmin(clip(ca.fabs(excess), SHALLOWEST * spread, DEEPEST * spread), widths[i] / 2)
        slope = ca.densify(slopes(move, d)[i, :].T) * ca.sign(excess)
        free = 1 - ca.logic_or((slope > 0) * (move <= lowest), (slope < 0) * (move >= highest))
        direction = free * slope * u_scaling[:, 1] ** 2
        step = direction * (ca.fabs(excess) + depth) / ca.dot(direction, slope)
        move = ca.if_else(ca.sumsqr(step) < np.inf, clip(move - step, lowest, highest), move)
    return {"move": move}


def _stay_if_better(
    derived: Derived,
    move: Expr,
    u: Expr,
    d: Expr,
    projecting: Expr,
    input_limits: Expr,
    rate_limits: Expr,
    zones: Expr,
    derived_scaling: Expr,
) -> Results:
    """If the projections ran out, the last input will do where it keeps every limit."""
    stay = limited(u, u, input_limits, rate_limits)
    within = all_of(_excess(derived, stay, d, zones, derived_scaling) == 0)
    return {"move": ca.if_else(projecting * within, stay, move)}
