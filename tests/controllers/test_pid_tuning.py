import control
import numpy as np
import pytest
from mpcrbf.controllers.operating_points import Point
from mpcrbf.controllers.pid.law import Loops
from mpcrbf.controllers.pid.loop_model import ClosedLoop, LoopModel
from mpcrbf.controllers.pid.tuning import schedule, tuned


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


def delayed_lag(delay):
    """0.1 z^-delay / (z - 0.9)."""
    a = np.eye(delay + 1, k=1) * np.append(0.1, np.ones(delay))[:, None]
    a[0, 0] = 0.9
    return Point(np.zeros(1), np.zeros(1), a, np.eye(delay + 1)[:, -1:], np.eye(1, delay + 1))


@pytest.mark.parametrize("given", [np.nan, 0.1], ids=["all tuned", "kp given"])
@pytest.mark.parametrize("delay", [1, 25, 120])
def test_a_tuning_keeps_its_peak_sensitivity_at_any_dead_time(delay, given):
    loops, kept = Loops(np.arange(1), np.arange(1)), np.array([[given], [np.nan], [np.nan]])
    kp, ki, kd = tuned([delayed_lag(delay)], loops, kept)[:, 0]
    z = control.tf("z")
    loop = (kp + ki * z / (z - 1) + kd * 0.5 * (z - 1) / (z - 0.5)) * 0.1 / (z - 0.9) / z**delay
    assert np.abs(np.roots(control.feedback(loop).den[0][0])).max() < 1
    assert (
        1.4 < np.abs(1 / (1 + loop(np.exp(1j * np.linspace(1e-5, np.pi, 50_000))))).max() <= 2.001
    )
    assert np.isnan(given) or kp == given


def test_a_given_gain_that_no_tuning_can_make_stable_is_refused():
    with pytest.raises(ValueError, match="No PID tuning"):
        tuned([delayed_lag(25)], Loops(np.arange(1), np.arange(1)), np.array([[30], [np.nan], [0]]))
