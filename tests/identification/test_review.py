"""What is shown of a model is what controls."""

import numpy as np
import pytest
from scipy.signal import lfilter

from mpcrbf import RBF, Dataset, identify


def test_the_table_has_a_linear_models_own_gains(ringing_model):
    own = [ringing_model.steady_state(u) - ringing_model.steady_state(-u) for u in np.eye(3) / 2]
    assert ringing_model.channels().gain.tolist() == pytest.approx(np.ravel(own), rel=1e-6)


def test_the_table_has_a_networks_own_gain_over_a_spread_each_way(cstr_model, cstr_data):
    assert cstr_model.populations > 1
    mean, spread = cstr_data.u.mean(), cstr_data.u.std()
    rise = cstr_model.steady_state([mean + spread]) - cstr_model.steady_state([mean - spread])
    channels = cstr_model.channels()
    assert channels.gain.tolist() == pytest.approx(rise / (2 * spread), rel=0.02)
    assert (channels.gain_low < channels.gain).all()
    assert (channels.gain < channels.gain_high).all()


@pytest.mark.parametrize("lag", [0, 0.9], ids=["alone", "behind a lag"])
def test_an_integrating_channel_shows_its_ramp_rate(lag):
    rng = np.random.default_rng(0)
    u = np.repeat(rng.uniform(0.3, 1, 40) * (-1) ** np.arange(40), 30)
    level = np.cumsum(lfilter([0, -0.04 * (1 - lag)], [1, -lag], u))
    data = Dataset(u, level + rng.normal(0, 0.01, 1200), dt=2, time_unit="s")
    model = identify(data, effort=0)
    (row,) = model.channels().itertuples()
    assert row.integrating
    assert row.gain == pytest.approx(-0.02, rel=0.02)
    assert row.gain_low < row.gain < row.gain_high < 0
    assert "per s" in repr(model)


def test_there_is_a_rule_for_each_population_and_the_rules_predict(cstr_model):
    rules, (block,) = cstr_model.rules(), cstr_model.dynamics.narx.blocks
    assert len(rules) == cstr_model.populations
    assert sum(rule.share for rule in rules) == pytest.approx(1)
    # At rest at the data's means, the rules' outputs blended by the gates are the network's.
    outputs, inputs = cstr_model.dynamics.outputs, cstr_model.dynamics.inputs
    x = np.append(outputs.centre, inputs.centre)[block.window.signals()]
    gates = block.basis.gates(np.zeros((1, len(x))))[np.argsort(-block.regions[:, 0, 0]), 0]
    blended = gates @ [rule.output + (x - rule.centre) @ rule.slopes for rule in rules]
    own = block.basis.predict(np.zeros((1, len(x))), block.weights)[0]
    assert blended == pytest.approx(outputs.unscale(own))


def test_a_linear_models_one_rule_is_its_difference_equation(arx_data):
    (rule,) = identify(arx_data([0, 0.5], [1, -0.8], noise=1e-4), effort=0).rules()
    assert rule.inputs == ["y[k]", "u[k]"]
    assert rule.slopes.ravel() == pytest.approx([0.8, 0.5], abs=1e-3)


def test_a_classical_network_has_a_rule_for_each_centre(arx_data):
    data = arx_data([0, 0.5], [1, -0.8], samples=400)
    rules = identify(data, lags=1, populations=5, network=RBF(), refine=False).rules()
    assert len(rules) == 5
    assert rules[0].slopes.ravel() == pytest.approx([0.8, 0.5], abs=0.15)


def test_a_stable_channel_with_a_slow_start_keeps_its_gain_in_a_plant_called_unstable(arx_data):
    data = arx_data([0, 0.005], np.poly([0.95, 0.95]), hold=40)
    assert identify(data, stable=False, effort=0).channels().gain.item() == pytest.approx(2, 0.02)
