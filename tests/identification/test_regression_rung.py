"""The regression that needs no search, on plants that mislead a greedy one."""

import numpy as np
import pytest
from scipy.signal import lfilter

from mpcrbf import Dataset, identify
from mpcrbf.controllers import MPC, load_controller
from mpcrbf.identification.regression.reduction import Target


def test_the_reduction_recovers_a_systems_order_and_its_responses():
    a = np.poly([0.95, 0.8 + 0.4j, 0.8 - 0.4j, -0.9]).real
    steps = [
        lfilter(b, a, np.arange(200) >= wait) for b, wait in (([1, -2], 0), ([1, -1.6, 0.7], 3))
    ]
    responses = np.column_stack(steps)
    reduced = Target(responses, np.full((200, 2), 1e-3), delays=(0, 3)).smallest_model()
    assert len(reduced.denominator) - 1 + len(reduced.hidden) == 4
    np.testing.assert_allclose(reduced.step_responses(200), responses, atol=1e-3)


def test_seven_shared_poles_give_a_model_with_hidden_states_that_runs_as_the_plant_does(
    ringing, ringing_model
):
    fresh = ringing(1, noise=0)
    assert ringing_model.dynamics.narx.blocks[0].modes
    assert np.std((ringing_model.simulate(fresh) - fresh.y)[50:]) < 0.03 * fresh.y.std()
    assert ringing_model.channels().gain.tolist() == pytest.approx([4, -2, 1.5], abs=0.1)


@pytest.mark.parametrize("adapt", [False, True])
def test_such_a_model_controls_and_resumes_from_a_file(ringing_model, adapt, tmp_path):
    plant = ringing_model.to_casadi()
    state = ringing_model.initial_state(
        Dataset(np.zeros((60, 3)), np.zeros(60), inputs=list("abc"))
    )
    controller, y = MPC(ringing_model, adapt=adapt), np.zeros(1)
    controller.reset(y, np.zeros(3))
    for _ in range(150):
        u = controller.step(y, {"y": 1.0})
        state, y = (each.full().ravel() for each in plant(state, u + 0.1))
    assert y == pytest.approx(1, abs=0.02)
    controller.save(tmp_path / "controller.json")
    loaded = load_controller(tmp_path / "controller.json")
    assert loaded.step(y, {"y": 0.5}) == pytest.approx(controller.step(y, {"y": 0.5}))


def test_taps_of_mixed_sign_are_found():
    rng, b, a = np.random.default_rng(0), [0, 2, -3, 4], [1, -0.6]
    u, v = rng.normal(size=(2, 512))
    model = identify(Dataset(u, lfilter(b, a, u) + 0.05 * rng.normal(size=512)), effort=0)
    fresh = Dataset(v, lfilter(b, a, v))
    assert np.std(model.simulate(fresh) - fresh.y) < 0.01 * fresh.y.std()


def test_an_input_that_always_follows_another_is_not_taken_for_its_dead_time():
    u = np.zeros((900, 3))
    for column, starts in zip(u.T, [(20, 400), (140, 490), (290, 640)], strict=True):
        for k in starts:
            column[k : k + 30], column[k + 60 : k + 90] = 1, -1
    y = lfilter([0, 0, 0.2], [1, -0.8], u @ [1, 0.4, 1.5])
    noise = np.random.default_rng(0).normal(0, 0.02, 900)
    channels = identify(Dataset(u, y + noise), effort=0).channels()
    assert channels.gain.tolist() == pytest.approx([1, 0.4, 1.5], abs=0.03)
    assert channels.dead_time.tolist() == pytest.approx([1, 1, 1], abs=0.2)


def test_a_slow_room_behind_a_coarse_sensor_shows_its_response():
    def lag(x, tau):
        return lfilter([0, 1 / tau], [1, 1 / tau - 1], x)

    rng = np.random.default_rng(1)
    u = np.repeat(np.arange(12) % 2, rng.integers(250, 600, 12)) * 1.0
    y = 15 + 6 * lag(lag(u, 200), 40) + 12 * lag(rng.normal(size=len(u)), 300)
    (row,) = identify(Dataset(u, np.round(y * 2) / 2), effort=0).channels().itertuples()
    assert 4 < row.gain_low < 6 < row.gain_high < 9
