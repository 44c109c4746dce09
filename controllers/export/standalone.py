"""What the supervisor does in Python, as statements around the same step, for C to run alone.

C cannot raise. So a value that Python would refuse leaves the last good one in force, and where
Python would call IPOPT or `on_failure` the input is held. The status says so in each case.
"""

import casadi as ca
import numpy as np

from mpcrbf.codegen.buffers import Buffers, Scalar, parameter, scratch, state
from mpcrbf.codegen.expressions import all_of, any_of, finite
from mpcrbf.codegen.statements import Assign, Body, Results, When
from mpcrbf.core.checks import allows_rest, is_at_least, is_interval
from mpcrbf.core.types import Array, Expr

from .. import policy
from ..limits import with_defaults
from ..status import StatusBit
from ..supervisor import Supervisor


class Arguments(Buffers):
    """Those of the C functions, in their order. `c_u` is the inputs at a reset, or as applied."""

    c_y: Array = parameter("outputs")
    c_setpoint: Array = parameter("outputs")
    c_disturbance: Array = parameter("disturbances")
    c_u: Array = parameter("inputs")


class Adjustable(Buffers):
    """`settings` in C, where the header describes them."""

    u_low: Array = parameter("inputs")
    u_high: Array = parameter("inputs")
    rate_down: Array = parameter("inputs")
    rate_up: Array = parameter("inputs")
    y_low: Array = parameter("zoned")
    y_high: Array = parameter("zoned")
    y_weight: Array = parameter("weighted")
    move_weight: Array = parameter("moved")
    u_price: Array = parameter("priced_inputs")
    y_price: Array = parameter("priced")
    derived_setpoint: Array = parameter("derived")
    u_out_of_service: Array = parameter("inputs")
    y_out_of_service: Array = parameter("outputs")
    d_out_of_service: Array = parameter("disturbances")


class Call(Buffers):
    c_loaded: Scalar = state()
    """0 in memory that was never reset."""
    c_given: Array = state(4)
    """For each argument, 0 if it is NULL."""
    c_status: Scalar = scratch()


def own_buffers(supervisor: Supervisor) -> tuple[Arguments, Adjustable, Call]:
    """With the settings as they stand. One that the law has no use for is empty."""
    estimator, law, schedules = supervisor.estimator, supervisor.law, supervisor.schedules.buffers
    inputs, outputs = len(estimator.inputs), len(estimator.outputs)
    sizes = {"inputs": inputs, "outputs": outputs, "disturbances": len(estimator.disturbances)}
    tracked = outputs + len(law.derived)
    weighted = bool(law.weights)
    priced = law.prices is not None
    own = Adjustable(
        **sizes,
        derived=len(law.derived),
        zoned=tracked * law.keeps_output_limits,
        weighted=tracked * weighted,
        moved=inputs * weighted,
        priced=tracked * priced,
        priced_inputs=inputs * priced,
    )
    own.u_low[:], own.y_low[:], _ = np.split(schedules.lows[0], [inputs, inputs + len(own.y_low)])
    own.u_high[:], own.y_high[:], _ = np.split(
        schedules.highs[0], [inputs, inputs + len(own.y_high)]
    )
    (own.rate_down[:], own.rate_up[:]), own.derived_setpoint[:] = schedules.stated_rates, np.nan
    if law.weights:
        own.y_weight[:] = law.weights.stated_weights
        own.move_weight[:] = law.weights.stated_move_weights
    if law.prices is not None:
        own.u_price[:], own.y_price[:] = np.split(law.prices, [inputs])
    own.u_out_of_service[:], own.d_out_of_service[:] = np.split(supervisor.drivers.idle, [inputs])
    own.y_out_of_service[:] = estimator.sample.out_of_service
    call = Call()
    call.c_loaded.value = 1
    return Arguments(**sizes), own, call


def restart(supervisor: Supervisor) -> Body:
    start = Assign(u="c_u"), *policy.reset(supervisor.estimator, supervisor.law)
    forget = Assign(start_inputs=np.nan, started=0)
    return [*_take_in(supervisor), When("c_inputs_known", *start, otherwise=[forget])]


def step(supervisor: Supervisor) -> Body:
    estimator, law = supervisor.estimator, supervisor.law
    return [
        *_take_in(supervisor),
        *policy.step(estimator, law),
        When("wants_fallback", *policy.settle(estimator, law)),
        When("out_of_patience", Assign(wanted="held"), *policy.take_over(law)),
        _status,
    ]


