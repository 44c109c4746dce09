import copy
import pickle

import control
import numpy as np
import pytest

from mpcrbf import Scenario
from mpcrbf.controllers import MPC, PID, Inversion, LinearMPC, NetworkController, ScheduledPID
from mpcrbf.plants import CoolantCSTR

NAMES = ["mpc", "linear mpc", "inversion", "pid", "scheduled pid", "network", "copy"]
Y, U = [0.1000128977], [103.41]


@pytest.fixture(scope="module", params=NAMES)
def made(request, cstr_model, cstr_data):
    def copied():
        levels = np.random.default_rng(0).uniform(0.07, 0.12, 60)
        setpoints = {"CA": dict(zip(np.arange(60) * 2.5, levels, strict=True))}
        return NetworkController(
            Scenario(CoolantCSTR(), {"mpc": MPC(cstr_model)}, setpoints, 150).run()
        )

    return {
        "mpc": lambda: MPC(cstr_model),
        "linear mpc": lambda: LinearMPC(cstr_model),
        "inversion": lambda: Inversion(cstr_model),
        "pid": lambda: PID(cstr_model),
        "scheduled pid": lambda: ScheduledPID(cstr_model),
        "network": lambda: NetworkController(cstr_data),
        "copy": copied,
    }[request.param]()


@pytest.fixture
def controller(made):
    return copy.deepcopy(made)


def run(controller, setpoints, duration, plant=None, **more):
    return Scenario(
        plant or CoolantCSTR(), {"c": controller}, {"CA": setpoints}, duration, **more
    ).run()["c"]


def test_it_tracks_without_offset_after_a_disturbance(controller):
    result = run(controller, 0.09, 50, disturbances={"T0": {10: 351}})
    assert abs(result.y[-50:].mean() - 0.09) < 1.5e-4


def test_it_keeps_input_and_rate_limits_and_does_not_wind_up(controller):
    limited = controller.replace(limits={"qc": (95, 105)}, rate_limits={"qc": 1})
    result = run(limited, {0: 0.14, 20: 0.09}, 35)
    assert 95 <= result.u.min() < result.u.max() == pytest.approx(105)
    assert np.abs(np.diff(result.u, axis=0)).max() <= 1 + 1e-12
    assert result.u[205] < 104.5
    assert abs(result.y[-1] - 0.09) < 1e-3


def test_it_returns_from_manual_without_a_bump(controller):
    plant = CoolantCSTR()
    x, y = plant.start()
    controller.reset(y, U)
    for _ in range(150):
        x, y = plant.step(x, np.array([99.0]), plant.nominal_parameters)
        move = controller.step(y, {"CA": y[0]}, applied=[99])
    assert move == pytest.approx([99], abs=0.3)


def test_a_missing_sample_is_flagged_and_leaves_no_mark(controller):
    controller.reset(Y, U)
    for bad in (np.nan, np.inf, 1e9):
        assert controller.step([bad], {"CA": Y[0]}) == pytest.approx(U, abs=0.3)
        assert controller.status.sample_rejected
        assert not controller.status.ok
    assert controller.step(Y, {"CA": Y[0]}) == pytest.approx(U, abs=0.3)
    assert controller.status.ok


def test_pickled_at_step_twenty_it_matches_the_unbroken_run(controller):
    whole, resumed = (
        run(controller, 0.11, 4),
        pickle.loads(pickle.dumps(run(controller, 0.11, 2).controller)),
    )
    np.testing.assert_allclose(
        [resumed.step(y, {"CA": 0.11}) for y in whole.measured[20:]], whole.u[20:]
    )


def test_its_settings_rebuild_it_and_a_wrong_one_lists_the_others(controller):
    assert (
        run(controller.replace(**controller.settings), 0.11, 2).u == run(controller, 0.11, 2).u
    ).all()
    with pytest.raises(ValueError, match=r"Unknown setting 'horizn'.*'limits'"):
        controller.replace(horizn=3)


def test_python_controls_interconnect_gives_our_own_trajectory(controller):
    plant = CoolantCSTR(noise=0)
    ours = run(controller, 0.11, 2, plant)
    controller.reset(plant.start()[1], U)
    loop = control.interconnect(
        [plant.to_control(), controller.to_control()], inputs="CA setpoint", outputs=["CA", "qc"]
    )
    response = control.input_output_response(loop, np.arange(20) * 0.1, 0.11)
    np.testing.assert_allclose(response.outputs.T, np.hstack([ours.y, ours.u]), rtol=1e-7)
