"""Records as plants give them: drifting, under feedback, one step, a laboratory's, or too poor."""

import numpy as np
import pytest
from scipy.signal import lfilter

from mpcrbf import EMRBF, Dataset, excite, identify, load_model, read_data
from mpcrbf.controllers import MPC, PID, Inversion, LinearMPC
from mpcrbf.identification import findings
from mpcrbf.plants import CoolantCSTR


def gain_of(model, size=1.0):
    return (model.steady_state([size]) - model.steady_state([0]))[0] / size


def held_steps(rng, samples, hold):
    return np.repeat(rng.uniform(-1, 1, samples // hold + 1), hold)[:samples]


def closed_loop(controller, b, a, setpoint, samples, sensor=lambda k, y: y, load=0.0):
    """Outputs, inputs and statuses of y = B(q)/A(q) (u + load), from rest at 0."""
    y, u, statuses, memory = (
        np.zeros(samples + 1),
        np.zeros(samples),
        [],
        np.zeros(max(len(a), len(b) - 1) - 1),
    )
    controller.reset([0], [0])
    for k in range(samples):
        u[k] = controller.step([sensor(k, y[k])], {"y": setpoint})[0]
        statuses.append(controller.status)
        (y[k + 1],), memory = lfilter(b[1:], a, [u[k] + load * (k > samples // 2)], zi=memory)
    return y, u, statuses


@pytest.mark.parametrize("pole", [0.9, 1.0, 1.08], ids=["stable", "integrating", "unstable"])
def test_a_plant_logged_under_feedback_with_a_wandering_load_is_found_without_bias(pole):
    rng = np.random.default_rng(0)
    setpoint, load = held_steps(rng, 1500, 40), lfilter([0.05], [1, -0.99], rng.normal(size=1500))
    u, reading, y = np.zeros(1500), np.zeros(1500), 0.0
    for k in range(1500):
        reading[k] = y + rng.normal(0, 0.02)
        u[k] = 2.5 * (setpoint[k] - reading[k])
        y = pole * y + 0.1 * (u[k] + load[k])
    model = identify(Dataset(u, reading))
    linear = model.linearise([0], [0])
    response = [
        (linear.C @ np.linalg.matrix_power(linear.A, k) @ linear.B).item() for k in range(10)
    ]
    assert response == pytest.approx(0.1 * pole ** np.arange(10), rel=0.08)
    assert ("is unstable" in repr(model), "under feedback" in repr(model)) == (pole > 1, True)
    y, _, _ = closed_loop(MPC(model), [0, 0.1], [1, -pole], 0.5, 150, load=0.3)
    assert y[-1] == pytest.approx(0.5, abs=0.005)
    if pole > 1:
        with pytest.raises(ValueError, match="Leave out `stable=True`"):
            MPC(identify(Dataset(u, reading), stable=True))


@pytest.mark.parametrize(("before", "delay"), [(1, 15), (40, 30)])
def test_one_step_gives_the_gain_and_mpc_reaches_the_setpoint(before, delay):
    b, a, u = [*[0] * (delay + 1), 0.02], [1, -0.99], 10.0 * (np.arange(700) >= before)
    model = identify(Dataset(u, lfilter(b, a, u) + np.random.default_rng(0).normal(0, 0.1, 700)))
    assert gain_of(model, 10) == pytest.approx(2, rel=0.02)
    assert closed_loop(MPC(model), b, a, 10, 300)[0][-1] == pytest.approx(10, abs=0.1)


def test_the_real_single_step(shared_data):
    model = identify(read_data(shared_data / "tclab_one_step.csv", "Q1", "T1", "Time"))
    assert gain_of(model, 50) == pytest.approx(0.70, rel=0.05)


def test_a_dead_time_of_105_samples_in_a_record_of_600(arx_data):
    model = identify(arx_data([*[0] * 106, 0.2], [1, -0.9], 600, hold=25))
    assert (model.channels().dead_time.item(), round(gain_of(model), 2)) == (105, 2)


def test_the_default_horizon_outlasts_an_inverse_response(arx_data):
    b, a = [0, -0.04, 0.0409], np.poly([0.97, 0.97])
    mpc = MPC(identify(arx_data(b, a, 2000, hold=80)))
    assert mpc.settings["horizon"] > np.flatnonzero(lfilter(b, a, np.ones(400)) < 0)[-1]
    assert closed_loop(mpc, b, a, 0.3, 800)[0][-1] == pytest.approx(0.3, abs=0.01)


def test_coloured_noise_is_told_from_the_plant_and_is_not_chased():
    b, a = [0, 0, 0.005], np.poly([0.96, 0.875])

    def noise(seed, samples):
        return lfilter([0.03], [1, -0.8], np.random.default_rng(seed).normal(size=samples))

    u = held_steps(np.random.default_rng(0), 2000, 60)
    model = identify(Dataset(u, lfilter(b, a, u) + noise(1, 2000)))
    assert gain_of(model) == pytest.approx(1, rel=0.03)
    chased = identify(
        Dataset(u, lfilter(b, a, u) + noise(1, 2000)), lags=2, populations=1, delays=1
    )
    readings = noise(2, 400)
    travels = [
        np.abs(np.diff(closed_loop(MPC(m), b, a, 0, 400, lambda k, y: y + readings[k])[1])).sum()
        for m in (model, chased)
    ]
    assert travels[0] < 0.6 * travels[1]


@pytest.fixture(scope="module")
def laboratory():
    rng, b, a = np.random.default_rng(0), [0, 0, 0, 0.1], [1, -0.95]
    u = held_steps(rng, 3000, 37)
    y = np.where(np.arange(3000) % 10, np.nan, lfilter(b, a, u) + rng.normal(0, 0.02, 3000))
    return identify(Dataset(u, y)), b, a


@pytest.mark.parametrize("kind", [MPC, Inversion, PID])
def test_a_laboratory_output_trains_and_controls_and_only_a_missed_sample_is_a_fault(
    laboratory, kind
):
    model, b, a = laboratory
    assert gain_of(model) == pytest.approx(2, rel=0.02)

    def sensor(k, y):
        return np.nan if k % 10 or k == 100 else y + 0.001 * np.sin(k)

    y, _, statuses = closed_loop(kind(model), b, a, 0.8, 600, sensor, load=0.05)
    assert y[-1] == pytest.approx(0.8, abs=0.02)
    assert [k for k, status in enumerate(statuses) if status.sample_rejected] == [*range(105, 110)]


def poor_record(kind):
    rng = np.random.default_rng(0)
    u, noise = held_steps(rng, 600, 10), rng.normal(0, 0.02, 600)
    if kind == "sine":
        u = np.sin(0.3 * np.arange(600))
        return Dataset(u, lfilter([0, 0.05, 0.04], [1, -1.5, 0.59], u) + noise)
    if kind == "no lasting effect":
        return Dataset(u, lfilter([0, 1, -1], [1, -0.7], u) + noise)
    if kind == "deaf output":
        return Dataset(u, np.c_[lfilter([0, 0.2], [1, -0.8], u) + noise, noise[::-1]])
    return Dataset(u, lfilter([0, 0.2], [1, -0.8], u) + 65 * noise)


@pytest.mark.parametrize(
    ("kind", "reason"),
    [
        ("sine", "single sine wave.*steps of several lengths"),
        ("no lasting effect", "from u to y is of unknown sign"),
        ("deaf output", "No input moves y2"),
        ("noisy", "little better than by a constant"),
    ],
)
def test_controllers_refuse_a_model_that_its_data_cannot_support_unless_the_user_insists(
    kind, reason, tmp_path
):
    identify(poor_record(kind)).save(tmp_path / "model.json")
    model = load_model(tmp_path / "model.json")
    assert "Do not control" in repr(model)
    for controller in (MPC, LinearMPC, Inversion, PID):
        with pytest.raises(ValueError, match=f"{reason}.*insist"):
            controller(model)
    assert LinearMPC(model.insist()).model.notes[-1] in model.objections


def test_an_unrefined_networks_errors_are_really_held_out():
    """Thirty populations follow 400 rows closely, and little else."""
    model = identify(excite(CoolantCSTR(), 400), lags=2, network=EMRBF(30), refine=False)
    fresh = excite(CoolantCSTR(), 1000, seed=1)
    error = np.std(model.simulate(fresh, 50) - fresh.y) / model.dynamics.outputs.spread[0]
    assert model.validation.errors[0] > 0.5 * error


def test_separate_loops_read_only_their_own_input_on_any_number_of_cores(monkeypatch):
    rng = np.random.default_rng(0)
    u = np.column_stack([held_steps(rng, 500, hold) for hold in (7, 9, 11)])
    data = Dataset(u, lfilter([0, 0.2], [1, -0.8], u + u**2, axis=0) + rng.normal(0, 0.01, u.shape))
    alone = identify(data)
    assert list(zip(alone.channels().input, alone.channels().output, strict=True)) == [
        ("u1", "y1"),
        ("u2", "y2"),
        ("u3", "y3"),
    ]
    monkeypatch.setattr(findings, "WORTH_SPREADING", 0)
    assert (identify(data).simulate(data) == alone.simulate(data)).all()


@pytest.mark.parametrize("kind", [MPC, Inversion])
def test_a_model_with_a_curve_adapts_to_a_new_gain(kind):
    rng = np.random.default_rng(0)
    u = held_steps(rng, 1000, 12)
    model = identify(
        Dataset(u, lfilter([0, 0.2], [1, -0.8], u + 0.3 * u**2) + rng.normal(0, 0.01, 1000)),
        effort=0,
    )
    controller, y = kind(model, adapt=True), 0.0
    controller.reset([0], [0])
    for setpoint in 0.4 * held_steps(rng, 1500, 25):
        (move,) = controller.step([y + rng.normal(0, 0.01)], {"y": float(setpoint)})
        y = 0.8 * y + 0.2 * 1.5 * (move + 0.3 * move**2)
    assert gain_of(controller.model, 0.3) / gain_of(model, 0.3) == pytest.approx(1.5, rel=0.1)


def test_adaptive_mpc_makes_the_frozen_ones_first_move_where_outputs_read_different_signals():
    rng = np.random.default_rng(0)
    u = np.column_stack([held_steps(rng, 400, 7), held_steps(rng, 400, 9)])
    y = np.c_[lfilter([0, 0.2], [1, -0.8], u[:, 0]), lfilter([0, 0, 0, 0.5], [1, -0.5], u[:, 1])]
    model, moves = identify(Dataset(u, y + rng.normal(0, 0.01, y.shape))), []
    for adapt in (False, True):
        mpc = MPC(model, adapt=adapt)
        mpc.reset([0, 0], [0, 0])
        moves.append(mpc.step([0, 0], {"y1": 0.2, "y2": -0.1}))
    assert moves[0] == pytest.approx(moves[1], abs=1e-6)


def test_feedback_is_seen_under_a_large_dither_and_does_not_pass_for_a_lead():
    rng, u, y = np.random.default_rng(0), np.zeros(1500), np.zeros(1501)
    dither = rng.normal(size=1500)
    for k in range(1500):
        u[k] = dither[k] - 0.5 * y[k]
        y[k + 1] = 1.02 * y[k] + 0.3 * u[k] + 0.5 * rng.normal()
    model = identify(Dataset(u, y[:-1]), effort=0)
    assert not model.lead
    assert "as under feedback" in " ".join(model.notes)


@pytest.mark.parametrize("second_input", [False, True])
def test_an_integrator_learned_with_no_load_still_rejects_one_without_offset(second_input):
    """A level with a pump, and perhaps a second input whose effect settles."""
    rng = np.random.default_rng(1)
    u = np.repeat(rng.uniform(-1, 1, (60, 2)), 15, axis=0)[:, : 1 + second_input]
    y = lfilter([0, 0.05], [1, -1], u[:, 0]) + second_input * lfilter([0, 0.2], [1, -0.7], u[:, -1])
    mpc = MPC(identify(Dataset(u, rng.normal(y, 0.01)), effort=0))
    mpc.reset([0], 0 * u[0])
    level = settling = 0.0
    for _ in range(400):
        move = mpc.step([level + settling], {"y": 0})
        level, settling = (
            level + 0.05 * (move[0] + 0.5),
            second_input * (0.7 * settling + 0.2 * move[-1]),
        )
    assert level + settling == pytest.approx(0, abs=0.005)
