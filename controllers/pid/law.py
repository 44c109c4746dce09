"""PID loops as a control law, each with one input paired to one output:

    u = kp e + ki (sum of e) - kd (filtered change of y),      with gains per sample

The integral stops while the input is held back by a limit, and follows a manual input.
"""

from dataclasses import dataclass

import numpy as np

from mpcrbf.codegen.buffers import Buffers, parameter, state
from mpcrbf.core.types import Array, Indices
from mpcrbf.estimation.estimator import Estimator

from ..law import Law
from ..limits import Bounds, Limiter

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

    def at(self, y: Array, u: Array) -> Array:
        if len(self.levels) == 1:
            return np.asarray(self.gains[0])
        place = np.interp(np.append(y, u)[self.signal], self.levels, np.arange(len(self.levels)))
        below, share = int(place), place % 1
        return np.asarray(self.gains[below] * (1 - share) + self.gains[below + (share > 0)] * share)


class PIDBuffers(Buffers):
    setpoint: Array = parameter("outputs")
    idle: Array = parameter("loops")
    was_idle: Array = state("loops")
    integral: Array = state("loops")
    filtered_output: Array = state("loops")
    last_error: Array = state("loops")
    last_kp: Array = state("loops")
    last_move: Array = state("inputs")
    """The law's own, to tell when something else was applied."""


class PIDLaw(Law):
    def __init__(self, estimator: Estimator, loops: Loops, schedule: GainSchedule) -> None:
        super().__init__(estimator)
        self._loops, self._schedule = loops, schedule
        self._own = PIDBuffers(
            outputs=len(estimator.outputs), inputs=len(estimator.inputs), loops=len(loops)
        )
        self._limiter = Limiter(self.sample, self.decision)
        self.buffers += [self._own, self._limiter.buffers]

    def aim(self, setpoints: Array) -> None:
        self._own.setpoint[:] = setpoints[0]

    def limit(self, bounds: Bounds) -> None:
        self._limiter.configure(bounds)
        loops = self._loops
        self._own.idle[:] = bounds.idle_inputs[loops.inputs] | bounds.idle_outputs[loops.outputs]

    def reset(self) -> None:
        own, y, u = self._own, self.sample.y, self.sample.u
        own.integral[:], own.filtered_output[:] = u[self._loops.inputs], y[self._loops.outputs]
        own.last_error[:], own.last_move[:] = 0.0, u

    @np.errstate(all="ignore")
    def decide(self) -> bool:
        own, driven, measured = self._own, self._loops.inputs, self._loops.outputs
        y, u, wanted = self.sample.y, self.sample.u, self.decision.wanted
        kp, ki, kd = self._schedule.at(y, u)
        # Neither a manual move nor a change of the scheduled kp causes a bump.
        own.integral += (u - own.last_move)[driven] + (own.last_kp - kp) * own.last_error
        error = np.where(np.isnan(own.setpoint), 0.0, own.setpoint - y)[measured]
        change = (1 - FILTER) * (y[measured] - own.filtered_output)
        # An idle loop holds its input, and takes up again from there.
        np.copyto(
            own.integral, u[driven] - kp * error + kd * change, where=own.idle + own.was_idle > 0
        )
        own.was_idle[:] = own.idle
        wanted[:] = u
        wanted[driven] = own.integral + (kp + ki) * error - kd * change
        self._limiter.apply()
        limited = self._limiter.buffers
        if not limited.finite.value:
            self.reset()
            return False
        increment, held_back = ki * error, (wanted - limited.move)[driven]
        own.integral += increment - held_back.clip(
            np.minimum(increment, 0), np.maximum(increment, 0)
        )
        own.filtered_output += change
        own.last_error[:], own.last_kp[:], own.last_move[:] = error, kp, limited.move
        return True
