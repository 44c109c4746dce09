"""Limits that change in time, and forecasts of measured disturbances."""

import numpy as np
import pandas as pd
import pytest

from mpcrbf import Dataset, Scenario, identify
from mpcrbf.controllers import MPC, PID


@pytest.fixture(scope="module")
def plant(linear_plant):
    return linear_plant(0.8, 0.2, e=[0.2], limits=(-2, 2))


@pytest.mark.parametrize("preview", [False, True])
def test_a_scheduled_output_limit_is_kept_in_time_only_with_preview(plant, preview):
    mpc = MPC(plant, rate_limits={"u1": 0.2}, preview=preview)
    results = Scenario(
        plant, {"mpc": mpc}, {"y1": 1}, 80, limits={"y1": (None, {40: 0.3, 60: 2})}
    ).run()
    y = results["mpc"].y[:, 0]
    assert y[[19, 59, 79]] == pytest.approx([1, 0.3, 1], abs=0.03)
    assert (y[40:60].max() < 0.3 + 1e-6) == preview
    assert y[40] > 0.3 - 1e-4
    assert (results.scores["mpc"]["violations"] > 3) != preview


def test_a_scheduled_input_limit_is_met_at_the_rate_and_reaches_pid_too(plant):
    rates = {"rate_limits": {"u1": 0.1}}
    controllers = {
        "ahead": MPC(plant, preview=True, **rates),
        "blind": MPC(plant, **rates),
        "pid": PID(plant),
    }
    limits = {"u1": (None, {40: 0.5}), "y1": ({10: -5}, None)}
    results = Scenario(plant, controllers, {"y1": 1}, 60, limits=limits).run()
    assert results["ahead"].u[38:42, 0] == pytest.approx([0.7, 0.6, 0.5, 0.5], abs=1e-4)
    assert all(status.ok for status in results["ahead"].statuses)
    assert results["blind"].u[39:42, 0] == pytest.approx([1, 0.9, 0.8], abs=1e-3)
    assert results["blind"].statuses[40].outside_limits == ("u1",)
    assert results["pid"].u[40:, 0] == pytest.approx(0.5)


@pytest.mark.parametrize("preview", [False, True])
def test_a_disturbance_is_met_before_it_comes_only_with_preview(plant, preview):
    run = Scenario(plant, {"m": MPC(plant, preview=preview)}, {"y1": 0}, 30, {"d": {15: 1}}).run()[
        "m"
    ]
    assert (np.abs(run.u[:15]).max() > 0.05) == preview


@pytest.mark.parametrize(
    "forecast",
    [{"d": [0, 0, 1]}, np.array([[0], [0], [1]]), pd.DataFrame({"d": [0, 0, 1], "x": 5})],
)
def test_sequences_in_a_users_loop_start_with_the_present_move(linear_plant, forecast):
    mpc = MPC(linear_plant(0, 1, e=[1]), 4, move_weights={"u1": 0}, confidence=None)
    mpc.reset([0], [0])
    limits = {"y1": (None, [1, 9]), "u1": (None, [9, 1.5, 9])}
    mpc.step([0], {"y1": 2}, disturbance=forecast, limits=limits)
    np.testing.assert_allclose(np.hstack(mpc.plan).T, [[1, 1.5, 1, 1], [1, 1.5, 2, 2]], atol=1e-4)
    mpc.step([1], {"y1": 2}, disturbance=[0])
    np.testing.assert_allclose(np.hstack(mpc.plan), 2, atol=1e-4)


def test_a_forecast_from_a_failed_sensor_is_not_believed(plant):
    mpc = MPC(plant, oracle=False)
    mpc.reset([0], [0])
    for forecast in ([0, 0], [-999, -999]):
        assert mpc.step([0], {"y1": 0}, disturbance={"d": forecast}) == pytest.approx([0])
    assert mpc.status.rejected == ("d",)


def test_across_a_dead_time_limits_and_forecasts_keep_their_samples():
    rng = np.random.default_rng(0)
    u, d = np.repeat(rng.uniform(-3, 3, (2, 200)), 2, axis=1)
    y = np.roll(u, 6) + np.roll(d, 1) + 1e-5 * rng.normal(size=400)
    data = Dataset(u[10:], y[10:], 1, d=d[10:])
    model = identify(data, lags=1, populations=1, delays={"u": 5, "d": 0})
    mpc = MPC(model, 9, move_weights={"u": 0}, confidence=None)
    mpc.reset([0], [0])
    limits = {"y": (None, [9] * 6 + [0.5, 9]), "u": (None, [0.25, 9])}
    mpc.step([0], {"y": 1}, disturbance={"d": [0, 0, 0.1, 0, 0, 0, 0, 0.3]}, limits=limits)
    assert mpc.plan[1][:, 0] == pytest.approx([0, 0, 0.1, 0, 0, 0.25, 0.5, 1, 1], abs=2e-3)
    assert mpc.plan[0][:4, 0] == pytest.approx([0.25, 0.5, 0.7, 0.7], abs=2e-3)
    mpc.step([0], {"y": 1}, disturbance={"d": [0, 2, 0]}, limits={"y": (None, 1.5)})
    assert mpc.status.limits == ("y",)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"limits": {"y1": ([0, 2], 1)}}, "low <= high at every sample"),
        ({"limits": {"u1": (5, None)}}, "controller's own"),
        ({"limits": {"y1": 3}}, r"\(low, high\)"),
        ({"limits": {"y1": (None, "high")}}, r"\(low, high\)"),
        ({"limits": {"T": (0, 1)}}, "Unknown signal 'T'"),
        ({"disturbance": {"d": [0, np.nan]}}, "forecast of 'd' must be finite"),
        ({"disturbance": np.zeros((3, 2))}, "a column for each"),
    ],
)
def test_bad_sequences_are_refused_and_leave_no_trace(plant, given, message):
    used, fresh = MPC(plant), MPC(plant)
    for mpc in (used, fresh):
        mpc.reset([0], [0])
    with pytest.raises(ValueError, match=message):
        used.step([0], {"y1": 1}, **{"disturbance": [0]} | given)
    assert used.step([0], {"y1": 1}, disturbance=[0]) == fresh.step([0], {"y1": 1}, disturbance=[0])
