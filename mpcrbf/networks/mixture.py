"""A mixture of Gaussians, and what follows from it in closed form."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..core.types import Array, Indices

BLOCK_ROWS = 2048
SMALLEST_LOG_RATIO = -300.0  # exp of less would make denormals, which are slow
SMALLEST_QUICK_LOG_RATIO = -80.0


def blocks(rows: int, size: int = BLOCK_ROWS) -> Iterator[slice]:
    """Row ranges small enough to stay in the processor's cache."""
    return (slice(start, start + size) for start in range(0, rows, size))


def softmax(logs: Array, quick: bool = False) -> tuple[Array, Array]:
    """Normalise exp(logs) down each column, in place. Also returns each column's log-sum-exp.

    `quick` takes the exponentials to seven digits, which most processors do several times as fast.
    """
    top = logs.max(axis=0)
    logs -= top
    np.maximum(logs, SMALLEST_QUICK_LOG_RATIO if quick else SMALLEST_LOG_RATIO, out=logs)
    np.exp(logs, out=logs, dtype=np.float32 if quick else None)
    total = logs.sum(axis=0)
    logs /= total
    return logs, top + np.log(total)


def monomials(z: Array) -> Array:
    """For rows z: 1, z and the upper triangle of z z', with a column for each row."""
    rows, size = z.shape
    result = np.empty(((size + 1) * (size + 2) // 2, rows))
    result[0], result[1 : size + 1] = 1.0, z.T
    start = size + 1
    for i in range(1, size + 1):
        np.multiply(result[i : size + 1], result[i], out=result[start : start + size + 1 - i])
        start += size + 1 - i
    return result


@dataclass(frozen=True)
class Mixture:
    """f(z) = sum over populations j of shares[j] N(z; means[j], covariances[j])."""

    shares: Array
    means: Array
    covariances: Array

    def __len__(self) -> int:
        return len(self.shares)

    def coefficients(self) -> Array:
        """C such that C @ monomials(z) is log(shares[j] N_j(z)) for each population j."""
        size = self.means.shape[1]
        precisions = np.linalg.inv(self.covariances)
        linear = (precisions @ self.means[..., None])[..., 0]
        log_volume = np.linalg.slogdet(self.covariances)[1] + size * np.log(2 * np.pi)
        constant = np.log(self.shares) - 0.5 * (log_volume + (linear * self.means).sum(axis=1))
        upper = np.triu(np.ones((size, size), dtype=bool))
        quadratic = (precisions * (0.5 * np.eye(size) - 1))[:, upper]
        return np.column_stack([constant, linear, quadratic])

    def log_density(self, z: Array) -> Array:
        coefficients = self.coefficients()
        result = np.empty(len(z))
        for rows in blocks(len(z)):
            result[rows] = softmax(coefficients @ monomials(z[rows]))[1]
        return result

    def peak_log_density(self, z: Array) -> Array:
        """Of the population that explains each row best."""
        coefficients = self.coefficients()
        return np.concatenate(
            [(coefficients @ monomials(z[r])).max(axis=0) for r in blocks(len(z))]
        )

    def marginal(self, kept: Indices, widening: float = 0.0) -> "Mixture":
        """The mixture of some coordinates, with `widening` added to each variance."""
        covariances = self.covariances[:, kept[:, None], kept] + widening * np.eye(len(kept))
        return Mixture(self.shares, self.means[:, kept], covariances)

    def unscaled(self, centre: Array, spread: Array) -> "Mixture":
        """The mixture of z * spread + centre."""
        covariances = self.covariances * np.outer(spread, spread)
        return Mixture(self.shares, self.means * spread + centre, covariances)

    def conditional(self, given: Indices, wanted: Indices, a: Array) -> tuple[Array, Array]:
        """For rows a: each population's weight (rows, populations), and its E[b | a]."""
        weights = softmax(self.marginal(given).coefficients() @ monomials(a))[0].T
        models = self.regression(given, wanted)[0]
        return weights, (a @ models[:, 1:] + models[:, :1]).swapaxes(0, 1)

    def regression(self, given: Indices, wanted: Indices) -> tuple[Array, Array]:
        """Each population's law of the wanted coordinates b, given the others a:

        E[b | a] = [1, a] @ weights[j],     slope = S_aa^-1 S_ab
        Cov[b | a] = covariances[j] = S_bb - S_ba slope
        """
        cross = self.covariances[:, given[:, None], wanted]
        slopes = np.linalg.solve(self.covariances[:, given[:, None], given], cross)
        offsets = self.means[:, None, wanted] - self.means[:, None, given] @ slopes
        covariances = self.covariances[:, wanted[:, None], wanted] - cross.mT @ slopes
        return np.concatenate([offsets, slopes], axis=1), covariances
