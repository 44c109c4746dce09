import numpy as np
from mpcrbf.controllers.operating_points import Point
from mpcrbf.controllers.pid.law import Loops
from mpcrbf.controllers.pid.tuning import schedule


def lag(gain):
    return Point(
        u=np.zeros(2), y=np.zeros(2), a=0.8 * np.eye(2), b=0.2 * np.array(gain), c=np.eye(2)
    )


def test_a_schedule_switches_off_only_the_loop_that_cannot_be_stable_with_the_other():
    # Niederlinski's index is 1.25 at the first point, and -1.5 at the second.
    points = [lag([[1, -0.5], [0.5, 1]]), lag([[-0.1, -0.5], [0.5, 1]])]
    usual, flipped = schedule(points, Loops(np.arange(2), np.arange(2)))
    assert (usual[1] > 0.01).all()
    assert (flipped == usual * [0, 1]).all()
