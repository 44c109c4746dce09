"""Limits at the start, doubtful `applied` values, the status, and signals out of service."""

import copy
import pickle

import numpy as np
import pytest

from mpcrbf import Fault, Scenario, excite, identify
from mpcrbf.controllers import MPC, PID, Inversion, NetworkController

KINDS = [MPC, Inversion, PID, NetworkController]


@pytest.fixture(scope="module")
def lag(arx_data):
    """Makes each kind of controller for y+ = 0.9 y + 0.1 u, tested with u from -1 to 1."""
    data = arx_data([0, 0.1], [1, -0.9], hold=25)
    model = identify(data, populations=1)
    made = {kind: kind(data if kind is NetworkController else model) for kind in KINDS}
    return lambda kind, **new: made[kind].replace(**new) if new else copy.deepcopy(made[kind])


def statuses(controller, target=0.2, gain=1.0, delay=0, load=0.0):
    controller.reset([x := 0.0], [0])
    moves, found, rng = [0.0] * delay, [], np.random.default_rng(0)
    for k in range(300):
        moves += controller.step([x + 0.004 * rng.normal()], {"y": target}).tolist()
        x = 0.9 * x + 0.1 * (gain * moves[-1 - delay] + load * (k > 100))
        found.append(controller.status)
    return found


@pytest.mark.parametrize("kind", KINDS)
def test_a_default_range_stretches_to_hold_the_start(lag, kind):
    controller = lag(kind, rate_limits={"u": 0.01})
    controller = pickle.loads(pickle.dumps(controller.replace(**controller.settings)))
    controller.reset([-1.2], [-1.2])
    assert copy.deepcopy(controller).step([-1.2], {"y": -1.5}) == pytest.approx([-1.2])
    assert controller.step([-1.2], {"y": -1.5}) == pytest.approx([-1.2])
    assert controller.status.ok


@pytest.mark.parametrize("kind", KINDS)
def test_an_input_outside_a_stated_limit_comes_back_at_its_rate_flagged(lag, kind):
    controller = lag(kind, limits={"u": (-0.5, 0.5)}, rate_limits={"u": 0.1}, patience=1)
    controller.reset([x := 0.8], [0.8])
    for expected in (0.7, 0.6, 0.5):
        assert controller.step([x], {"y": 0.8}) == pytest.approx([expected])
        assert (controller.status.outside_limits, controller.status.ok) == (("u",), False)
        x = 0.9 * x + 0.1 * expected
    controller.step([x], {"y": 0.8})
    assert controller.status.ok


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("bad", [-999, 50, np.nan])
def test_an_implausible_applied_is_rejected_and_the_last_move_stands(lag, kind, bad):
    controller = lag(kind, rate_limits={"u": 0.01})
    controller.reset([0.3], [0.3])
    assert controller.step([0.3], {"y": 0.3}, applied=[bad]) == pytest.approx([0.3], abs=0.0101)
    assert (controller.status.rejected, controller.status.ok) == (("u",), False)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("applied", [None, [-999]])
def test_a_first_step_needs_to_know_the_inputs(lag, kind, applied):
    with pytest.raises(ValueError, match=r"Call `reset"):
        lag(kind).step([0.3], {"y": 0.3}, applied=applied)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("wrong", [{"gain": -1}, {"gain": -0.4}, {"gain": 4, "delay": 8}], ids=str)
def test_a_model_that_loses_the_plant_is_flagged_and_nothing_raises(lag, kind, wrong):
    late = statuses(lag(kind), **wrong)[-100:]
    assert {(status.mismatch, status.ok) for status in late} == {(("y",), False)}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("mild", [{"load": 0.9}, {"load": -0.7}, {"gain": 1.6}], ids=str)
def test_a_load_step_or_a_harmless_error_is_no_mismatch(lag, kind, mild):
    assert not any(status.mismatch for status in statuses(lag(kind), **mild))


@pytest.mark.parametrize("kind", KINDS)
def test_saturation_short_of_the_setpoint_is_flagged_and_still_ok(lag, kind):
    late = statuses(lag(kind), target=1.5)[-100:]
    assert {(status.saturated, status.ok) for status in late} == {(("u",), True)}
    assert not statuses(lag(kind))[-1].saturated


