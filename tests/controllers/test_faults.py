import math
import os
import signal
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mpcrbf import ControllerError, Fault, Scenario, excite, identify
from mpcrbf.controllers import MPC, PID, Inversion
from mpcrbf.plants import CoolantCSTR, ExothermicCSTR, VanDeVusse

STEPS = {"CA": {0: 0.1, 3: 0.085, 8: 0.11}}


def run(controller, faults=(), setpoints=STEPS, duration=12, plant=None, **more):
    return Scenario(
        plant or CoolantCSTR(), {"c": controller}, setpoints, duration, faults=faults, **more
    ).run()["c"]


def rejected(result):
    return [k for k, status in enumerate(result.statuses) if status.sample_rejected]


@pytest.mark.parametrize("make", [MPC, Inversion])
def test_a_bad_sample_reaches_neither_window_estimator_nor_weights(cstr_model, make):
    faults = [
        Fault("missing", 3.3),
        Fault("infinite", 3.3),
        Fault("spike", 3.3, size=0.02),
        Fault("spike", 3.3, size=-50),
    ]
    first, *others = (run(make(cstr_model, adapt=True), [fault]) for fault in faults)
    assert rejected(first) == [33]
    assert np.abs(first.y - run(make(cstr_model, adapt=True)).y).max() < 2e-4
    for other in others:
        assert (other.u == first.u).all()
        assert (
            other.controller.model.dynamics.narx.theta == first.controller.model.dynamics.narx.theta
        ).all()


def test_it_coasts_on_its_model_through_a_frozen_sensor_and_recovers(cstr_model):
    result = run(MPC(cstr_model, adapt=True), [Fault("frozen", 2.5, 5)])
    assert 31 <= rejected(result)[0] <= 33
    assert rejected(result)[-1] == 49
    assert np.abs(result.y - run(MPC(cstr_model)).y).max() < 2e-3


def test_a_lasting_jump_is_accepted_within_two_steps(cstr_model):
    result = run(MPC(cstr_model), [Fault("spike", 5, math.inf, size=0.01)], {"CA": 0.1}, 20)
    assert rejected(result) == [50]
    assert result.measured[-30:].mean() == pytest.approx(0.1, abs=2e-4)


def test_an_ignition_is_believed():
    plant = ExothermicCSTR()
    model = identify(excite(plant, 800), lags=2, populations=1)
    result = run(MPC(model), (), {"T": 324}, 3, plant, disturbances={"Tf": {0.5: 420}})
    assert result.y.max() > 420
    assert np.diff([k for k, s in enumerate(result.statuses) if not s.sample_rejected]).max() <= 3


@pytest.mark.parametrize(
    "sensor",
    [lambda y: y, lambda y: np.round(y / 2e-3) * 2e-3, lambda y: np.minimum(y, 0.105)],
    ids=["noise-free", "quantised", "saturated"],
)
def test_a_healthy_sensor_that_repeats_itself_is_not_frozen(cstr_data, sensor):
    plant = CoolantCSTR(noise=0)
    data = excite(plant, 800)
    mpc = MPC(
        identify(
            data.replace(data.u, sensor(data.y), data.d),
            lags=2,
            populations=4,
            delays=0,
            lead=False,
        )
    )
    x, y = plant.start()
    mpc.reset(sensor(y), plant.nominal_input)
    for k in range(300):
        x, y = plant.step(
            x, mpc.step(sensor(y), {"CA": 0.09 if k > 100 else 0.1}), plant.nominal_parameters
        )
        assert not mpc.status.sample_rejected


def test_one_dead_sensor_leaves_the_other_loop_working(vusse_model):
    setpoints = {"cB": 0.9, "T": 108}
    result = run(
        MPC(vusse_model),
        [Fault("missing", 0.3, 0.44, "cB")],
        setpoints,
        0.44,
        VanDeVusse(),
        disturbances={"T0": {0.3: 106}},
    )
    assert result.y[-1, 1] == pytest.approx(108, abs=0.15)


@pytest.mark.parametrize("make", [MPC, Inversion, PID])
@pytest.mark.parametrize(("kind", "cause"), [("missing", "measurement"), ("solver", "No move")])
def test_lasting_trouble_raises_or_calls_the_handler(cstr_model, make, kind, cause):
    faults, calls = [Fault(kind, 1, math.inf)], []
    result = run(make(cstr_model, patience=5), faults)
    assert len(result.u) == 15
    assert cause in result.failure

    def handler(status):
        calls.append(status.ok)
        return [500]

    assert run(make(cstr_model, patience=5, on_failure=handler), faults, duration=2).u[-1] == [110]
    assert calls == [False] * 5


def test_in_a_users_own_loop_the_error_is_raised(cstr_model):
    mpc = MPC(cstr_model, patience=1)
    mpc.reset([0.1], [103.41])
    mpc.step([np.nan], {"CA": 0.1})
    with pytest.raises(ControllerError, match="2 steps in a row"):
        mpc.step([np.nan], {"CA": 0.1})


