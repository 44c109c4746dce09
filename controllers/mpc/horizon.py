"""The horizon that MPC takes when it is given none."""

import numpy as np

from mpcrbf.core.system import System

from ..operating_points import Point, joint_response

PAST_DEAD_TIME, LONGEST_HORIZON = 20, 500
"""In samples. The usual advice is to sample a response some twenty times."""
RESPONSE_STEPS = 200
UNDER_WAY = 0.1
"""A step response is on its lasting course once it stays above this share of its peak."""


def default_horizon(system: System) -> int:
    """Past the longest dead time, and twice as far as the response takes to get under way. A
    controller that sees no further than an inverse response sits still, or goes the wrong way."""
    point = Point.at(system, np.zeros(len(system.outputs)), np.zeros(len(system.inputs)))
    delay, wait = system.longest_delay, 0
    if np.isfinite(point.a).all() and not point.unstable:
        response = joint_response(point.step_response(delay + RESPONSE_STEPS))[delay:]
        under_way = response > UNDER_WAY * np.abs(response).max()
        # Near a zero of the gain there is no lasting direction to wait for.
        if response[-1] > 0.5 * np.abs(response).max():
            wait = len(response) - int(np.append(under_way[::-1], False).argmin())
    return min(delay + max(PAST_DEAD_TIME, 2 * wait), LONGEST_HORIZON)
