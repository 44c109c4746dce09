"""The EMRBF network of Ungar and De Veaux: a Gaussian mixture read as an RBF network."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike

from ..core.checks import count, number, position, probability
from ..core.types import Array, Indices, Mask
from .basis import Gates
from .clustering import subsample
from .em import EM, Covariance
from .mixture import Mixture
from .network import Network, paired
from .rules import Rules, rules_of

MOST_POPULATIONS = 1000
PLAUSIBLE = 1e-3
"""A population with less than this share of the likeliest one's weight ranks last."""


class Novelty(NamedTuple):
    score: Array
    """The share of held-out training inputs that are more likely than this one."""
    flag: Mask


@dataclass(frozen=True)
class Inverse:
    """Values of the unknown inputs. `candidates` is (rows, populations, unknowns), best first."""

    mean: Array
    candidates: Array
    errors: Array
    """How far the forward model lands from the wanted output, in its standard deviations."""
    weights: Array

    @property
    def best(self) -> Array:
        return self.candidates[:, 0]


class EMRBF(Network):
    """Fits a mixture to rows (x, y) by EM, and predicts E[y | x].

    `covariance` is "spherical" (the standard normalised RBF), "block" (elliptical bases) or "full"
    (local linear models). Without `populations`, BIC chooses the count. After fitting,
    `log_likelihood` is the mean per row after each iteration, in the data's units.
    """

    _density: tuple[Mixture, Array] | None

    def __init__(
        self,
        populations: int | None = None,
        covariance: Covariance = "full",
        max_iter: int = 200,
        tol: float = 1e-4,
        restarts: int = 3,
        seed: int = 0,
    ) -> None:
        position(covariance, get_args(Covariance), "covariance")
        self.asked = (
            None if populations is None else count(populations, "populations", 1, MOST_POPULATIONS)
        )
        self.covariance = covariance
        self.max_iter = count(max_iter, "max_iter")
        self.tol = number(tol, "tol", least=0)
        self.restarts, self.seed = count(restarts, "restarts"), count(seed, "seed", least=0)

    @property
    def populations(self) -> int:
        """How many remain after fitting."""
        return len(self.mixture)

    @property
    def mixture(self) -> Mixture:
        """`shares`, `means` and `covariances` over (x, y), in the data's units."""
        self._require_fitted()
        x, y = self._x, self._y
        return self._mixture.unscaled(np.append(x.centre, y.centre), np.append(x.spread, y.spread))

    @property
    def noise(self) -> Array:
        """The sensor's standard deviation: the populations' mean scatter about their models."""
        self._require_fitted()
        return self._shaped(np.sqrt(self._mixture.shares @ self._variances) * self._y.spread)

    def confidence_limits(self, x: ArrayLike, level: float = 0.95) -> tuple[Array, Array]:
        """Bounds on the mean (eq. 12): the sum over j of P[j](x) t phi[j] / sqrt(n[j] - 1).

        They shrink with more data, and leave out noise and mismatch: see `prediction_interval`.
        """
        from scipy.special import stdtrit

        rows = self._rows(x)
        freedom = np.maximum(self._counts - 1, 1)[:, None]
        quantiles = stdtrit(freedom, (1 + probability(level, "level")) / 2)
        half = self._gates.gates(rows).T @ (quantiles * np.sqrt(self._variances / freedom))
        mean = self._gates.predict(rows, self._weights)
        return self._outputs(mean - half), self._outputs(mean + half)

    def prediction_interval(self, x: ArrayLike, level: float = 0.95) -> tuple[Array, Array]:
        """Bounds on a new measurement: the quantiles of the mixture given x."""
        from scipy.special import ndtr

        rows = self._rows(x)
        tail = (1 - probability(level, "level")) / 2
        gates, local = self._local(rows)
        fitted = len(self._weights) // len(self._mixture)
        counts = np.maximum(self._counts, fitted + 1)[:, None]
        spreads = np.sqrt(self._variances * (counts + fitted) / (counts - fitted))
        low, high = (
            np.stack([end] * 2)
            for end in ((local - 9 * spreads).min(1), (local + 9 * spreads).max(1))
        )
        for _ in range(40):
            middle = (low + high) / 2
            below = (gates[..., None] * ndtr((middle[:, :, None] - local) / spreads)).sum(axis=2)
            short = below < np.array([tail, 1 - tail])[:, None, None]
            low, high = np.where(short, middle, low), np.where(short, high, middle)
        lower, upper = (
            low + self._gates.predict(rows, self._weights) - (gates[:, None] @ local)[:, 0]
        )
        return self._outputs(lower), self._outputs(upper)

    def output_covariance(self, x: ArrayLike) -> Array:
        """Cov[y | x], of shape (rows, outputs, outputs)."""
        gates, local = self._local(self._rows(x))
        apart = local - gates[:, None] @ local
        total = (
            np.tensordot(gates, self._covariances, axes=1) + (gates[..., None] * apart).mT @ apart
        )
        return np.asarray(total * np.outer(self._y.spread, self._y.spread))

    def novelty(self, x: ArrayLike, level: float = 0.99) -> Novelty:
        """Flags inputs less likely than `level` of the training inputs, in a gap or past an edge.

        The density is a mixture of its own, since a population that fits y well may span a gap.
        """
        rows = self._rows(x)
        level = probability(level, "level")
        if self._density is None:
            rng = np.random.default_rng(self.seed)
            seen = rng.permutation(subsample(self._training[0], 8000, rng))
            fitting, held_out = np.array_split(seen, [(2 * len(seen)) // 3])
            density = EM(seen.shape[1], floor=1e-4).best(fitting, None, 2, rng)[0]
            self._density = density, np.sort(density.log_density(held_out))
        density, usual = self._density
        score = 1 - np.searchsorted(usual, density.log_density(rows), side="right") / len(usual)
        return Novelty(np.asarray(score), np.asarray(score > level))

    def invert(
        self, known: ArrayLike | None, y: ArrayLike, unknown: Sequence[int] | int
    ) -> Inverse:
        """The inputs at positions `unknown` that give y, with the others, in order, at `known`.

        `mean` is the paper's closed form, and is wrong where two inputs give one output. `best` is
        the plausible population's candidate that the forward model puts closest to y.
        """
        self._require_fitted()
        inputs, outputs = len(self._x.centre), len(self._y.centre)
        sought = _positions(unknown, inputs)
        others = np.setdiff1d(np.arange(inputs), sought)
        if len(others):
            fixed, wanted = paired([] if known is None else known, y, len(others), outputs)
        else:
            wanted = paired(y, y, outputs, outputs)[0]
            fixed = wanted[:, :0]
        fixed = (fixed - self._x.centre[others]) / self._x.spread[others]
        wanted = self._y.scale(wanted)
        given = np.append(others, inputs + np.arange(outputs))
        weights, candidates = self._mixture.conditional(given, sought, np.hstack([fixed, wanted]))
        trials = np.empty((*candidates.shape[:2], inputs))
        trials[..., others], trials[..., sought] = fixed[:, None], candidates
        reached = self._predict(trials.reshape(-1, inputs)).reshape(*weights.shape, outputs)
        errors = np.linalg.norm(reached - wanted[:, None], axis=2)
        order = np.lexsort([errors, weights < PLAUSIBLE * weights.max(axis=1, keepdims=True)])
        candidates = candidates * self._x.spread[sought] + self._x.centre[sought]
        ranked = np.arange(len(order))[:, None], order
        return Inverse(
            (weights[:, None] @ candidates)[:, 0],
            candidates[ranked],
            errors[ranked],
            weights[ranked],
        )

    def rules(
        self, inputs: Sequence[str] | None = None, outputs: Sequence[str] | None = None
    ) -> Rules:
        """The populations as fuzzy rules, in the data's units. Print the result."""
        mixture = self.mixture
        inputs = inputs or [f"x{i}" for i in range(len(self._x.centre))]
        return rules_of(mixture, inputs, outputs or [f"y{i}" for i in range(len(self._y.centre))])

    def _sized_for_windows(self, size: int | None) -> None:
        self.asked = size or self.asked

    def _widened(self, widening: float) -> Gates:
        gates = Gates.shared(self._mixture.marginal(self._given, widening))
        return replace(gates, local_linear=self._gates.local_linear)

    def _learn(self, x: Array, y: Array) -> None:
        if self.asked and self.asked > len(x):
            raise ValueError(f"Too few rows for {self.asked} populations: {len(x)}. Ask for fewer.")
        z = np.hstack([x, y])
        rng = np.random.default_rng(self.seed)
        em = EM(x.shape[1], self.covariance, self.max_iter, self.tol)
        self._mixture, history = em.best(z, self.asked, self.restarts, rng)
        self.log_likelihood = np.array(history) - np.log([*self._x.spread, *self._y.spread]).sum()
        self._given, self._wanted = np.split(np.arange(z.shape[1]), [x.shape[1]])
        weights, self._covariances = self._mixture.regression(self._given, self._wanted)
        self._variances = self._covariances.diagonal(axis1=1, axis2=2)
        self._counts = self._mixture.shares * len(z)
        full = self.covariance == "full"
        coefficients = self._mixture.marginal(self._given).coefficients()
        self._basis = self._gates = Gates(coefficients, x.shape[1], full)
        self._weights = np.concatenate(weights) if full else weights[:, 0]
        self._density = None

    def _local(self, rows: Array) -> tuple[Array, Array]:
        return self._mixture.conditional(self._given, self._wanted, rows)


def _positions(unknown: Sequence[int] | int, inputs: int) -> Indices:
    chosen = [count(i, "A position in `unknown`", 0, inputs - 1) for i in np.ravel(unknown)]
    if not chosen or len(set(chosen)) < len(chosen):
        raise ValueError(f"`unknown` must list distinct positions of inputs, not {unknown!r}.")
    return np.array(chosen)
