"""The low-order models: their likelihood, their curves, and the blocks that they become."""

import casadi as ca
import numpy as np
import pytest
from scipy.linalg import toeplitz
from scipy.signal import lfilter

from mpcrbf import Dataset, identify
from mpcrbf.identification.channels.likelihood import Whitener
from mpcrbf.identification.channels.series import SPACER, Series
from mpcrbf.identification.channels.structure import (
    LOG_COLOUR_TIME,
    LOG_RATIO,
    Disturbances,
    Numbers,
    Structure,
)
from mpcrbf.identification.feedback import innovations_of
from mpcrbf.networks.curve import Curve, curve_expression, inverse_expression


def test_the_banded_likelihood_is_that_of_the_dense_covariance_of_the_readings():
    """Once the start is forgotten, whitened errors are the same however they are worked out."""
    noise = Disturbances(colour=LOG_RATIO.at(0.5), colour_time=LOG_COLOUR_TIME.at(1.0))
    structure = Structure(Numbers(), disturbances=noise).with_poles(np.array([0.7, 0.4]))
    rng, a = np.random.default_rng(0), structure.denominator
    y = np.where(rng.random(300) < 0.2, np.nan, rng.normal(size=300))
    series = Series.of([(y[:, None], np.zeros((300, 1)))], 0)
    whitener = Whitener(series, structure, series.age < 4)

    def covariance(denominator, variance):
        response = np.tril(toeplitz(lfilter([1], denominator, np.eye(300)[0])))
        return variance * response @ response.T

    whole = np.eye(300) + covariance(a, noise.process.exp / structure.load_gain**2)
    whole += covariance(
        np.convolve(a, [1, -noise.load_pole]), noise.load.exp / structure.load_gain**2
    )
    whole += covariance([1, -noise.colour_pole], noise.colour.exp * (1 - noise.colour_pole**2))
    seen = ~np.isnan(y)
    expected = np.linalg.solve(np.linalg.cholesky(whole[np.ix_(seen, seen)]), y[seen])
    found = whitener(whitener.target[None])[0, SPACER:][seen] / whitener.deviation_ratio
    np.testing.assert_allclose(found[-100:], expected[-100:], atol=1e-4)


def test_a_curve_is_the_integral_of_its_slopes_and_its_twins_agree():
    curve, x = Curve(np.array([-1.0, 0.0, 2.0]), np.array([0.5, 2.0, 1.0])), np.linspace(-3, 4, 701)
    np.testing.assert_allclose(np.gradient(curve(x), x), curve.slope(x), atol=5e-3)
    numbers = ca.DM(curve.numbers)
    for point in x[::50]:
        assert float(curve_expression(ca.DM(point), numbers)) == pytest.approx(curve(point))
        assert float(inverse_expression(ca.DM(curve(point)), numbers)) == pytest.approx(
            point, abs=1e-12
        )


def lag(u, gain, tau, delay):
    """K exp(-delay s) / (tau s + 1), sampled exactly."""
    whole, part = divmod(delay, 1)
    pole, early = np.exp(-1 / tau), np.exp(-(1 - part) / tau)
    return gain * lfilter([*[0] * (int(whole) + 1), 1 - early, early - pole], [1, -pole], u)


def steps(rng, samples, width=1, hold=15):
    return np.repeat(rng.uniform(-1, 1, (samples // hold + 1, width)), hold, axis=0)[:samples]


def test_each_channel_gets_its_own_gain_lag_and_dead_time_and_an_idle_input_none():
    def record(seed):
        rng = np.random.default_rng(seed)
        u = steps(rng, 800, width=3)
        y = lag(u[:, 0], 2, 20, 3.5) + lag(u[:, 1], -1, 4, 11)
        return Dataset(u, y + rng.normal(0, 0.005, 800), dt=2)

    model, fresh = identify(record(0), effort=0), record(1)
    table = model.channels()
    assert list(table.input) == ["u1", "u2"]
    assert list(table.gain) == pytest.approx([2, -1], rel=0.01)
    assert list(table.dead_time) == pytest.approx([7, 22], abs=0.2)
    assert list(table.settling_time) == pytest.approx([2 * (3.5 + 3 * 20), 2 * (11 + 3 * 4)], abs=4)
    assert "No effect of u3" in repr(model)
    assert np.std(model.simulate(fresh, 100) - fresh.y) < 0.006


@pytest.mark.parametrize(
    ("before", "after"),
    [(lambda u: u + u**2, None), (lambda u: u**2, None), (None, lambda z: np.exp(1.5 * z))],
    ids=["valve that turns back", "square", "sensor"],
)
def test_static_curves_are_found_and_the_model_runs_as_the_plant_does(before, after):
    def record(seed):
        rng = np.random.default_rng(seed)
        u = steps(rng, 1000)[:, 0]
        z = lag(before(u) if before else u, 1, 6, 2)
        return Dataset(u, (after(z) if after else z) + rng.normal(0, 0.005, 1000))

    model, fresh = identify(record(0), effort=0), record(1)
    assert "static curves" in repr(model).splitlines()[0]
    assert np.std(model.simulate(fresh, 50) - fresh.y) < 0.025 * fresh.y.std()
    assert model.channels().changes_sign.item() == bool(before)


def test_the_gains_interval_holds_the_truth_about_as_often_as_it_says_under_a_load():
    misses = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        u, load = steps(rng, 300)[:, 0], lfilter([0.03], [1, -0.98], rng.normal(size=300))
        data = Dataset(u, lag(u + load, 2, 8, 2) + rng.normal(0, 0.05, 300))
        row = identify(data, populations=1, effort=0).channels().iloc[0]
        misses.append((row.gain - 2) / ((row.gain_high - row.gain_low) / (2 * 1.96)))
    assert 0.6 < np.sqrt(np.mean(np.square(misses))) < 1.5


def test_the_innovations_of_outputs_that_read_each_other_are_the_noise_that_drove_them():
    rng = np.random.default_rng(0)
    u, noise, y = rng.normal(size=(4000, 1)), rng.normal(0, 0.1, (4000, 2)), np.zeros((4000, 2))
    for k in range(1, 4000):
        y[k] = [[0.7, 0.2], [-0.3, 0.5]] @ y[k - 1] + [0.5, -0.2] * u[k - 1] + noise[k]
    (found,), ages = innovations_of([(y, u)])
    assert np.std((found - noise)[ages:], axis=0) == pytest.approx(0, abs=0.02)
