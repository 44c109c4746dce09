import math
import pickle

import casadi as ca
import control
import numpy as np
import pytest

from mpcrbf import EquationPlant, Plant, PlantError, Scenario, Signal, excite, plants
from mpcrbf.controllers import MPC, PID

PLANTS = [
    *(
        make()
        for make in vars(plants).values()
        if isinstance(make, type) and make not in (plants.Stiction, plants.GainScheduled)
    ),
    plants.QuadrupleTank(minimum_phase=False),
    plants.Deadband(plants.CoolantCSTR(), 3),
    plants.from_control(control.tf(1, [2, 3, 1]), dt=0.5, limits={"u[0]": (-1, 1)}, noise=0.01),
]
every_plant = pytest.mark.parametrize("plant", PLANTS, ids=repr)


@every_plant
def test_a_plant_rests_at_its_nominal_point_and_survives_pickling(plant):
    copy = pickle.loads(pickle.dumps(plant))
    x, y = plant.start()
    assert copy.step(x, plant.nominal_input, plant.nominal_parameters)[1] == pytest.approx(
        y, rel=1e-8
    )


@every_plant
def test_default_excitation_is_safe_and_fairly_noisy(plant):
    data = excite(plant, 4000)
    assert ((data.u >= plant.input_limits[0]) & (data.u <= plant.input_limits[1])).all()
    share = [signal.noise for signal in plant.outputs] / data.y.std(axis=0)
    assert ((share >= 0.01) & (share < 0.04)).all()


@every_plant
def test_as_a_python_control_system_it_gives_the_same_outputs(plant):
    u = excite(plant, 40).u
    response = control.input_output_response(
        plant.to_control(), np.arange(40) * plant.dt, u.T, squeeze=False
    )
    x, y = plant.start()
    for row, expected in zip(u, response.outputs.T, strict=True):
        assert y == pytest.approx(expected, rel=1e-7, abs=1e-9)
        x, y = plant.step(x, row, plant.nominal_parameters)


def test_transfer_matrices_match_python_controls_step_response():
    system = control.tf([[[1], [2, 1]], [[0], [3]]], [[[2, 1], [1, 3, 1]], [[1], [4, 1]]])
    plant = plants.from_control(system, dt=0.5)
    x, y = plant.start()
    for _ in range(6):
        x, y = plant.step(x, np.array([0.0, 1.0]), np.zeros(1))
    assert y == pytest.approx(
        [control.step_response(system[i, 1], [0, 3]).outputs[-1] for i in (0, 1)]
    )


def test_a_nonlinear_python_control_system_is_a_plant():
    system = control.nlsys(
        lambda t, x, u, p: u - p["k"] * x**2, None, states=1, inputs=1, params={"k": 1}
    )
    plant = plants.from_control(system, state=[1], dt=0.5, k=2)
    assert plant.step(plant.start()[0], np.zeros(1), plant.nominal_parameters)[1] == pytest.approx(
        [0.5]
    )


def test_an_outside_simulator_needs_only_start_and_step(linear_plant):
    class Outside(Plant):
        inputs, outputs = [Signal("u1", limits=(-5, 5))], [Signal("y1")]

        def start(self):
            return {"level": 0.0}, [0.0]

        def step(self, simulator, u, p):
            simulator["level"] = 0.8 * simulator["level"] + 0.2 * u[0]
            return simulator, [simulator["level"]]

    run = Scenario(Outside(), {"pid": PID(linear_plant(0.8, 0.2))}, {"y1": 1}, 60).run()["pid"]
    assert run.y[-1] == pytest.approx(1, abs=1e-3)


class Runaway(EquationPlant):
    dt = 0.1
    states, inputs, outputs = [Signal("x")], [Signal("u", limits=(0, 2))], [Signal("x")]
    parameters = (Signal("push"),)

    def derivatives(self, v):
        return [v.x**2 - v.x + v.u + v.push]


def test_a_plant_that_blows_up_ends_the_run_and_keeps_the_trajectory(capfd):
    pid = PID(Runaway(), kp={"u": 0}, ki={"u": 0}, kd={"u": 0})
    results = Scenario(Runaway(), {"pid": pid}, {"x": 0}, 10, {"push": {1: 5}}).run()
    assert "The plant failed at t = " in results.failures["pid"]
    assert 10 < len(results["pid"].y) < 30
    assert np.isfinite(results["pid"].y).all()
    with pytest.raises(PlantError, match=r"at sample 17 .* 'x' blew up"):
        excite(Runaway())
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("law", "message"),
    [
        (lambda v: [math.sin(v.x)], "Use casadi"),
        (lambda v: [v.x, v.u], "must return 1"),
        (lambda v: [min(v.x, 1)], "casadi.fmin"),
        (lambda v: [v.z], "Known: x, u"),
    ],
)
def test_mistakes_in_equations_are_named(law, message):
    with pytest.raises((ValueError, AttributeError), match=message):
        type("Wrong", (Runaway,), {"derivatives": lambda self, v: law(v)})()


def test_excitation_under_feedback_keeps_an_unstable_reactor_in_hand():
    plant = plants.ExothermicCSTR("middle", limits={"Tc": (270, 330)})
    data = excite(plant, 1000, controller=PID(plant), limits={"T": (345, 355)})
    assert 335 < data.y.min() < 346 < 354 < data.y.max() < 365


def test_both_of_casadis_numpy_modes_give_the_same_moves():
    def moves(mode):
        before = ca.GlobalOptions.getNumpyMode()
        ca.GlobalOptions.setNumpyMode(mode)
        try:
            plant = plants.QuadrupleTank(dt=5 + mode * 1e-9)
            return (
                Scenario(plant, {"mpc": MPC(plant, 5 + mode).replace(horizon=7)}, {"y1": 7}, 50)
                .run()["mpc"]
                .u
            )
        finally:
            ca.GlobalOptions.setNumpyMode(before)

    np.testing.assert_allclose(moves(1)[:9], moves(0)[:9], rtol=1e-6)
