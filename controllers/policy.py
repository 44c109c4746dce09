"""The statements of every controller's step: start-up, doubtful signals, limits and giving up.

    readings -> checks -> estimator -> law -> limits -> move, status

A step stops early to hand over to Python in two cases only: for a law's fallback, and when patience
has run out. `settle` and `take_over` are the rest of it, for Python to carry on with.
"""

import casadi as ca

from mpcrbf.codegen.buffers import Buffers, Scalar, parameter, scratch, state
from mpcrbf.codegen.expressions import all_of, any_of, finite
from mpcrbf.codegen.statements import Assign, Body, Results, When, With
from mpcrbf.core.types import Expr
from mpcrbf.estimation.estimator import Estimator

from . import monitor, start
from .drivers import FORGIVE, check_drivers
from .law import Law
from .limits import limiter, limits_in_force
from .status import note_status

NOTHING_TO_REPORT = Assign(giving_way=0, unconverged=0, used_fallback=0)


class PolicyBuffers(Buffers):
    patience: Scalar = parameter()
    failed_solves: Scalar = state()
    """Steps in a row with no move."""
    inject_failure: Scalar = state()
    status_bits: Scalar = state()
    deciding: Scalar = scratch()
    bad_steps: Scalar = scratch()
    wants_fallback: Scalar = scratch()
    out_of_patience: Scalar = scratch()
    attention: Scalar = scratch()
    """1 if the step has handed over, or has just started, or does not know the inputs."""


def reset(estimator: Estimator, law: Law) -> Body:
    """From `y` and `u`, if the readings can be believed."""
    return [
        FORGIVE,
        Assign(inputs_unknown=0),
        start.begin,
        With(limits_in_force, law.derived),
        *_try_to_start(estimator, law),
        note_status,
    ]


def step(estimator: Estimator, law: Law) -> Body:
    limits = With(limits_in_force, law.derived)
    return [
        start.note_unknown_inputs,
        check_drivers,
        start.offer_inputs,
        Assign(applied_given=0),
        When("beginning", start.begin, limits),
        limits,
        When("started", Assign(starting=0), otherwise=_try_to_start(estimator, law)),
        start.count_waiting,
        When("restarting", *start.reset_estimator(estimator)),
        _allow_learning,
        estimator.as_part(estimator.update()),
        start.ignore_before_start,
        _allow_deciding,
        Assign(solved=0, wanted="u", unconverged=0, used_fallback=0),
        When("deciding", Assign(solved=1), law.as_part(law.decide())),
        With(_ask_for_fallback, law.has_fallback),
        When("wants_fallback", Assign(out_of_patience=0), otherwise=settle(estimator, law)),
        _ask_for_attention,
    ]


def settle(estimator: Estimator, law: Law) -> Body:
    """Send the law's move, or hold the input if there is none."""
    recover = law.as_part(law.recover()), estimator.as_part(estimator.recover())
    return [
        _hold_if_unsound,
        When("failed", NOTHING_TO_REPORT, *recover),
        _count_bad_steps,
        When("out_of_patience", otherwise=_send(law)),
        note_status,
    ]


def take_over(law: Law) -> Body:
    """Send what a handler has `wanted`. It may have taken signals out of service too."""
    return [With(limits_in_force, law.derived), *_send(law), note_status]


def _send(law: Law) -> Body:
    """Make `wanted` the move, within the limits."""
    return [*limiter(law.derived), monitor.update, Assign(u="move", u_sent="move")]


def _try_to_start(estimator: Estimator, law: Law) -> Body:
    begin = [
        *start.reset_estimator(estimator),
        Assign(y="start_outputs"),
        law.as_part(law.reset()),
        monitor.reset,
        NOTHING_TO_REPORT,
        Assign(failed_solves=0, inject_failure=0, started=1),
    ]
    return [start.offer_readings, When("starting", *begin)]


def _allow_learning(started: Expr, doubtful_steps: Expr) -> Results:
    return {"learn": started * (doubtful_steps == 0)}


def _allow_deciding(informed: Expr, inject_failure: Expr) -> Results:
    return {"deciding": informed * (1 - inject_failure)}


def _ask_for_fallback(has_fallback: bool, deciding: Expr, solved: Expr) -> Results:
    return {"wants_fallback": has_fallback * deciding * (1 - solved)}


def _hold_if_unsound(
    deciding: Expr,
    inject_failure: Expr,
    solved: Expr,
    wanted: Expr,
    held: Expr,
    failed_solves: Expr,
) -> Results:
    sound = deciding * solved * all_of(finite(wanted))
    failed = any_of(inject_failure, deciding - sound)
    return {
        "wanted": ca.if_else(sound, wanted, held),
        "failed": failed,
        "failed_solves": failed * (failed_solves + 1),
        "inject_failure": 0,
    }


def _count_bad_steps(
    failed_solves: Expr,
    steps_waited: Expr,
    doubtful_steps: Expr,
    rejected_steps: Expr,
    patience: Expr,
) -> Results:
    steps = ca.mmax(ca.vertcat(failed_solves, steps_waited, doubtful_steps, rejected_steps))
    return {"bad_steps": steps, "out_of_patience": steps > patience}


def _ask_for_attention(
    wants_fallback: Expr, out_of_patience: Expr, starting: Expr, inputs_unknown: Expr
) -> Results:
    return {"attention": any_of(wants_fallback, out_of_patience, starting, inputs_unknown)}
