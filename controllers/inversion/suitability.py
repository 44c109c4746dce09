"""Whether a one-step inverse can work on some dynamics, and how far ahead it should look."""

import numpy as np

from mpcrbf.core.system import System
from mpcrbf.core.types import Array
from mpcrbf.models.dynamics import Dynamics

from ..operating_points import RESPONSE_STEPS, Point, has_inverse_response, points_along

LONGEST_LOOKAHEAD = 12
"""Past the dead time. Each of its steps adds a copy of the model's code."""
CLEAR_EFFECT = 0.15
"""The share of its peak that a step response must reach to be worth inverting."""


def typical_responses(dynamics: Dynamics) -> Array:
    """The median size of the step responses across the range: (steps, outputs, inputs)."""
    points = points_along(dynamics, 5)
    require_invertible(points, "throughout its range")
    responses = [point.step_response(RESPONSE_STEPS) for point in points if not point.unstable]
    return np.asarray(np.median(np.abs(responses), axis=0))


def first_clear_effect(responses: Array, system: System) -> int:
    """The first sample at which every output responds clearly, and every input acts clearly."""
    sizes = np.hstack([np.linalg.norm(responses, axis=2), np.linalg.norm(responses, axis=1)])
    clear = (sizes >= CLEAR_EFFECT * sizes.max(axis=0)).all(axis=1)
    first = int(clear.argmax()) if clear.any() else RESPONSE_STEPS
    return 1 + int(
        np.clip(first, system.shortest_delay, system.longest_delay + LONGEST_LOOKAHEAD - 1)
    )


def require_invertible(points: list[Point], where: str) -> None:
    """It is enough that one of the points is."""
    obstacles = [_obstacle(point) for point in points]
    if all(obstacles):
        raise ValueError(
            f"The model {obstacles[len(obstacles) // 2]} {where}, so a one-step inverse would "
            "run away. Use MPC."
        )


def _obstacle(point: Point) -> str:
    if point.unstable:
        return "is unstable"
    steps = point.step_response(RESPONSE_STEPS)
    size = max(1, np.abs(steps).max() / 3)  # in spreads: a small dip is no reason to refuse
    return "has an inverse response" if has_inverse_response(steps, size) else ""
