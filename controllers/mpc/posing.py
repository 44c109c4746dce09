"""From the estimate, the schedules and the tuning to the problem's numbers."""

import casadi as ca

from mpcrbf.codegen.buffers import Buffers, Scalar, parameter, state
from mpcrbf.codegen.expressions import (
    clip,
    finite,
    later_columns,
    scaled,
    unscaled,
)
from mpcrbf.codegen.statements import Along, Body, Results, With, on_matrices
from mpcrbf.core.types import Array, Expr
from mpcrbf.estimation.kalman import filter_packing

from ..back_off import fitted
from ..limits import in_force, with_defaults
from .layout import Layout
from .problem import Problem, tamed

RANGE_MARGIN = 0.05
"""In spreads: room for noise at the edge of the training range."""


class TuningBuffers(Buffers):
    """For scaled signals."""

    emphasis: Array = parameter("horizon", 1)
    """What multiplies the weights at each sample."""
    free: Array = parameter("horizon", 1)
    wariness: Scalar = parameter()
    penalties: Array = parameter("tracked")
    tolerance: Scalar = parameter()
    row_tolerance: Scalar = parameter()
    steady_plan: Array = state("signals")
    """The best steady state. It stays zero with no prices or targets."""
    early_outputs: Array = state("lead", "outputs")
    """Those predicted across the dead time."""


def pose(layout: Layout) -> Body:
    """Writes `start_state`, `stages` and `context`, from the `margins` and the declared buffers."""
    problem, lead = layout.problem, layout.short.lead
    predict = Along(With(_predict, layout), lead, "forecast", x_ahead="x_ahead")
    columns = (
        "lows highs forecast free "
        "later_setpoints later_lows later_highs later_forecast later_margins later_emphasis"
    )
    carried = {"reach": "last_inputs", "sought": "present_outputs"}
    return [
        With(_present, layout),
        _heed_forecasts,
        *([predict] if lead else []),
        With(_later, lead),
        With(_shorten, layout),
        Along(With(_stage, problem), problem.horizon, columns, **carried),
        With(context, problem),
    ]


def _present(
    layout: Layout,
    filter_state: Expr,
    theta: Expr,
    u: Expr,
    d: Expr,
    u_scaling: Expr,
    y_scaling: Expr,
    d_scaling: Expr,
    derived_scaling: Expr,
) -> Results:
    equations, derived = layout.equations, layout.problem.derived
    now = filter_packing(equations).split(filter_state)
    at = derived.function.sx_in()
    y = equations.output(now.x, scaled(d, d_scaling), theta)
    last = now.x[-equations.inputs :]
    slopes = ca.Function("slopes", at, [ca.jacobian(derived.function(*at), at[1])])
    by_outputs = ca.fabs(slopes(u, unscaled(y, y_scaling), d)) @ ca.diag(y_scaling[:, 1])
    scaling = ca.vertcat(u_scaling, y_scaling, derived_scaling)
    return {
        "x_ahead": now.x,
        "b": now.b,
        "last_inputs": ca.horzcat(last, last),
        "present_outputs": ca.horzcat(y, y),
        # At worst, the outputs' errors all add up in a derived signal.
        "derived_spreading": tamed(ca.diag(1 / derived_scaling[:, 1]) @ by_outputs),
        "to_scaled": ca.horzcat(scaling[:, 0], 1 / scaling[:, 1]),
    }


def _heed_forecasts(d: Expr, idle: Expr, rejected: Expr) -> Results:
    """Not that of a disturbance that is out of service, or whose present value was not believed."""
    return {"heeded": (idle + rejected == 0)[idle.numel() - d.numel() : idle.numel(), 0]}


def _disturbances(forecast: Expr, d: Expr, heeded: Expr, d_scaling: Expr) -> Expr:
    return scaled(ca.if_else(finite(forecast) * heeded, forecast, d), d_scaling)


def _predict(
    layout: Layout,
    x_ahead: Expr,
    forecast: Expr,
    d: Expr,
    heeded: Expr,
    d_scaling: Expr,
    b: Expr,
    theta: Expr,
) -> Results:
    equations = layout.equations
    d = _disturbances(forecast, d, heeded, d_scaling)
    x = equations.step(x_ahead, x_ahead[-equations.inputs :], d, b, theta)
    return {"x_ahead": x, "early_outputs": equations.output(x, d, theta)}


