"""The horizon that MPC takes when it is given none."""

import numpy as np

from mpcrbf.core.system import System

from ..operating_points import RESPONSE_STEPS, Point, has_inverse_response, joint_response

PAST_DEAD_TIME, LONGEST_HORIZON = 20, 2000
"""In samples. The usual advice is to sample a response some twenty times."""
UNDER_WAY = 0.1
"""A step response is on its lasting course once it stays above this share of its peak."""


def default_horizons(system: System) -> tuple[int, int | None]:
    """The horizon, and the control horizon if it has to be shorter.

    The horizon is past the longest dead time, and twice as far as the response takes to get under
    way. With an inverse response the input is held at the end: late moves would be planned for
    their wrong-way effect alone, and the first move would never come.
    """
    point = Point.at(system, np.zeros(len(system.outputs)), np.zeros(len(system.inputs)))
    delay, wait, inverse = system.longest_delay, 0, False
    if np.isfinite(point.a).all() and not point.unstable:
        steps = point.step_response(delay + RESPONSE_STEPS)[delay:]
        response = joint_response(steps)
        peak = np.abs(response).max()
        # Near a zero of the gain there is no lasting direction to wait for.
        if response[-1] > 0.5 * peak:
            wait = 1 + int(np.flatnonzero(response <= UNDER_WAY * peak).max(initial=-1))
            inverse = has_inverse_response(steps, peak)
    horizon = min(delay + max(PAST_DEAD_TIME, 2 * wait), LONGEST_HORIZON)
    return horizon, max(horizon - delay - 3 * wait // 2, 1) if inverse else None
