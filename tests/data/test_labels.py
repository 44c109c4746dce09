"""pandas labels, NumPy masks and units are honoured wherever users pass them."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from mpcrbf import RBF, Dataset, identify
from mpcrbf.controllers import MPC

INPUTS, OUTPUTS = ["steam", "water"], ["temp", "level"]


@pytest.fixture(scope="module")
def log():
    rng = np.random.default_rng(0)
    u = np.repeat(rng.uniform(-1, 1, (40, 2)), 10, axis=0)
    y = lfilter([0, 0.1], [1, -0.9], u @ [[1, 0.5], [-2, 1]], axis=0)
    return pd.DataFrame(np.hstack([u, rng.normal(y, 0.01)]), columns=INPUTS + OUTPUTS)


@pytest.fixture(scope="module")
def model(log):
    data = Dataset(log[INPUTS], log[OUTPUTS], units={"temp": "degC"})
    return identify(data, lags=1, populations=1, delays=0)


def test_a_dataset_takes_its_names_from_labels_or_matches_them(log):
    assert Dataset(log[INPUTS], log["temp"]).outputs == ("temp",)
    picked = Dataset(log, log["temp"], inputs=["water", "steam"], outputs="T")
    assert (picked.u == log[["water", "steam"]].to_numpy()).all()
    with pytest.raises(ValueError, match="must have each of"):
        Dataset(log[INPUTS], log["temp"], inputs=["water", "air"])


def test_a_model_reads_columns_in_any_order_and_answers_in_theirs(log, model):
    usual, swapped = (Dataset(log[INPUTS[::n]], log[OUTPUTS[::n]]) for n in (1, -1))
    assert (model.simulate(swapped)[:, ::-1] == model.simulate(usual)).all()
    assert (model.predict(swapped).upper[1:, ::-1] == model.predict(usual).upper[1:]).all()
    point = pd.Series({"water": 0.5, "steam": 0.0})
    assert model.steady_state(point) == pytest.approx([-1, 0.5], abs=0.02)
    assert identify([usual, swapped], 1, 1, delays=0).steady_state(point)[0] == pytest.approx(
        -1, 0.02
    )


@pytest.mark.parametrize("form", [pd.Series, dict, lambda row: pd.DataFrame([row])])
def test_a_controller_matches_labels_by_name(model, form):
    def move(start, u, y, applied):
        mpc = MPC(model)
        mpc.reset(start, u)
        return mpc.step(y, pd.Series({"level": 0.2, "temp": 0.1}), applied=applied).tolist()

    y, u = form({"level": 0.3, "other": 9.0, "TEMP": -0.2}), form({"water": 0.2, "steam": 0.1})
    assert move(y, u, y, u) == move([-0.2, 0.3], [0.1, 0.2], [-0.2, 0.3], [0.1, 0.2])
    with pytest.raises(ValueError, match=r"each of \['temp', 'level'\]"):
        move(form({"a": 0.0, "b": 0.0}), u, y, u)


def test_a_masked_value_is_missing(model):
    masked = np.ma.masked_equal([0.0, 5.0], 5)
    assert np.isnan(Dataset([1, 2], masked).y).tolist() == [[False], [True]]
    assert np.isnan(Dataset([1, 2], pd.Series([1, None], dtype="Int64")).y[1])
    mpc = MPC(model)
    mpc.reset([0, 0], [0, 0])
    mpc.step(np.ma.array([0.0, 0.0], mask=[False, True]), {"temp": 0})
    assert mpc.status.rejected == ("level",)
    with pytest.raises(ValueError, match="not finite in row 1"):
        RBF(2).fit([0, 1], masked)


def test_records_whose_units_disagree_are_refused(log, model):
    celsius, fahrenheit, unknown = (
        Dataset(log[INPUTS], log[OUTPUTS], units={"temp": unit}) for unit in ("DEGC", "degF", "")
    )
    with pytest.raises(ValueError, match="temp is in degF in experiment 3, but in DEGC"):
        identify([unknown, celsius, fahrenheit])
    with pytest.raises(ValueError, match="temp is in degF in the data, but in degC in the model"):
        model.simulate(fahrenheit)
    assert (model.simulate(celsius) == model.simulate(unknown)).all()


def test_milli_is_not_mega_and_rows_in_another_order_are_refused(log):
    with pytest.raises(ValueError, match="in MW in experiment 2, but in mW"):
        identify([Dataset(log[INPUTS], log[OUTPUTS], units={"steam": u}) for u in ("mW", "MW")])
    with pytest.raises(ValueError, match="different orders"):
        Dataset(log[INPUTS], log[OUTPUTS][::-1])
