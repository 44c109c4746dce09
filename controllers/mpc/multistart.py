"""Trying other starts, for a plan that keeps ending off its setpoint.

It may be stalled at a zero of the gain, or on the wrong side of one. So each input in turn is taken
near each end of its range, one start a step, ever more rarely while that does not help.
"""

import casadi as ca

from mpcrbf.codegen.buffers import Buffers, Scalar, state
from mpcrbf.codegen.expressions import any_of, clip, last_column
from mpcrbf.codegen.statements import Assign, Body, Results, When, With, on_matrices
from mpcrbf.core.types import Array, Expr

from .gauss_newton import optimise
from .linearised import Linearised
from .problem import Problem

MISS, NEW_SETPOINT = 0.05, 0.05
"""In spreads: how far off a plan may end, and a change after which the count starts again."""
FIRST_TRIES, LATER_TRIES = (4, 12, 40), 200
BETTER_PLAN = 0.9
"""The share of the plan's cost that another must beat."""
STEPS_BEYOND = 200
"""An offset at the end counts on for so long past the horizon: crossing a peak pays only slowly."""
RIVAL_ITERATIONS = 4
"""Enough to show whether a start is better. If so, the next steps polish it."""
WIDEST_RANGE, FROM_THE_END = 3.0, 0.1
"""In spreads each way; and as a share of the range."""
SET_ASIDE = {
    "first_plan": "plan",
    "first_states": "planned_states",
    "first_feedback": "feedback",
    "first_multipliers": "multipliers",
    "first_contraction": "contraction",
    "first_solved": "solved",
    "first_unconverged": "unconverged",
}
"""Where the first solution waits while a rival is tried."""


class MultistartBuffers(Buffers):
    last_reference: Array = state("tracked")
    steps_off_setpoint: Scalar = state()
    starts_left: Scalar = state()


def try_other_starts(model: Linearised) -> Body:
    problem = model.problem
    true_cost = model.roll_out(), _end_of_roll_out, With(_worth, problem)
    restore = Assign(**{own: aside for aside, own in SET_ASIDE.items()})
    rival = [
        *true_cost,
        Assign(first_worth="worth", **SET_ASIDE),
        With(_seed, model),
        Assign(iterations_left=RIVAL_ITERATIONS),
        *optimise(model),
        *true_cost,
        _compare,
        When("rival_wins", Assign(unconverged=0), otherwise=[restore]),
    ]
    return [_end_of_plan, With(_schedule, problem), When("trying", *rival)]


@on_matrices
def _end_of_plan(plan: Expr, stages: Expr) -> Results:
    return {"end": last_column(plan), "end_stage": last_column(stages)}


@on_matrices
def _end_of_roll_out(nominal: Expr) -> Results:
    return {"end": last_column(nominal)}


def _schedule(
    problem: Problem,
    end: Expr,
    end_stage: Expr,
    solved: Expr,
    last_reference: Expr,
    steps_off_setpoint: Expr,
    starts_left: Expr,
) -> Results:
    stage = problem.stage.split(end_stage)
    tracked = problem.signals.split(end).tracked
    low, high = (problem.signals.split(side).tracked for side in (stage.low, stage.high))
    missed = solved * (
        ca.dot(stage.weight > 0, (tracked - clip(stage.reference, low, high)) ** 2) > MISS**2
    )
    same = 1 - any_of(ca.fabs(stage.reference - last_reference) > NEW_SETPOINT)
    steps = same * steps_off_setpoint + missed
    due = any_of(steps == ca.DM(FIRST_TRIES), ca.fmod(steps, LATER_TRIES) == 0)
    left = missed * ca.if_else(due, 2 * problem.inputs, same * ca.fmax(starts_left - 1, 0))
    return {
        "last_reference": stage.reference,
        "steps_off_setpoint": steps,
        "starts_left": left,
        "trying": left,
    }


def _worth(
    problem: Problem, end: Expr, end_stage: Expr, cost: Expr, violation: Expr, context: Expr
) -> Results:
    stage = problem.stage.split(end_stage)
    tracked = problem.signals.split(end).tracked
    beyond = STEPS_BEYOND * ca.dot(stage.weight, (tracked - stage.reference) ** 2)
    return {"worth": cost + ca.dot(problem.context.split(context).penalty, violation) + beyond}


@on_matrices
def _seed(model: Linearised, starts_left: Expr, end_stage: Expr, plan: Expr) -> Results:
    """A feedback that takes one input to its new place, and holds it there. The limits that bind
    are guessed to be the same."""
    problem, inputs = model.problem, model.problem.inputs
    stage = problem.stage.split(end_stage)
    others = len(model.reached) - inputs
    low = ca.fmax(stage.low[:inputs], -WIDEST_RANGE)
    high = ca.fmin(stage.high[:inputs], WIDEST_RANGE)
    chosen = ca.floor((starts_left - 1) / 2) == ca.DM(range(inputs))
    place = low + ca.if_else(ca.fmod(starts_left, 2), 1 - FROM_THE_END, FROM_THE_END) * (high - low)
    feedback = ca.densify(ca.horzcat(ca.DM(inputs, others), -ca.diag(chosen)))
    seeded = {
        "planned_states": ca.vertcat(ca.DM.zeros(others), place),
        "feedback": ca.vec(feedback),
    }
    still = ca.MX(plan)
    still[inputs : 2 * inputs, :] = ca.DM.zeros(inputs, problem.horizon)
    return {name: ca.repmat(column, 1, problem.horizon) for name, column in seeded.items()} | {
        "plan": still
    }


def _compare(solved: Expr, worth: Expr, first_worth: Expr) -> Results:
    return {"rival_wins": solved * (worth < BETTER_PLAN * first_worth)}
