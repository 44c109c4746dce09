"""The closed loop: measure y[k], choose u[k], hold it until k + 1."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from operator import le
from time import perf_counter
from typing import Any

import numpy as np

from ..core.checks import vector
from ..core.controller import FINE, Controller, ControllerError, Status, Trace
from ..core.interrupts import interruptible
from ..core.plant import Plant, PlantError
from ..core.signals import names_of
from ..core.types import Array, Mask
from .briefing import keywords_for, setpoints_for, takes
from .conditions import Conditions
from .faults import Injected
from .wiring import Wiring


@dataclass(frozen=True)
class Run:
    """One controller's trajectory, a row a sample, in the plant's order of signals."""

    controller: Controller
    y: Array
    """The true outputs."""
    measured: Array
    u: Array
    statuses: list[Status]
    step_times: Array
    failure: str | None
    """Why the run ended early."""
    traces: dict[str, Array]
    """What the controller offered to log: see `Controller.traces`. Outputs are in its order."""
    overruled: Sequence[int] = ()
    """The samples at which it asked for more than the plant's own input limits allow."""


def close_loop(plant: Plant, controller: Controller, conditions: Conditions) -> Run:
    wiring = Wiring.of(controller, plant)
    samples = len(conditions.noise)
    inputs, outputs = _selector(wiring.inputs), _selector(wiring.outputs)
    y_log, measured = np.empty((2, *conditions.noise.shape))
    u_log = np.tile(plant.nominal_input, (samples, 1))
    times: list[float] = []
    setpoints = setpoints_for(controller, wiring, conditions)
    keywords = keywords_for(controller, plant, wiring, conditions).items()
    reveal = getattr(controller, "reveal", None)
    has_status = hasattr(controller, "status")
    advance, decide = plant.stepper(), controller.step
    statuses: list[Status] = []
    faults = conditions.faults
    traces: dict[str, Trace] = getattr(controller, "traces", dict)()
    logs = [(np.empty((samples, len(trace.values))), trace.values) for trace in traces.values()]
    failure = None
    shape = (len(wiring.inputs),)
    valves = _Valves(plant, conditions.dither)
    altered, can_be_told = False, takes(controller, "applied")
    x, y = plant.start()
    y = vector(y, names_of(plant.outputs), "The outputs from `start`")
    rows = zip(conditions.noise, u_log, conditions.parameters, strict=True)
    in_order = wiring.outputs == list(range(len(y)))
    with interruptible():
        controller.reset((y + conditions.noise[0])[outputs], plant.nominal_input[inputs])
        try:
            for k, (noise, u, p) in enumerate(rows):
                if not math.isfinite(sum(y.tolist())):
                    raise PlantError("an output is no longer finite")
                y_log[k], reading = y, y + noise
                if faults:
                    reading = _corrupted(faults, k, reading, measured, controller)
                if reveal:
                    reveal(x, p)
                extra = {name: at(k) for name, at in keywords} if keywords else {}
                if altered and can_be_told:
                    extra["applied"] = u_log[k - 1, inputs].copy()
                seen = reading if in_order else reading[outputs]
                setpoint = setpoints(k)
                started = perf_counter()
                move = decide(seen, setpoint, **extra) if extra else decide(seen, setpoint)
                times.append(perf_counter() - started)
                u[inputs] = move if getattr(move, "shape", None) == shape else _shaped(move, shape)
                altered = valves.alter(k, u)
                statuses.append(controller.status if has_status else FINE)
                for log, values in logs:
                    log[k] = values
                x, y = advance(x, u, p)
                y = np.asarray(y)
        except PlantError as error:
            failure = f"The plant failed at {_when(plant, len(statuses))}: {error}."
        except ControllerError as error:
            failure = f"The controller gave up at {_when(plant, len(statuses))}. {error}"
    done = len(statuses)
    logged: dict[str, Array] = {
        n: log[:done] * t.spread + t.centre
        for (n, t), (log, _) in zip(traces.items(), logs, strict=True)
    }
    return Run(
        controller,
        y_log[:done],
        measured[:done] if faults else y_log[:done] + conditions.noise[:done],
        u_log[:done],
        statuses,
        np.array(times[:done]),
        failure,
        logged,
        valves.overruled,
    )


class _Valves:
    """What stands between a controller's move and the plant: any dither, and the plant's limits."""

    def __init__(self, plant: Plant, dither: Array | None) -> None:
        self._limits, self._dither = plant.input_limits, dither
        self._low, self._high = np.nan_to_num(self._limits).tolist()  # finite, so inf is outside
        self.overruled: list[int] = []

    def alter(self, k: int, u: Array) -> bool:
        """Turn the move into what the plant gets, and say whether that differs."""
        asked = u.tolist()
        inside = all(map(le, self._low, asked)) and all(map(le, asked, self._high))
        if inside and self._dither is None:
            return False
        if not np.isfinite(u).all():
            raise ControllerError(f"It returned {asked}, which was not applied.")
        if outside(u[None], self._limits)[0]:
            self.overruled.append(k)
        u[:] = (u if self._dither is None else u + self._dither[k]).clip(*self._limits)
        return True


def outside(values: Array, limits: Array) -> Mask:
    """For each row, whether it passes the (lows, highs) by more than rounding."""
    slack = 1e-9 * np.abs(values)
    result: Mask = ((values + slack < limits[0]) | (values - slack > limits[1])).any(axis=1)
    return result


def _corrupted(
    faults: Injected, k: int, reading: Array, measured: Array, controller: Controller
) -> Array:
    """The reading as the faults leave it, which is also logged in `measured`."""
    measured[k] = np.where(faults.frozen[k], measured[k - 1], reading + faults.added[k])
    if faults.failing[k] and (fail := getattr(controller, "fail_next", None)):
        fail()
    return np.array(measured[k])


def _when(plant: Plant, sample: int) -> str:
    return f"t = {sample * plant.dt:g} {plant.time_unit}".strip()


def _selector(positions: list[int]) -> Any:
    """A slice where one will do, since it is several times quicker."""
    return slice(len(positions)) if positions == list(range(len(positions))) else positions


def _shaped(move: Any, shape: tuple[int]) -> Array:
    if move is None or np.size(move) != shape[0]:
        raise ValueError(f"A controller's step must return {shape[0]} inputs, not {move!r}.")
    return np.asarray(move, dtype=float).reshape(shape)
