"""PID loops as a control law, each with one input paired to one output:

    u = kp e + ki (sum of e) - kd (filtered change of y),      with gains per sample

The integral stops while the input is held back by a limit, and follows a manual input.
"""

import functools
from dataclasses import dataclass

import casadi as ca
import numpy as np

from mpcrbf.codegen.buffers import Buffers, Scalar, copier, parameter, scratch, state
from mpcrbf.codegen.expressions import clip, function
from mpcrbf.codegen.kernel import Kernels
from mpcrbf.codegen.packing import Packing
from mpcrbf.core.types import Array, Expr, Fields, Indices
from mpcrbf.estimation.estimator import Estimator

from ..law import Law
from ..limits import Bounds, limited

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
    loop_limits: Array = parameter(4, "loops")
    """The lowest and highest input, and then the lowest and highest move."""
    idle: Array = parameter("loops")
    memory: Array = state("memory")
    next_memory: Array = scratch("memory")
    sound: Scalar = scratch()


class PIDLaw(Law):
    def __init__(self, estimator: Estimator, loops: Loops, schedule: GainSchedule) -> None:
        super().__init__(estimator)
        self._loops, levels, packing = loops, len(schedule.levels), _packing(len(loops))
        self._own = own = PIDBuffers(
            levels=levels, gains=3 * len(loops), loops=len(loops), memory=packing.size
        )
        own.gains[:], own.levels[:] = schedule.gains.reshape(levels, -1), schedule.levels
        self._memory, self._commit = packing.views(own.memory), copier(own.next_memory, own.memory)
        sizes = len(estimator.inputs), len(estimator.outputs)
        pairs = tuple(zip(loops.inputs.tolist(), loops.outputs.tolist(), strict=True))
        step = _step(*sizes, pairs, levels, schedule.signal)
        self._step = Kernels(step, own, self.sample, self.decision)["pid"].run
        self.buffers.append(own)

    def aim(self, setpoints: Array) -> None:
        """The sample has the present setpoints, and PID looks no further."""

    def limit(self, bounds: Bounds) -> None:
        own, loops = self._own, self._loops
        own.loop_limits[:] = np.vstack([bounds.inputs, bounds.rates])[:, loops.inputs]
        own.idle[:] = bounds.idle_inputs[loops.inputs] | bounds.idle_outputs[loops.outputs]

    def reset(self) -> None:
        memory, loops = self._memory, self._loops
        memory.integral[:] = memory.move[:] = self.sample.u[loops.inputs]
        memory.filtered_output[:], memory.error[:] = self.sample.y[loops.outputs], 0.0

    def decide(self) -> bool:
        self._step()
        if not self._own.sound.value:
            self.reset()
            return False
        self._commit()
        return True


def _packing(loops: int) -> Packing[Memory]:
    return Packing.alike(Memory, loops)


@functools.cache
def _step(
    inputs: int, outputs: int, pairs: tuple[tuple[int, int], ...], levels: int, signal: int
) -> ca.Function:
    driven, measured = map(list, zip(*pairs, strict=True))
    sizes = {"y": outputs, "setpoint": outputs, "u": inputs, "idle": len(pairs), "levels": levels}
    arguments = {name: ca.SX.sym(name, size) for name, size in sizes.items()}
    arguments["gains"] = ca.SX.sym("gains", 3 * len(pairs), levels)
    arguments["loop_limits"] = ca.SX.sym("loop_limits", len(pairs), 4)
    given, (packed, past) = Fields(**arguments), _packing(len(pairs)).symbols()
    y, setpoint, u = given.y[measured], given.setpoint[measured], given.u[driven]
    low, high, down, up = ca.horzsplit(given.loop_limits)
    scheduled = _interpolated(given.gains, given.levels, ca.vertcat(given.y, given.u)[signal])
    kp, ki, kd = ca.vertsplit(scheduled, len(pairs))

    error = ca.if_else(ca.fabs(setpoint) < np.inf, setpoint - y, 0)  # NaN is no setpoint
    change = (1 - FILTER) * (y - past.filtered_output)
    # Neither a manual move, a change of the scheduled kp, nor an idle spell causes a bump.
    integral = past.integral + (u - past.move) + (past.kp - kp) * past.error
    integral = ca.if_else(given.idle + past.was_idle, u - kp * error + kd * change, integral)
    asked = integral + (kp + ki) * error - kd * change
    move, increment = limited(asked, u, (low, high), (down, up)), ki * error
    held_back = clip(asked - move, ca.fmin(increment, 0), ca.fmax(increment, 0))

    wanted = ca.SX(given.u)
    wanted[driven] = asked
    memory = _packing(len(pairs)).pack(
        integral=integral + increment - held_back,
        filtered_output=past.filtered_output + change,
        error=error,
        kp=kp,
        move=move,
        was_idle=given.idle,
    )
    results = {"wanted": wanted, "next_memory": memory, "sound": ca.mmin(ca.fabs(asked) < np.inf)}
    return function("pid", arguments | {"memory": packed}, results)


def _interpolated(columns: Expr, levels: Expr, at: Expr) -> Expr:
    """Along straight lines, with the first and the last column held beyond their levels."""
    result = columns[:, 0]
    for i in range(1, levels.numel()):
        share = clip((at - levels[i - 1]) / (levels[i] - levels[i - 1] + 1e-300), 0, 1)
        result += share * (columns[:, i] - columns[:, i - 1])
    return result
