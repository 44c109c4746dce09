"""Tuning PID loops on linearised models, in scaled signals and in samples.

Gains minimise MPC's default cost, e^2 + 0.1 du^2, after a setpoint step and a load step, with a
peak sensitivity of at most 2 (or whatever an unstable plant allows) at every point given.
"""

from collections.abc import Callable, Sequence

import numpy as np

from mpcrbf.core.types import Array, Mask

from ..mpc.settings import MOVE_WEIGHT
from ..operating_points import Point
from .law import Loops
from .loop_model import ClosedLoop, LoopModel

PEAK_SENSITIVITY = 2.0
"""The usual upper bound for robust PID: a gain margin of 2, and a phase margin of 29 degrees."""
AIMED_PEAK = 1.95
"""The search leaves a little room for the model's error."""
LOAD = 0.3
"""The load step, in the input's spreads, beside a setpoint step of one of the output's."""
SLOWED = 0.2
"""The usual ratio of an outer loop's speed to an inner one's."""
FINER = 4
SLOWINGS = np.append(1, 1 - np.geomspace(0.002, 0.99, 30))
"""A tuning is verified on this many times the frequencies, and if need be scaled by these."""
UNSTABLE_COST = 100.0
"""Above that of any stable loop."""


def pairing(point: Point) -> Loops:
    """The outputs and their inputs, with the relative gains nearest to 1."""
    from scipy.optimize import linear_sum_assignment

    slow = np.exp([2e-4j])  # but not 0, where an integrator has no gain
    gain = point.response(slow)[0].real
    relative = gain * np.linalg.pinv(gain).T
    outputs, inputs = linear_sum_assignment(np.abs(relative - 1) + 10 * (relative <= 0))
    return Loops(inputs, outputs)


def direction(point: Point, loops: Loops) -> Array:
    """The sign of each loop's gain."""
    return np.asarray(np.sign(_loop_gains(point, loops).diagonal()))


def _loop_gains(point: Point, loops: Loops) -> Array:
    """The late step response, or the early one if it is unstable. The loops are on the diagonal."""
    late = point.step_response(20 if point.unstable else 300 + len(point.a))[-1]
    return np.asarray(late[np.ix_(loops.outputs, loops.inputs)])


def tuned(points: Sequence[Point], loops: Loops, given: Array | None = None) -> Array:
    """Rows kp, ki and kd, with a column a loop. The first point sets the direction. Those that are
    `given`, and not NaN there, are kept."""
    signs = direction(points[0], loops)
    alike = (p for p in points[1:] if (direction(p, loops) == signs).all() and _tunable(p, loops))
    points = [points[0], *alike]
    given = np.full((3, len(loops)), np.nan) if given is None else given
    gains = _searched([LoopModel.at(point, loops) for point in points], signs, given)
    return _verified(
        gains, [LoopModel.at(point, loops, FINER) for point in points], np.isnan(given)
    )


def _searched(plants: Sequence[LoopModel], signs: Array, given: Array) -> Array:
    """First by the gains' logarithms, which finds their size. A term that has grown small then no
    longer counts, so the search goes on by the gains themselves, where it can come back."""
    first, free = plants[0].point, np.isnan(given)
    lag = len(first.a)  # no dead time is longer
    units = signs / (np.abs(first.step_response(lag + 20)).max(axis=0).diagonal() + 1e-9)

    def gains(sizes: Array) -> Array:
        result = np.zeros_like(given)
        result[free] = np.abs(sizes)
        return np.where(free, result * units, given)

    def cost_by_logs(logs: Array) -> float:
        return _cost(gains(np.exp(logs.clip(-25, 12))), plants)

    starts = [
        np.repeat(np.log([kp, kp / ti, kp * 0.3]), len(units))[free.ravel()]
        for kp in np.geomspace(0.01, 100, 9)
        for ti in {2, 8, 30, 150, max(150, 10 * lag)}
    ]
    sizes = np.exp(_lowest(cost_by_logs, min(starts, key=cost_by_logs), 0.7).clip(-25, 12))
    table = np.abs(gains(sizes) / units)
    steps = np.maximum(table, table.max(axis=0) * [[0.3], [0], [0.3]])[free]
    shares = sizes / steps
    for reach in (0.5, 0.2):  # a simplex collapses on the edge of the allowed peak, so start again
        shares = _lowest(lambda x: _cost(gains(steps * x), plants), shares, reach)
    return gains(steps * shares)


def _lowest(cost: Callable[[Array], float], start: Array, reach: float) -> Array:
    from scipy.optimize import minimize

    simplex = np.vstack([start, start + reach * np.eye(len(start))])
    options = {"initial_simplex": simplex, "xatol": 0.03, "fatol": 2e-3, "maxfev": 50 * len(start)}
    return np.asarray(minimize(cost, start, method="Nelder-Mead", options=options).x)


def _cost(gains: Array, plants: Sequence[LoopModel]) -> float:
    """The mean log of the closed-loop cost, with a steep charge for too high a peak sensitivity."""
    loops = [ClosedLoop(plant, gains) for plant in plants]
    for plant, loop in zip(plants, loops, strict=True):
        if not loop.stable:  # a stable plant wants smaller gains; for another, follow its poles
            size = loop.radius if plant.point.unstable else np.abs(gains).sum()
            return float(
                UNSTABLE_COST + np.log(size) + 1e-3 * np.log(np.abs(gains[1]) + 1e-30).sum()
            )
    excess_peak = np.log(max(loop.peak_sensitivity for loop in loops) / AIMED_PEAK)
    costs = [loop.cost(LOAD, MOVE_WEIGHT) for loop in loops]
    return float(np.mean(np.log(costs)) + 10 * max(excess_peak, 0))


def _verified(gains: Array, plants: Sequence[LoopModel], free: Mask) -> Array:
    """Slowed until each loop's poles, and its peak on a finer grid, keep the promise. An unstable
    plant, or a gain that the user gave, may rule out that peak. Then stability has to do."""

    def is_stable(loop: ClosedLoop) -> bool:
        return loop.radius < 1 + 1e-9

    for share in SLOWINGS:
        # Slowing a loop on an integrator keeps its damping only if ki falls with the square of kp.
        slowed = np.where(free, gains * [[share], [share**2], [share]], gains)
        loops = [ClosedLoop(plant, slowed) for plant in plants]
        robust = all(loop.peak_sensitivity <= PEAK_SENSITIVITY and loop.stable for loop in loops)
        if robust and all(map(is_stable, loops)):
            return slowed
    if all(is_stable(ClosedLoop(plant, gains)) for plant in plants):
        return gains
    raise ValueError(
        "No PID tuning was found that keeps this plant stable. Choose other `pairs`, give all the "
        "gains yourself, or use MPC."
    )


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
