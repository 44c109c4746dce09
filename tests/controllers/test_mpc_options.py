import control
import numpy as np
import pytest

from mpcrbf import Scenario, excite, identify
from mpcrbf.controllers import MPC
from mpcrbf.plants import CoolantCSTR, EconomouCSTR, ExothermicCSTR


def one_run(plant, mpc, setpoints, duration, **more):
    return Scenario(plant, {"mpc": mpc}, setpoints, duration, **more).run()["mpc"]


@pytest.mark.parametrize(
    ("settings", "moves"),
    [
        ({"horizon": 1, "control_horizon": 1}, [0]),
        ({"horizon": 10, "control_horizon": 1}, [0]),
        ({"horizon": 10, "control_horizon": 4}, [0, 1, 2, 3]),
        ({"horizon": 10, "blocking": [1, 2, 4]}, [0, 1, 3]),
    ],
)
def test_the_plan_moves_only_where_it_may_and_ipopt_agrees(cstr_model, settings, moves):
    plans = []
    for solver in ("gauss-newton", "ipopt"):
        mpc = MPC(cstr_model, solver=solver, tolerance=1e-5, **settings)
        mpc.reset([0.1], [103.41])
        mpc.step([0.1], {"CA": 0.11})
        plans.append(mpc.plan[0][:, 0])
    assert np.flatnonzero(np.abs(np.diff(plans[0], prepend=103.41)) > 1e-9).tolist() == moves
    np.testing.assert_allclose(*plans, atol=2e-3)


def test_a_control_horizon_past_the_horizon_is_an_error(cstr_model):
    with pytest.raises(ValueError, match="runs past the horizon of 4"):
        MPC(cstr_model, horizon=4, control_horizon=10)


@pytest.mark.parametrize("preview", [False, True])
def test_the_input_moves_before_a_step_only_with_preview(linear_plant, preview):
    plant = linear_plant(0.8, 0.2)
    run = one_run(plant, MPC(plant, preview=preview), {"y1": {10: 1}}, 12)
    assert (np.abs(run.u[:10]).max() > 0.01) == preview


def test_a_preview_starts_at_the_next_sample(linear_plant):
    plant = linear_plant(0, 1)
    run = one_run(plant, MPC(plant, move_weights={"u1": 0}, preview=True), {"y1": {3: 1}}, 6)
    assert run.y[:, 0] == pytest.approx([0, 0, 0, 1, 1, 1], abs=1e-6)


def test_a_learned_measured_disturbance_is_fed_forward(linear_plant):
    plant = linear_plant(0.8, 0.2, e=[0.2], limits=(-2, 2), noise=0.005)
    mpc = MPC(identify(excite(plant, 800), lags=1, populations=1), move_weights={"u1": 1e-4})
    run = one_run(plant, mpc, {"y1": 0}, 30, disturbances={"d": {10: 0.8}})
    assert run.u[10] == pytest.approx(-0.8, abs=0.05)
    assert np.abs(run.y).max() < 0.02


def test_three_inputs_two_outputs_a_disturbance_rates_and_a_target_together(linear_plant):
    plant = linear_plant(
        0.7 * np.eye(2), [[0.3, 0.1, 0.2], [0, 0.3, 0.1]], e=[0.1, 0], limits=(-3, 3)
    )
    mpc = MPC(plant, rate_limits={"u1": 0.1, "u3": 0.2}, targets={"u3": 0.5}, oracle=False)
    run = one_run(plant, mpc, {"y1": 1, "y2": -1}, 200, disturbances={"d": {20: 1}})
    assert [*run.y[-1], run.u[-1, 2]] == pytest.approx([1, -1, 0.5], abs=1e-3)
    assert np.abs(np.diff(run.u[:, 0])).max() == pytest.approx(0.1)


