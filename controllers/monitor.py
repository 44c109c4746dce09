"""How control is going: inputs at or past their limits, and a model that loses the plant.

A model is at fault when an output strays from its setpoint, and either

- keeps giving large innovations, as in a limit cycle. A load step gives them only briefly; or
- has gone the wrong way while an input is at a limit, and the model can explain that only by a
  load, as when a gain has the wrong sign.
"""

from dataclasses import dataclass

import casadi as ca
import numpy as np

from mpcrbf.codegen.buffers import Buffers, state
from mpcrbf.codegen.expressions import scaled
from mpcrbf.codegen.packing import Packing
from mpcrbf.codegen.statements import Results
from mpcrbf.core.types import Array, Expr
from mpcrbf.estimation.estimator import Estimator

SHORT_OF_SETPOINT = 0.05
"""In spreads, as are the next three."""
STRAYED, STRAYED_FROM_REST = 0.25, 1.0
"""How far an error has grown from its least. From the setpoint itself, a load is likelier."""
READBACK_ERROR = 0.01
"""An applied input that is past a limit by less is only a noisy reading of one that is at it."""
SHARE_RATE, SHARE_RAISES, SHARE_CLEARS = 0.01, 0.3, 0.1
"""Of the running share of steps that are mispredicted and astray. It takes 36 in a row to
raise the flag."""
INNOVATION_STEPS = 8
"""The filter absorbs a large innovation within a few steps, so each counts for this many."""
LASTING_STEPS = 20
"""Past the dead time."""
RECOVERING = 0.9
"""An error that is down to this share of its peak is being dealt with."""


@dataclass(frozen=True)
class Course:
    """What the monitor remembers of each output, in scaled signals."""

    setpoint: Expr
    least_error: Expr
    """Since that setpoint was given."""
    load_then: Expr
    peak_error: Expr
    """The load when the error was least, and the largest error since."""
    steps_astray: Expr
    innovation_lasts: Expr
    """For how many more steps the last large innovation counts."""
    mispredicted_share: Expr
    mispredicting: Expr


class MonitorBuffers(Buffers):
    course: Array = state("course")
    outside_limits: Array = state("hard")
    """The inputs, then the derived signals."""
    saturated: Array = state("inputs")
    mismatch: Array = state("outputs")


def monitor_buffers(estimator: Estimator, derived: int) -> MonitorBuffers:
    inputs, outputs = len(estimator.inputs), len(estimator.outputs)
    course = Packing.alike(Course, outputs).size
    return MonitorBuffers(course=course, hard=inputs + derived, inputs=inputs, outputs=outputs)


def reset(outside_limits: Expr, saturated: Expr, mismatch: Expr) -> Results:
    packing = Packing.alike(Course, mismatch.numel())
    none = ca.DM.zeros(mismatch.shape)
    return {
        "course": packing.pack(**dict.fromkeys(packing.names, none) | {"setpoint": none + np.nan}),
        "outside_limits": ca.DM.zeros(outside_limits.shape),
        "saturated": ca.DM.zeros(saturated.shape),
        "mismatch": none,
    }


def update(
    course: Expr,
    setpoint: Expr,
    estimate: Expr,
    load: Expr,
    large_innovation: Expr,
    u: Expr,
    move: Expr,
    uncoupled: Expr,
    input_limits: Expr,
    earlier_limits: Expr,
    u_scaling: Expr,
    y_scaling: Expr,
    dead_time: Expr,
) -> Results:
    """The findings, once the step's move is known."""
    packing = Packing.alike(Course, estimate.numel())
    setpoint = scaled(setpoint, y_scaling)
    past = packing.split(course)

    low, high = ca.horzsplit(input_limits)
    slack = READBACK_ERROR * u_scaling[:, 1]
    # The last input kept the limits of its own time, which may have been wider.
    under = u + slack < ca.fmin(low, earlier_limits[:, 0])
    over = u - slack > ca.fmax(high, earlier_limits[:, 1])
    outside = under + over + (move < low) + (move > high) > 0
    at_limit = ca.logic_or(move <= low + 1e-4 * slack, move >= high - 1e-4 * slack)

    error = ca.fabs(estimate - setpoint)  # NaN with no setpoint, which fails every comparison
    allowed = past.least_error + ca.fabs(setpoint - past.setpoint)
    worse = error > allowed
    peak_error = ca.if_else(worse, ca.fmax(error, past.peak_error), error)
    load_then = ca.if_else(worse, past.load_then, load)
    unexplained = (load - load_then) * ca.sign(estimate - setpoint) > STRAYED
    too_far = ca.if_else(allowed > SHORT_OF_SETPOINT, STRAYED, STRAYED_FROM_REST)
    astray = (error > allowed + too_far) * (error > RECOVERING * peak_error) * unexplained
    steps_astray = ca.if_else(astray * ca.mmax(at_limit), past.steps_astray + 1, 0)

    lasts = ca.if_else(large_innovation, INNOVATION_STEPS, past.innovation_lasts - 1)
    evidence = (lasts > 0) * (error > allowed + STRAYED)
    share = past.mispredicted_share + SHARE_RATE * (evidence - past.mispredicted_share)
    mispredicting = share > ca.if_else(past.mispredicting, SHARE_CLEARS, SHARE_RAISES)

    course = packing.pack(
        setpoint=setpoint,
        least_error=ca.if_else(worse, allowed, error),
        load_then=load_then,
        peak_error=peak_error,
        steps_astray=steps_astray,
        innovation_lasts=lasts,
        mispredicted_share=share,
        mispredicting=mispredicting,
    )
    return {
        "outside_limits": ca.vertcat(outside, uncoupled),
        "saturated": at_limit * ca.mmax(error > SHORT_OF_SETPOINT),
        "mismatch": ca.logic_or(mispredicting, steps_astray > dead_time + LASTING_STEPS),
        "course": course,
    }
