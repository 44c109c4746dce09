"""PID loops as a control law, each with one input paired to one output:

    u = kp e + ki (sum of e) - kd (filtered change of y),      with gains per sample

The integral stops while the input is held back by a limit, and follows a manual input.
"""

from dataclasses import dataclass

import casadi as ca

from mpcrbf.codegen.buffers import Buffers, parameter, state
from mpcrbf.codegen.expressions import all_of, clip, finite
from mpcrbf.codegen.packing import Packing
from mpcrbf.codegen.statements import Assign, Body, Results, When, With
from mpcrbf.core.types import Array, Expr, Indices
from mpcrbf.estimation.estimator import Estimator

from ..law import Law
from ..limits import limited

Pairs = tuple[tuple[int, int], ...]
FILTER = 0.5
"""The pole of the derivative's filter: a time constant of about one and a half samples."""


@dataclass(frozen=True)
class Loops:
    """Where each loop's input and output stand among all."""

    inputs: Indices
    outputs: Indices

    def __len__(self) -> int:
        return len(self.inputs)


@dataclass(frozen=True)
class GainSchedule:
    """kp, ki and kd at rising `levels` of one signal: (levels, 3, loops). One level is fixed."""

    gains: Array
    levels: Array
    signal: int = 0
    """Counting the outputs, then the inputs."""


@dataclass(frozen=True)
class Memory:
    """An entry for each loop."""

    integral: Expr
    filtered_output: Expr
    error: Expr
    kp: Expr
    move: Expr
    """The law's own, to tell when something else was applied."""
    was_idle: Expr


class PIDBuffers(Buffers):
    gains: Array = parameter("levels", "gains")
    levels: Array = parameter("levels")
    memory: Array = state("memory")


class PIDLaw(Law):
    def __init__(self, estimator: Estimator, loops: Loops, schedule: GainSchedule) -> None:
        super().__init__(estimator)
        levels = len(schedule.levels)
        memory = Packing.alike(Memory, len(loops))
        own = PIDBuffers(levels=levels, gains=3 * len(loops), memory=memory.size)
        own.gains[:] = schedule.gains.reshape(levels, -1)
        own.levels[:] = schedule.levels
        self._pairs = tuple(zip(loops.inputs.tolist(), loops.outputs.tolist(), strict=True))
        self._signal = schedule.signal
        self._past = memory.views(own.memory)
        self.buffers.append(own)

    def reset(self) -> Body:
        return [With(_reset, self._pairs)]

    def decide(self) -> Body:
        remember = When("solved", Assign(memory="next_memory"), otherwise=self.reset())
        return [With(_gains_now, self._signal), With(_pid, self._pairs), remember]

    def signal_memory(self) -> list[Array]:
        return [self._past.integral, self._past.filtered_output, self._past.move]


def _reset(pairs: Pairs, memory: Expr, y: Expr, u: Expr) -> Results:
    driven, measured = map(list, zip(*pairs, strict=True))
    packing = Packing.alike(Memory, len(pairs))
    start = {"integral": u[driven], "move": u[driven], "filtered_output": y[measured]}
    start["error"] = ca.DM.zeros(len(pairs))
    return {"memory": packing.pack(**vars(packing.split(memory)) | start)}


def _pid(
    pairs: Pairs,
    memory: Expr,
    gains_now: Expr,
    y: Expr,
    setpoint: Expr,
    u: Expr,
    input_limits: Expr,
    rate_limits: Expr,
    idle: Expr,
    out_of_service: Expr,
) -> Results:
    driven, measured = map(list, zip(*pairs, strict=True))
    packing = Packing.alike(Memory, len(pairs))
    past = packing.split(memory)
    kp, ki, kd = ca.vertsplit(gains_now, len(pairs))
    wanted = ca.SX(u)
    y, setpoint, u = y[measured], setpoint[measured], u[driven]
    idle = ca.logic_or(idle[driven], out_of_service[measured])

    error = ca.if_else(finite(setpoint), setpoint - y, 0)  # NaN is no setpoint
    change = (1 - FILTER) * (y - past.filtered_output)
    # Neither a manual move, a change of the scheduled kp, nor an idle spell causes a bump.
    integral = past.integral + (u - past.move) + (past.kp - kp) * past.error
    integral = ca.if_else(idle + past.was_idle, u - kp * error + kd * change, integral)
    asked = integral + (kp + ki) * error - kd * change
    move = limited(asked, u, input_limits[driven, :], rate_limits[driven, :])
    increment = ki * error
    held_back = clip(asked - move, ca.fmin(increment, 0), ca.fmax(increment, 0))

    wanted[driven] = asked
    memory = packing.pack(
        integral=integral + increment - held_back,
        filtered_output=past.filtered_output + change,
        error=error,
        kp=kp,
        move=move,
        was_idle=idle,
    )
    return {"wanted": wanted, "next_memory": memory, "solved": all_of(finite(asked))}


def _gains_now(signal: int, gains: Expr, levels: Expr, y: Expr, u: Expr) -> Results:
    """Along straight lines, with the first and the last column held beyond their levels."""
    result, at = gains[:, 0], ca.vertcat(y, u)[signal]
    for i in range(1, levels.numel()):
        share = clip((at - levels[i - 1]) / (levels[i] - levels[i - 1] + 1e-300), 0, 1)
        result += share * (gains[:, i] - gains[:, i - 1])
    return {"gains_now": result}
