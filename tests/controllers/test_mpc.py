import pickle

import control
import numpy as np
import pytest
from mpcrbf.controllers.mpc import law

from mpcrbf import Scenario
from mpcrbf.codegen.statements import Assign
from mpcrbf.controllers import MPC
from mpcrbf.plants import CoolantCSTR, VanDeVusse

CSTR_STEPS = {"CA": {0: 0.10, 2: 0.12, 8: 0.08, 14: 0.105}}
VUSSE_STEPS = {"cB": {0.1: 0.95, 0.5: 0.8}, "T": {0.1: 110, 0.5: 106}}
REACTORS = [
    ("cstr_model", CoolantCSTR, CSTR_STEPS, 20),
    ("vusse_model", VanDeVusse, VUSSE_STEPS, 0.9),
]


def test_unconstrained_mpc_matches_lqr(linear_plant):
    a, b = np.array([[1.1, 0.4], [-0.2, 0.7]]), np.array([[0.3, 0.0], [1.0, 0.5]])
    tuning = {"weights": {"y1": 2, "y2": 1}, "move_weights": {"u1": 0.5, "u2": 3}}
    mpc = MPC(linear_plant(a, b), horizon=80, **tuning)
    # The move is the decision, so the last input joins the state.
    big_a, big_b = np.block([[a, b], [np.zeros((2, 2)), np.eye(2)]]), np.vstack([b, np.eye(2)])
    gain = control.dlqr(big_a, big_b, np.diag([2.0, 1, 0, 0]), np.diag([0.5, 3]))[0]
    x, u = np.array([1.0, -2.0]), np.array([0.3, 0.1])
    mpc.reset(x, u)
    for _ in range(5):
        mpc.reveal(x, np.zeros(1))
        expected, u = u - gain @ np.append(x, u), mpc.step(x, {"y1": 0, "y2": 0})
        np.testing.assert_allclose(u, expected, atol=1e-8)
        x = a @ x + b @ u


@pytest.mark.parametrize(
    "limits", [{}, {"limits": {"CA": (None, 0.115)}, "rate_limits": {"qc": 2}}]
)
def test_gauss_newton_and_ipopt_give_the_same_moves(cstr_model, limits):
    mpc = MPC(cstr_model, **limits)
    both = {"fast": mpc, "ipopt": mpc.replace(solver="ipopt")}
    results = Scenario(CoolantCSTR(), both, {"CA": {0: 0.12, 2.5: 0.08}}, 5).run()
    assert np.abs(results["fast"].u - results["ipopt"].u).max() < 0.02
    assert not any(status.fallback or status.solve_failed for status in results["fast"].statuses)


@pytest.mark.parametrize(("name", "plant", "setpoints", "duration"), REACTORS)
def test_tracking_costs_within_two_percent_of_the_oracle(request, name, plant, setpoints, duration):
    mpc = MPC(request.getfixturevalue(name))
    both = {"mpc": mpc, "oracle": MPC(plant(), **mpc.settings)}
    scores = Scenario(plant(), both, setpoints, duration).run().scores
    assert 0.98 < scores["mpc"]["cost"] / scores["oracle"]["cost"] < 1.02


@pytest.mark.parametrize(
    ("name", "plant", "setpoints", "upset", "duration"),
    [
        ("cstr_model", CoolantCSTR(), {"CA": 0.1}, {"T0": {2: 352}}, 20),
        ("vusse_model", VanDeVusse(), {"cB": 0.9, "T": 108}, {"cA0": {0.3: 5.4}}, 1.2),
    ],
)
def test_offset_after_a_disturbance_is_lost_in_the_noise(
    request, name, plant, setpoints, upset, duration
):
    run = Scenario(
        plant, {"mpc": MPC(request.getfixturevalue(name))}, setpoints, duration, upset
    ).run()["mpc"]
    offset = np.abs(run.y[-60:].mean(axis=0) - list(setpoints.values()))
    assert (offset < [0.5 * signal.noise for signal in plant.outputs]).all()


def test_input_and_rate_limits_are_never_broken(cstr_model):
    mpc = MPC(cstr_model, limits={"qc": (98.1, 106.3)}, rate_limits={"qc": (-0.7, 0.3)})
    u = Scenario(CoolantCSTR(), {"mpc": mpc}, CSTR_STEPS, 20).run()["mpc"].u[:, 0]
    assert (u.min(), u.max()) == pytest.approx((98.1, 106.3))
    assert ((u >= 98.1) & (u <= 106.3)).all()
    assert ((u[1:] >= u[:-1] - 0.7) & (u[1:] <= u[:-1] + 0.3)).all()


@pytest.mark.parametrize("solver", ["gauss-newton", "ipopt"])
@pytest.mark.parametrize("blocking", [None, [3, 5]])
def test_an_input_outside_its_limits_is_planned_back_at_its_rate(cstr_model, solver, blocking):
    limits = {"limits": {"qc": (95, 100)}, "rate_limits": {"qc": 0.5}}
    mpc = MPC(cstr_model, solver=solver, blocking=blocking, **limits)
    mpc.reset([0.1], [103.41])
    mpc.step([0.1], {"CA": 0.1})
    assert mpc.plan[0][:8, 0] == pytest.approx(np.maximum(103.41 - 0.5 * np.arange(1, 9), 100))
    assert not mpc.status.fallback


