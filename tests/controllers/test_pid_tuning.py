import numpy as np
from mpcrbf.controllers.operating_points import Point
from mpcrbf.controllers.pid.law import Loops
from mpcrbf.controllers.pid.loop_model import ClosedLoop, LoopModel
from mpcrbf.controllers.pid.tuning import schedule


def lag(gain):
    return Point(
        u=np.zeros(2), y=np.zeros(2), a=0.8 * np.eye(2), b=0.2 * np.array(gain), c=np.eye(2)
    )


def test_a_schedule_slows_a_loop_whose_gain_flips_and_the_loops_stay_stable():
    # Niederlinski's index is 1.25 at the first point, and -1.5 at the second.
    points = [lag([[1, -0.5], [0.5, 1]]), lag([[-0.1, -0.5], [0.5, 1]])]
    loops = Loops(np.arange(2), np.arange(2))
    usual, flipped = schedule(points, loops)
    assert (usual[1] > 0.01).all()
    assert (flipped == usual * [0.2, 1]).all()
    assert ClosedLoop(LoopModel.at(points[1], loops), flipped).radius < 1
