"""The filter against the textbook's, in NumPy, and against SciPy's Riccati solution."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.linalg import block_diag, solve_discrete_are

from mpcrbf.core.system import QUIET_SHARE, Noise
from mpcrbf.estimation.filter import KalmanFilter
from mpcrbf.estimation.forecasting import Track, filtered, forecasts
from mpcrbf.estimation.kalman import filter_numbers, filter_packing
from mpcrbf.models.subjects import dynamics_of

A, B = np.array([[0.9, 0.2], [-0.1, 0.7]]), np.array([[0.3], [0.5]])
NOISE = Noise(
    sensor=np.array([1e-3, 4e-3]),
    process=np.array([2e-4, 1e-4]),
    drift=np.array([5e-5, 2e-4]),
    load_pole=np.ones(2),
    resolution=np.zeros(2),
    gain=np.ones(2),
    colour=np.zeros(2),
    colour_pole=np.zeros(2),
    interval=np.ones(2),
)


@pytest.fixture(scope="module")
def system(linear_plant):
    return replace(dynamics_of(linear_plant(A, B, limits=(-1, 1))).system, noise=NOISE)


class Textbook:
    """z = (x, b):  z+ = F z + G u + w,  y = H z + v.  b moves each scaled output by b a step."""

    def __init__(self, system, z, covariance):
        push, identity = np.diag(system.outputs.spread), np.eye(2)
        self.f = np.block([[A, push], [0 * identity, identity]])
        self.g = np.vstack([B * system.inputs.spread, np.zeros((2, 1))])
        self.h = np.hstack([np.linalg.inv(push), 0 * identity])
        passing, lasting = np.vstack([push, 0 * identity]), np.vstack([push, identity])
        self.q = passing * NOISE.process @ passing.T + lasting * NOISE.drift @ lasting.T
        self.z, self.p = z, covariance

    def predict(self, u):
        self.z, self.p = self.f @ self.z + self.g @ u, self.f @ self.p @ self.f.T + self.q

    def correct(self, y):
        h, r = self.h[seen := ~np.isnan(y)], np.diag(NOISE.sensor[seen])
        gain = self.p @ h.T @ np.linalg.inv(h @ self.p @ h.T + r)
        self.z, self.p = self.z + gain @ (y[seen] - h @ self.z), self.p - gain @ h @ self.p


def record(system, samples=200):
    """Drivers, and readings with gaps. Their noise alternates, so that it shows no trend."""
    rng, plant = np.random.default_rng(0), Textbook(system, np.zeros(4), np.eye(4))
    u, y = np.repeat(rng.uniform(-1, 1, (samples // 10, 1)), 10, axis=0), np.empty((samples, 2))
    for k in range(samples):
        plant.predict(u[k])
        y[k] = plant.h @ plant.z + (-1) ** k * rng.uniform(0.01, 0.04, 2)
    y[50:53, 0] = y[70, 1] = y[90] = np.nan
    return u, y


def assert_same(state, reference):
    np.testing.assert_allclose(np.append(state.x[:2], state.b), reference.z, atol=1e-10)
    np.testing.assert_allclose(state.covariance, reference.p[np.tril_indices(4)], atol=1e-12)


def test_along_a_record_it_is_the_textbook_filter(system):
    (u, y), covariance = record(system), block_diag(np.eye(2), 0.01 * np.eye(2))
    start = filter_numbers(system, np.array([0.5, -0.5, 0]), np.zeros(2), covariance)
    states = filtered(system, Track(y, u, 0 * u), start).states
    reference = Textbook(system, np.array([0.5, -0.5, 0, 0]), covariance)
    for k, packed in enumerate(states):
        reference.predict(u[k])
        reference.correct(y[k])
        assert_same(filter_packing(system.equations).views(packed), reference)

    found = forecasts(system, states[-1:], np.full((1, 5, 1), 0.3), 5)
    for mean, variance in zip(found.y[0], found.variance[0], strict=True):
        reference.predict([0.3])
        np.testing.assert_allclose(mean, reference.h @ reference.z)
        np.testing.assert_allclose(variance, np.diag(reference.h @ reference.p @ reference.h.T))


def test_in_a_controller_it_is_the_textbook_filter_and_settles_on_riccatis_solution(system):
    fitted = replace(system, noise=replace(NOISE, drift=NOISE.drift / QUIET_SHARE))
    estimator, (u, y) = KalmanFilter(fitted), record(system, 400)
    procedures = estimator.on_its_own()
    procedures["reset"].run()
    estimator.state.covariance[:] = np.eye(4)[np.tril_indices(4)]
    reference = Textbook(system, np.zeros(4), np.eye(4))
    for k in range(len(y)):
        estimator.sample.u[:] = system.inputs.unscale(u[k])
        estimator.sample.y[:] = system.outputs.unscale(y[k])
        procedures["update"].run()
        reference.predict(u[k])
        reference.correct(y[k])
        assert_same(estimator.state, reference)
        assert (estimator.report.rejected_steps.value > 0) == np.isnan(y[k]).any()

    f, h = reference.f, reference.h
    reference.p = solve_discrete_are(f.T, h.T, reference.q, np.diag(NOISE.sensor))
    reference.correct(h @ reference.z)
    assert_same(estimator.state, reference)


def test_with_coloured_noise_it_is_the_textbook_filter_with_two_more_states(system):
    colour, pole = np.array([3e-3, 1e-3]), np.array([0.8, 0.5])
    noise = replace(NOISE, colour=colour, colour_pole=pole)
    coloured = replace(system, equations=replace(system.equations, coloured=True), noise=noise)
    (u, y), reference = (
        record(system),
        Textbook(system, np.zeros(6), block_diag(np.eye(4), np.diag(colour))),
    )
    reference.f, reference.q = (
        block_diag(reference.f, np.diag(pole)),
        block_diag(reference.q, np.diag(colour * (1 - pole**2))),
    )
    reference.g, reference.h = (
        np.pad(reference.g, ((0, 2), (0, 0))),
        np.hstack([reference.h, np.eye(2)]),
    )
    start = filter_numbers(coloured, np.zeros(3), np.zeros(2), np.eye(4))
    for k, packed in enumerate(filtered(coloured, Track(y, u, 0 * u), start).states):
        reference.predict(u[k])
        reference.correct(y[k])
        state = filter_packing(coloured.equations).views(packed)
        np.testing.assert_allclose(
            np.r_[state.x[:2], state.b, state.colour], reference.z, atol=1e-10
        )