def test_a_sentinel_in_a_measured_disturbance_is_never_confirmed(linear_plant):
    plant = linear_plant(0.8, 0.2, e=[0.2], limits=(-1, 1))
    mpc = MPC(plant)
    mpc.reset([0], [0])
    assert [mpc.step([0], {"y1": 0}, disturbance=[d])[0] for d in [0] + [-99] * 9] == [0] * 10
    assert mpc.status.rejected == ("d",)


@pytest.fixture(scope="module")
def column(linear_plant):
    gains = [[1, 0.3, 0.1], [0.2, 1, 0.3], [0.1, 0.2, 1]]
    plant = linear_plant(0.8 * np.eye(3), 0.2 * np.array(gains), limits=(-2, 2), noise=0.002)
    return plant, identify(excite(plant, 600), lags=1, populations=1, delays=0)


@pytest.mark.parametrize("kind", [MPC, Inversion, PID])
def test_the_handler_takes_a_dead_sensor_out_and_the_other_loops_go_on(column, kind):
    plant, model = column
    controller = kind(model, on_failure=lambda status: status.rejected)
    setpoints = {"y1": {100: 0.5}, "y2": 0.3, "y3": {100: -0.4}}
    faults = [Fault("missing", 40, np.inf, "y2")]
    run = Scenario(plant, {"c": controller}, setpoints, 200, faults=faults).run()["c"]
    assert run.y[-20:, [0, 2]].mean(axis=0) == pytest.approx([0.5, -0.4], abs=0.003)
    assert np.abs(np.diff(run.u[60:100], axis=0)).max() < 0.03
    assert (run.statuses[-1].out_of_service, run.statuses[-1].ok) == (("y2",), True)


@pytest.mark.parametrize("kind", [MPC, Inversion, PID])
@pytest.mark.parametrize("name", ["u2", "y2"])
def test_a_signal_goes_out_and_comes_back_without_a_bump(column, kind, name):
    """While it is out, a load shifts y2, and its setpoint is moved to where it then stands."""
    (plant, model), setpoint = column, {"y1": 0.4, "y2": 0.3, "y3": -0.2}
    controller, (x, y), moves = kind(model), plant.start(), []
    controller.reset(y, [0, 0, 0])
    for k in range(300):
        if k == 80:
            controller.take_out(name)
            controller = pickle.loads(pickle.dumps(controller))
        if 120 <= k <= 220:
            setpoint["y2"] = y[1]
        if k == 220:
            controller.bring_back(name)
        reading = np.where([False, name == "y2" and 80 <= k < 220, False], -999, y)
        moves.append(controller.step(reading, setpoint))
        x, y = plant.step(x + np.array([0, 0.1 * (k >= 100), 0]), moves[-1], [0])
    changes = np.abs(np.diff(moves, axis=0))
    assert max(changes[75:99].max(), changes[215:].max()) < 0.02
    assert name == "y2" or changes[79:219, 1].max() == 0
    assert y == pytest.approx([*setpoint.values()], abs=1e-3)
    assert controller.status.ok


def test_an_unknown_signal_cannot_be_taken_out(lag):
    with pytest.raises(ValueError, match="Known: 'y', 'u'"):
        lag(MPC).take_out("T")


@pytest.mark.parametrize("kind", KINDS)
def test_an_applied_far_outside_the_range_waits_for_the_next_to_confirm_it(lag, kind):
    controller = lag(kind, rate_limits={"u": 0.01})
    controller.reset([0.3], [0.3])
    moves = [controller.step([0.3], {"y": 0.3}, applied=[u])[0] for u in (-4, 0.3, -4, -4)]
    assert moves == pytest.approx([0.3, 0.3, 0.3, -3.99], abs=0.0101)


@pytest.mark.parametrize("kind", KINDS)
def test_a_reset_on_a_failed_sensor_waits_for_a_believable_reading(lag, kind):
    controller = lag(kind)
    controller.reset([-99], [0.3])
    assert controller.step([-99], {"y": 0.3}) == [0.3]
    assert controller.status.rejected == ("y",)
    assert controller.step([0.3], {"y": 0.3}) == pytest.approx([0.3], abs=0.02)
    assert controller.status.ok


def test_a_network_that_looks_ahead_less_than_the_dead_time_is_refused(arx_data):
    data = arx_data([0] * 31 + [0.1], [1, -0.9], hold=25)
    with pytest.raises(ValueError, match="dead time of about 30 samples"):
        NetworkController(data)
    assert NetworkController(data, lookahead=35).settings["lookahead"] == 35
