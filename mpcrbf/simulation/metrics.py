"""How well a run went, from the true outputs."""

from itertools import pairwise

import numpy as np

from ..core.plant import Plant
from ..core.signals import names_of
from ..core.types import Array
from .conditions import Conditions
from .loop import Run, outside
from .yardstick import Yardstick

SETTLING_BAND = 0.05
HEADINGS = {
    "cost": "cost",
    "economic_cost": "economic cost",
    "iae": "IAE",
    "ise": "ISE",
    "overshoot": "overshoot %",
    "settling_time": "settling",
    "offset": "offset",
    "travel": "travel",
    "violations": "violations",
    "failed_solves": "failed",
    "rejected": "rejected",
    "step_time": "step µs",
}
"""Every metric is better when lower."""


def family(metric: str) -> str:
    """ "iae" for "iae[T]"."""
    return metric.partition("[")[0]


def least_of(metric: str) -> float:
    """A profit is a negative cost."""
    return -np.inf if metric == "economic_cost" else 0.0


def stage_costs(run: Run, plant: Plant, conditions: Conditions, yardstick: Yardstick) -> Array:
    """weight (y - setpoint)^2 + move_weight (u[k] - u[k-1])^2 at each sample."""
    errors = np.nan_to_num(
        yardstick.values(run, conditions) - yardstick.setpoints(conditions)[: len(run.y)]
    )
    moves = np.diff(run.u, axis=0, prepend=[plant.nominal_input])
    return np.asarray(errors**2 @ yardstick.weights + moves**2 @ yardstick.move_weights)


def measure(
    run: Run, plant: Plant, conditions: Conditions, yardstick: Yardstick
) -> dict[str, float]:
    """With several outputs or inputs, a metric is given for each, as in "iae[T]"."""
    values = yardstick.values(run, conditions)
    setpoints = yardstick.setpoints(conditions)
    samples = len(run.y)
    tracked = np.flatnonzero(~np.isnan(setpoints[0])).tolist()
    events = _events(setpoints, conditions.parameters, samples)
    setpoints, limits = setpoints[:samples], yardstick.limits(conditions)[:, :samples]
    noises = [signal.noise for signal in plant.outputs] + [0.0] * len(yardstick.derived)
    tracking = {
        yardstick.tracked[i]: _errors(values[:, i] - setpoints[:, i], events[-2], plant.dt)
        | _steps(
            values[:, i],
            setpoints[:, i].clip(*limits[:, :, i]),
            yardstick.nominal_outputs[i],
            events,
            noises[i],
            plant.dt,
        )
        for i in tracked
    }
    with np.errstate(over="ignore"):
        result = {"cost": float(stage_costs(run, plant, conditions, yardstick).sum())}
    if yardstick.prices.any():
        result["economic_cost"] = float(yardstick.spending(run, conditions).sum() * plant.dt)
    for metric in ("iae", "ise", "overshoot", "settling_time", "offset"):
        result |= _keyed(metric, {name: own[metric] for name, own in tracking.items()})
    travel = np.abs(np.diff(run.u, axis=0, prepend=[plant.nominal_input])).sum(axis=0)
    result |= _keyed("travel", dict(zip(names_of(plant.inputs), travel.tolist(), strict=True)))
    if run.failure:
        # A run that ended early must never look better than one that finished.
        result = dict.fromkeys(result, np.inf)
    broken = outside(np.hstack([values, run.u]), limits)
    broken[list(run.overruled)] = True
    return result | {
        "violations": float(broken.sum()),
        "failed_solves": float(sum(status.solve_failed for status in run.statuses)),
        "rejected": float(sum(status.sample_rejected for status in run.statuses)),
        "step_time": float(np.median(run.step_times) * 1e6) if len(run.y) else np.nan,
    }


def _keyed(metric: str, values: dict[str, float]) -> dict[str, float]:
    return {metric if len(values) == 1 else f"{metric}[{name}]": v for name, v in values.items()}


def _events(setpoints: Array, parameters: Array, samples: int) -> list[int]:
    """The samples at which a setpoint or a disturbance starts to change, and the end."""
    outside = np.nan_to_num(np.hstack([setpoints, parameters])[:samples])
    moving = np.diff(outside, axis=0, prepend=outside[:1]) != 0
    starting = moving & ~np.roll(moving, 1, axis=0)
    return [0, *np.flatnonzero(starting.any(axis=1)).tolist(), samples]


def _errors(error: Array, last_event: int, dt: float) -> dict[str, float]:
    """The offset is the mean of the last tenth, but no earlier than halfway from the last event."""
    tail = error[max(len(error) - max(len(error) // 10, 1), (last_event + len(error)) // 2) :]
    with np.errstate(over="ignore"):
        return {
            "iae": float(np.abs(error).sum() * dt),
            "ise": float((error**2).sum() * dt),
            "offset": float(abs(tail.mean())) if len(tail) else np.nan,
        }


def _steps(
    y: Array, setpoint: Array, nominal: float, events: list[int], noise: float, dt: float
) -> dict[str, float]:
    """The worst of the setpoint steps, each until the next event, and taken within the limits."""
    error = y - setpoint
    overshoots, settling = [], []
    for start, end in pairwise(events if len(y) else []):
        step = setpoint[start] - (setpoint[start - 1] if start else nominal)
        # A step that is lost in the noise, or is the start of a ramp, has no step response.
        if (
            abs(step) > max(10 * noise, 0.02 * np.ptp(setpoint), 1e-9 * abs(nominal))
            and end > start + 1
        ):
            overshoots.append(max(0.0, 100 * (error[start:end] / step).max()))
            outside = np.abs(error[start:end]) > max(SETTLING_BAND * abs(step), 2 * noise)
            last = np.flatnonzero(outside).max(initial=-1) + 1
            settling.append(last * dt if last < end - start else np.inf)
    return {
        "overshoot": float(max(overshoots, default=np.nan)),
        "settling_time": float(max(settling, default=np.nan)),
    }


def quantiles(values: Array, share: float) -> Array:
    """Down the first axis, without NaN. It picks a value, so that infinities do no harm."""
    known = (~np.isnan(values)).sum(axis=0)
    at = np.maximum(np.ceil(share * known).astype(int) - 1, 0)
    return np.asarray(np.take_along_axis(np.sort(values, axis=0), at[None], axis=0)[0])
