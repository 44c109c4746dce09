import numpy as np
import pytest
from scipy.signal import lfilter

from mpcrbf import Dataset, excite, identify, read_data
from mpcrbf.plants import CoolantCSTR, VanDeVusse


def relative_error(model, data, truth=None):
    truth = data.y if truth is None else truth
    return np.sqrt(np.mean((model.simulate(data, 50) - truth)[50:] ** 2)) / truth.std()


@pytest.mark.parametrize(
    ("b", "a", "hold", "delay"),
    [
        ([0] * 13 + [0.2], [1, -0.8], 4, 12),
        ([0, -0.3, 0.4], [1, -1.4, 0.48], 4, 0),
        ([0, 0.1], [1, -1], 4, 0),
        ([0, 2e-4], np.poly([0.98, 0.99]), 100, None),
    ],
    ids=["dead time", "inverse response", "integrator", "sampled fast"],
)
def test_linear_plants_give_an_accurate_linear_model(arx_data, b, a, hold, delay):
    model = identify(arx_data(b, a, 2000, hold=hold))
    truth = arx_data(b, a, 500, noise=0, hold=hold, seed=1).y
    assert (model.populations, model.lead) == (1, False)
    assert delay in (None, model.dynamics.narx.window.delays[0])
    assert relative_error(model, arx_data(b, a, 500, hold=hold, seed=1), truth) < 0.02


def test_an_input_that_acts_within_its_row_is_found_reported_and_can_be_overridden(arx_data):
    data = arx_data([0.3, 0.1], [1, -0.6])
    model = identify(data)
    assert model.lead
    assert "already acted" in repr(model)
    assert relative_error(model, data) < 0.02 < relative_error(identify(data, lead=False), data)
    # The controller's model is causal: a move shows in the next output.
    step, state = model.to_casadi(), model.initial_state(data[:100])
    assert float(step(state, 1)[1] - step(state, 0)[1]) == pytest.approx(0.3, abs=0.01)


def loop_record(pole, seed, disturbance=0.02):
    rng = np.random.default_rng(seed)
    setpoint, noise = np.repeat(rng.uniform(-1, 1, 50), 40), rng.normal(0, 0.01, 2000)
    noise += disturbance * lfilter([1], [1, -0.9], rng.normal(size=2000))
    u, y = np.zeros((2, 2000))
    for k in range(1999):
        u[k] = 2 * (setpoint[k] - y[k] - noise[k])
        y[k + 1] = pole * y[k] + 0.1 * u[k]
    return Dataset(u=u, y=y + noise), y[:, None]


def test_feedback_in_a_log_is_not_taken_for_a_lead():
    model = identify(loop_record(0.9, 0)[0])
    assert not model.lead
    assert relative_error(model, *loop_record(0.9, 1)) < 0.06


def test_an_unstable_plant_is_forecast_well():
    data, truth = loop_record(1.05, 0, disturbance=0)
    forecast = identify(data, stable=False).predict(data, steps=10).mean
    assert np.sqrt(np.mean((forecast - truth)[50:] ** 2)) < 0.03 * truth.std()


def test_experiments_gaps_spikes_and_a_measured_disturbance_together():
    def record(seed, spoiled):
        rng = np.random.default_rng(seed)
        u, d = np.repeat(rng.uniform(-1, 1, 200), 4), np.repeat(rng.uniform(-1, 1, 80), 10)
        y = lfilter([0, 0.2], [1, -0.8], u + u**2 + d) + rng.normal(0, 0.005, 800)
        if spoiled:
            y[rng.random(800) < 0.05], y[[100, 500]], u[300:320] = np.nan, 9999, np.nan
        return Dataset(u=u, y=y, d=d)

    model = identify([record(0, True), record(1, True)])
    assert relative_error(model, record(2, False)) < 0.03
    assert "Left out 4 isolated spikes in y." in model.notes


@pytest.mark.parametrize("size", [3, 100])
def test_a_model_never_runs_away_outside_its_range(cstr_model, size):
    u = 100 + 10 * size * np.repeat(np.random.default_rng(0).uniform(-1, 1, 60), 50)
    data = Dataset(u=u, y=np.full(3000, 0.1), dt=0.1)
    assert np.abs(cstr_model.simulate(data, 2) - 0.1).max() < 0.3 * size
    forecast = cstr_model.predict(data[:200], steps=3)
    assert np.isfinite(forecast.upper[3:]).all()
    assert forecast.novel.any()


@pytest.mark.parametrize(
    ("name", "plant"), [("cstr_model", CoolantCSTR), ("vusse_model", VanDeVusse)]
)
@pytest.mark.parametrize("steps", [1, 15])
def test_intervals_cover_fresh_measurements(request, name, plant, steps):
    fresh = excite(plant(), 2000, seed=7)
    forecast = request.getfixturevalue(name).predict(fresh, steps)
    coverage = ((forecast.lower < fresh.y) & (fresh.y < forecast.upper))[50:].mean(axis=0)
    assert ((coverage > 0.92) & (coverage < 0.98)).all()
    assert forecast.novel.mean() < 0.05


def test_a_forecast_reads_no_output_after_its_origin(cstr_model, cstr_data):
    data = cstr_data[:100]
    spoiled = data.replace(data.u, np.vstack([data.y[:60], data.y[60:] + 0.01]), data.d)
    before, after = (cstr_model.predict(d, steps=5).mean for d in (data, spoiled))
    assert np.isnan(before[:5]).all()
    assert np.flatnonzero(before[5:] != after[5:])[0] + 5 == 65


def test_steady_states_match_the_reactors(cstr_model):
    assert cstr_model.steady_state([100]) == pytest.approx([0.08823], abs=1e-4)


def test_the_validation_view_has_every_panel(vusse_model, tmp_path):
    titles = [axis.get_title("left") for axis in vusse_model.plot(tmp_path / "view.png").axes]
    for panel, count in {
        "Held-out free run": 2,
        "against horizon": 2,
        "Correlation": 2,
        "from ": 2,
        "Gain": 4,
    }.items():
        assert sum(panel in title for title in titles) == count


RANDOM = np.random.default_rng(0).normal(size=(400, 3))


@pytest.mark.parametrize(
    ("u", "y", "message"),
    [
        (np.ones(400), RANDOM[:, 0], "'u' is constant"),
        (RANDOM[:10, 0], RANDOM[:10, 1], "Too few samples of 'u'"),
        (
            RANDOM[:, [0, 0]],
            RANDOM[:, 1],
            r"'u1' has no excitation of its own: it follows \['u2'\]",
        ),
        (-2 * RANDOM[:, 0], RANDOM[:, 0], r"it follows \['y'\]"),
        (np.arange(400) > 397, RANDOM[:, 0], "'u' has no excitation"),
        (RANDOM[:, 0], RANDOM[:, 1], r"no response to \['u'\]"),
        (
            np.where(np.arange(400) % 2, np.nan, RANDOM[:, 0]),
            RANDOM[:, 1],
            "Too few samples in a row",
        ),
    ],
)
def test_useless_data_are_refused_with_the_signal(u, y, message):
    with pytest.raises(ValueError, match=message):
        identify(Dataset(u=u, y=y))


@pytest.mark.slow
def test_the_heat_exchanger_record(shared_data):
    data = read_data(shared_data / "daisy_exchanger.dat", [1], [2])
    model = identify(data[:3000])
    assert model.lead
    assert relative_error(model, data[3000:]) < 0.042
