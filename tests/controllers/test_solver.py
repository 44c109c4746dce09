"""The fast solver against IPOPT and closed forms, on the problems that are hard for it."""

import casadi as ca
import numpy as np
import pytest
from mpcrbf.controllers.mpc import law, riccati
from mpcrbf.controllers.mpc.layout import layout_of
from mpcrbf.controllers.mpc.problem import Problem

from mpcrbf import Dataset, Scenario, identify
from mpcrbf.codegen.statements import Assign
from mpcrbf.controllers import MPC
from mpcrbf.plants import CoolantCSTR

A = np.array([[0.9, 0.5, 0], [-0.3, 0.8, 0.2], [0, 0.1, 0.6]])
B, C = [[1, 0.2], [0, 1], [0.5, -1]], [[1, 0, 0], [0, 1, 1]]


@pytest.fixture
def rebuilt():
    """For tests that change what the code is built from."""
    layout_of.cache_clear()
    yield
    layout_of.cache_clear()


def plans(plant, setpoint, **settings):
    for solver in ("gauss-newton", "ipopt"):
        mpc = MPC(plant, 12, solver=solver, confidence=None, tolerance=1e-4, **settings)
        mpc.reset(plant.start()[1], plant.nominal_input)
        mpc.step(plant.start()[1], setpoint)
        assert not any([mpc.status.unconverged, mpc.status.fallback, mpc.status.solve_failed])
        yield np.hstack(mpc.plan)


@pytest.mark.parametrize("growth", [0.9, 1.2])
@pytest.mark.parametrize("seed", range(6))
def test_plans_match_ipopts_with_random_limits_and_blocking(linear_plant, growth, seed):
    rng = np.random.default_rng(seed)
    lows = rng.uniform(-1, 1, 2) + np.array([0, 50 * (seed == 5)])  # the last is out of reach
    settings = {
        "limits": {f"y{i + 1}": (low, low + rng.uniform(0.2, 2)) for i, low in enumerate(lows)},
        "rate_limits": {"u1": rng.uniform(0.05, 0.5), "u2": rng.uniform(0.05, 0.5)},
        "blocking": [1, 2, 3] if seed % 2 else None,
    }
    plant = linear_plant(growth * A, B, C, limits=(-1, 1))
    np.testing.assert_allclose(*plans(plant, {"y1": 2, "y2": -2}, **settings), atol=2e-3)


def test_a_new_cost_term_needs_no_derivative_of_its_own(linear_plant, monkeypatch, rebuilt):
    plant, usual = linear_plant(A, B, C, limits=(-1, 1)), Problem.squares
    before = next(plans(plant, {"y1": 2}))
    layout_of.cache_clear()

    def squares(problem, z, stage, context):
        return [
            *usual(problem, z, stage, context),
            (0.3, ca.exp(z.u[0] / 2) + 2 * z.move[1] - z.tracked[1]),
        ]

    monkeypatch.setattr(Problem, "squares", squares)
    ours, theirs = plans(plant, {"y1": 2})
    np.testing.assert_allclose(ours, theirs, atol=2e-3)
    assert np.abs(ours - before).max() > 0.1


def test_the_sweep_for_large_models_gives_the_same_plan(linear_plant, monkeypatch, rebuilt):
    monkeypatch.setattr(riccati, "MOST_WRITTEN_OUT", 0)
    plant, limits = linear_plant(A, B, C, limits=(-1, 1)), {"y1": (None, 1.5)}
    np.testing.assert_allclose(*plans(plant, {"y1": 2, "y2": 1}, limits=limits), atol=1e-4)


def test_running_out_of_iterations_is_reported_and_keeps_the_limits(monkeypatch, rebuilt):
    monkeypatch.setattr(law, "_effort", Assign(iterations_left=1, gradient_tolerance=1e-3))
    mpc = MPC(CoolantCSTR(), rate_limits={"qc": 4}, patience=1)
    run = Scenario(CoolantCSTR(), {"mpc": mpc}, {"CA": 0.13}, 6).run()["mpc"]
    assert run.statuses[0].unconverged
    assert not run.statuses[0].ok
    assert run.u[0, 0] <= 103.41 + 4
    assert run.statuses[-1].ok


def test_a_dead_time_of_500_adds_no_state_to_the_plan():
    from scipy.signal import lfilter

    u = np.repeat(np.random.default_rng(0).uniform(-1, 1, 150), 10)
    y = lfilter([0] * 501 + [0.5], [1, -0.5], u)
    mpc = MPC(identify(Dataset(u, y), lags=1, delays=500, populations=1), move_weights={"u": 0})
    mpc.reset([0], [0])
    assert mpc.step([0], {"y": 0.2}) == pytest.approx([0.4], abs=1e-3)
    assert mpc.plan[1][[499, 500, -1], 0] == pytest.approx([0, 0.2, 0.2], abs=1e-3)
    assert mpc._law._plan.planned_states.shape == (20, 2)


@pytest.mark.parametrize("solver", ["gauss-newton", "ipopt"])
def test_the_reported_cost_is_that_of_the_plan_by_the_stated_weights(linear_plant, solver):
    plant = linear_plant(A, B, C, limits=(-1, 1))
    mpc = MPC(plant, 12, {"y1": 3, "y2": 7}, {"u1": 2, "u2": 0.5}, solver=solver)
    mpc.reset([0, 0], [0, 0])
    assert np.isnan(mpc.solver_report.cost)
    mpc.step([0, 0], {"y1": 2, "y2": -1})
    u, y = mpc.plan
    cost = ((y - [2, -1]) ** 2 @ [3, 7] + np.diff(u, axis=0, prepend=0) ** 2 @ [2, 0.5]).sum()
    assert mpc.solver_report.cost == pytest.approx(cost, rel=1e-9)
    assert mpc.solver_report.iterations > 0
    assert (mpc.solver_report.sweeps == 0) == (solver == "ipopt")
    mpc.fail_next()
    mpc.step([0, 0], {})
    assert mpc.solver_report[:2] == (0, 0)
    assert np.isnan(mpc.solver_report.cost)


def test_a_linear_problem_takes_one_sweep_and_one_to_confirm_it_and_a_limit_more(linear_plant):
    reports = []
    for limits in ({}, {"y1": (None, 1)}):
        mpc = MPC(linear_plant(A, B, C), 12, limits=limits, confidence=None)
        mpc.reset([0, 0], [0, 0])
        mpc.step([0, 0], {"y1": 200})
        reports.append(mpc.solver_report)
    assert reports[0][:2] == (2, 2)
    assert reports[1].sweeps > reports[1].iterations
