import functools
import json
import operator
from collections import Counter
from pathlib import Path

import casadi as ca
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

from mpcrbf import Dataset, excite, identify, load_model
from mpcrbf.plants import CoolantCSTR, VanDeVusse


@pytest.fixture(scope="module")
def fresh():
    return excite(CoolantCSTR(), 400, seed=5)


@pytest.mark.parametrize(
    ("name", "plant", "most"),
    [("cstr_model", CoolantCSTR, [0.004]), ("vusse_model", VanDeVusse, [0.02, 0.015])],
)
def test_free_run_follows_the_true_reactor(request, name, plant, most):
    true = excite(plant(noise=0), 2000, seed=1)
    run = request.getfixturevalue(name).simulate(excite(plant(), 2000, seed=1), warmup=50)
    assert (np.sqrt(((run - true.y)[50:] ** 2).mean(0)) / true.y.std(0) < most).all()


def test_free_run_reads_no_output_past_the_warm_up(cstr_model, fresh):
    spoiled = fresh.replace(fresh.u, np.vstack([fresh.y[:20], 9 + fresh.y[20:]]), fresh.d)
    assert (cstr_model.simulate(spoiled, 20) == cstr_model.simulate(fresh, 20)).all()


def test_casadi_function_repeats_the_free_run(cstr_model, fresh):
    step, state, run = cstr_model.to_casadi(), cstr_model.initial_state(fresh[:10]), []
    for u in fresh.u[9:-1]:
        state, y = step(state, u)
        run.append(float(y))
    np.testing.assert_allclose(run, cstr_model.simulate(fresh, 10)[10:, 0], rtol=1e-9)
    for kind in (ca.SX, ca.MX):
        assert isinstance(step(kind.sym("x", state.numel()), kind.sym("u"))[1], kind)


@pytest.mark.parametrize("lags", [1, {"CA": 2, "qc": 3}])
def test_training_windows_and_the_casadi_state_agree(cstr_data, lags):
    model = identify(cstr_data[:600], lags=lags, populations=2, delays={"qc": 1}, lead=False)
    core = model.dynamics.narx
    (block,) = core.blocks
    y, u = (
        model.dynamics.outputs.scale(cstr_data.y[:40]),
        model.dynamics.inputs.scale(cstr_data.u[:40]),
    )
    state = core.equations.rest(y[0], u[0], [], core.theta).full().ravel()
    for k in range(30):
        state = core.equations.step(state, u[k], [], 0, core.theta).full().ravel()
        y[k + 1] = state[0]
    x, targets = core.window.rows(y[:31], u[:31])
    inside = ((x > core.low) & (x < core.high)).all(axis=1)
    assert inside.sum() > 20
    np.testing.assert_allclose(
        block.basis.predict(x, block.weights)[inside], targets[inside], atol=1e-10
    )


def test_noise_free_linear_data_give_the_exact_linear_model(arx_data):
    model = identify(arx_data([0, 0.5, 0.2], [1, -1.2, 0.45], noise=0))
    other = arx_data([0, 0.5, 0.2], [1, -1.2, 0.45], noise=0, seed=1)
    assert model.populations == 1
    np.testing.assert_allclose(model.simulate(other), other.y, atol=1e-4)


def test_units_do_not_matter(cstr_data):
    data, settings = cstr_data[:800], {"lags": 2, "populations": 2, "delays": 0, "lead": False}
    scaled = Dataset(u=data.u * 1e-6, y=data.y * 1e6 + 1e4, dt=data.dt)
    run = identify(scaled, **settings).simulate(scaled)
    np.testing.assert_allclose(
        (run - 1e4) / 1e6, identify(data, **settings).simulate(data), atol=1e-6
    )


def test_a_saved_model_comes_back_whole(cstr_model, fresh, tmp_path):
    cstr_model.save(tmp_path / "model.json")
    loaded = load_model(tmp_path / "model.json")
    assert (loaded.simulate(fresh) == cstr_model.simulate(fresh)).all()
    assert (loaded.inputs, loaded.units, loaded.dt) == (("qc",), cstr_model.units, 0.1)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text[: len(text) // 2], "truncated"),
        (lambda text: json.dumps(json.loads(text) | {"version": 99}), "newer mpcrbf"),
        (lambda text: "[1, 2]", "not a model file"),
        (lambda text: text.replace('"weights"', '"other"'), "damaged"),
        (lambda text: text.replace('"output_lags": [', '"output_lags": [1, '), "damaged"),
    ],
)
def test_a_bad_model_file_is_refused_with_the_cause(cstr_model, tmp_path, spoil, message):
    cstr_model.save(path := tmp_path / "model.json")
    path.write_text(spoil(path.read_text(encoding="utf-8")), encoding="utf-8")
    with pytest.raises(ValueError, match=message):
        load_model(path)


