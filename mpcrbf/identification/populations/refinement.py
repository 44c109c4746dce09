"""Levenberg-Marquardt on a network's innovations, over the weights w and the gates' entries a:

    sum over outputs of (|residuals|^2 / their variance + |errors from the guide|^2) / memory
        +  prior(w, a)

`memory` is the residuals' correlation time in samples: a free run's slow error counts once, not
once a sample. The prior draws the local models toward one shared model and the gates toward their
first shape, as strongly as the evidence suggests (MacKay's update), so there is nothing to tune.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.linalg import block_diag

from ...core.types import Array
from ...networks.basis import Gates, is_linear
from ..linear_algebra import solve
from .fit import LEAST_PRECISION, Fit
from .poles import spectral_radius

COMMON_PRECISION = 0.25  # standardised linear coefficients are of order 1
GATE_PRECISIONS = (1e-3, 10.0)  # any firmer, and an early poor fit would freeze the gates
STEPS_PER_ROUND = 3
"""The observer is held for this many, since renewing it costs as much as one."""
SETTLED = 1e-3
"""A round that lowers the error by a smaller share is the last."""
CHUNK_BYTES = 16_000_000
BLOCKS = 6


@dataclass
class Work:
    """Done so far, in nominal seconds: counted from the arithmetic, so the same on any machine."""

    spent: float = 0.0

    @staticmethod
    def per_round(readings: int, parameters: int) -> float:
        return STEPS_PER_ROUND * (0.01 + readings * parameters * (1.5e-8 + 3e-11 * parameters))


def refine(fit: Fit, rounds: int, work: Work, stable: bool) -> Fit:
    """The iterate of least error. Each round renews the observer, and then takes a few steps."""
    best = fit = fit.retuned()
    for number in range(rounds):
        work.spent += work.per_round(fit.segments.y.size, len(fit.parameters))
        before = fit.penalised_error
        for step in range(STEPS_PER_ROUND):
            problem = _Linearised(fit)
            if number or step:
                problem.update_priors()
            if (better := problem.improve(stable)) is None:
                break
            fit = better
        fit = fit.retuned()
        best = min(fit, best, key=lambda each: each.penalised_error)
        if abs(fit.penalised_error - before) < SETTLED:
            break
    return best


def relaxed(fit: Fit, steps: int, stable: bool) -> Fit:
    """The last iterate. What these segments do not determine goes back toward the prior, so a
    fit forgets the data that were taken away."""
    fit = replace(fit, damping=1e-7)
    for _ in range(steps):
        if (better := _Linearised(fit).improve(stable)) is None:
            break
        fit = better
    return fit


def cross_validation_ratio(fit: Fit) -> float:
    """How many times larger a block's error would be, to first order, had it been left out."""
    problem = _Linearised(fit)
    edges = np.unique(np.linspace(0, len(fit.segments), BLOCKS + 1).round().astype(int))
    blocks = [slice(*pair) for pair in pairwise(edges.tolist())]
    parts = [_normal_equations(fit, problem.scale, block) for block in blocks]
    terms = [*parts, problem.guided, problem.prior()]
    hessian, gradient = (np.sum(each, axis=0) for each in zip(*terms, strict=True))
    remaining, logs = solve(hessian, gradient), []
    for block, (own_hessian, own_gradient) in zip(blocks, parts, strict=True):
        # Relative to the fit's own remaining step, so that an unfinished fit is not credited.
        change = remaining - solve(hessian - own_hessian, gradient - own_gradient)
        inside = ((fit.residuals[:, block] * problem.scale) ** 2).sum() + 1e-300
        logs.append(np.log1p(max(change @ (2 * own_gradient + own_hessian @ change) / inside, 0)))
    # A geometric mean, since one rare event that is left out linearises poorly.
    return float(np.exp(np.mean(logs) / 2))


def covariance_of(fit: Fit) -> Array:
    """Of its parameters, by Laplace's approximation."""
    problem = _Linearised(fit)
    return solve(problem.whole[0] + problem.prior()[0])


