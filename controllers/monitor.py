"""Watching how control is going: inputs at or past their limits, and a model that loses the plant.

A model is at fault when an output strays from its setpoint, and either

- keeps surprising the filter, as in a limit cycle. A load step surprises it only briefly; or
- has gone the wrong way while an input is at a limit, and the model can explain that only by a
  load, as when a gain has the wrong sign.
"""

import functools
from dataclasses import dataclass

import casadi as ca
import numpy as np

from mpcrbf.codegen.buffers import Buffers, Role, Scalar, copier, parameter, scratch, state
from mpcrbf.codegen.expressions import function
from mpcrbf.codegen.kernel import Kernels
from mpcrbf.codegen.packing import Packing
from mpcrbf.core.types import Array, Expr
from mpcrbf.estimation.estimator import Estimator, scaled_symbol

from .limits import Limiter

SHORT_OF_SETPOINT = 0.05
"""In spreads, as are the next three."""
STRAYED, STRAYED_FROM_REST = 0.25, 1.0
"""How far an error has grown from its least. From the setpoint itself, a load is likelier."""
READBACK_ERROR = 0.01
"""An applied input that is past a limit by less is only a noisy reading of one that is at it."""
SURPRISE_RATE, SURPRISE_RAISES, SURPRISE_CLEARS = 0.01, 0.3, 0.1
"""Of the running share of steps that are surprising and astray. It takes 36 in a row to
raise the flag."""
SURPRISE_STEPS = 8
"""The filter absorbs a surprise within a few steps, so each counts for this many."""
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
    surprise_lasts: Expr
    """For how many more steps the last surprise counts."""
    surprise_share: Expr
    surprising: Expr


class MonitorBuffers(Buffers):
    dead_time: Scalar = parameter()
    course: Array = state("course")
    next_course: Array = scratch("course")


class Findings(Buffers):
    outside_limits: Array = state("inputs")
    saturated: Array = state("inputs")
    mismatch: Array = state("outputs")
    any_finding: Scalar = state()


class Monitor:
    """`update()` writes the `findings`, once the step's move is known."""

    def __init__(self, estimator: Estimator, limiter: Limiter) -> None:
        inputs, outputs = len(estimator.inputs), len(estimator.outputs)
        self._own = own = MonitorBuffers(course=_packing(outputs).size)
        own.dead_time.value = estimator.dead_time
        self.findings = Findings(inputs=inputs, outputs=outputs)
        self.buffers = [own, self.findings]
        shared = estimator.sample, estimator.report, limiter.buffers
        self._watch = Kernels(_watch(inputs, outputs), *self.buffers, *shared)["watch"].run
        self._commit = copier(own.vectors[Role.SCRATCH], own.vectors[Role.STATE])
        self.reset()

    def update(self) -> None:
        self._watch()
        self._commit()

    def reset(self) -> None:
        self._own.course[:] = self.findings.vectors[Role.STATE][:] = 0.0
        _packing(len(self.findings.mismatch)).views(self._own.course).setpoint[:] = np.nan


def _packing(outputs: int) -> Packing[Course]:
    return Packing.alike(Course, outputs)


@functools.cache
def _watch(inputs: int, outputs: int) -> ca.Function:
    packed, past = _packing(outputs).symbols()
    setpoint_arguments, setpoint = scaled_symbol("setpoint", outputs, like="y")
    estimate, load, surprised = (ca.SX.sym(name, outputs) for name in ("y", "load", "surprised"))
    found, move, dead_time = ca.SX.sym("u", inputs), ca.SX.sym("move", inputs), ca.SX.sym("delay")
    limits, u_scaling = ca.SX.sym("limits", inputs, 2), ca.SX.sym("scaling", inputs, 2)

    (low, high), slack = ca.horzsplit(limits), READBACK_ERROR * u_scaling[:, 1]
    outside = (found < low - slack) + (found > high + slack) + (move < low) + (move > high) > 0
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

    lasts = ca.if_else(surprised, SURPRISE_STEPS, past.surprise_lasts - 1)
    evidence = (lasts > 0) * (error > allowed + STRAYED)
    share = past.surprise_share + SURPRISE_RATE * (evidence - past.surprise_share)
    surprising = share > ca.if_else(past.surprising, SURPRISE_CLEARS, SURPRISE_RAISES)

    findings = {
        "outside_limits": outside,
        "saturated": at_limit * ca.mmax(error > SHORT_OF_SETPOINT),
        "mismatch": ca.logic_or(surprising, steps_astray > dead_time + LASTING_STEPS),
    }
    course = _packing(outputs).pack(
        setpoint=setpoint,
        least_error=ca.if_else(worse, allowed, error),
        load_then=load_then,
        peak_error=peak_error,
        steps_astray=steps_astray,
        surprise_lasts=lasts,
        surprise_share=share,
        surprising=surprising,
    )
    arguments = setpoint_arguments | {"estimate": estimate, "load": load, "surprised": surprised}
    arguments |= {"u": found, "move": move, "input_limits": limits, "u_scaling": u_scaling}
    arguments |= {"dead_time": dead_time, "course": packed}
    anything = ca.mmax(ca.vertcat(*findings.values()))
    return function("watch", arguments, findings | {"any_finding": anything, "next_course": course})