def test_data_at_another_sample_time_are_refused(cstr_model, fresh):
    with pytest.raises(ValueError, match=r"steps by 0\.1 but the data by 1"):
        cstr_model.simulate(Dataset(u=fresh.u, y=fresh.y, dt=1))


def test_a_version_1_file_still_opens_whole(tmp_path):
    sample = Path(__file__).parents[1] / "samples" / "model-1" / "reactor.json"
    model = load_model(sample)
    run = model.simulate(Dataset(u=[100] * 3 + [106] * 9, y=[0.088] * 12, dt=0.1), 3)
    assert run[[4, 11], 0] == pytest.approx([0.0890152, 0.1086808], rel=1e-5)
    model.save(tmp_path / "again.json", readings=True)
    assert _numbers(tmp_path / "again.json") >= _numbers(sample)


def _numbers(path):
    """Every fractional number in a file, whatever its layout."""
    found = []
    json.loads(path.read_bytes(), parse_float=lambda text: found.append(float(text)))
    return Counter(found)


def test_a_file_has_no_readings_unless_asked_and_keeps_its_mode(cstr_model, tmp_path):
    path, held_out = tmp_path / "model.json", cstr_model.validation.runs.y
    readings = set(held_out[np.isfinite(held_out)].tolist())
    cstr_model.save(path, readings=True)
    assert readings <= set(_numbers(path))
    path.chmod(0o600)
    mode = path.stat().st_mode
    cstr_model.save(path)
    assert (readings & set(_numbers(path)), path.stat().st_mode) == (set(), mode)
    loaded = load_model(path)
    assert repr(loaded) == repr(cstr_model)
    loaded.report(tmp_path / "model.html", tmp_path / "model.csv")
    assert (tmp_path / "model.csv").read_text().startswith("steps ahead,CA RMSE")


@pytest.mark.parametrize(
    ("where", "value", "cause"),
    [
        ("inputs high 0", None, "inputs: high: a number is missing"),
        ("inputs high 0", 50, "outside its range"),
        ("outputs spread 0", 0, "spread: a number is too small"),
        ("outputs names", ["qc"], "used twice"),
        ("dt", -0.1, "dt is not positive"),
        ("stable", "false", "'false' is no bool"),
        ("noise sensor 0", -1e-4, "sensor: a number is too small"),
        ("noise load_pole 0", 1.5, "pole is unstable"),
        ("mixture covariances 0 0 0", -1, "not positive"),
        ("calibration ratios", [[[1]]], "calibration"),
        ("narx blocks 0 outputs 0", 1, "no network"),
        ("narx window delays 0", 10**9, "out of range"),
    ],
)
def test_a_file_with_an_impossible_value_is_refused(cstr_model, tmp_path, where, value, cause):
    cstr_model.save(path := tmp_path / "model.json")
    document = json.loads(path.read_bytes())
    *outer, last = (int(key) if key.isdigit() else key for key in where.split())
    functools.reduce(operator.getitem, outer, document["model"]["dynamics"])[last] = value
    path.write_text(json.dumps(document))
    with pytest.raises(ValueError, match=f"damaged.*{cause}"):
        load_model(path)


@settings(max_examples=12)
@given(
    kinds=st.lists(st.sampled_from(["lag", "curved", "ringing", "level", "idle"]), max_size=2),
    every=st.sampled_from([1, 3]),
    seed=st.integers(0, 99),
)
def test_every_identified_model_survives_saving(tmp_path_factory, kinds, every, seed):
    rng = np.random.default_rng(seed)
    u = np.repeat(rng.uniform(-1, 1, (60, 2)), 8, axis=0)
    lag = lfilter([0, 0.2], [1, -0.8], u[:, 0])
    responses = {
        "lag": np.roll(lag, 4),
        "curved": np.tanh(3 * lag),
        "ringing": lfilter([0, 1, -2, 1.5], np.poly([0.9, -0.7, 0.9j, -0.9j]).real, u @ [1, -1]),
        "level": np.cumsum(0.05 * u[:, 1]),
        "idle": 0 * lag,
    }
    y = np.column_stack([lag, *(responses[kind] for kind in kinds)])
    y += rng.normal(0, 0.02, y.shape)
    y[np.arange(len(y)) % every > 0, 1:] = np.nan
    data, path = Dataset(u, y), tmp_path_factory.mktemp("saved") / "model.json"
    model = identify(data, effort=0)
    model.save(path)
    loaded = load_model(path)
    np.testing.assert_array_equal(loaded.simulate(data), model.simulate(data))
    assert (repr(loaded), repr(loaded.rules())) == (repr(model), repr(model.rules()))
