"""Expectation maximisation as two matrix products (Ungar and De Veaux, eq. 6 to 11).

Each population's log density is linear in the monomials 1, z and z z' of a row, and the M step
needs only their responsibility-weighted sums. Rows must be standardised.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..core.types import Array
from .clustering import MOST_ROWS, k_means, nearest, subsample
from .mixture import Mixture, blocks, monomials, softmax

Covariance = Literal["spherical", "block", "full"]
VARIANCE_FLOOR = 1e-6  # raw moments cancel when a population is tight and far from the mean
KEPT_MONOMIAL_BYTES = 200_000_000
FEWEST_ROWS = 0.5  # a population that holds less has vanished
BIC_COUNTS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 19, 24, 30)
BIC_ROWS = 20_000
QUICK_FROM_ROWS = 20_000  # so many rows average out the rounding of their responsibilities


@dataclass(frozen=True)
class EM:
    """Settings for rows z = (x, y) whose first `inputs` coordinates are x."""

    inputs: int
    covariance: Covariance = "full"
    max_iter: int = 100
    tol: float = 1e-4
    floor: float = VARIANCE_FLOOR

    def best(
        self, z: Array, populations: int | None, restarts: int, rng: np.random.Generator
    ) -> tuple[Mixture, list[float]]:
        """The likeliest of several fits, preferring those in which no population has collapsed."""
        populations = populations or self._count(subsample(z, BIC_ROWS, rng), restarts, rng)
        fits = [self.run(z, self.start(z, populations, rng)) for _ in range(restarts)]
        return max(fits, key=lambda fit: (self._sound(fit[0], len(z)), fit[1][-1]))

    def _count(self, z: Array, restarts: int, rng: np.random.Generator) -> int:
        """By BIC = parameters * log(rows) - 2 * log likelihood, until three in a row are worse."""
        best, lowest, worse = 1, np.inf, 0
        for populations in BIC_COUNTS:
            mixture, history = self.best(z, populations, restarts, rng)
            bic = self._parameters(mixture) * np.log(len(z)) - 2 * len(z) * history[-1]
            if bic < lowest and self._sound(mixture, len(z)):
                best, lowest, worse = populations, bic, 0
            elif (worse := worse + 1) == 3:
                break
        return best

    def _sound(self, mixture: Mixture, rows: int) -> bool:
        """A population with too few rows for its covariance gains likelihood without bound."""
        needed = 2 if self.covariance == "spherical" else len(mixture.means.T) + 1
        return bool(mixture.shares.min() * rows > needed + 0.5)

    def start(self, z: Array, populations: int, rng: np.random.Generator) -> Mixture:
        z = subsample(z, max(MOST_ROWS, 20 * populations), rng)
        centres = k_means(z, populations, rng, iterations=3)
        members = (nearest(z, centres) == np.arange(len(centres))[:, None]).astype(float)
        return self._maximise(members @ monomials(z).T, z.shape[1])

    def run(self, z: Array, mixture: Mixture) -> tuple[Mixture, list[float]]:
        """The fitted mixture, and the mean log likelihood per row after each iteration."""
        size = z.shape[1]
        keep = 4 * len(z) * (size + 1) * (size + 2) <= KEPT_MONOMIAL_BYTES
        kept = [monomials(z[rows]) for rows in blocks(len(z))] if keep else None
        history: list[float] = []
        while True:
            coefficients = mixture.coefficients()
            sums, total = np.zeros_like(coefficients), 0.0
            for terms in kept or (monomials(z[rows]) for rows in blocks(len(z))):
                responsibilities, log_density = softmax(
                    coefficients @ terms, len(z) > QUICK_FROM_ROWS
                )
                sums += responsibilities @ terms.T
                total += log_density.sum()
            history.append(total / len(z))
            settled = len(history) > 1 and abs(history[-1] - history[-2]) < self.tol
            if settled or len(history) > self.max_iter:
                return mixture, history[1:]
            mixture = self._maximise(sums, size)

    def _parameters(self, mixture: Mixture) -> int:
        size = len(mixture.means.T)
        x, y = self.inputs, size - self.inputs
        spreads = {
            "spherical": 2,
            "block": (x * (x + 1) + y * (y + 1)) // 2,
            "full": size * (size + 1) // 2,
        }
        return len(mixture) * (1 + size + spreads[self.covariance]) - 1

    def _maximise(self, sums: Array, size: int) -> Mixture:
        sums = sums[sums[:, 0] >= min(FEWEST_ROWS, sums[:, 0].max())]
        counts = sums[:, 0]
        moments = sums / counts[:, None]
        means = moments[:, 1 : size + 1]
        upper = np.triu(np.ones((size, size), dtype=bool))
        covariances = np.empty((len(sums), size, size))
        covariances[:, upper] = covariances.mT[:, upper] = moments[:, size + 1 :]
        covariances -= means[:, :, None] * means[:, None, :]
        if self.covariance != "full":
            is_input = np.arange(size) < self.inputs
            same_block = is_input[:, None] == is_input
            covariances *= same_block
            if self.covariance == "spherical":
                # Eq. 8 and 10, divided by the number of inputs and of outputs.
                variances = covariances.diagonal(axis1=1, axis2=2) @ same_block
                covariances = np.eye(size) * (variances / same_block.sum(axis=0))[:, None]
        return Mixture(counts / counts.sum(), means, covariances + self.floor * np.eye(size))
