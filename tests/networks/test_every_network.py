import pickle

import numpy as np
import pytest

from mpcrbf import EMRBF, RBF, Hybrid, Scenario, excite, identify, load_model
from mpcrbf.controllers import MPC
from mpcrbf.plants import CoolantCSTR

NETWORKS = {
    "full": lambda: EMRBF(4),
    "block": lambda: EMRBF(12, "block"),
    "spherical": lambda: EMRBF(12, "spherical"),
    "gaussian": lambda: RBF(16),
    "normalised": lambda: RBF(16, normalised=True),
    "thin plate": lambda: RBF(16, "thin_plate", placement="random"),
}
every_network = pytest.mark.parametrize("make", NETWORKS.values(), ids=NETWORKS)
X = np.random.default_rng(0).uniform(-1, 1, (300, 2))
Y = np.column_stack([np.sin(3 * X[:, 0]), X.prod(axis=1)]) + np.random.default_rng(1).normal(
    0, 0.05, (300, 2)
)


@every_network
def test_updates_without_forgetting_equal_a_batch_refit(make):
    network = make().fit(X[:200], Y[:200])
    for x, y in zip(X[200:], Y[200:], strict=True):
        network.update(x, y)
    features = network.features(X)
    np.testing.assert_allclose(
        network.predict(X), features @ np.linalg.lstsq(features, Y)[0], atol=1e-6
    )


@every_network
def test_forgetting_follows_a_change_and_does_not_wind_up_at_rest(make):
    network = make().fit(X, Y)
    before = network.predict(X)
    network.update(np.tile(X[0], (3000, 1)), np.tile(before[0], (3000, 1)), forgetting=0.9)
    np.testing.assert_allclose(network.predict(X), before, atol=0.7)
    network.update(np.tile(X, (3, 1)), np.tile(before + 1, (3, 1)), forgetting=0.99)
    np.testing.assert_allclose(network.predict(X), before + 1, atol=0.01)


@every_network
def test_units_precision_and_pickling_do_not_matter(make):
    expected = make().fit(X, Y).predict(X)
    scaled = pickle.loads(pickle.dumps(make().fit(X * [1e-6, 1e6], Y * [1e6, 1e-6])))
    np.testing.assert_allclose(scaled.predict(X * [1e-6, 1e6]) / [1e6, 1e-6], expected, atol=1e-5)
    single = (100 * X + 1e4).astype(np.float32)
    np.testing.assert_allclose(make().fit(single, Y).predict(single), expected, atol=0.02)


@every_network
def test_degenerate_data_give_a_sound_fit(make):
    same = np.ones((30, 2))
    assert make().fit(same, np.full(30, 7.0)).predict(same[0]) == pytest.approx([7])
    x = np.column_stack([X[:, 0], 2 * X[:, 0], np.ones(300)])
    assert np.std(make().fit(x, Y[:, 0]).predict(x) - Y[:, 0]) < 0.15


@every_network
@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda n: n.predict(X), "not fitted"),
        (lambda n: n.update(X, Y), "not fitted"),
        (lambda n: n.fit(X, Y[:5]), "300 rows but y has 5"),
        (lambda n: n.fit(X[:3], Y[:3]), "Too few rows"),
        (lambda n: n.fit(np.where(X > 0.99, np.nan, X), Y), "not finite in row"),
        (lambda n: n.fit(X, Y).predict(np.ones((4, 3))), r"shape \(rows, 2\)"),
    ],
)
def test_misuse_is_refused_with_the_cause(make, use, message):
    with pytest.raises(ValueError, match=message):
        use(make())


@pytest.mark.parametrize("refine", [False, True])
@pytest.mark.parametrize("name", ["full", "spherical", "gaussian", "thin plate"])
def test_any_network_serves_in_identify_and_mpc(cstr_data, tmp_path, name, refine):
    fixed = {"lags": 2, "delays": 0, "lead": False, "refine": refine}
    identify(cstr_data[:800], network=NETWORKS[name](), **fixed).save(tmp_path / "model.json")
    model = load_model(tmp_path / "model.json")
    core, x = model.dynamics.narx, np.array([0.3, 0.2, -0.1, 0.4])
    (block,) = core.blocks
    after = core.equations.step(x[[0, 1, 3]], x[2], [], 0, core.theta)
    assert float(after[0]) == pytest.approx(block.basis.predict(x[None], block.weights).item())
    run = Scenario(CoolantCSTR(), {"mpc": MPC(model.insist())}, {"CA": 0.09}, 15).run()["mpc"]
    assert not run.failure
    assert not any(status.solve_failed for status in run.statuses)
    if refine:
        assert abs(run.y[-30:].mean() - 0.09) < 5e-4


@pytest.mark.parametrize("make", [lambda: EMRBF(2), lambda: RBF(4)])
def test_with_little_data_a_hybrid_beats_its_physics_and_its_network(make):
    def physics(x):
        return np.sin(14 * x)

    def truth(x):
        return physics(x) + 0.5 * x**2

    grid, x = np.linspace(0, 1, 200), np.linspace(0, 1, 15)
    y = truth(x) + np.random.default_rng(0).normal(0, 0.03, 15)
    fits = (
        Hybrid(physics, make()).fit(x, y).predict(grid),
        physics(grid),
        make().fit(x, y).predict(grid),
    )
    hybrid, *others = (np.sqrt(np.mean((fit - truth(grid)) ** 2)) for fit in fits)
    assert hybrid < 0.5 * min(others)


@pytest.mark.slow
def test_with_little_data_a_hybrid_reactor_model_beats_its_physics_and_its_network(tmp_path):
    wrong = CoolantCSTR(k0=7.6e10, heat=2.01e5)
    records = [excite(CoolantCSTR(), 80, seed=seed) for seed in range(3)]
    test = excite(CoolantCSTR(noise=0), 1000, seed=9)

    def error(*runs):
        return np.median([np.sqrt(np.mean((run - test.y)[50:] ** 2)) for run in runs])

    hybrids = [identify(data, physics=wrong) for data in records]
    pure = error(*(identify(data).simulate(test) for data in records))
    assert error(*(h.simulate(test) for h in hybrids)) < 0.6 * min(
        pure, error(excite(wrong, 1000, seed=9).y)
    )
    hybrids[0].save(tmp_path / "hybrid.json")
    with pytest.raises(ValueError, match="Pass the same plant"):
        load_model(tmp_path / "hybrid.json", physics=CoolantCSTR())
    model = load_model(tmp_path / "hybrid.json", physics=wrong)
    run = Scenario(CoolantCSTR(), {"mpc": MPC(model)}, {"CA": 0.09}, 10).run()["mpc"]
    assert abs(run.y[-30:].mean() - 0.09) < 2.5e-4


@pytest.mark.parametrize("forgetting", [0.95, 0.999])
def test_a_long_jittering_rest_leaves_the_rest_of_the_curve_alone(forgetting):
    x, rng = np.linspace(-1, 1, 100), np.random.default_rng(0)
    network, rest = RBF(8).fit(x, x**2), rng.normal(0.3, 0.002, int(12 / (1 - forgetting)))
    network.update(rest, rest**2 + rng.normal(0, 0.01, len(rest)), forgetting=forgetting)
    assert np.abs(network.predict(x) - x**2).max() < 0.03
