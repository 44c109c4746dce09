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
FEWEST_ROWS = 1.5  # a population that holds less has vanished


@dataclass(frozen=True)
class EM:
    """Settings for rows z = (x, y) whose first `inputs` coordinates are x."""

    inputs: int
    covariance: Covariance = "full"
    max_iter: int = 100
    tol: float = 1e-4
    floor: float = VARIANCE_FLOOR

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
                responsibilities, log_density = softmax(coefficients @ terms)
                sums += responsibilities @ terms.T
                total += log_density.sum()
            history.append(total / len(z))
            settled = len(history) > 1 and abs(history[-1] - history[-2]) < self.tol
            if settled or len(history) > self.max_iter:
                return mixture, history[1:]
            mixture = self._maximise(sums, size)

    def parameters(self, mixture: Mixture) -> int:
        """The number of free parameters, for BIC."""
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
