"""The classical RBF network: fixed centres, and weights by linear least squares."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from ..core.checks import count, number, position
from ..core.types import Array
from .basis import Basis
from .clustering import k_means, subsample
from .least_squares import LeastSquares
from .network import Network, table
from .radial import PROFILES, Radial

MOST_CENTRES = 10_000
WINDOW_CENTRES = 40
WIDTHS = (0.7, 1.0, 1.5, 2.5, 4.0, 8.0)
"""The widths to try, in mean distances between neighbouring centres."""


class RBF(Network):
    """`centres` is a count, an array of points, or None for strict interpolation.

    A count is placed by "k-means", on a "grid" or at "random" rows. `basis` is "gaussian",
    "multiquadric", "inverse_multiquadric", "thin_plate", "cubic" or "linear". `width` is in the
    inputs' units, one or one each; left out, it is chosen by leave-one-out error. `ridge` penalises
    the centres' weights. `bias` adds a constant term and `linear` a linear one, except to
    normalised bases.
    """

    def __init__(
        self,
        centres: int | ArrayLike | None = None,
        basis: str = "gaussian",
        *,
        placement: str = "k-means",
        width: ArrayLike | None = None,
        normalised: bool = False,
        bias: bool = True,
        linear: bool = False,
        ridge: float = 0.0,
        seed: int = 0,
    ) -> None:
        position(basis, list(PROFILES), "basis")
        position(placement, ("k-means", "grid", "random"), "placement")
        self._asked: int | Array | None = None
        if centres is not None and np.ndim(centres) == 0:
            self._asked = count(centres, "centres", 1, MOST_CENTRES)
        elif centres is not None:
            self._asked = table(centres, "centres").copy()
            count(len(self._asked), "The number of centres", 1, MOST_CENTRES)
        self._width = (
            None
            if width is None
            else np.array([number(w, "width", above=0) for w in np.ravel(width)])
        )
        self.basis, self.placement, self.normalised, self.bias = basis, placement, normalised, bias
        self.linear = linear
        self.ridge = number(ridge, "ridge", least=0)
        self.seed = count(seed, "seed", least=0)

    @property
    def centres(self) -> Array:
        self._require_fitted()
        return self._x.unscale(self._basis.shape[1:])

    def _sized_for_windows(self, size: int | None) -> None:
        self._asked = size or (WINDOW_CENTRES if self._asked is None else self._asked)

    def _widened(self, widening: float) -> Basis:
        """Refinement shrinks a network toward a linear model, so it gets a linear term."""
        assert isinstance(self._basis, Radial)
        return replace(self._basis, degree=1)

    def _learn(self, x: Array, y: Array) -> None:
        rng = np.random.default_rng(self.seed)
        centres = self._place(x, rng)
        strict = len(centres) >= len(x)
        # These two bases need a linear term for interpolation to be solvable in general.
        linear = self.linear or (strict and self.basis in ("thin_plate", "cubic"))
        degree = -1 if self.normalised else 1 if linear else 0 if self.bias else -1
        options = [
            Radial(np.vstack([1 / width, centres]), self.basis, self.normalised, degree)
            for width in self._widths(centres, strict)
        ]
        self._basis = options[0]
        if len(options) > 1:
            rows = np.hsplit(
                subsample(np.hstack([x, y]), max(2000, 4 * len(centres)), rng), [x.shape[1]]
            )
            self._basis = min(options, key=lambda basis: self._left_out_error(basis, *rows))
        self._weights = self._regression().solve()

    def _prior(self, regression: LeastSquares) -> None:
        basis, (x, y) = self._basis, self._training
        assert isinstance(basis, Radial)
        tail = basis.polynomial(basis.shape[1:]).T
        size = len(basis) + len(tail)
        if self.ridge:
            regression.add(
                np.sqrt(self.ridge) * np.eye(len(basis), size), np.zeros((len(basis), y.shape[1]))
            )
        elif len(basis) >= len(x) and len(tail):
            # Weights orthogonal to the polynomial make the interpolant unique.
            regression.add(
                np.pad(tail, ((0, 0), (0, len(tail)))), np.zeros((len(tail), y.shape[1]))
            )

    def _place(self, x: Array, rng: np.random.Generator) -> Array:
        asked = self._asked
        if isinstance(asked, np.ndarray):
            return self._x.scale(table(asked, "centres", x.shape[1]))
        if asked is None and len(x) > MOST_CENTRES:
            raise ValueError(
                f"Strict interpolation takes at most {MOST_CENTRES:,} rows, not {len(x):,}. "
                "Give a number of `centres`."
            )
        if asked is None:
            if not self.ridge and len(np.unique(x, axis=0)) < len(x):
                raise ValueError(
                    "x has repeated rows, which strict interpolation cannot pass through. "
                    "Give a number of `centres`, or a `ridge`."
                )
            return x
        if asked > len(x):
            raise ValueError(f"Too few rows for {asked} centres: {len(x)}. Ask for fewer centres.")
        if self.placement == "grid":
            return _grid(x, asked)
        return (
            k_means(x, asked, rng, 30) if self.placement == "k-means" else subsample(x, asked, rng)
        )

    def _widths(self, centres: Array, strict: bool) -> list[Array]:
        from scipy.spatial import KDTree

        if self._width is not None:
            if len(self._width) not in (1, centres.shape[1]):
                raise ValueError(
                    f"Give one width, or one for each of the {centres.shape[1]} inputs."
                )
            return [self._width / self._x.spread]
        gap = KDTree(centres).query(centres, 2)[0][:, 1].mean() if len(centres) > 1 else 1.0
        scaled = self.basis not in ("thin_plate", "cubic", "linear")
        factors = WIDTHS if scaled and not strict else (2.0,)
        return [np.full(centres.shape[1], factor * (gap or 1.0)) for factor in factors]

    def _left_out_error(self, basis: Radial, x: Array, y: Array) -> float:
        features = basis.features(x)
        penalty = np.sqrt(self.ridge + 1e-14) * np.eye(len(basis), features.shape[1])
        q = np.linalg.qr(np.vstack([features, penalty]))[0][: len(x)]
        slack = np.maximum(1 - (q**2).sum(axis=1, keepdims=True), 1e-12)
        return float((((y - q @ (q.T @ y)) / slack) ** 2).mean())


def _grid(x: Array, centres: int) -> Array:
    side = round(centres ** (1 / x.shape[1]))
    if side ** x.shape[1] != centres:
        raise ValueError(
            f"A grid in {x.shape[1]} inputs cannot have {centres} centres. "
            f"Ask for a power such as {max(side, 2) ** x.shape[1]}, or use k-means."
        )
    axes = (
        np.linspace(x.min(axis=0), x.max(axis=0), side).T if side > 1 else x.mean(axis=0)[:, None]
    )
    return np.stack(np.meshgrid(*axes), axis=-1).reshape(centres, -1)