def test_an_output_with_only_a_zone_is_left_alone_inside_it(linear_plant):
    plant = linear_plant(0.5, 0.5, e=[0.5], limits=(-3, 3))
    run = one_run(
        plant, MPC(plant, limits={"y1": (-0.5, 0.5)}), {}, 60, disturbances={"d": {5: 0.4, 30: 1}}
    )
    assert np.abs(run.u[:30]).max() < 1e-9
    assert run.y[-1] == pytest.approx(0.5, abs=1e-3)


@pytest.mark.parametrize(("first", "level", "gave_way"), [("y1", 1, "y2"), ("y2", 2, "y1")])
def test_of_two_conflicting_limits_the_lower_rank_gives_way(linear_plant, first, level, gave_way):
    plant = linear_plant(0.5, 0.5, c=[[1], [1]], limits=(-3, 3))
    run = one_run(
        plant, MPC(plant, limits={"y1": (None, 1), "y2": (2, None)}, priorities=[first]), {}, 20
    )
    assert run.y[-1, 0] == pytest.approx(level, abs=1e-4)
    assert run.statuses[-1].limits == (gave_way,)


def test_a_terminal_weight_matches_the_closed_form(linear_plant):
    mpc = MPC(linear_plant(0, 1), 1, {"y1": 1}, {"u1": 2}, terminal_weight=6)
    mpc.reset([0], [0])
    assert mpc.step([0], {"y1": 1}) == pytest.approx([6 / (6 + 2)])


def test_settings_change_in_mid_run_and_a_refused_change_changes_nothing(cstr_model):
    mpc = one_run(CoolantCSTR(), MPC(cstr_model), {"CA": 0.11}, 5).controller
    procedures = mpc._supervisor.procedures
    mpc.adjust(limits={"qc": (90, 100)})
    mpc.adjust(limits={"CA": (None, 0.2)})
    for bad in ({"horizon": 5}, {"limits": {}, "weights": {"CA": -1}}):
        with pytest.raises(ValueError, match=r"horizon|at least 0"):
            mpc.adjust(**bad)
    assert mpc.step([0.11], {"CA": 0.11})[0] <= 100
    assert mpc._supervisor.procedures is procedures


@pytest.mark.parametrize(("start", "setpoint"), [(435.9295322, 0.49), (470, 0.41)])
def test_it_gets_past_a_zero_of_the_gain(start, setpoint):
    plant = EconomouCSTR(Ti=start)
    assert one_run(plant, MPC(plant, horizon=40), {"CB": setpoint}, 1200).y[-1] == pytest.approx(
        setpoint, abs=1e-3
    )


def test_it_holds_an_unstable_point_from_noisy_measurements():
    plant = ExothermicCSTR("middle")
    run = one_run(
        plant, MPC(plant, 60, oracle=False), {"T": 352}, 10, disturbances={"Tf": {3: 352}}
    )
    assert np.abs(run.y[-40:] - 352).max() < 0.3


def test_a_models_linearisation_matches_the_plants(cstr_model):
    ours, true = cstr_model.linearise([103.41]), CoolantCSTR().linearise().sample(0.1)
    points = np.exp(1j * np.array([0, 0.1, 0.3]))
    np.testing.assert_allclose(ours(points), true(points), rtol=0.04)


def test_a_model_as_a_python_control_system_repeats_its_free_run(cstr_model, cstr_data):
    response = control.input_output_response(
        cstr_model.to_control([103.41], [0.10001]), np.arange(60) * 0.1, cstr_data.u[:60, 0]
    )
    np.testing.assert_allclose(response.outputs, cstr_data.y[:60, 0], atol=1e-3)


def test_ipopt_ignores_an_options_file_in_the_working_folder(linear_plant, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ipopt.opt").write_text("max_iter 0\n")
    mpc = MPC(linear_plant(0.9, 0.1), 3, solver="ipopt")
    mpc.reset([0], [0])
    assert mpc.step([0], {"y1": 1}) > 0
    assert mpc.status.ok