@on_matrices
def _later(
    lead: int,
    setpoints: Expr,
    lows: Expr,
    highs: Expr,
    forecast: Expr,
    margins: Expr,
    emphasis: Expr,
) -> Results:
    """A stage's outputs are a dead time later than its move."""
    return {
        "later_setpoints": later_columns(setpoints, lead),
        "later_lows": later_columns(lows, lead),
        "later_highs": later_columns(highs, lead),
        "later_forecast": later_columns(forecast, lead),
        "later_margins": later_columns(margins, lead),
        "later_emphasis": later_columns(emphasis, lead),
    }


def _shorten(layout: Layout, x_ahead: Expr) -> Results:
    return {"start_state": x_ahead[layout.short.kept]}


def _stage(
    problem: Problem,
    reach: Expr,
    sought: Expr,
    lows: Expr,
    highs: Expr,
    forecast: Expr,
    free: Expr,
    later_setpoints: Expr,
    later_lows: Expr,
    later_highs: Expr,
    later_forecast: Expr,
    later_margins: Expr,
    later_emphasis: Expr,
    usual_range: Expr,
    rate_limits: Expr,
    idle: Expr,
    unmeasured: Expr,
    output_weights: Expr,
    derived_spreading: Expr,
    to_scaled: Expr,
    row_tolerance: Expr,
    heeded: Expr,
    d: Expr,
    d_scaling: Expr,
) -> Results:
    """`reach` is the range that the inputs can be in, and `sought` that of the references yet."""
    inputs, outputs = problem.inputs, problem.outputs
    at_move, later = ca.horzcat(lows, highs), ca.horzcat(later_lows, later_highs)
    hard = problem.derived.hard_among_tracked
    zones = ca.vcat(
        [(at_move if is_hard else later)[inputs + i, :] for i, is_hard in enumerate(hard)]
    )
    ranges = in_force(with_defaults(at_move[:inputs, :], usual_range), idle[:inputs])
    centre, factor = ca.horzsplit(to_scaled)
    limits = (ca.vertcat(ranges, in_force(zones, unmeasured)) - centre) * factor
    low, high = ca.horzsplit(limits[:inputs, :])
    zones = limits[inputs:, :]
    rates = rate_limits * factor[:inputs]

    # A limit that the rate puts out of reach gives way to the quickest approach.
    lowest, highest = ca.horzsplit(reach + rates)
    nearest = clip(low, lowest, highest), clip(high, lowest, highest)
    low, high = ca.if_else(low > highest, highest, low), ca.if_else(high < lowest, lowest, high)

    # What the solver may miss a limit by is kept on the safe side of it.
    margin = ca.vertcat(later_margins, derived_spreading @ later_margins) + row_tolerance
    margin = fitted(margin, zones)
    reference = (later_setpoints - centre[inputs:]) * factor[inputs:]
    tracked = ca.if_else(unmeasured, 0, finite(reference))
    least, most = ca.horzsplit(sought)
    y = reference[:outputs]
    stages = problem.stage.pack(
        reference=ca.if_else(tracked, reference, 0),
        weight=ca.if_else(tracked, later_emphasis * output_weights, 0),
        free=free,
        low=ca.vertcat(low, rates[:, 0], zones[:, 0] + margin),
        high=ca.vertcat(high, rates[:, 1], zones[:, 1] - margin),
        margin=margin,
        d=_disturbances(later_forecast, d, heeded, d_scaling),
        d_at_move=_disturbances(forecast, d, heeded, d_scaling),
    )
    sought = ca.horzcat(ca.if_else(y < least, y, least), ca.if_else(y > most, y, most))
    return {"reach": ca.horzcat(*nearest), "sought": sought, "stages": stages}


def context(
    problem: Problem,
    b: Expr,
    sought: Expr,
    last_inputs: Expr,
    known_range: Expr,
    steady_plan: Expr,
    move_weights: Expr,
    pull_weights: Expr,
    wariness: Expr,
    penalties: Expr,
    u_scaling: Expr,
    y_scaling: Expr,
    d_scaling: Expr,
    derived_scaling: Expr,
) -> Results:
    steady = problem.signals.split(steady_plan)
    low, high = ca.horzsplit(known_range)
    going_to = ca.vertcat(steady.tracked[: problem.outputs], steady.u)
    wanted = ca.vertcat(sought, last_inputs)
    packed = problem.context.pack(
        b=b,
        move_weight=move_weights,
        target=steady.u,
        target_weight=pull_weights,
        wariness=wariness,
        familiar_low=ca.fmin(ca.fmin(low, going_to) - RANGE_MARGIN, wanted[:, 0]),
        familiar_high=ca.fmax(ca.fmax(high, going_to) + RANGE_MARGIN, wanted[:, 1]),
        penalty=penalties,
        price=ca.SX(0, 1),
        scalings=ca.vertcat(u_scaling, y_scaling, d_scaling, derived_scaling),
    )
    return {"context": packed}
