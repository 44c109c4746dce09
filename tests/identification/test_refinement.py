import numpy as np
from mpcrbf.identification.fit import Fit
from mpcrbf.identification.segments import Segments

from mpcrbf.data.window import Window
from mpcrbf.networks.basis import Gates


def test_sensitivities_match_finite_differences():
    rng, window = np.random.default_rng(0), Window((2, 1), (2,), (1,), filters=(4.0,))
    segments = Segments.cut([(rng.normal(size=(40, 2)), rng.normal(size=(40, 1)))], window, 12)
    gates = Gates(rng.normal(size=(3, window.size + 1)), window.size)
    fit = Fit.begin(segments, gates, 0.1 * rng.normal(size=(3 * (window.size + 1), 2)), True)
    change, start = rng.normal(size=len(fit.parameters)), rng.normal(size=4)
    starts = np.tile(start, (len(segments), 1))
    numeric = (fit.moved(1e-6 * change, 1e-6 * starts).runs - fit.runs) / 1e-6
    np.testing.assert_allclose(
        fit.sensitivities(slice(None)) @ np.append(change, start), numeric, atol=1e-3
    )


def test_no_segment_spans_two_experiments_or_a_missing_input():
    count = np.arange(30.0)[:, None]
    records = [(count, np.where(count == 10, np.nan, count)), (100 + count, count)]
    x, y = Segments.cut(records, Window((1,), (1,), (0,)), 8).measured()
    assert (y[:, 0] - x[:, 0] == 1).all()
    assert 10 not in x[:, 0]
