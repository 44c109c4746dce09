"""Controllers on a plant's own equations: stiff ones, and a batch that never rests."""

import casadi as ca
import numpy as np
import pytest

from mpcrbf import EquationPlant, Ramp, Scenario, Signal, excite, identify
from mpcrbf.controllers import MPC, PID, Uncertainty
from mpcrbf.models.integration import rosenbrock


class FastValve(EquationPlant):
    stiff = True
    states = (Signal("opening"), Signal("y"))
    inputs, outputs = (Signal("u", limits=(-2, 2)),), (Signal("y", noise=0.005),)
    parameters = (Signal("lag", nominal=1e-3),)

    def derivatives(self, v):
        return [(v.u - v.opening) / v.lag, (2 * ca.tanh(v.opening) - v.y) / 10]


class Batch(EquationPlant):
    """An exothermic reaction in a jacketed vessel. Only the temperatures are measured."""

    dt, initial = 0.5, {"A": 1.0}
    states = (Signal("A"), Signal("T", nominal=20), Signal("Tj", nominal=20))
    inputs = (Signal("Tin", nominal=20, limits=(10, 110)),)
    outputs = (Signal("T", noise=0.1), Signal("Tj", noise=0.1))

    def derivatives(self, v):
        rate = 0.02 * ca.exp((v.T - 70) / 15) * v.A
        return [-rate, 150 * rate + (v.Tj - v.T) / 8, (v.Tin - v.Tj) / 2]


def test_the_stiff_integrator_is_of_third_order_and_damps_any_lag():
    x = ca.SX.sym("x")

    def after(rate, steps):
        end = x
        for _ in range(steps):
            end = rosenbrock(rate, end, 1 / steps)
        return float(ca.Function("f", [x], [end])(1))

    coarse, fine = (abs(after(lambda z: -(z**3), n) - 3**-0.5) for n in (16, 32))
    assert np.log2(coarse / fine) == pytest.approx(3, abs=0.3)
    assert abs(after(lambda z: -1e6 * z, 1)) < 1e-5


@pytest.mark.parametrize(
    "make",
    [
        MPC,
        PID,
        lambda plant: MPC(plant, oracle=False),
        lambda plant: MPC(identify(excite(plant, 200), 1, 1, physics=FastValve(lag=2e-3))),
    ],
    ids=["oracle", "pid", "sensors", "physics"],
)
def test_a_stiff_plant_is_controlled(make):
    run = Scenario(FastValve(), {"c": make(FastValve())}, {"y": {2: 1}}, 60).run()["c"]
    assert run.y[-10:].mean() == pytest.approx(1, abs=0.01)
    assert all(status.ok for status in run.statuses)


def batch_error(plant, controller):
    heat_up = {"T": Ramp({0: 20, 25: 70})}
    run = Scenario(plant, {"c": controller}, heat_up, 90).run()["c"]
    return np.abs(run.y[70:, 0] - 70).max()


def test_a_batch_is_controlled_from_its_sensors_as_well_as_by_the_oracle():
    assert Batch().start()[0].tolist() == [1, 20, 20]
    assert (
        batch_error(Batch(), MPC(Batch(), oracle=False)) < batch_error(Batch(), MPC(Batch())) + 0.2
    )


def test_a_stated_doubt_about_the_charge_lets_the_filter_find_it():
    richer, trusting = Batch(initial={"A": 1.3}), MPC(Batch(), oracle=False)
    doubting = trusting.replace(uncertainty=Uncertainty(start={"A": 0.3}))
    assert batch_error(richer, doubting) < 0.7 * batch_error(richer, trusting)


def test_a_noisier_stated_sensor_calms_the_input_and_a_livelier_load_does_the_opposite(cstr_model):
    def travel(**stated):
        mpc = MPC(cstr_model, uncertainty=Uncertainty(**stated))
        mpc.reset([0.1], [103.41])
        readings = np.random.default_rng(0).normal(0.1, 2.5e-4, (40, 1))
        return np.abs(np.diff([mpc.step(y, {"CA": 0.1})[0] for y in readings])).sum()

    assert travel(sensor={"CA": 1e-3}) <= travel() < 0.5 * travel(load={"CA": 1e-3})
    with pytest.raises(ValueError, match="no named states"):
        travel(start={"CA": 1})
