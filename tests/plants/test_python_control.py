import control
import numpy as np
import pytest

from mpcrbf import Dataset, PlantError, identify
from mpcrbf.controllers import MPC, PID
from mpcrbf.plants import from_control

S = control.tf("s")


def response(plant, samples):
    return control.input_output_response(
        plant.to_control(), np.arange(samples) * plant.dt, 1
    ).outputs


def system(update, output=None, states=1, **more):
    return control.nlsys(update, output, states=states, inputs="u", outputs="y", **more)


def test_time_runs_on_from_sample_to_sample():
    ramp = from_control(system(lambda t, x, u, p: t * u), dt=0.5)
    np.testing.assert_allclose(response(ramp, 6), (np.arange(6) / 2) ** 2 / 2, atol=1e-7)
    sampled = system(lambda t, x, u, p: 0.5 * x + u + 5 * (t >= 3), dt=1)
    theirs = control.input_output_response(sampled, np.arange(8), 1).outputs
    np.testing.assert_allclose(response(from_control(sampled), 8), theirs)


def test_a_whole_parameter_stays_whole():
    def update(t, x, u, p):
        return np.array([sum(u[0] for _ in range(p["n"]))])

    plant = from_control(system(update, params={"n": 3}, dt=1))
    assert (response(plant, 2)[-1], response(plant.replace(n=4), 2)[-1]) == (3, 4)


def test_feedthrough_and_a_conflicting_sample_time_are_refused():
    with pytest.raises(ValueError, match="feedthrough"):
        from_control(system(lambda t, x, u, p: u - x, lambda t, x, u, p: x + 10 * u), dt=1)
    with pytest.raises(ValueError, match="feedthrough"):  # which is hidden at the start
        response(from_control(system(lambda t, x, u, p: u - x, lambda t, x, u, p: x * u), dt=1), 3)
    with pytest.raises(ValueError, match=r"sampled every 0\.1"):
        from_control(system(lambda t, x, u, p: u, dt=0.1), dt=1)


@pytest.mark.parametrize("hour", [1e-3, 1, 3600, 3.6e6])
def test_a_transfer_function_is_the_same_in_any_unit_of_time(hour):
    plant = from_control((1 - 0.5 * hour * S) / (hour * S + 1) ** 5, dt=hour / 2)
    theirs = control.step_response((1 - 0.5 * S) / (S + 1) ** 5, np.arange(12) / 2).outputs
    np.testing.assert_allclose(response(plant, 12), theirs, atol=1e-7)


def test_a_millisecond_lag_is_integrated():
    lags = 1 / ((600 * S + 1) * (1e-3 * S + 1))
    for plant in (from_control(lags, dt=60), from_control(control.ss(lags), [0, 0], dt=60)):
        np.testing.assert_allclose(response(plant, 5), 1 - np.exp(-np.arange(5) / 10), atol=1e-5)


def test_a_system_that_leaves_its_domain_says_so():
    plant = from_control(system(lambda t, x, u, p: np.where(x < 0.5, u, np.nan)), dt=1)
    with pytest.raises(PlantError, match="not finite at the state"):
        response(plant, 3)


@pytest.fixture(scope="module")
def lag():
    return from_control(
        control.tf(2, [10, 1], inputs="u", outputs="y"), dt=1, limits={"u": (-1, 1)}, noise=0.01
    )


def test_a_linearised_pid_is_its_formula(lag):
    pid = PID(lag, kp={"u": 1.2}, ki={"u": 0.3}, kd={"u": 0.5})
    pid.reset([0], [0])
    z = np.exp(1j * np.array([0.01, 0.3, 2]))
    formula = 1.2 + 0.3 * z / (z - 1) + 0.5 * 0.5 * (z - 1) / (z - 0.5)
    np.testing.assert_allclose(control.linearize(pid.to_control(), 0, 0)[0, 0](z), -formula, 1e-6)


def test_a_linearised_mpc_gives_the_gain_at_which_its_loop_goes_unstable(lag):
    mpc = MPC(lag, oracle=False, limits={"u": (-1e3, 1e3)})
    mpc.reset([0], [0])
    for _ in range(200):
        mpc.step([0], {"y": 0})
    linear, plant = control.linearize(mpc.to_control(), 0, 0), control.c2d(lag.linearise(), 1)
    assert control.feedback(-linear[0, 0] * plant).dcgain() == pytest.approx(1)
    with np.errstate(all="ignore"):
        margin = control.stability_margins(-linear[0, 0] * plant, method="poly")[0]

    def growth(gain):
        loop = control.interconnect(
            [control.ss(gain * plant, inputs="u", outputs="y"), mpc.to_control()],
            inputs="y setpoint",
            outputs="y",
        )
        error = np.abs(control.input_output_response(loop, np.arange(150), 1e-7).outputs - 1e-7)
        return error[-30:].max() / error[30:60].max()

    assert growth(0.95 * margin) < 1 < growth(1.05 * margin)


def test_a_controller_that_has_not_started_cannot_be_linearised(lag):
    mpc = MPC(from_control(control.tf(2, [10, 1]), dt=1, measured=["load"]))
    mpc.reset([0], [0])
    with pytest.raises(ValueError, match="Call `reset` and `step`"):
        control.linearize(mpc.to_control(), 0, 0)


def test_dots_in_tags_become_underscores(arx_data):
    data = arx_data([0, 0.2], [1, -0.8], samples=300)
    model = identify(Dataset(data.u, data.y, 1, ["FIC101.OP"], ["TI101.PV"]), 1, 1)
    assert model.linearise([0]).input_labels == ["FIC101_OP"]
    mpc = MPC(model)
    mpc.reset([0], [0])
    parts = [model.to_control([0], [0]), mpc.to_control()]
    loop = control.interconnect(parts, inputs="TI101_PV setpoint", outputs="TI101_PV")
    assert control.input_output_response(loop, np.arange(60), 0.5).outputs[-1] == pytest.approx(
        0.5, 1e-3
    )
