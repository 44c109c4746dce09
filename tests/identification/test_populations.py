"""Training a network through its observer."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.signal import lfilter

from mpcrbf.data.window import Window
from mpcrbf.identification.populations.chatter import chatter_records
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


def test_an_effect_of_chatter_is_mended_only_if_it_is_false_and_the_data_do_not_show_it():
    def lags_of(curve):
        def free_runs(tests):
            return [lfilter([0.2], [1, -0.8], curve(v), axis=0) for v in tests]

        return SimpleNamespace(free_runs=free_runs)

    valves = lags_of(lambda v: v + v**2)
    rectifier = lags_of(lambda v: v + np.diff(v, axis=0, prepend=0) ** 2)
    held, y = np.repeat([[1.0, -1], [-1, 1]], 200, axis=0), np.zeros((400, 2))
    assert not chatter_records(valves, [(y, held)])
    assert not chatter_records(rectifier, [(y, np.random.default_rng(0).permutation(held))])
    made_up = chatter_records(rectifier, [(y, held)])
    assert len(made_up) == 4
    for calm, v in made_up:
        assert calm == pytest.approx(0.2 / 1.8 * v, abs=1e-6)  # the lag's gain at z = -1
