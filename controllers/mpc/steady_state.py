"""The best steady state, toward which the plan is drawn when there are prices or targets.

It is MPC's own problem over a single stage, on the model's steady gains at the end of the last
plan. Limits outweigh setpoints there, and setpoints outweigh prices and targets by far, so those
cause no offset. Each sample takes one step toward the optimum, held back by a move weight that
stands for the curvature: an economic optimum lies where a gain is zero, and Gauss-Newton alone
would find none.
"""

import functools
from collections.abc import Callable
from dataclasses import replace

import casadi as ca

from mpcrbf.codegen.buffers import Buffers, parameter, state
from mpcrbf.codegen.expressions import any_of, clip, finite, last_column
from mpcrbf.codegen.statements import (
    Assign,
    Body,
    Results,
    Subroutine,
    Unused,
    When,
    With,
    on_matrices,
)
from mpcrbf.core.types import Array, Expr

from .gauss_newton import optimise
from .layout import Layout
from .linearised import Linearised
from .posing import context
from .problem import Context, Problem, Stage, tamed

ECONOMY = 1e-5
"""What a spread of the dearest signal costs, against 1 for a squared spread off a setpoint."""
LEAST_CURVATURE = 2e-3 * ECONOMY
"""So a price a thousandth of the dearest still moves an input by half a spread in a sample."""
LIGHTEST_SETPOINT = 0.1
"""Of the heaviest, so that prices yield to every one."""
TRUSTED_STEP, PROBE = 0.5, 0.1
"""In spreads, on a curved model: the largest step in a sample, and one to measure curvature by."""
LEAK = 1e-4
"""Of the state in each sample. It gives an integrator a large gain, in place of none."""
RAMP_SAMPLES, RAMP_RATIO = 40, 20.0
"""An output whose steady gain is so many times that after so many samples, such as a level, is
judged by where it will be then."""
LONGEST_PROBE = 3.0
"""In the state's spreads."""
ITERATIONS, TOLERANCE = 4, 1e-4


class EconomicBuffers(Buffers):
    """As stated, in the signals' own units."""

    stated_prices: Array = parameter("priced")
    stated_targets: Array = parameter("inputs")
    stated_target_weights: Array = parameter("inputs")
    """NaN for no target, and for the default weight."""
    steady_multipliers: Array = state("rows")
    shadow_prices: Array = state("signals")
    """The gradient of the last solution's Lagrangian, which says whose curvature matters."""


def aim_at_steady_state(layout: Layout, curved: bool) -> Body:
    """Writes `steady_plan`, and the `context` anew."""
    model = _steady_model(layout.problem)
    steady = model.problem
    keep = (
        Assign(steady_plan="found", steady_multipliers="found_multipliers"),
        With(_shadow_prices, steady),
    )
    afresh = Assign(steady_multipliers=0, shadow_prices=0)
    return [
        When("plan_is_stale", afresh),
        With(_gains, layout, curved),
        With(_pose, layout.problem, steady, curved),
        _solver(model),
        When("found_sound", *keep, otherwise=[afresh, With(_stay, steady)]),
        With(context, layout.problem),
    ]


@functools.lru_cache(maxsize=64)
def _steady_model(problem: Problem) -> Linearised:
    """Its state is u, and y = level + gain u, with the two for theta."""
    x = ca.SX.sym("x", problem.inputs)
    u = ca.SX.sym("u", problem.inputs)
    b = ca.SX.sym("b", problem.outputs)
    d = ca.SX.sym("d", problem.disturbances)
    terms = ca.SX.sym("terms", problem.outputs, 1 + problem.inputs)
    step = ca.Function("step", [x, u, d, b, ca.vec(terms)], [u])
    output = ca.Function("output", [x, d, ca.vec(terms)], [terms @ ca.vertcat(1, x)])
    return Linearised(Problem(step, output, 1, problem.derived, priced=True))


@functools.lru_cache(maxsize=64)
def _settled(problem: Problem) -> ca.Function:
    """By one Newton step from x: the steady model's terms, and the state's slopes by u.

    ((1 + leak) I - A) dx = B du + step(x) - x
    """
    x, u, d, b, theta = problem.step.sx_in()
    after = problem.step(x, u, d, b, theta)
    y = problem.output(x, d, theta)
    drive = ca.densify(ca.horzcat(after - x, ca.jacobian(after, u)))
    slopes = [ca.jacobian(after, x), ca.jacobian(y, x)]
    parts = ca.Function("parts", [x, u, d, b, theta], [drive, y, *slopes])
    x, _, d, b, theta = parts.mx_in()
    u, unit = x[-problem.inputs :], ca.DM.eye(problem.states)
    drive, y, a, c = parts(x, u, d, b, theta)
    dx, sooner = (
        ca.solve((1 + leak) * unit - a, drive, "qr", {"eps": 0})
        for leak in (LEAK, 1 / RAMP_SAMPLES)
    )
    settled, ramped = ca.densify(c @ dx), ca.densify(c @ sooner)
    ramps = ca.sum2(settled[:, 1:] ** 2) > RAMP_RATIO**2 * ca.sum2(ramped[:, 1:] ** 2)
    dy = ca.if_else(ca.repmat(ramps, 1, settled.size2()), ramped, settled)
    terms = ca.horzcat(y + dy[:, 0] - dy[:, 1:] @ u, dy[:, 1:])
    return ca.Function("settled", [x, d, b, theta], [ca.vec(terms), dx[:, 1:]])


