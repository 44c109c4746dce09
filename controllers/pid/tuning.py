"""Tuning PID loops on linearised models, in scaled signals and in samples.

Gains minimise MPC's default cost, e^2 + 0.1 du^2, after a setpoint step and a load step, with a
peak sensitivity of at most 2 (or whatever an unstable plant allows) at every point given.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mpcrbf.core.types import Array

from ..mpc.settings import MOVE_WEIGHT
from ..operating_points import Point
from .law import FILTER, Loops

FREQUENCIES = np.geomspace(1e-4, np.pi, 160)
PEAK_SENSITIVITY = 2.0
"""The usual upper bound for robust PID: a gain margin of 2, and a phase margin of 29 degrees."""
LOAD = 0.3
"""The load step, in the input's spreads, beside a setpoint step of one of the output's."""
SLOWED = 0.2
"""The usual ratio of an outer loop's speed to an inner one's."""
UNSTABLE_COST = 100.0
"""Above that of any stable loop."""


class _LoopModel(NamedTuple):
    """dx+ = a dx + b du, dy = c dx, for the paired signals, and its response at FREQUENCIES."""

    a: Array
    b: Array
    c: Array
    response: Array

    @classmethod
    def at(cls, point: Point, loops: Loops) -> "_LoopModel":
        response = _response(point)[:, loops.outputs][:, :, loops.inputs]
        return cls(point.a, point.b[:, loops.inputs], point.c[loops.outputs], response)


def pairing(point: Point) -> Loops:
    """The outputs and their inputs, with the relative gains nearest to 1."""
    from scipy.optimize import linear_sum_assignment

    gain = _response(point)[10].real  # slow, but not 0, where an integrator has no gain
    relative = gain * np.linalg.pinv(gain).T
    outputs, inputs = linear_sum_assignment(np.abs(relative - 1) + 10 * (relative <= 0))
    return Loops(inputs, outputs)


def direction(point: Point, loops: Loops) -> Array:
    """The sign of each loop's gain."""
    return np.asarray(np.sign(_loop_gains(point, loops).diagonal()))


def _loop_gains(point: Point, loops: Loops) -> Array:
    """The late step response, or the early one if it is unstable. The loops are on the diagonal."""
    return np.asarray(
        point.step_response(20 if point.unstable else 300)[-1][np.ix_(loops.outputs, loops.inputs)]
    )


def tuned(points: Sequence[Point], loops: Loops) -> Array:
    """Rows kp, ki and kd, with a column a loop. The first point sets the direction."""
    from scipy.optimize import minimize

    signs = direction(points[0], loops)
    points = [p for p in points if (direction(p, loops) == signs).all()]
    plants = [_LoopModel.at(point, loops) for point in points]
    size = np.abs(points[0].step_response(20)).max(axis=0)[loops.outputs, loops.inputs] + 1e-9

    def gains(logs: Array) -> Array:
        return np.asarray(np.exp(logs.reshape(3, -1).clip(-25, 12)) * signs / size)

    def cost(logs: Array) -> float:
        return float(np.mean([_cost(gains(logs), plant) for plant in plants]))

    starts = [
        np.repeat(np.log([kp, kp / ti, kp * 0.3]), len(size))
        for kp in np.geomspace(0.01, 100, 9)
        for ti in (2, 8, 30, 150)
    ]
    start = min(starts, key=cost)
    simplex = np.vstack([start, start + 0.7 * np.eye(len(start))])
    options = {"initial_simplex": simplex, "xatol": 0.03, "fatol": 2e-3, "maxfev": 80 * len(start)}
    return gains(minimize(cost, start, method="Nelder-Mead", options=options).x)


def schedule(points: Sequence[Point], loops: Loops) -> list[Array]:
    """A tuning for each point, which has to hold at the neighbouring points too.

    Where the loops cannot be stable together, the nearest tuning serves.
    """
    usable = [i for i, point in enumerate(points) if _tunable(point, loops)] or range(len(points))
    tunings = {
        i: tuned([points[i], *(points[j] for j in usable if abs(j - i) <= 1)], loops)
        for i in usable
    }
    nearest = [min(usable, key=lambda j: abs(j - i)) for i in range(len(points))]
    return [
        tunings[j] * _shares(point, points[j], loops)
        for point, j in zip(points, nearest, strict=True)
    ]


def _shares(point: Point, tuned_at: Point, loops: Loops) -> Array:
    """Of another point's gains. A loop whose own gain has flipped still acts the old way through
    the others while det(G) keeps its sign, so it is slowed. Otherwise it is switched off."""
    here, there = (np.linalg.det(_loop_gains(each, loops)) for each in (point, tuned_at))
    kept = direction(point, loops) == direction(tuned_at, loops)
    return np.where(kept, 1.0, SLOWED * (here * there > 0))


def _tunable(point: Point, loops: Loops) -> bool:
    """Niederlinski: with det(G) / prod(diag(G)) < 0, no integrating loops are stable together."""
    gain = _loop_gains(point, loops)
    return bool(point.unstable or np.linalg.det(gain) * gain.diagonal().prod() > 0)


def _response(point: Point) -> Array:
    import control

    system = control.ss(point.a, point.b, point.c, 0, 1)
    response: Array = system(np.exp(1j * FREQUENCIES), squeeze=False)
    return np.moveaxis(response, 2, 0)


def _cost(gains: Array, plant: _LoopModel) -> float:
    """The log of the closed-loop cost, with a steep charge for too high a peak sensitivity."""
    kp, ki, kd = gains
    if (radius := _closed_loop_radius(gains, plant)) >= 1:
        return float(UNSTABLE_COST + np.log(radius) + 1e-3 * np.log(np.abs(ki)).sum())
    # With D = 1 - 1/z and the plant G:   u = on_error r - on_output y,   S = (I + on_output G)^-1
    identity, difference = np.eye(len(kp)), 1 - np.exp(-1j * FREQUENCIES)[:, None]
    on_error = kp + ki / difference
    on_output = on_error + kd * (1 - FILTER) * difference / (1 - FILTER * (1 - difference))
    sensitivity = np.linalg.inv(identity + on_output[..., None] * plant.response)
    moves = sensitivity * on_error[:, None]
    after_setpoint = identity - plant.response @ moves
    after_load = LOAD * plant.response @ sensitivity
    errors = np.dstack([after_setpoint, after_load]) / difference[..., None]
    # By Parseval's theorem, a sum of squares over time is an integral over frequency.
    error_power, move_power = ((np.abs(part) ** 2).sum(axis=(1, 2)) for part in (errors, moves))
    cost = np.trapezoid(error_power + MOVE_WEIGHT * move_power, FREQUENCIES)
    excess_peak = max(np.log(np.abs(sensitivity).max() / PEAK_SENSITIVITY), 0)
    return float(np.log(cost) + 10 * excess_peak)


def _closed_loop_radius(gains: Array, plant: _LoopModel) -> float:
    """The size of the slowest pole. The state is the plant's, the integrals and the filters'."""
    (kp, ki, kd), (a, b, c, _) = gains, plant
    identity, zero, slope = np.eye(len(kp)), np.zeros((len(kp),) * 2), (1 - FILTER) * np.diag(kd)
    closed = np.block(
        [
            [a - b @ (np.diag(kp + ki) + slope) @ c, b, b @ slope],
            [-np.diag(ki) @ c, identity, zero],
            [(1 - FILTER) * c, zero, FILTER * identity],
        ]
    )
    return float(np.abs(np.linalg.eigvals(closed)).max())
