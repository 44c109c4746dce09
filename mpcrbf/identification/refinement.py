"""Levenberg-Marquardt on the multi-step error of a network that feeds on its own outputs.

It minimises, over the weights w, the basis's tunable entries a, and each segment's start:

    sum over outputs of |run - y|^2 / (variance * memory)  +  prior(w, a)

`memory` is the residual's correlation time in samples: a slow error counts once, not once a
sample. The prior draws the local models toward one shared model and the gates toward their first
shape, as strongly as the evidence suggests (MacKay's update), so there is nothing to tune.
"""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy.linalg import block_diag
from scipy.linalg.lapack import dpotrf, dpotri, dpotrs

from ..core.types import Array
from ..networks.basis import Gates, is_linear
from .fit import SMALLEST_VARIANCE, Fit, geometric_mean
from .poles import spectral_radius

COMMON_PRECISION = 0.25  # standardised linear coefficients are of order 1
CHUNK_BYTES = 4_000_000
GATE_PRECISIONS = (1e-3, 10.0)  # any firmer, and an early poor fit would freeze the gates
FOLDS = 8
STALLED_ITERATIONS = 4


@dataclass
class Effort:
    """Work done, in nominal seconds: counted from the arithmetic, so the same on any machine."""

    spent: float = 0.0

    @staticmethod
    def per_iteration(equations: int, parameters: int) -> float:
        return 0.005 + equations * parameters * (1.2e-8 + 5e-11 * parameters)