@on_matrices
def _gains(
    layout: Layout,
    curved: bool,
    start_state: Expr,
    planned_states: Expr,
    plan_is_stale: Expr,
    stages: Expr,
    b: Expr,
    theta: Expr,
) -> Results:
    """At the end of the plan, and then a small step of each input away: a column for each."""
    problem, reached = layout.problem, layout.model.reached
    end_stage = last_column(stages)
    x = ca.MX(start_state)
    x[reached] = ca.if_else(plan_is_stale, x[reached], last_column(planned_states))
    given = problem.stage.split(end_stage).d, b, theta
    terms, slopes = _settled(problem)(x, *given)
    probes = [
        x + dx * ca.fmin(PROBE, LONGEST_PROBE / ca.norm_inf(dx)) for dx in ca.horzsplit(slopes)
    ]
    probed = [_settled(problem)(probe, *given)[0] if curved else terms for probe in probes]
    return {
        "steady_terms": terms,
        "end_inputs": x[-problem.inputs :],
        "probed_terms": ca.horzcat(*probed),
        "probed_inputs": ca.horzcat(*probes)[-problem.inputs :, :],
        "end_stage": end_stage,
    }


def _pose(
    problem: Problem,
    steady: Problem,
    curved: bool,
    steady_terms: Expr,
    end_inputs: Expr,
    probed_terms: Expr,
    probed_inputs: Expr,
    end_stage: Expr,
    context: Expr,
    shadow_prices: Expr,
    prices: Expr,
    targets: Expr,
    target_weights: Expr,
    output_weights: Expr,
    setpoints: Expr,
    lows: Expr,
    highs: Expr,
    unmeasured: Expr,
) -> Results:
    stage, shared = problem.stage.split(end_stage), problem.context.split(context)
    low, high, price = (problem.signals.split(rows) for rows in (stage.low, stage.high, prices))
    pull = _pull(steady, stage, shared, shadow_prices)
    here = pull(end_inputs, steady_terms)
    curvature = ca.vcat(
        [
            ca.norm_1(pull(u, terms) - here) / ca.norm_2(u - end_inputs)
            for u, terms in zip(*map(ca.horzsplit, (probed_inputs, probed_terms)), strict=True)
        ]
    )
    # Only an input that cannot move at all is held by its rate, and none is kept from its range.
    step = TRUSTED_STEP if curved else ca.inf
    back = clip(end_inputs, low.u, high.u) - end_inputs
    down = ca.fmin(ca.if_else(low.move, -step, 0), back)
    up = ca.fmax(ca.if_else(high.move, step, 0), back)
    has_setpoint = finite(setpoints[:, -1])
    weight = ca.if_else(has_setpoint * (1 - unmeasured), output_weights, 0)
    weight = ca.if_else(weight, ca.fmax(weight / ca.mmax(weight), LIGHTEST_SETPOINT), 0)
    # With a setpoint or a limit out of service, prices would be free to run the plant down.
    has_limit = (finite(lows[:, -1]) + finite(highs[:, -1]))[problem.inputs :]
    economy = ECONOMY * (
        1 - any_of(unmeasured * (has_setpoint + has_limit + ca.fabs(price.tracked)))
    )
    stage = replace(
        stage,
        weight=weight,
        free=1,
        low=steady.rows(replace(low, move=down)),
        high=steady.rows(replace(high, move=up)),
    )
    shared = replace(
        shared,
        move_weight=ca.fmax(tamed(curvature), LEAST_CURVATURE) / 2,
        target=targets,
        target_weight=economy * target_weights,
        wariness=0,
        price=economy * prices,
    )
    return {
        "steady_stage": steady.stage.pack(**vars(stage)),
        "steady_context": steady.context.pack(**vars(shared)),
    }


def _pull(
    steady: Problem, stage: Stage, shared: Context, shadow_prices: Expr
) -> Callable[[Expr, Expr], Expr]:
    """(u, terms) -> the Lagrangian's gradient by u."""
    u, _, terms = steady.output.sx_in()
    signals = steady.signals_after(u, 0 * u, stage, shared, terms)
    gradient = ca.jtimes(signals, u, shadow_prices, True)
    return lambda at, numbers: ca.substitute(
        gradient, ca.vertcat(u, terms), ca.vertcat(at, numbers)
    )


def _solver(model: Linearised) -> Subroutine:
    """The plan's own solver, on the steady problem."""
    effort = Assign(
        iterations_left=ITERATIONS,
        tolerance=TOLERANCE,
        gradient_tolerance=TOLERANCE * ECONOMY,
        row_tolerance=TOLERANCE**2,
    )
    return Subroutine(
        "the steady state",
        [effort, With(_hold_inputs, model.problem), *optimise(model), Unused("unconverged")],
        start_state="end_inputs",
        stages="steady_stage",
        context="steady_context",
        theta="steady_terms",
        last_multipliers="steady_multipliers",
        plan="found",
        multipliers="found_multipliers",
        solved="found_sound",
    )


def _hold_inputs(steady: Problem, last_multipliers: Expr) -> Results:
    return {
        "plan": ca.DM.zeros(steady.signals.size),
        "planned_states": ca.DM.zeros(steady.inputs),
        "feedback": ca.DM.zeros(steady.inputs**2),
        "multipliers": last_multipliers,
        "contraction": 1,
        "iterations": 0,
        "sweeps": 0,
    }


def _shadow_prices(
    steady: Problem, found: Expr, found_multipliers: Expr, steady_stage: Expr, steady_context: Expr
) -> Results:
    packed, z = steady.signals.symbols()
    cost = steady.cost(z, steady.stage.split(steady_stage), steady.context.split(steady_context))
    gradient = ca.gradient(cost + ca.dot(found_multipliers, steady.rows(z)), packed)
    return {"shadow_prices": ca.substitute(gradient, packed, found)}


def _stay(steady: Problem, end_inputs: Expr) -> Results:
    return {"steady_plan": ca.vertcat(end_inputs, ca.DM.zeros(steady.signals.size - steady.inputs))}