class _Linearised:
    """The least-squares problem around one fit."""

    def __init__(self, fit: Fit) -> None:
        self.fit, self.priors = fit, fit.priors
        self.guide_scale = _memory(fit.residuals) ** -0.5
        self.scale = self.guide_scale * fit.mean_square**-0.5
        common = fit.basis.common(len(fit.weights))
        self.shared = common @ common.T
        self.local = np.eye(len(fit.weights)) - self.shared

    @cached_property
    def guided(self) -> tuple[Array, Array]:
        """The made-up records' share of the normal equations."""
        if self.fit.guided:
            return _normal_equations(self.fit.guided, self.guide_scale)
        size = len(self.fit.parameters)
        return np.zeros((size, size)), np.zeros(size)

    @cached_property
    def whole(self) -> tuple[Array, Array]:
        hessian, gradient = _normal_equations(self.fit, self.scale)
        return hessian + self.guided[0], gradient + self.guided[1]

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
        (hessian, gradient), (prior, pull) = self.whole, self.prior()
        covariance = solve(hessian + prior)
        # Sizes where the search is heading: an unfinished fit would understate them.
        goal = _offset(self.fit) - covariance @ (gradient + pull)
        goal, shift = np.split(goal, [self.fit.weights.size])
        precisions, gates = self.priors.weights.copy(), self.priors.gates
        for i, weights in enumerate(goal.reshape(-1, size)):
            block = covariance[i * size : (i + 1) * size, i * size : (i + 1) * size]
            determined = free - precisions[i] * (block * self.local).sum()
            wanted = _approach(precisions[i], determined, weights @ self.local @ weights)
            precisions[i] = max(wanted, LEAST_PRECISION)
        if len(shift):
            determined = len(shift) - gates * covariance.diagonal()[-len(shift) :].sum()
            gates = float(np.clip(_approach(gates, determined, shift @ shift), *GATE_PRECISIONS))
        self.priors = replace(self.priors, weights=precisions, gates=gates)

    def improve(self, stable: bool) -> Fit | None:
        """One damped Gauss-Newton step that lowers the objective, if there is one."""
        (hessian, gradient), (prior, pull), metric = self.whole, self.prior(), self._metric()
        before, fit = self._objective(self.fit, prior), replace(self.fit, priors=self.priors)
        damping = min(fit.damping, 1e-2)
        while damping < 100:
            change = -solve(hessian + prior + damping * metric, gradient + pull)
            trial = replace(fit, damping=max(damping / 8, 1e-10)).moved(change)
            if self._objective(trial, prior) < before and not (
                stable and _destabilises(fit, trial)
            ):
                return trial
            damping *= 6 if damping > 1e-5 else 30
        return None

    def _metric(self) -> Array:
        """Damp a step by how much it changes a prediction, since lags are nearly collinear."""
        fit, diagonal = self.fit, self.whole[0].diagonal()
        if not isinstance(fit.basis, Gates) or not fit.basis.affine:
            return np.diag(diagonal + 1e-9 * diagonal.max())
        x = fit.segments[:32].windows.reshape(-1, fit.segments.window.size)
        terms = np.column_stack([np.ones(len(x)), x])
        moments = terms.T @ terms / len(x) + 1e-3 * np.eye(terms.shape[1])
        parts = np.split(diagonal, [fit.weights.size])
        levels = np.concatenate([np.full(len(part), part.mean()) for part in parts if len(part)])
        return np.kron(np.diag(levels[:: len(moments)]), moments).astype(float)

    def _objective(self, fit: Fit, prior: Array) -> float:
        offset = _offset(fit)
        astray = (fit.astray * self.guide_scale**2).sum()
        return float(((fit.residuals * self.scale) ** 2).sum() + astray + offset @ prior @ offset)


def _normal_equations(fit: Fit, scale: Array, segments: slice = slice(None)) -> tuple[Array, Array]:
    """J'J and J'r."""
    size, (first, last, _) = len(fit.parameters), segments.indices(len(fit.segments))
    hessian, gradient = np.zeros((size, size)), np.zeros(size)
    each = max(4, CHUNK_BYTES // (8 * fit.residuals[:, 0].size * size))
    for start in range(first, last, each):
        chunk = slice(start, min(start + each, last))
        slopes = fit.sensitivities(chunk)
        slopes *= scale[:, None]
        flat = slopes.reshape(-1, size)
        hessian += flat.T @ flat
        gradient += (fit.residuals[:, chunk] * scale).ravel() @ flat
    return hessian, gradient


def _destabilises(fit: Fit, trial: Fit) -> bool:
    """The observer could hide a spare pole that creeps outside the unit circle."""
    if not is_linear(fit.basis):
        return False
    before, after = (spectral_radius(f.segments.window, f.weights) for f in (fit, trial))
    return after > max(before, 1.0001)


def _offset(fit: Fit) -> Array:
    return np.concatenate([fit.weights.T.ravel(), fit.basis.tunable - fit.priors.anchor])


def _memory(residuals: Array) -> Array:
    """1 + 2 (sum of the autocorrelations, up to the first that is not positive)."""
    steps = len(residuals)
    power = (np.abs(np.fft.rfft(residuals, 2 * steps, axis=0)) ** 2).sum(axis=1)
    covariances = np.fft.irfft(power, axis=0)[:steps]
    leading = covariances * np.minimum.accumulate(covariances > 0, axis=0)
    result: Array = np.maximum(2 * leading.sum(axis=0) / np.maximum(leading[0], 1e-300) - 1, 1)
    return result


def _approach(precision: float, determined: float, squared_size: Array) -> float:
    wanted = max(determined, 1e-3) / max(float(squared_size), 1e-30)
    return float(np.clip(np.clip(wanted, precision / 5, precision * 2), 1e-12, 1e8))
