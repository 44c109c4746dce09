import numpy as np
import pytest
from scipy.interpolate import RBFInterpolator

from mpcrbf import RBF

RNG = np.random.default_rng(0)
X, QUERY = RNG.uniform(0, 4, (30, 2)), RNG.uniform(0, 4, (20, 2))
Y = np.column_stack([np.sin(X[:, 0]) + X[:, 1], X.prod(axis=1)])
BASES = {
    "gaussian": 0,
    "multiquadric": 0,
    "inverse_multiquadric": 0,
    "thin_plate": 1,
    "cubic": 1,
    "linear": 0,
}


@pytest.mark.parametrize(("basis", "degree"), BASES.items())
def test_interpolation_matches_scipy(basis, degree):
    kernel = basis.replace("thin_plate", "thin_plate_spline")
    expected = RBFInterpolator(X, Y, kernel=kernel, epsilon=1 / 0.8, degree=degree)(QUERY)
    np.testing.assert_allclose(
        RBF(basis=basis, width=0.8).fit(X, Y).predict(QUERY), expected, atol=1e-7
    )


@pytest.mark.parametrize("basis", BASES)
def test_normalised_bases_interpolate_and_stay_finite_far_away(basis):
    network = RBF(basis=basis, normalised=True).fit(X, Y)
    np.testing.assert_allclose(network.predict(X), Y, atol=1e-6)
    np.testing.assert_allclose(np.abs(network.features([[500, -500]])).sum(), 1)


def test_ridge_regression_with_a_bias_matches_the_closed_form():
    design = np.column_stack([np.exp(-((X[:, None] - X[:6]) ** 2).sum(axis=2) / 4), np.ones(30)])
    weights = np.linalg.solve(design.T @ design + np.diag([0.5] * 6 + [0]), design.T @ Y)
    np.testing.assert_allclose(
        RBF(X[:6], width=2, ridge=0.5).fit(X, Y).predict(X), design @ weights
    )


def test_centres_go_where_they_are_asked():
    x = np.repeat([0.0, 1, 10], 5) + np.tile(np.linspace(-0.1, 0.1, 5), 3)
    centres = {
        p: np.sort(RBF(3, placement=p).fit(x, x).centres[:, 0])
        for p in ("grid", "k-means", "random")
    }
    assert centres["grid"] == pytest.approx([-0.1, 5, 10.1])
    assert centres["k-means"] == pytest.approx([0, 1, 10])
    assert np.abs(centres["random"][:, None] - x).min(axis=1).max() < 1e-12


def test_xor():
    corners = [[0, 0], [0, 1], [1, 0], [1, 1]]
    assert RBF().fit(corners, [0, 1, 1, 0]).predict(corners) == pytest.approx(
        [0, 1, 1, 0], abs=1e-9
    )


def test_repeated_rows_cannot_be_interpolated():
    with pytest.raises(ValueError, match="repeated rows"):
        RBF().fit([1, 1, 2], [0, 1, 2])
