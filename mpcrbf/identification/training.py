"""Fitting one network to one window: EM, wider gates, a ridge refit, then refinement."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ..core.types import Array, Indices
from ..data.window import Window
from ..networks.basis import Basis, Gates, is_linear
from ..networks.clustering import subsample
from ..networks.em import EM
from ..networks.mixture import Mixture, monomials, softmax
from .fit import Fit
from .poles import stabilised
from .refinement import Effort, cross_validation_ratio, refine
from .segments import Scaled, Segments

LONG, SHORT, UNSTABLE = 128, 24, 12
"""Segment lengths. Short ones come first, since they have fewer local minima."""
FREE_RUN = 1024
"""The steps for which a candidate runs freely before it is scored."""
SMOOTH, SHARP, SWITCHING = 4.0, 0.02, 0.0
"""What is added to the gates' standardised variances, or none, for gates that switch."""
CRISP = 0.98
RIDGES = (1e-7, 1e-4, 1e-2, 1.0, 100.0)


@dataclass(frozen=True)
class Design:
    """With `lead`, a row's input is taken to have acted on that row's output already."""

    window: Window
    populations: int = 1
    widening: float = SMOOTH
    lead: bool = False
    length: int = LONG
    draw: int = 0
    """Tells apart fits that differ only in their random start."""


@dataclass(frozen=True)
class Candidate:
    design: Design
    fit: Fit
    stand_in: Design | None = None
    """For a distilled model: the member design whose held-out errors stand in for its own."""
    inherited_score: float | None = None

    @cached_property
    def error(self) -> float:
        return self.fit.error_after(FREE_RUN)

    @cached_property
    def cross_validation_ratio(self) -> float:
        fit, basis = self.fit, self.fit.basis
        if fit.error < 1e-6:
            return 1.0
        if isinstance(basis, Gates) and len(basis) > 1:
            x = fit.segments.measured()[0]
            if basis.gates(x).max(axis=0).mean() > CRISP:
                # A jump cannot be linearised, so count the parameters instead.
                return min(cross_validation_ratio(fit), 1 + 10 * len(fit.parameters) / len(x))
        return cross_validation_ratio(fit)

    @property
    def score(self) -> float:
        """The free-run error to expect on data left out of the fit."""
        if self.inherited_score is not None:
            return self.inherited_score
        return max(self.error, 1e-6) * self.cross_validation_ratio