def _take_in(supervisor: Supervisor) -> Body:
    law = supervisor.law
    weights = [_take_weights] if law.weights else []
    prices = [] if law.prices is None else [_take_prices]
    return [_take_signals, _take_limits, _take_service, *weights, *prices]


def _take_signals(
    c_y: Expr,
    c_setpoint: Expr,
    c_disturbance: Expr,
    c_u: Expr,
    c_given: Expr,
    derived_setpoint: Expr,
    setpoints: Expr,
) -> Results:
    arguments = zip(ca.vertsplit(c_given), (c_y, c_setpoint, c_disturbance, c_u), strict=True)
    y, setpoint, d, u = (ca.if_else(given, values, np.nan) for given, values in arguments)
    setpoint = ca.vertcat(setpoint, derived_setpoint)
    sound = ca.fabs(setpoint) != np.inf
    return {
        "y": y,
        "read": ca.vertcat(u, d),
        "applied_given": c_given[3],
        "c_inputs_known": all_of(finite(u)),
        "setpoints": _throughout(sound, setpoint, setpoints),
        "c_refused": 1 - all_of(sound),
    }


def _take_limits(
    u_low: Expr,
    u_high: Expr,
    y_low: Expr,
    y_high: Expr,
    rate_down: Expr,
    rate_up: Expr,
    lows: Expr,
    highs: Expr,
    stated_rates: Expr,
    default_range: Expr,
    c_refused: Expr,
) -> Results:
    unzoned = slice(u_low.numel() + y_low.numel(), lows.size1())
    y_low, y_high = ca.vertcat(y_low, lows[unzoned, 0]), ca.vertcat(y_high, highs[unzoned, 0])
    ranges = with_defaults(ca.horzcat(u_low, u_high), default_range)
    low, high = ca.horzsplit(ca.vertcat(ranges, ca.horzcat(y_low, y_high)))
    sound = is_interval(low, high)
    can_rest = allows_rest(rate_down, rate_up)
    rates = ca.horzcat(rate_down, rate_up)
    return {
        "lows": _throughout(sound, ca.vertcat(u_low, y_low), lows),
        "highs": _throughout(sound, ca.vertcat(u_high, y_high), highs),
        "stated_rates": ca.if_else(ca.repmat(can_rest, 1, 2), rates, stated_rates),
        "c_refused": any_of(c_refused, 1 - sound, 1 - can_rest),
    }


def _take_service(
    u_out_of_service: Expr, y_out_of_service: Expr, d_out_of_service: Expr
) -> Results:
    idle = ca.vertcat(u_out_of_service, d_out_of_service)
    return {"idle": idle != 0, "out_of_service": y_out_of_service != 0}


def _take_weights(
    y_weight: Expr,
    move_weight: Expr,
    stated_weights: Expr,
    stated_move_weights: Expr,
    c_refused: Expr,
) -> Results:
    of_outputs, of_moves = is_at_least(y_weight, 0), is_at_least(move_weight, 0)
    return {
        "stated_weights": ca.if_else(of_outputs, y_weight, stated_weights),
        "stated_move_weights": ca.if_else(of_moves, move_weight, stated_move_weights),
        "c_refused": any_of(c_refused, 1 - of_outputs, 1 - of_moves),
    }


def _take_prices(u_price: Expr, y_price: Expr, stated_prices: Expr, c_refused: Expr) -> Results:
    prices = ca.vertcat(u_price, y_price)
    return {
        "stated_prices": ca.if_else(finite(prices), prices, stated_prices),
        "c_refused": any_of(c_refused, 1 - finite(prices)),
    }


def _throughout(sound: Expr, values: Expr, table: Expr) -> Expr:
    """The values that are sound, and otherwise the table's own, for the whole horizon."""
    return ca.repmat(ca.if_else(sound, values, table[:, 0]), 1, table.size2())


def _status(
    status_bits: Expr, out_of_patience: Expr, c_refused: Expr, inputs_unknown: Expr, c_loaded: Expr
) -> Results:
    more = int(StatusBit.OUT_OF_PATIENCE) * out_of_patience + int(StatusBit.BAD_SETTING) * c_refused
    started = c_loaded * (1 - inputs_unknown)
    return {"c_status": ca.if_else(started, status_bits + more, int(StatusBit.NOT_STARTED))}
