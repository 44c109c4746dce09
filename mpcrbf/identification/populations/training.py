"""Fitting one network to one window: EM, wider gates, a ridge refit, then refinement."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ...core.types import Array
from ...data.window import Window
from ...networks.basis import Basis, Gates, is_linear
from ...networks.clustering import subsample
from ...networks.em import EM
from ...networks.mixture import Mixture, monomials, softmax
from ..records import Scaled, bridged, rows_in
from .fit import Fit, Guide
from .observer import Variances
from .poles import stabilised
from .refinement import Work, cross_validation_ratio, refine
from .segments import Segments

SMOOTH, SHARP = 4.0, 0.2
"""What is added to the gates' standardised variances: EM's own are too thin for control."""
SHORT_SEGMENT, SEGMENT, LONG_SEGMENT = 24, 128, 512
"""In samples. Short free runs come first, since they have fewer local minima."""
FIRST_GUIDED_STEPS = 4
CRISP = 0.9
"""Gates switch if the strongest has this much of a row, on average."""
BOLDNESS, UNHARMED = (0.5, 0.3, 0.15, 0.05), 1.5
"""How far a split parts the log gates over the data, and by what factor it may raise the error.
Local models can be large and cancel, so even a slight change of the gates may upset a run."""
RIDGES = (1e-5, 1e-3, 1.0, 100.0)
PROCESS_RATIOS = (1e-3, 1.0, 100.0)
MIXTURE_ROWS, TUNING_ROUNDS = 8000, 5


@dataclass(frozen=True)
class Trained:
    fit: Fit
    long_segments: Segments | None
    """For a free run. Over short segments, its fitted starts could hide a drift."""

    @property
    def window(self) -> Window:
        return self.fit.segments.window

    @property
    def populations(self) -> int:
        return len(self.fit.basis)

    @cached_property
    def error(self) -> float:
        return (self.fit.on(self.long_segments) if self.long_segments else self.fit).error

    @cached_property
    def score(self) -> float:
        """The error to expect on data left out of the fit."""
        fit, ratio = self.fit, cross_validation_ratio(self.fit)
        x = fit.segments.measured()[0]
        if isinstance(fit.basis, Gates) and fit.basis.gates(x).max(axis=0).mean() > CRISP:
            # A jump cannot be linearised, so count the parameters instead, as Schwarz does.
            ratio = min(ratio, np.exp(len(fit.parameters) * np.log(len(x)) / (2 * len(x))))
        return self.error * ratio


@dataclass(frozen=True)
class Trainer:
    records: list[Scaled]
    variances: Variances
    """To start from."""
    free_run: bool
    """Whether it fits free runs, and not the innovations of a filter that tracks a load."""
    stable: bool
    seed: int
    work: Work = field(default_factory=Work)

    def segments(self, window: Window, length: int = SEGMENT) -> Segments:
        return Segments.cut(self.records, window, min(length, max(24, rows_in(self.records) // 3)))

    def linear(self, window: Window, rounds: int) -> Trained:
        return self.with_basis(self.segments(window), Gates.single(window.size), rounds)

    def blended(self, window: Window, populations: int, widening: float, rounds: int) -> Trained:
        segments = self.segments(window)
        mixture = mixture_of(*segments.measured(), populations, self.seed, floor=1e-3)
        gates = Gates.shared(mixture.marginal(np.arange(window.size), widening))
        return self.with_basis(segments, gates, rounds)

    def switching(self, window: Window, populations: int, rounds: int) -> Trained:
        """At a jump, EM finds the modes better than refinement can, so its local models stay."""
        segments = self.segments(window)
        x, y = segments.measured()
        z, given = np.hstack([x, y]), np.arange(x.shape[1])
        em = EM(len(given), max_iter=40, tol=1e-3, floor=1e-5)
        mixture = em.best(z, populations, 4, np.random.default_rng(self.seed))[0]
        basis = Gates.separating(x, softmax(mixture.coefficients() @ monomials(z))[0])
        weights = np.concatenate(mixture.regression(given, len(given) + np.arange(y.shape[1]))[0])
        return self.improved(Fit.begin(segments, basis, weights, self.variances), rounds)

    def with_basis(self, segments: Segments, basis: Basis, rounds: int) -> Trained:
        paths = ridge_path(basis, *segments.measured())
        variances = self.variances.for_free_run() if self.free_run else self.variances
        fit = min(
            (Fit.begin(segments, basis, weights, variances) for weights in paths),
            key=lambda f: f.error,
        )
        if self.free_run and not is_linear(basis):
            fit = refine(
                fit.on(self.segments(segments.window, SHORT_SEGMENT)), 1, self.work, self.stable
            ).on(segments)
        return self.improved(fit, rounds)

    def carried(self, source: Trained, window: Window, rounds: int) -> Trained:
        """Another window, fitted from where `source` stands."""
        old, size = source.fit, window.size
        # The old regressors as a linear function of the new: exact if they are among them.
        both = np.hstack([self._regressors(window), self._regressors(source.window)])
        new, before = np.hsplit(both[~np.isnan(both).any(axis=1)], [size + 1])
        carry = np.linalg.lstsq(new, before, rcond=1e-7)[0]
        gates = Gates(old.basis.shape @ carry.T, size)
        weights = np.concatenate(carry @ old.weights.reshape(len(gates), carry.shape[1], -1))
        anchor = old.priors.anchor.reshape(-1, carry.shape[1]) @ carry.T
        fit = replace(
            old, basis=gates, weights=weights, priors=replace(old.priors, anchor=anchor.ravel())
        )
        return self.improved(fit.on(self.segments(window)), rounds)

    def split(self, source: Trained, populations: int, rounds: int) -> Trained:
        """More populations, cut as boldly as leaves the fit whole."""
        for boldness in BOLDNESS:
            fit = _split(source.fit, populations, boldness, np.random.default_rng(self.seed))
            if fit.error < UNHARMED * source.fit.error:
                break
        return self.improved(fit, rounds)

    def improved(self, fit: Fit, rounds: int) -> Trained:
        if self.free_run != (variances := fit.observer.variances).free_run:
            fit = fit.on(
                fit.segments, variances.for_free_run() if self.free_run else self.variances
            )
        fit = refine(fit, rounds, self.work, self.stable)
        if self.stable and is_linear(fit.basis):
            mean = fit.segments.measured()[0].mean(axis=0)
            fit = replace(fit, weights=stabilised(fit.segments.window, fit.weights, mean))
        return Trained(
            fit, self.segments(fit.segments.window, LONG_SEGMENT) if self.free_run else None
        )

    def guided(self, fit: Fit, guide: Guide | None) -> Fit:
        """Short runs come first: where a long one has gone wild, it gives no useful slope."""
        if guide is None:
            return fit
        fit = self.improved(replace(fit, guide=guide.first(FIRST_GUIDED_STEPS)), 2).fit
        return self.improved(replace(fit, guide=guide), 4).fit

    def tracking(self, fit: Fit) -> Fit:
        """The same network behind a filter that tracks a load, with the likeliest variances."""
        segments, sensor = self.segments(fit.segments.window), self.variances.sensor
        starts = (
            replace(self.variances, process=ratio * sensor, load=1e-3 * ratio * sensor)
            for ratio in PROCESS_RATIOS
        )
        fit = min(
            (fit.on(segments, start) for start in (self.variances, *starts)), key=lambda f: f.error
        )
        for _ in range(TUNING_ROUNDS):
            fit = fit.retuned()
        return fit

    def _regressors(self, window: Window) -> Array:
        x = np.vstack([window.regressors(bridged(y), v) for y, v in self.records])
        return np.column_stack([np.ones(len(x)), x])


def _split(fit: Fit, populations: int, boldness: float, rng: np.random.Generator) -> Fit:
    """Halve the largest populations, each across a random direction of its own data."""
    x, size = fit.segments.measured()[0], fit.segments.window.size
    shape, models = fit.basis.shape.copy(), fit.weights.reshape(len(fit.basis), size + 1, -1)
    while len(shape) < populations:
        shares = Gates(shape, size).gates(x)
        j = shares.sum(axis=1).argmax()
        share, direction = shares[j] / shares[j].sum(), rng.normal(size=size)
        along = x @ direction
        deviation = np.sqrt(np.cov(along, aweights=share, ddof=0)) + 1e-9
        cut = np.append(-share @ along, direction) * boldness / deviation
        shape[j, 0] -= np.log(2 * np.cosh(boldness))
        shape, models = np.vstack([shape, shape[j] - cut]), np.vstack([models, models[[j]]])
        shape[j] += cut
    priors = replace(fit.priors, anchor=shape.ravel())
    return replace(fit, basis=Gates(shape, size), weights=np.concatenate(models), priors=priors)


def mixture_of(x: Array, y: Array, populations: int, seed: int, floor: float) -> Mixture:
    """A quick fit by EM to windows and their targets."""
    rng = np.random.default_rng(seed)
    z = subsample(np.hstack([x, y]), MIXTURE_ROWS, rng)
    em = EM(x.shape[1], max_iter=20, tol=1e-2, floor=floor)
    return em.run(z, em.start(z, populations, rng))[0]


def ridge_path(basis: Basis, x: Array, y: Array) -> list[Array]:
    """One-step least-squares weights, under weaker and stronger pulls toward a shared model."""
    features = basis.features(x)
    gram, moments, identity = features.T @ features, features.T @ y, np.eye(features.shape[1])
    common = basis.common(len(identity))
    local = identity - common @ common.T
    ridges = RIDGES if np.trace(local) > 0.5 else (0.0,)
    return [np.linalg.solve(gram + r * local + 1e-9 * identity, moments) for r in ridges]