def refine(fit: Fit, iterations: int, effort: Effort, tol: float = 2e-3) -> Fit:
    """The iterate of least error. Stops once a few in a row have not lowered it by `tol`."""
    best, mark, stalled = fit, fit.error, 0
    for iteration in range(iterations):
        effort.spent += effort.per_iteration(fit.runs.size, len(fit.parameters))
        problem = _Linearised(fit)
        if iteration >= 1:
            problem.update_priors()
        if (better := problem.improve()) is None:
            break
        fit = better
        best = min(best, fit, key=lambda candidate: candidate.error)
        mark, stalled = (fit.error, 0) if fit.error < mark * (1 - tol) else (mark, stalled + 1)
        if stalled == max(STALLED_ITERATIONS, iterations // 4):
            break
    return best


def relaxed(fit: Fit, iterations: int) -> Fit:
    """The last iterate. What these segments do not determine goes back toward the prior, so a
    fit forgets the data that were taken away."""
    for _ in range(iterations):
        if (better := _Linearised(fit).improve()) is None:
            break
        fit = better
    return fit


def cross_validation_ratio(fit: Fit) -> float:
    """How many times larger a block's error would be, to first order, had it been left out."""
    problem, size = _Linearised(fit), len(fit.parameters)
    edges = np.unique(np.linspace(0, len(fit.segments), FOLDS + 1).round().astype(int))
    folds = [slice(*pair) for pair in pairwise(edges.tolist())]
    parts = [_Normal.of(fit, problem.scale, fold).reduced(0.0) for fold in folds]
    prior, pull = problem.prior()
    hessian, gradient = sum(p[0] for p in parts) + prior, sum(p[1] for p in parts) + pull
    remaining, ratios = _solve(hessian, gradient), []
    for fold, (own_hessian, own_gradient, gains, _) in zip(folds, parts, strict=True):
        # Relative to the fit's own remaining step, so that an unfinished fit is not credited.
        change = remaining - _solve(hessian - own_hessian, gradient - own_gradient)
        moves = np.hstack([np.broadcast_to(change, (len(gains), size)), -gains @ change])
        shifts = np.concatenate(
            [
                fit.sensitivities(chunk)
                @ moves[chunk.start - fold.start : chunk.stop - fold.start, None, :, None]
                for chunk in _chunks(fit, fold)
            ]
        )[..., 0]
        inside = fit.residuals[fold]
        outside = inside + shifts * fit.segments.seen[fold]
        ratios.append(np.sqrt(fit.mean_square(outside) / fit.mean_square(inside)))
    # A geometric mean, since one rare event that is left out linearises poorly.
    return max(1.0, geometric_mean(np.array(ratios)))


@dataclass(frozen=True)
class _Normal:
    """J'J and J'r in blocks: the parameters, each segment's start, and their coupling."""

    hessian: Array
    gradient: Array
    start_hessians: Array
    start_gradients: Array
    couplings: Array

    @classmethod
    def of(cls, fit: Fit, scale: Array, segments: slice) -> "_Normal":
        size = len(fit.parameters)
        hessian, gradient, blocks = np.zeros((size, size)), np.zeros(size), []
        for chunk in _chunks(fit, segments):
            slopes = fit.sensitivities(chunk)
            slopes *= (fit.segments.seen[chunk] * scale)[..., None]
            slopes = slopes.reshape(len(slopes), -1, slopes.shape[-1])
            flat = slopes.reshape(-1, slopes.shape[-1])
            pulls = ((fit.residuals[chunk] * scale).reshape(len(slopes), 1, -1) @ slopes)[:, 0]
            hessian += (flat.T @ flat)[:size, :size]
            gradient += pulls[:, :size].sum(axis=0)
            blocks.append(np.dstack([slopes[..., size:].mT @ slopes, pulls[:, size:]]))
        couplings, own, pulls = np.split(np.concatenate(blocks), [size, -1], axis=2)
        ridge = 1e-12 * own.max(axis=(1, 2), keepdims=True) + 1e-12
        return cls(hessian, gradient, own + ridge * np.eye(own.shape[1]), pulls, couplings)

    def reduced(self, damping: float) -> tuple[Array, Array, Array, Array]:
        """Eliminate the starts (a Schur complement); their step is -(offsets + gains @ step)."""
        damped = self.start_hessians * (1 + damping * np.eye(self.start_hessians.shape[1]))
        inverses = np.linalg.inv(damped)
        gains, offsets = inverses @ self.couplings, inverses @ self.start_gradients
        couplings = self.couplings.reshape(-1, len(self.gradient)).T
        hessian = self.hessian - couplings @ gains.reshape(-1, len(self.gradient))
        return hessian, self.gradient - couplings @ offsets.ravel(), gains, offsets[..., 0]


class _Linearised:
    """The least-squares problem around one fit."""

    def __init__(self, fit: Fit) -> None:
        self.fit, self.priors = fit, fit.priors
        slow = fit.mean_square(fit.residuals) * _memory(fit.residuals)
        white = fit.mean_square(np.diff(fit.residuals, axis=1)) / 2 + SMALLEST_VARIANCE
        # A start may differ from its measurements by the sensor's noise, not by the model's error.
        self.scale = np.tile(slow**-0.5, (fit.runs.shape[1], 1))
        self.scale[: fit.segments.depth] = np.minimum(white, slow) ** -0.5
        common = fit.basis.common(len(fit.weights))
        self.shared = common @ common.T
        self.local = np.eye(len(fit.weights)) - self.shared
        self._normal: _Normal | None = None

    @property
    def normal(self) -> _Normal:
        if self._normal is None:
            self._normal = _Normal.of(self.fit, self.scale, slice(0, len(self.fit.segments)))
        return self._normal

    def prior(self) -> tuple[Array, Array]:
        """The prior's precision, and its gradient."""
        precision: Array = block_diag(
            *(p * self.local + COMMON_PRECISION * self.shared for p in self.priors.weights),
            self.priors.gates * np.eye(len(self.priors.anchor)),
        )
        return precision, precision @ _offset(self.fit)

    def update_priors(self) -> None:
        """precision = (parameters that the data determine) / (their squared size)."""
        size = len(self.fit.weights)
        if (free := np.trace(self.local)) < 0.5:
            return
        (hessian, gradient, _, _), (prior, pull) = self.normal.reduced(0.0), self.prior()
        covariance = _solve(hessian + prior)
        # Sizes where the search is heading: an unfinished fit would understate them.
        goal = _offset(self.fit) - covariance @ (gradient + pull)
        goal, shift = np.split(goal, [self.fit.weights.size])
        precisions, gates = self.priors.weights.copy(), self.priors.gates
        for i, weights in enumerate(goal.reshape(-1, size)):
            block = covariance[i * size : (i + 1) * size, i * size : (i + 1) * size]
            determined = free - precisions[i] * (block * self.local).sum()
            precisions[i] = _approach(precisions[i], determined, weights @ self.local @ weights)
        if len(shift):
            determined = len(shift) - gates * covariance.diagonal()[-len(shift) :].sum()
            gates = float(np.clip(_approach(gates, determined, shift @ shift), *GATE_PRECISIONS))
        self.priors = replace(self.priors, weights=precisions, gates=gates)

    def improve(self) -> Fit | None:
        """One damped Gauss-Newton step that lowers the objective, if there is one."""
        (prior, pull), metric = self.prior(), self._metric()
        before, fit = self._objective(self.fit, prior), replace(self.fit, priors=self.priors)
        damping = min(fit.damping, 1e-2)
        for _ in range(10):
            hessian, gradient, gains, offsets = self.normal.reduced(damping)
            change = -_solve(hessian + prior + damping * metric, gradient + pull)
            trial = replace(fit, damping=max(damping / 8, 1e-14))
            trial = trial.moved(change, -(offsets + gains @ change))
            if self._objective(trial, prior) < before and not _destabilises(fit, trial):
                return trial
            damping *= 6 if damping > 1e-9 else 100
        return None

    def _metric(self) -> Array:
        """Damp a step by how much it changes a prediction, since lags are nearly collinear."""
        fit, diagonal = self.fit, self.normal.hessian.diagonal()
        if not isinstance(fit.basis, Gates) or not fit.basis.affine:
            return np.diag(diagonal + 1e-9 * diagonal.max())
        x = fit.segments[:32].regressors(fit.runs[:32])
        terms = np.column_stack([np.ones(len(x)), x])
        moments = terms.T @ terms / len(x) + 1e-3 * np.eye(terms.shape[1])
        levels = [
            np.full(len(part), part.mean())
            for part in np.split(diagonal, [fit.weights.size])
            if len(part)
        ]
        return np.kron(np.diag(np.concatenate(levels)[:: len(moments)]), moments).astype(float)

    def _objective(self, fit: Fit, prior: Array) -> float:
        offset = _offset(fit)
        return float(((fit.residuals * self.scale) ** 2).sum() + offset @ prior @ offset)


def _destabilises(fit: Fit, trial: Fit) -> bool:
    """Fitted starts could hide a spare pole that creeps outside the unit circle."""
    if not (fit.stable and is_linear(fit.basis)):
        return False
    before, after = (spectral_radius(f.segments.window, f.weights) for f in (fit, trial))
    return after > max(before, 1.0001)


def _offset(fit: Fit) -> Array:
    return np.concatenate([fit.weights.T.ravel(), fit.basis.tunable - fit.priors.anchor])


def _chunks(fit: Fit, segments: slice) -> list[slice]:
    each = max(4, CHUNK_BYTES // (8 * fit.runs[0].size * len(fit.parameters)))
    starts = range(segments.start, segments.stop, each)
    return [slice(start, min(start + each, segments.stop)) for start in starts]


def _solve(matrix: Array, right: Array | None = None) -> Array:
    """For a matrix that is positive definite but for rounding; without `right`, its inverse."""
    ridge = 1e-14 * np.abs(matrix.diagonal()).max() + 1e-30
    for _ in range(16):
        factor, failed = dpotrf(matrix + ridge * np.eye(len(matrix)), overwrite_a=True)
        if not failed:
            break
        ridge *= 10
    if right is not None:
        return np.asarray(dpotrs(factor, right)[0])
    upper = dpotri(factor)[0]
    return np.asarray(upper + np.triu(upper, 1).T)


def _memory(residuals: Array) -> Array:
    """1 + 2 (sum of the autocorrelations, up to the first that is not positive)."""
    length = residuals.shape[1]
    power = (np.abs(np.fft.rfft(residuals, 2 * length, axis=1)) ** 2).sum(axis=0)
    covariances = np.fft.irfft(power, axis=0)[:length]
    leading = covariances * np.minimum.accumulate(covariances > 0, axis=0)
    result: Array = np.maximum(2 * leading.sum(axis=0) / np.maximum(leading[0], 1e-300) - 1, 1)
    return result


def _approach(precision: float, determined: float, squared_size: Array) -> float:
    wanted = max(determined, 1e-3) / max(float(squared_size), 1e-30)
    return float(np.clip(np.clip(wanted, precision / 5, precision * 2), 1e-12, 1e8))
