"""Training a network through its observer."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import lfilter

from mpcrbf import Dataset, EquationPlant, Scenario, Signal, excite, identify
from mpcrbf.controllers import MPC
from mpcrbf.data.window import Window
from mpcrbf.identification.populations.fit import Fit
from mpcrbf.identification.populations.observer import Variances
from mpcrbf.identification.populations.segments import Segments
from mpcrbf.networks.basis import Gates

ONES = np.ones(2)
TRACKING = Variances(0.1 * ONES, 0.05 * ONES, 0.01 * ONES, 0.95 * ONES)


@pytest.mark.parametrize("variances", [TRACKING, TRACKING.for_free_run()], ids=["load", "free run"])
def test_sensitivities_match_finite_differences(variances):
    rng, window = np.random.default_rng(0), Window((2, 1), (2,), (1,), filters=((4.0,),))
    y = np.where(rng.random((90, 2)) < 0.1, np.nan, rng.normal(size=(90, 2)))
    segments = Segments.cut([(y, rng.normal(size=(90, 1)))], window, 30)
    gates = Gates(rng.normal(size=(3, window.size + 1)), window.size)
    fit = Fit.begin(segments, gates, 0.1 * rng.normal(size=(3 * (window.size + 1), 2)), variances)
    change = rng.normal(size=len(fit.parameters))
    numeric = (fit.moved(1e-7 * change).residuals - fit.residuals) / 1e-7
    np.testing.assert_allclose(fit.sensitivities(slice(None)) @ change, numeric, atol=1e-3)


def test_retuning_finds_the_variances_that_made_the_record():
    rng, true = np.random.default_rng(0), np.array([0.01, 0.004, 0.0005])
    sensor, process, load = rng.normal(size=(3, 20_000)) * np.sqrt(true)[:, None]
    u = rng.normal(size=20_000)
    y = lfilter([0, 1], [1, -0.8], 0.5 * u + process + lfilter([1], [1, -0.98], load)) + sensor
    segments = Segments.cut([(y[:, None], u[:, None])], Window((1,), (1,), (0,)), 128)
    start = Variances(*np.full((3, 1), 0.003), np.array([0.98]))
    fit = Fit.begin(segments, Gates.single(2), np.array([[0], [0.8], [0.5]]), start)
    for _ in range(40):
        fit = fit.retuned()
    found = fit.observer.variances
    assert np.r_[found.sensor, found.process, found.load] == pytest.approx(true, rel=0.15)
    assert fit.error < fit.on(segments, replace(found, load=3 * found.load)).error


def test_no_segment_spans_two_experiments_or_a_missing_input():
    count = np.arange(30.0)[:, None]
    records = [(count, np.where(count == 10, np.nan, count)), (100 + count, count)]
    x, y = Segments.cut(records, Window((1,), (1,), (0,)), 8).measured()
    assert (y[:, 0] - x[:, 0] == 1).all()
    assert 10 not in x[:, 0]


class Tube(EquationPlant):
    """Heated from outside. Its flow sets both its gain and its transport delay."""

    dt = 1.0
    states = tuple(Signal(f"T{i}", nominal=60.0) for i in range(8))
    inputs = (Signal("flow", nominal=0.7, limits=(0.2, 1.2)),)
    outputs = (Signal("T7", noise=0.3),)

    def derivatives(self, v):
        t = [20.0, *(getattr(v, f"T{i}") for i in range(8))]
        return [v.flow * (t[i] - t[i + 1]) + 3 - 0.005 * (t[i + 1] - 20) for i in range(8)]


@pytest.fixture(scope="module")
def tube_model(once):
    return once("tube", lambda: identify(excite(Tube(), 1500, hold=(5, 50), seed=1)))


def test_mpc_finds_nothing_to_exploit_in_a_network_that_saw_only_held_steps(tube_model):
    assert tube_model.populations > 1
    controllers = {"learned": MPC(tube_model), "oracle": MPC(Tube())}
    results = Scenario(Tube(), controllers, {"T7": {10: 45, 80: 80, 200: 50}}, 280).run()
    travel = {name: np.abs(np.diff(results[name].u[:, 0])).sum() for name in controllers}
    assert results["learned"].y[[75, 195, 275], 0] == pytest.approx([45, 80, 50], abs=1.5)
    assert travel["learned"] < 2 * travel["oracle"]


def test_windows_of_an_alternating_input_are_novel_to_it_and_fresh_steps_are_not(tube_model):
    fresh = excite(Tube(), 600, hold=(5, 50), seed=7)
    alternating = Dataset(np.resize([0.2, 1.2], 600), fresh.y, 1, fresh.inputs, fresh.outputs)
    assert tube_model.predict(fresh).novel.mean() < 0.05
    assert tube_model.predict(alternating).novel[20:].mean() > 0.95
