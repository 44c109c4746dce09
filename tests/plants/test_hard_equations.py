import casadi as ca
import numpy as np
import pytest

from mpcrbf import EquationPlant, PlantError, Ramp, Scenario, Signal
from mpcrbf.controllers import PID


def plant_of(rate, start=1.0):
    class One(EquationPlant):
        states, inputs, outputs = (
            [Signal("x", nominal=1)],
            [Signal("u", limits=(-2, 2))],
            [Signal("x")],
        )
        parameters = (Signal("load"),)

        def derivatives(self, v):
            return [rate(v)]

    return One(initial={"x": start})


def after(plant, u, samples=1):
    x = plant.start()[0]
    for _ in range(samples):
        x, y = plant.step(x, np.array([u]), np.zeros(1))
    return y[0]


def test_dry_friction_sticks_and_breaks_away():
    plant = plant_of(lambda v: v.u - v.x - 0.5 * ca.sign(v.x))
    assert after(plant, 0.2, samples=4) == pytest.approx(0, abs=1e-3)
    assert after(plant, -1.5, samples=20) == pytest.approx(-1)


def test_a_plant_that_turns_stiff_on_the_way_is_integrated():
    assert after(plant_of(lambda v: (v.u - v.x) * (1 + 1e7 * v.u**2)), 0.5) == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("rate", "cause"),
    [
        (lambda v: 3 * v.x**2, "'x' blew up"),
        (lambda v: -3 * ca.sqrt(v.x) - 1, "give NaN near x = "),
        (lambda v: -1e4 * ca.sign(v.x - 0.123) + 3e3, "switch too abruptly"),
    ],
)
def test_what_cannot_be_integrated_is_named_for_its_cause(rate, cause):
    with pytest.raises(PlantError, match=cause):
        after(plant_of(rate), 0)


@pytest.mark.parametrize(
    ("pulse", "area"),
    [({3.2: 5, 3.7: 0}, 2.5), ({3.5: 5, 4: 0}, 2.5), (Ramp({3.1: 0, 3.5: 5, 3.9: 0}), 2)],
)
def test_a_load_between_two_samples_keeps_its_area(pulse, area):
    level = plant_of(lambda v: v.u + v.load, start=0)
    idle = PID(level, kp={"u": 0}, ki={"u": 0}, kd={"u": 0}, pairs={"u": "x"})
    run = Scenario(level, {"idle": idle}, {}, 8, {"load": pulse}).run()["idle"]
    np.testing.assert_allclose(run.y[:, 0], [0] * 5 + [area] * 3, atol=1e-9)
