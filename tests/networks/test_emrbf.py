import numpy as np
import pytest
from gmr import GMM
from scipy import stats
from sklearn.mixture import GaussianMixture

from mpcrbf import EMRBF, RBF
from mpcrbf.networks.em import EM
from mpcrbf.networks.mixture import Mixture

FORMS = ["spherical", "block", "full"]


def surface(rows=600, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, (rows, 2))
    y = np.column_stack([np.sin(x[:, 0]) * x[:, 1], np.abs(x[:, 0])])
    return x, y + 0.1 * rng.normal(size=y.shape)


def noisy(truth, seed, rows=200, noise=0.09):
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=rows)
    return x, truth(x) + noise * rng.normal(size=rows)


def median_error(make, truth):
    grid = np.linspace(0, 1, 500)
    fits = [make(seed).fit(*noisy(truth, seed)).predict(grid) for seed in range(7)]
    return np.median([np.sqrt(np.mean((fit - truth(grid)) ** 2)) for fit in fits])


def test_the_papers_step():
    def step(x):
        return 1.0 * (x > 0.5)

    ours = median_error(lambda seed: EMRBF(3, "spherical", seed=seed), step)
    assert ours < min(0.18, median_error(lambda seed: RBF(3, seed=seed), step))


def test_the_papers_sine():
    def sine(x):
        return np.sin(2 * np.pi * x)

    spherical = median_error(lambda seed: EMRBF(10, "spherical", seed=seed), sine)
    assert median_error(lambda seed: RBF(10, seed=seed), sine) < spherical < 0.12
    assert median_error(lambda seed: EMRBF(6, seed=seed), sine) < 0.06


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("ours", "theirs", "columns"),
    [("full", "full", [0, 1, 2, 3]), ("block", "diag", [0, 3]), ("spherical", "diag", [0, 3])],
)
def test_em_matches_scikit_learn_from_the_same_start(ours, theirs, columns):
    z = np.hstack(surface())[:, columns]
    em = EM(len(columns) // 2, ours, max_iter=25, tol=0)
    start = em.start(z, 4, np.random.default_rng(0))
    precisions = np.linalg.inv(start.covariances)
    precisions = precisions if theirs == "full" else precisions.diagonal(axis1=1, axis2=2)
    initial = {
        "weights_init": start.shares,
        "means_init": start.means,
        "precisions_init": precisions,
    }
    peer = GaussianMixture(4, covariance_type=theirs, max_iter=25, tol=0, **initial).fit(z)
    mixture, history = em.run(z, start)
    np.testing.assert_allclose(mixture.means, peer.means_, atol=1e-8)
    assert (len(history), history[-1]) == (25, pytest.approx(peer.score(z), rel=1e-9))


def test_spherical_variances_are_divided_by_the_dimension():
    z = np.random.default_rng(0).normal(size=(500, 5)) * [1, 2, 3, 1, 2]
    em = EM(3, "spherical")
    covariance = em.run(z, em.start(z, 1, np.random.default_rng(0)))[0].covariances[0]
    expected = np.repeat([z.var(0)[:3].mean(), z.var(0)[3:].mean()], [3, 2])
    np.testing.assert_allclose(covariance, np.diag(expected), atol=2e-6)


@pytest.mark.parametrize("form", FORMS)
def test_prediction_inversion_and_covariance_match_gmr(form):
    x, y = surface()
    network = EMRBF(5, form).fit(x, y)
    m = network.mixture
    peer = GMM(5, priors=m.shares, means=m.means, covariances=m.covariances)
    np.testing.assert_allclose(network.predict(x[:20]), peer.predict([0, 1], x[:20]), atol=1e-7)
    inverse = peer.predict([1, 2, 3], np.hstack([x[:20, 1:], y[:20]]))
    np.testing.assert_allclose(network.invert(x[:20, 1], y[:20], 0).mean, inverse, atol=1e-7)
    conditional = peer.condition([0, 1], x[0]).to_mvn().covariance
    np.testing.assert_allclose(network.output_covariance(x[0])[0], conditional, atol=1e-7)


@pytest.mark.parametrize("form", FORMS)
def test_likelihood_rises_and_is_that_of_the_returned_mixture(form):
    x, y = surface()
    network = EMRBF(4, form, max_iter=40, tol=0, restarts=4).fit(x * [1e3, 1], y)
    m, z = network.mixture, np.hstack([x * [1e3, 1], y])
    parts = zip(m.shares, m.means, m.covariances, strict=True)
    density = sum(share * stats.multivariate_normal(mean, cov).pdf(z) for share, mean, cov in parts)
    assert len(network.log_likelihood) == 40
    assert np.diff(network.log_likelihood).min() > -1e-8
    assert network.log_likelihood[-1] == pytest.approx(np.log(density).mean(), rel=1e-8)


def test_a_population_with_no_share_is_removed():
    z = np.random.default_rng(0).normal(size=(200, 2))
    start = Mixture(np.array([0.5, 0.5]), np.array([[0.0, 0], [50, 50]]), np.array([np.eye(2)] * 2))
    assert len(EM(1).run(z, start)[0]) == 1


def test_bic_finds_the_number_of_clusters():
    rng = np.random.default_rng(0)
    z = np.vstack([rng.normal(centre, 0.3, (150, 2)) for centre in ([0, 0], [3, 1], [1, 4])])
    assert EMRBF().fit(z[:, 0], z[:, 1]).populations == 3


def test_confidence_limits_of_one_population_are_students_interval():
    x, y = noisy(np.zeros_like, 0, rows=30)
    expected = stats.t.interval(0.9, 29, y.mean(), stats.sem(y))
    limits = EMRBF(1, "spherical").fit(x, y).confidence_limits([0.5], 0.9)
    np.testing.assert_allclose(np.ravel(limits), expected, rtol=1e-4)


def test_prediction_intervals_cover_and_the_noise_is_recovered():
    network = EMRBF(6).fit(*noisy(lambda x: np.sin(6 * x), 0, rows=1500))
    x, y = noisy(lambda x: np.sin(6 * x), 1, rows=3000)
    lower, upper = network.prediction_interval(x)
    assert 0.935 < np.mean((lower < y) & (y < upper)) < 0.965
    assert network.noise == pytest.approx(0.09, rel=0.1)


def test_novelty_is_calibrated_and_sees_a_gap_that_one_population_spans():
    def draw(seed):
        rng = np.random.default_rng(seed)
        return rng.uniform(1, 2, 3000) * rng.choice([-1, 1], 3000)

    network = EMRBF(1).fit(draw(0), 2 * draw(0))
    assert network.novelty([0, 1.5, 3, 200]).flag.tolist() == [True, False, True, True]
    assert network.novelty(draw(1), 0.9).flag.mean() == pytest.approx(0.1, abs=0.03)
    assert np.isfinite(network.predict([200]))


def test_where_two_inputs_give_one_output_only_the_ranked_inverse_is_right():
    x = np.linspace(-1, 1, 800)
    y = x**2 + 0.01 * np.random.default_rng(0).normal(size=800)
    inverse = EMRBF(8).fit(x, y).invert(None, [0.25, 0.64], 0)
    assert np.abs(inverse.mean[:, 0] ** 2 - [0.25, 0.64]).min() > 0.15
    assert np.abs(inverse.best[:, 0]) == pytest.approx([0.5, 0.8], abs=0.02)


def test_rules_are_in_the_datas_units():
    x = np.linspace(100, 300, 101)
    (rule,) = rules = EMRBF(1).fit(x, 5 - 0.02 * x).rules(["flow"], ["level"])
    assert rule.slopes == pytest.approx(np.array([[-0.02]]), rel=1e-4)
    assert repr(rules).startswith("IF flow is 200 ± 58\n  THEN level = 1 - 0.02 (flow - 200)")


def test_quick_exponentials_change_a_fit_by_less_than_a_millionth(monkeypatch):
    x = np.random.default_rng(0).uniform(-1, 1, (500, 2))
    exact = EMRBF(3, max_iter=20, tol=0).fit(x, np.abs(x).sum(axis=1)).predict(x)
    monkeypatch.setattr("mpcrbf.networks.em.QUICK_FROM_ROWS", 0)
    quick = EMRBF(3, max_iter=20, tol=0).fit(x, np.abs(x).sum(axis=1)).predict(x)
    assert 0 < np.abs(quick - exact).max() < 1e-6
