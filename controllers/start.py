"""Finding a point to start from: inputs that are known, and readings that can be believed."""

import casadi as ca
import numpy as np

from mpcrbf.codegen.buffers import Buffers, Scalar, parameter, scratch, state
from mpcrbf.codegen.expressions import all_of, any_of, finite, scaled
from mpcrbf.codegen.statements import Assign, Body, Results
from mpcrbf.core.types import Array, Expr
from mpcrbf.estimation.estimator import Estimator
from mpcrbf.estimation.sensor_checks import plausible, within_reach


class StartBuffers(Buffers):
    output_range: Array = parameter(2, "outputs")
    start_inputs: Array = state("inputs")
    start_outputs: Array = state("outputs")
    """NaN until they are known. The outputs are the last that were offered."""
    doubted: Array = state("outputs")
    started: Scalar = state()
    steps_waited: Scalar = state()
    awaiting_disturbances: Scalar = state()
    """`reset` is not told the disturbances, so the estimator starts again once they are known."""
    starting: Scalar = scratch()
    """1 on the step that finds the start."""
    inputs_unknown: Scalar = scratch()


def start_buffers(estimator: Estimator) -> StartBuffers:
    own = StartBuffers(inputs=len(estimator.inputs), outputs=len(estimator.outputs))
    own.start_inputs[:] = own.start_outputs[:] = np.nan
    own.output_range[:] = estimator.outputs.range
    return own


def note_unknown_inputs(start_inputs: Expr) -> Results:
    return {"inputs_unknown": 1 - all_of(finite(start_inputs))}


def offer_inputs(inputs_unknown: Expr, applied_given: Expr, rejected: Expr, u: Expr) -> Results:
    """Without `reset`, the first step's `applied` will do if it is believed."""
    beginning = inputs_unknown * applied_given * (1 - any_of(rejected[: u.numel()]))
    return {"beginning": beginning, "inputs_unknown": inputs_unknown - beginning}


def begin(u: Expr, y: Expr, d: Expr) -> Results:
    """Anew, from the sample's inputs."""
    return {
        "start_inputs": u,
        "u_sent": u,
        "start_outputs": np.nan * ca.DM.ones(y.numel()),
        "awaiting_disturbances": d.numel() > 0,
        "started": 0,
        "steps_waited": 0,
        "rejected_steps": 0,
    }


def offer_readings(
    y: Expr,
    y_scaling: Expr,
    output_range: Expr,
    start_outputs: Expr,
    out_of_service: Expr,
    inputs_unknown: Expr,
) -> Results:
    """One that is far out may be a failed sensor's, until it is seen to change."""
    near = within_reach(y, *ca.horzsplit(y_scaling), *ca.horzsplit(output_range))
    live = plausible(scaled(y, y_scaling)) * (ca.fabs(y - start_outputs) > 0)
    doubted = near + live + out_of_service == 0
    return {
        "doubted": doubted,
        "start_outputs": ca.if_else(out_of_service, y_scaling[:, 0], y),
        "starting": 1 - any_of(doubted, inputs_unknown),
    }


def reset_estimator(estimator: Estimator) -> Body:
    """At rest at the start, under the disturbances that are known by now."""
    at_start = Assign(readings="y", y="start_outputs", d_before="d", at_rest=1)
    return [at_start, estimator.as_part(estimator.reset()), Assign(y="readings")]


def count_waiting(
    started: Expr, steps_waited: Expr, awaiting_disturbances: Expr, starting: Expr
) -> Results:
    return {
        "steps_waited": (1 - started) * (steps_waited + 1),
        "restarting": started * awaiting_disturbances * (1 - starting),
        "awaiting_disturbances": (1 - started) * awaiting_disturbances,
    }


def ignore_before_start(
    started: Expr, informed: Expr, held: Expr, u: Expr, rejected_steps: Expr, novelty: Expr
) -> Results:
    """The estimator runs on every step, but until the start it has nothing to say."""
    said = {"informed": informed, "rejected_steps": rejected_steps, "novelty": novelty}
    silenced = {name: ca.if_else(started, value, 0) for name, value in said.items()}
    return silenced | {"held": ca.if_else(started, held, u)}
