import pickle

import numpy as np
import pytest
from scipy.signal import lfilter

from mpcrbf import OnlineLearner, Scenario, excite, identify, load_model
from mpcrbf.controllers import MPC, Inversion, Uncertainty
from mpcrbf.plants import CoolantCSTR

DECAYED = 0.85 * 7.2e10


def tour(controllers, laps=5, **more):
    levels = [0.115, 0.085, 0.105, 0.08] * laps
    setpoints = {"CA": {4 * i: level for i, level in enumerate(levels)}}
    return Scenario(CoolantCSTR(), controllers, setpoints, 4 * len(levels), **more).run()


def late(results, name):
    return results.costs(name)[-160:].sum()


def error(model, data):
    return np.sqrt(np.mean((model.simulate(data, 50) - data.y)[50:] ** 2)) / data.y.std()


@pytest.fixture(scope="module")
def narrow_model():
    return identify(
        excite(CoolantCSTR(), 2000, limits={"qc": (97, 103.7)}),
        lags=2,
        populations=4,
        delays=0,
        lead=False,
    )


def test_after_a_drift_it_nears_the_oracle_and_leaves_the_given_model_alone(cstr_model, tmp_path):
    before, mpc = cstr_model.dynamics.narx.theta, MPC(cstr_model, adapt=True)
    results = tour(
        {"mpc": mpc, "oracle": MPC(CoolantCSTR(), **mpc.settings)},
        disturbances={"k0": {10: DECAYED}},
    )
    assert late(results, "mpc") < 1.02 * late(results, "oracle")
    assert (cstr_model.dynamics.narx.theta == before).all()
    frame = results.to_frame().loc["mpc"]
    assert frame["weight drift"].iloc[-1] > 3 * frame["weight drift"].iloc[90] > 0
    assert frame["CA error"].iloc[-160:].std() < frame["CA error"].iloc[100:260].std()
    results.controllers["mpc"].model.save(tmp_path / "adapted.json")
    decayed = excite(CoolantCSTR(k0=DECAYED, qc=96), 600, limits={"qc": (90, 100)})
    assert error(load_model(tmp_path / "adapted.json"), decayed) < 0.2 * error(cstr_model, decayed)


@pytest.mark.parametrize("make", [MPC, Inversion])
def test_without_drift_adapting_costs_under_two_percent(cstr_model, make):
    scores = tour(
        {"fixed": make(cstr_model), "adaptive": make(cstr_model, adapt=True)}, laps=2
    ).scores
    assert scores["adaptive"]["cost"] < 1.02 * scores["fixed"]["cost"]


def test_it_learns_a_region_it_had_not_seen_and_keeps_what_it_knew(narrow_model, cstr_model):
    settings = MPC(cstr_model).settings
    learner = MPC(narrow_model, **settings).replace(adapt=True)
    results = tour({"mpc": learner, "oracle": MPC(CoolantCSTR(), **settings)})
    novel = [status.novel for status in results["mpc"].statuses]
    assert all(novel[3:12])
    assert not np.reshape(novel, (-1, 40))[-8:, 15:].any()
    assert late(results, "mpc") < 1.1 * late(results, "oracle")
    home = excite(CoolantCSTR(), 600, limits={"qc": (97, 103.7)}, seed=3)
    away = Scenario(CoolantCSTR(), {"mpc": learner}, {"CA": {0: 0.12, 8: 0.125, 16: 0.115}}, 24)
    for seed in range(4):
        adapted = away.run(seed).controllers["mpc"].model
        assert error(adapted, home) < 1.1 * error(narrow_model, home)


def test_a_learner_alone_follows_a_stream_and_pickles(cstr_model):
    plant = CoolantCSTR(k0=DECAYED, qc=96)
    stream, test = (excite(plant, n, limits={"qc": (90, 101)}, seed=n) for n in (1500, 600))
    learner = OnlineLearner(cstr_model)
    for k, (y, u) in enumerate(zip(stream.y, stream.u, strict=True)):
        learner = pickle.loads(pickle.dumps(learner)) if k == 700 else learner
        assert (
            np.isnan(learner.update([np.nan] if k == 900 else y, u)).all() == (k == 900) or k < 10
        )
    assert error(learner.model, test) < 0.05 < 0.5 < error(cstr_model, test)


@pytest.mark.slow
def test_after_100_000_steps_at_rest_it_steps_as_well_and_still_adapts(cstr_model, compiling):
    mpc = MPC(cstr_model, adapt=True)
    mpc.compile()
    both = {"c": mpc, "fixed": MPC(cstr_model)}
    results = Scenario(CoolantCSTR(), both, {"CA": {10_000: 0.085}}, 10_004).run()
    assert results.costs("c")[-40:].sum() == pytest.approx(
        results.costs("fixed")[-40:].sum(), rel=0.01
    )
    drift = results["c"].traces["drift"][:, 0]
    assert drift[-1] != drift[-41] < 0.02