@pytest.mark.parametrize("horizon", [1, 3])
def test_the_output_limit_holds_on_every_predicted_step(linear_plant, horizon):
    mpc = MPC(linear_plant(1, 1), horizon, {"y1": 1}, {"u1": 0.01}, limits={"y1": (None, 1)})
    mpc.reset([0], [0])
    mpc.reveal(np.zeros(1), np.zeros(1))
    mpc.step([0], {"y1": 5})
    assert mpc.plan[1].max() == pytest.approx(1, abs=1e-6)


def test_an_impossible_limit_gives_the_least_violation_and_is_named(cstr_model):
    mpc = MPC(cstr_model, limits={"CA": (None, 0.03)})
    run = Scenario(CoolantCSTR(), {"mpc": mpc}, {"CA": 0.1}, 5).run()["mpc"]
    assert run.u[-10:] == pytest.approx(90)
    assert run.statuses[-1].limits == ("CA",)
    assert not run.statuses[-1].ok


def test_simulating_the_plan_gives_the_reported_prediction():
    plant = CoolantCSTR()
    mpc, (x, y) = MPC(plant), plant.start()
    mpc.reset(y, plant.nominal_input)
    mpc.step(y, {"CA": 0.12})
    for u, predicted in zip(*mpc.plan, strict=True):
        x, y = plant.step(x, u, plant.nominal_parameters)
        assert y == pytest.approx(predicted, abs=2e-5)


def test_reset_starts_without_a_bump_even_off_the_model(cstr_model):
    mpc = MPC(cstr_model)
    mpc.reset([0.09], [105])
    assert mpc.step([0.09], {"CA": 0.09}) == pytest.approx([105], abs=1e-6)


def test_ipopt_takes_over_when_gauss_newton_fails(cstr_model, monkeypatch):
    working = MPC(cstr_model)
    monkeypatch.setattr(law, "optimise", lambda model: [model.roll_out(), Assign(solved=0)])
    broken = MPC(cstr_model)
    for mpc in (working, broken):
        mpc.reset([0.1], [103.41])
    assert broken.step([0.1], {"CA": 0.105}) == pytest.approx(
        working.step([0.1], {"CA": 0.105}), abs=0.01
    )
    assert broken.status.fallback


def test_a_failed_solve_holds_the_input_and_leaves_no_trace(cstr_model):
    used, fresh = MPC(cstr_model), MPC(cstr_model)
    for mpc in (used, fresh):
        mpc.reset([0.1], [103.41])
    for _ in range(3):
        assert used.step([0.1], {"CA": 1e300}).tolist() == [103.41]
        assert used.status.solve_failed
    assert used.step([0.1], {"CA": 0.11}) == pytest.approx(
        fresh.step([0.1], {"CA": 0.11}), abs=1e-9
    )
    assert used.status.ok


def test_a_controller_pickled_in_mid_run_goes_on_as_if_unbroken(cstr_model):
    mpc = MPC(cstr_model, limits={"CA": (None, 0.11)})
    results = Scenario(CoolantCSTR(), {"mpc": mpc}, {"CA": 0.12}, 4).run()
    first = Scenario(CoolantCSTR(), {"mpc": mpc}, {"CA": 0.12}, 2).run().controllers["mpc"]
    resumed = pickle.loads(pickle.dumps(first))
    moves = [resumed.step(y, {"CA": 0.12}) for y in results["mpc"].measured[20:]]
    np.testing.assert_allclose(moves, results["mpc"].u[20:], atol=1e-8)


def test_compiled_and_interpreted_runs_agree_and_retuning_never_recompiles(
    cstr_model, compiling, monkeypatch
):
    mpc = MPC(cstr_model, limits={"CA": (None, 0.115)})
    assert mpc.compile()
    assert mpc.replace(move_weights={"qc": 0.5}, rate_limits={"qc": 1}).compiled
    scenario = Scenario(CoolantCSTR(), {"mpc": mpc}, CSTR_STEPS, 6)
    compiled = scenario.run()["mpc"]
    monkeypatch.setenv("MPCRBF_COMPILE", "0")
    interpreted = scenario.run()["mpc"]
    assert (compiled.controller.compiled, interpreted.controller.compiled) == (True, False)
    np.testing.assert_allclose(compiled.u, interpreted.u, rtol=1e-9)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"weights": {"T": 1}}, "Unknown.*'T'. Known: 'CA'"),
        ({"limits": {"flow": (0, 1)}}, "Known: 'qc', 'CA'"),
        ({"limits": {"qc": (110, 90)}}, "low <= high"),
        ({"limits": {"qc": (120, None)}}, "outside its range"),
        ({"rate_limits": {"qc": (1, 2)}}, "stay still"),
        ({"move_weights": {"qc": -1}}, "at least 0"),
        ({"horizon": 0}, "horizon must be"),
    ],
)
def test_bad_settings_are_refused_with_the_cause(cstr_model, settings, message):
    with pytest.raises(ValueError, match=message):
        MPC(cstr_model, **settings)


@pytest.mark.parametrize(
    ("y", "setpoint", "message"),
    [
        ([0.1, 0.2], {"CA": 0.1}, "one number for each"),
        ([0.1], {"CA": np.nan}, "finite"),
        ([0.1], 0.1, "must map"),
    ],
)
def test_bad_step_arguments_are_refused(cstr_model, y, setpoint, message):
    with pytest.raises(ValueError, match=message):
        MPC(cstr_model).step(y, setpoint)