def test_failed_solves_hold_the_input_and_are_counted(cstr_model):
    scenario = Scenario(
        CoolantCSTR(), {"c": MPC(cstr_model)}, STEPS, 12, faults=[Fault("solver", 3, 3.4)]
    )
    results = scenario.run()
    assert results.scores["c"]["failed_solves"] == 4
    assert (results["c"].u[30:34] == results["c"].u[29]).all()
    assert results.scores["c"]["offset"] < 2e-4


@st.composite
def faults(draw):
    kind, start = (
        draw(st.sampled_from(["missing", "infinite", "spike", "frozen", "solver"])),
        draw(st.floats(0, 9)),
    )
    size = draw(st.sampled_from([-1, 1])) * 10 ** draw(st.floats(-3, 4) | st.just(300.0))
    return Fault(kind, start, start + draw(st.floats(0.1, 5)), size=size)


@given(
    st.lists(faults(), max_size=6),
    st.sampled_from([MPC, Inversion]),
    st.booleans(),
    st.floats(0.01, 0.3),
)
def test_no_fault_makes_a_move_non_finite_or_out_of_limits(cstr_model, some, make, adapt, target):
    limits = {"limits": {"qc": (92, 108), "CA": (0.07, 0.12)}, "rate_limits": {"qc": 3}}
    controller = make(cstr_model, adapt=adapt, on_failure=lambda status: None, **limits)
    result = run(controller, some, {"CA": {0: 0.1, 2: target}}, 10)
    assert len(result.u) == 100
    assert ((result.u >= 92) & (result.u <= 108)).all()
    assert np.abs(np.diff(result.u, axis=0)).max() <= 3 + 1e-12


@pytest.mark.skipif(os.name == "nt", reason="a process cannot send itself Ctrl-C there")
@pytest.mark.parametrize("solver", ["gauss-newton", "ipopt"])
def test_ctrl_c_stops_a_run(cstr_model, solver, capfd):
    scenario = Scenario(CoolantCSTR(), {"c": MPC(cstr_model, solver=solver)}, STEPS, 20_000)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts without it
    timer = threading.Timer(0.7, os.kill, (os.getpid(), signal.SIGINT))
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        scenario.run()
    timer.join()
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.parametrize("bad", [np.nan, -9999, 1e30])
def test_without_a_reset_a_bad_first_reading_holds_the_input(cstr_model, bad):
    mpc = MPC(cstr_model)
    assert mpc.step([bad], {"CA": 0.1}, applied=[103.41]) == [103.41]
    assert mpc.status.sample_rejected
    assert mpc.step([0.1], {"CA": 0.1}, applied=[103.41]) == pytest.approx([103.41])
    assert mpc.status.ok


@pytest.mark.parametrize("bad", [np.nan, 50])
def test_with_a_measured_disturbance_a_bad_first_reading_is_rejected_too(linear_plant, bad):
    plant = linear_plant(0.8, 0.2, e=[0.2], limits=(-1, 1), noise=0.005)
    mpc = MPC(identify(excite(plant, 400), lags=1, populations=1))
    mpc.reset([0.6], [0.6])
    assert mpc.step([bad], {"y1": 0.6}, disturbance=[0]) == pytest.approx([0.6], abs=1e-6)
    assert mpc.status.sample_rejected


def test_pid_does_not_bump_when_manual_mode_meets_a_bad_sample(cstr_model):
    pid = PID(cstr_model)
    pid.reset([0.1], [103])
    pid.step([np.nan], {"CA": 0.1}, applied=[99])
    assert pid.step([0.1], {"CA": 0.1}) == pytest.approx([99])


def test_a_handler_that_is_not_a_function_is_refused_at_once(cstr_model):
    with pytest.raises(ValueError, match="must be a function"):
        MPC(cstr_model, on_failure="hold")


@pytest.mark.parametrize("make", [MPC, Inversion, PID])
@pytest.mark.parametrize("rail", [-9999, 0])
def test_a_sensor_that_fails_to_a_rail_is_never_believed(cstr_model, make, rail):
    controller = make(cstr_model)
    controller.reset([0.1], [103.41])
    for _ in range(20):
        assert controller.step([rail], {"CA": 0.1}) == pytest.approx([103.41], abs=0.01)
        assert controller.status.sample_rejected


def test_a_spike_in_a_measured_disturbance_is_not_fed_forward(linear_plant):
    mpc = MPC(linear_plant(0.8, 0.2, e=[0.2], limits=(-1, 1)))
    mpc.reset([0], [0])
    moves = [mpc.step([0], {"y1": 0}, disturbance=[d])[0] for d in (0, 50, 0, -9999, -9999, 0)]
    assert moves == pytest.approx([0] * 6, abs=1e-9)