@pytest.mark.parametrize("make", [MPC, Inversion])
@pytest.mark.parametrize(
    ("confidence", "least", "most"), [(0.95, 0, 0.05), (0.99, 0, 0.01), (None, 0.3, 0.7)]
)
def test_a_limit_is_kept_as_often_as_the_confidence_says(cstr_model, make, confidence, least, most):
    controller = make(cstr_model, limits={"CA": (None, 0.11)}, confidence=confidence)
    y = Scenario(CoolantCSTR(), {"c": controller}, {"CA": 0.12}, 150).run()["c"].y
    assert least <= (y > 0.11).mean() <= most
    assert 0.11 - np.median(y) < 5 * 2.5e-4


@pytest.mark.parametrize(("confidence", "chance"), [(0.8, 0.2), (0.95, 0.05), (0.99, 0.01)])
def test_where_the_noise_is_as_stated_a_limit_breaks_with_just_that_chance(
    linear_plant, confidence, chance
):
    """The plant forgets in one step, so feedback cannot make a violation any rarer."""
    plant, rng = linear_plant(0.0, 1.0, limits=(-5, 5), noise=0.01), np.random.default_rng(0)
    stated = Uncertainty(process={"x1": 0.1})
    mpc = MPC(plant, 3, limits={"y1": (None, 1)}, confidence=confidence, uncertainty=stated)
    mpc.reset([0], [0])
    y = [0.0]
    for _ in range(20_000):
        y.append(mpc.step([y[-1] + 0.01 * rng.normal()], {"y1": 2})[0] + 0.1 * rng.normal())
    assert np.mean(np.array(y) > 1) == pytest.approx(chance, rel=0.3)


@pytest.mark.parametrize("hold", [50, 10_000], ids=["on tour", "at rest"])
@pytest.mark.parametrize("kind", ["periodic", "coloured", "steps"])
def test_a_load_is_not_learned_as_the_plant(arx_data, kind, hold):
    model, rng = (
        identify(arx_data([0, 0.1], [1, -0.9], hold=20), populations=1),
        np.random.default_rng(1),
    )
    load = {
        "periodic": 0.3 * np.sin(np.arange(3000) / 2),
        "coloured": lfilter([0.03], [1, -0.98], rng.normal(size=3000)),
        "steps": np.repeat(rng.uniform(-0.3, 0.3, 30), 110),
    }[kind]
    noise, costs = rng.normal(0, 0.004, 3000), []
    for controller in (MPC(model), learner := MPC(model, adapt=True)):
        controller.reset([x := 0.0], [0])
        costs.append(0)
        for k in range(3000):
            target = 0.4 * (k // hold % 2)
            x = 0.9 * x + 0.1 * (controller.step([x + noise[k]], {"y": target})[0] + load[k])
            costs[-1] += (x - target) ** 2
    assert learner.model.linearise([0], [0]).dcgain() == pytest.approx(1, abs=0.15)
    assert costs[1] < 1.05 * costs[0]


def test_the_back_off_grows_with_novelty_and_surprise_and_never_crosses(cstr_model, narrow_model):
    def back_off(model, limit, setpoint, **more):
        mpc = MPC(model, limits={"CA": limit, "qc": (90, 110)})
        return (
            Scenario(CoolantCSTR(), {"c": mpc}, {"CA": setpoint}, 8, **more)
            .run()["c"]
            .traces["back-off"][-20:, 0]
        )

    assert (
        back_off(narrow_model, (None, 0.2), 0.12).min()
        > 3 * back_off(narrow_model, (None, 0.2), 0.09).max()
    )
    upset = back_off(cstr_model, (None, 0.2), 0.1, disturbances={"T0": {6: 352}})
    assert upset.max() > 3 * back_off(cstr_model, (None, 0.2), 0.1).max()
    assert back_off(cstr_model, (0.1, 0.1001), 0.1).max() < 0.5e-4


def test_it_is_wary_of_leaving_the_data_but_has_no_offset(narrow_model):
    wary = MPC(narrow_model, limits={"qc": (90, 110)})
    results = Scenario(
        CoolantCSTR(), {"wary": wary, "bold": wary.replace(wary=False)}, {"CA": 0.11}, 15
    ).run()
    assert results["wary"].u[0] < results["bold"].u[0] - 1
    assert results["wary"].statuses[-1].novel
    assert results.scores["wary"]["offset"] < 2.5e-4


def test_the_plot_shows_the_band_the_tightened_limit_novelty_and_learning(narrow_model, tmp_path):
    mpc = MPC(narrow_model, limits={"qc": (90, 110), "CA": (None, 0.115)}, adapt=True)
    figure = Scenario(CoolantCSTR(), {"mpc": mpc}, {"CA": 0.12}, 5).run().plot(tmp_path / "run.png")
    assert {"band", "tightened limit", "novel"} <= {
        text.get_text() for text in figure.legends[0].get_texts()
    }
    assert "drift" in figure.axes[-1].get_ylabel()


def test_a_learner_pickled_outside_its_data_goes_on_as_if_unbroken(narrow_model):
    scenario = Scenario(
        CoolantCSTR(),
        {"c": MPC(narrow_model, limits={"qc": (90, 110)}, adapt=True)},
        {"CA": 0.12},
        6,
    )
    whole = scenario.run()["c"]
    resumed = pickle.loads(pickle.dumps(scenario.replace(duration=0.8).run().controllers["c"]))
    np.testing.assert_allclose(
        [resumed.step(y, {"CA": 0.12}) for y in whole.measured[8:]], whole.u[8:], atol=1e-6
    )
