"""A high-order ARX model of all outputs, held in check by a prior instead of by a search.

    y[k+1] = constant + sum over signals s and ages i of  h_s[i] s[k - i]  +  e

Each h is smooth and dies out (Pillonetto, Chen, Chiuso, De Nicolao and Ljung, Regularized System
Identification, 2022). Its size comes from MacKay's fixed point, under which a signal with no effect
fades by itself. How soon the outputs' and the drivers' die out is chosen by the evidence.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular
from scipy.linalg.lapack import dtrtri

from ...core.types import Array, Indices
from ..records import Scaled
from .features import Features, Moments

FIRST_ROUNDS, ROUNDS = 4, 25
"""Of the fixed point: for each pair of decays that is tried, and then for the best."""
SETTLED = 0.05
"""A round that raises twice the log evidence by less is the last."""
FADED = 0.01
"""A signal is left out once the data determine less than this much of one of its weights."""
WEAKEST_PRIOR, EXACT, NUDGE = 1e-7, 1e-11, 1e-3


class Posterior(NamedTuple):
    """Of one output's weights, on some `columns` of the features."""

    columns: Indices
    precisions: Array
    """The prior's, times the variance of e."""
    weights: Array
    root: Array
    """The upper Cholesky factor of the weights' precision, times that variance."""
    variance: float
    evidence: float
    """Twice its logarithm, but for a constant."""

    @classmethod
    def of(cls, moments: Moments, columns: Indices, precisions: Array) -> "Posterior":
        cross = moments.cross[columns]
        root = cholesky(moments.gram[np.ix_(columns, columns)] + np.diag(precisions))
        weights = cho_solve((root, False), cross)
        rows = max(moments.rows, 1)
        variance = (moments.square - weights @ cross) / rows
        variance = max(variance, 0) + EXACT
        volume = np.log(precisions).sum() - 2 * np.log(root.diagonal()).sum()
        return cls(columns, precisions, weights, root, variance, volume - rows * np.log(variance))

    def retuned(self, moments: Moments, signal_of: Indices) -> "Posterior":
        """A signal's precision = variance (weights that the data fix) / (their squared size)."""
        signal = signal_of[self.columns]
        variances = (dtrtri(self.root)[0] ** 2).sum(axis=1)
        determined = np.bincount(signal, 1 - self.precisions * variances)[signal]
        sizes = np.bincount(signal, self.weights**2)[signal]
        precisions = np.maximum(determined * self.variance / (sizes + 1e-30), WEAKEST_PRIOR)
        kept = determined > FADED
        precisions[-1], kept[-1] = WEAKEST_PRIOR, True  # the constant
        return self.of(moments, self.columns[kept], precisions[kept])


@dataclass(frozen=True)
class Regression:
    features: Features
    posteriors: tuple[Posterior, ...]

    @classmethod
    def of(cls, records: Sequence[Scaled], delays: Sequence[int] | None) -> "Regression":
        features = Features(records, delays)
        return cls(features, tuple(_fitted(features, i) for i in range(features.outputs)))

    def without_fold(self, fold: int) -> "Regression":
        refits = (
            Posterior.of(self.features.moments(output, fold), own.columns, own.precisions)
            for output, own in enumerate(self.posteriors)
        )
        return Regression(self.features, tuple(refits))

    @property
    def evidence(self) -> Array:
        return np.array([own.evidence for own in self.posteriors])

    def step_responses(self, steps: int, draws: int = 0) -> Array:
        """(1 + draws, steps, outputs, drivers), from the sample after the step. For each draw, the
        weights are moved by `NUDGE` times a random error of theirs."""
        outputs, h = self.features.outputs, self._coefficients(draws)
        ages = 1 + int(np.flatnonzero(h[0].any(axis=(0, 2))).max(initial=0))
        of_outputs = h[:, :, :ages, :outputs][:, :, ::-1].reshape(len(h), outputs, -1)
        forced = h[:, :, :ages, outputs:].cumsum(axis=2)
        y = np.zeros((len(h), ages + steps, outputs, forced.shape[-1]))
        with np.errstate(all="ignore"):
            for k in range(steps):
                past = y[:, k : ages + k].reshape(len(h), ages * outputs, -1)
                y[:, ages + k] = of_outputs @ past + forced[:, :, min(k, ages - 1)]
        return y[:, ages:]

    def _coefficients(self, draws: int) -> Array:
        """h, as (1 + draws, outputs, ages, signals)."""
        features, rng = self.features, np.random.default_rng(0)
        weights = np.zeros((1 + draws, features.outputs, len(features.signal_of)))
        for output, own in enumerate(self.posteriors):
            errors = solve_triangular(own.root, rng.normal(size=(len(own.root), 1 + draws))).T
            errors[0] = 0
            weights[:, output, own.columns] = own.weights + NUDGE * np.sqrt(own.variance) * errors
        by_signal = [
            weights[..., features.signal_of == signal] @ basis.T
            for signal, basis in enumerate(features.bases)
        ]
        return np.stack(by_signal, axis=-1)


def _fitted(features: Features, output: int) -> Posterior:
    moments = features.moments(output)

    def tuned(fit: Posterior, rounds: int) -> Posterior:
        for _ in range(rounds):
            before, fit = fit.evidence, fit.retuned(moments, features.signal_of)
            if abs(fit.evidence - before) < SETTLED:
                break
        return fit

    @functools.cache
    def with_decays(pair: tuple[int, ...]) -> Posterior:
        columns = features.columns(output, *pair)
        return tuned(Posterior.of(moments, columns, np.ones(len(columns))), FIRST_ROUNDS)

    pairs = product(range(len(features.decays)), repeat=2)
    return tuned(max(map(with_decays, pairs), key=lambda fit: fit.evidence), ROUNDS)