@dataclass(frozen=True)
class Trainer:
    records: Sequence[Scaled]
    stable: bool
    seed: int
    effort: Effort = field(default_factory=Effort)

    def aligned(self, lead: bool) -> list[Scaled]:
        """The records in the causal convention, in which u[k] first shows in y[k+1]."""
        return [(y, np.vstack([v[1:], v[-1:]]) if lead else v) for y, v in self.records]

    def segments(self, design: Design, length: int | None = None) -> Segments:
        rows = sum(len(y) for y, _ in self.records)
        length = min(length or design.length, max(SHORT, rows // 3)) if self.stable else UNSTABLE
        return Segments.cut(self.aligned(design.lead), design.window, length)

    def windows(self, design: Design) -> int:
        """How many whole windows of measurements the records hold."""
        segments = self.segments(design)
        return len(segments.measured()[0]) if len(segments) else 0

    def richness(self, design: Design) -> float:
        """The least variance in any mix of one driver's lags: near 0 for a smooth signal."""
        x, window = self.segments(design).measured()[0], design.window
        blocks = np.hsplit(x[:, window.fed_back :], np.cumsum(window.driver_lags))[:-1]
        return min(float(np.linalg.eigvalsh(np.atleast_2d(np.cov(b.T)))[0]) for b in blocks)

    def train(self, design: Design, iterations: int) -> Candidate:
        x, y = self.segments(design).measured()
        basis = Gates.single(design.window.size)
        if design.populations > 1 and design.widening == SWITCHING:
            return self._switching(design, x, y, iterations)
        if design.populations > 1:
            inputs = np.arange(design.window.size)
            basis = Gates.shared(self.mixture(design, x, y).marginal(inputs, design.widening))
        return self.train_weights(design, basis, iterations)

    def _switching(self, design: Design, x: Array, y: Array, iterations: int) -> Candidate:
        """At a jump, EM finds the modes better than refinement can, so its local models stay."""
        z, given = np.hstack([x, y]), np.arange(x.shape[1])
        em = EM(len(given), max_iter=40, tol=1e-3, floor=1e-5)
        mixture = em.best(
            z, design.populations, 4, np.random.default_rng([self.seed, design.draw])
        )[0]
        basis = Gates.separating(x, softmax(mixture.coefficients() @ monomials(z))[0])
        weights = np.concatenate(mixture.regression(given, len(given) + np.arange(y.shape[1]))[0])
        return self.improve(
            Candidate(design, Fit.begin(self.segments(design), basis, weights, self.stable)),
            iterations,
        )

    def train_weights(self, design: Design, basis: Basis, iterations: int) -> Candidate:
        segments = self.segments(design)
        starts = ridge_path(basis, *segments.measured())
        fit = min((Fit.begin(segments, basis, w, self.stable) for w in starts), key=_error)
        if self.stable and not is_linear(basis):
            short = replace(fit.on(self.segments(design, SHORT)), stable=False)
            rough = replace(refine(short, iterations // 2, self.effort).on(segments), stable=True)
            fit = min(fit, rough, key=_error)
        return self.improve(Candidate(design, fit), iterations)

    def adapt(self, source: Candidate, design: Design, iterations: int) -> Candidate:
        """Fit a similar design from where `source` stands, so that the two compare fairly."""
        old, segments, size = source.fit, self.segments(design), design.window.size
        # The old regressors as a linear function of the new: exact if they are among them.
        both = np.hstack([self._regressors(design), self._regressors(source.design)])
        new, before = np.hsplit(both[~np.isnan(both).any(axis=1)], [size + 1])
        carry = np.linalg.lstsq(new, before, rcond=1e-7)[0]
        gates = Gates(old.basis.shape @ carry.T, size)
        weights = carry @ old.weights.reshape(len(gates), carry.shape[1], -1)
        anchor = old.priors.anchor.reshape(-1, carry.shape[1]) @ carry.T
        if (extra := design.populations - len(gates)) > 0:
            anchor, parents = self._split(gates, segments, extra)
            gates, weights = Gates(anchor, size), weights[parents]
        priors = replace(old.priors, anchor=anchor.ravel())
        fit = replace(old.on(segments), basis=gates, weights=np.concatenate(weights), priors=priors)
        if (
            np.array_equal(segments.spans, old.segments.spans)
            and segments.depth == old.segments.depth
        ):
            fit = replace(fit, starts=old.starts)
        return self.improve(Candidate(design, fit), iterations)

    def _regressors(self, design: Design) -> Array:
        x = np.vstack([design.window.regressors(*record) for record in self.aligned(design.lead)])
        return np.column_stack([np.ones(len(x)), x])

    def _split(self, gates: Gates, segments: Segments, extra: int) -> tuple[Array, Indices]:
        """Halve the largest populations, each across a random direction of its own data."""
        rng, x = np.random.default_rng(self.seed), segments.measured()[0]
        shape, parents = gates.shape.copy(), np.arange(len(gates))
        for _ in range(extra):
            shares = Gates(shape, gates.inputs).gates(x)
            j = shares.sum(axis=1).argmax()
            share, direction = shares[j] / shares[j].sum(), rng.normal(size=x.shape[1])
            along = x @ direction
            cut = (
                np.append(-share @ along, direction) * 0.3 / np.sqrt(np.cov(along, aweights=share))
            )
            shape[j, 0] -= np.log(2 * np.cosh(0.3))
            shape, parents = np.vstack([shape, shape[j] - cut]), np.append(parents, parents[j])
            shape[j] += cut
        return shape, parents

    def improve(self, candidate: Candidate, iterations: int) -> Candidate:
        fit = refine(candidate.fit, iterations, self.effort)
        if self.stable and is_linear(fit.basis):
            mean = fit.segments.measured()[0].mean(axis=0)
            fit = replace(fit, weights=stabilised(fit.segments.window, fit.weights, mean))
        return Candidate(candidate.design, fit)

    def mixture(self, design: Design, x: Array, y: Array, floor: float = 1e-3) -> Mixture:
        rng = np.random.default_rng([self.seed, design.draw])
        z = subsample(np.hstack([x, y]), 8000, rng)
        em = EM(x.shape[1], max_iter=20, tol=1e-2, floor=floor)
        return em.run(z, em.start(z, design.populations, rng))[0]


def _error(fit: Fit) -> float:
    return fit.error


def ridge_path(basis: Basis, x: Array, y: Array) -> list[Array]:
    """One-step least-squares weights, under weaker and stronger pulls toward a shared model."""
    features = basis.features(x)
    gram, moments, identity = features.T @ features, features.T @ y, np.eye(features.shape[1])
    common = basis.common(len(identity))
    local = identity - common @ common.T
    ridges = RIDGES if np.trace(local) > 0.5 else (0.0,)
    return [np.linalg.solve(gram + r * local + 1e-9 * identity, moments) for r in ridges]
