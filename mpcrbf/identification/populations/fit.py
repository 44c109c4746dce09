"""A network, with its predictions through an observer along the segments of a record."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, repeat

import numpy as np

from ...core.types import Array
from ...networks.basis import Basis
from .observer import Observer, Variances, transitions
from .segments import Segments

LEAST_PRECISION = 0.25
"""Of the local models' prior. With less they grow large and cancel, and the network is brittle."""
MEDIAN_SIZE, OUTLIER = 0.6745, 3.0
"""Of a Gaussian error, in deviations."""


@dataclass(frozen=True)
class Priors:
    """How firmly local models are held to a shared one, and gates to `anchor`."""

    anchor: Array
    weights: Array
    gates: float = 1.0


@dataclass(frozen=True)
class Guide:
    """Made-up records that a network is drawn toward."""

    segments: Segments
    firmness: Array
    """1 / deviation, for each of their outputs."""

    def first(self, steps: int) -> "Guide":
        return Guide(self.segments.during(slice(steps)), self.firmness[:steps])


@dataclass(frozen=True)
class Fit:
    segments: Segments
    basis: Basis
    weights: Array
    observer: Observer
    priors: Priors
    damping: float = 1e-4
    guide: Guide | None = None

    @classmethod
    def begin(cls, segments: Segments, basis: Basis, weights: Array, variances: Variances) -> "Fit":
        common = basis.common(len(weights))
        local = weights - common @ (common.T @ weights)
        priors = Priors(basis.tunable, 1 / (local**2).mean(axis=0).clip(0.01, 1 / LEAST_PRECISION))
        return cls(
            segments, basis, weights, Observer.of(segments, basis, weights, variances), priors
        )

    def on(self, segments: Segments, variances: Variances | None = None) -> "Fit":
        variances = variances or self.observer.variances
        observer = Observer.of(segments, self.basis, self.weights, variances)
        return replace(self, segments=segments, observer=observer)

    def retuned(self) -> "Fit":
        """With likelier variances, and the observer that suits them and the present weights."""
        if (variances := self.observer.variances).free_run:
            return self.on(self.segments, variances.times(self.mean_square))
        # Their common size is known at once, and the smoother is left with their ratios.
        ratios = self.observer.likelier_variances(self.innovations / np.sqrt(self.mean_square))
        return self.on(self.segments, ratios.times(self.mean_square))

    def calmed(self) -> "Fit":
        """Retuned to the usual innovations, with the rare large ones cut down to size."""
        sizes, seen = np.abs(self.residuals), self.segments.seen
        usual = (
            np.array([np.median(sizes[..., i][seen[..., i]]) for i in range(sizes.shape[2])])
            / MEDIAN_SIZE
            + 1e-12
        )
        kept = np.minimum(1, OUTLIER * usual / (sizes + 1e-300))
        mean_square = ((kept * sizes) ** 2).sum(axis=(0, 1)) / self.segments.counts + 1e-12
        ratios = self.observer.likelier_variances(kept * self.innovations / np.sqrt(mean_square))
        return self.on(self.segments, ratios.times(mean_square))

    def moved(self, change: Array) -> "Fit":
        weights, tunable = np.split(self.parameters + change, [self.weights.size])
        weights = weights.reshape(self.weights.T.shape).T
        return replace(self, basis=self.basis.tuned(tunable), weights=weights)

    @property
    def parameters(self) -> Array:
        return np.concatenate([self.weights.T.ravel(), self.basis.tunable])

    @property
    def innovations(self) -> Array:
        """(steps, segments, outputs)."""
        return self._run[1]

    @property
    def predictions(self) -> Array:
        return self.segments.y - self.innovations

    @cached_property
    def residuals(self) -> Array:
        """The innovations, whitened."""
        return np.asarray(np.einsum("ksij,ksj->ksi", self.observer.whitening, self.innovations))

    @cached_property
    def mean_square(self) -> Array:
        return np.asarray((self.residuals**2).sum(axis=(0, 1)) / self.segments.counts + 1e-12)

    @cached_property
    def error(self) -> float:
        """The innovations' typical deviation. Its logarithm is the likelihood, per reading."""
        seen, diagonal = self.segments.seen, np.diagonal(self.observer.whitening, axis1=2, axis2=3)
        logs = self.segments.counts @ np.log(self.mean_square) / 2 - np.log(diagonal[seen]).sum()
        return float(np.nan_to_num(np.exp(logs / self.segments.counts.sum()), nan=np.inf))

    def along(self, guide: Guide) -> "Fit":
        """The same network's free runs there."""
        observer = Observer.blind(guide.segments, self.observer.variances, guide.firmness)
        return replace(self, segments=guide.segments, observer=observer, guide=None)

    @cached_property
    def guided(self) -> "Fit | None":
        return self.along(self.guide) if self.guide else None

    @property
    def astray(self) -> Array:
        """From the guide: each output's sum of squares."""
        return np.sum(self.guided.residuals**2, axis=(0, 1)) if self.guided else np.zeros(1)

    @property
    def wildness(self) -> float:
        """Its mean square from the guide, in the guide's own variances."""
        return float(np.mean(self.guided.residuals**2)) if self.guided else 0.0

    @property
    def penalised_error(self) -> float:
        """Its logarithm."""
        return float(np.log(self.error) + self.astray.sum() / (2 * self.segments.counts.sum()))

    @cached_property
    def _run(self) -> tuple[Array, Array]:
        """The filter's windows, (steps, regressors, segments), and its innovations."""
        segments, outputs, fed = self.segments, self.segments.outputs, self.segments.window.fed_back
        windows, y = segments.windows.mT.copy(), segments.y.mT
        gains_at_first, innovations = self.observer.gains.transpose(0, 3, 2, 1), np.empty(y.shape)
        z = np.zeros((segments.states, len(segments)))
        pole = self.observer.variances.load_pole[:, None]
        z[segments.feedback] = windows[0, :fed]
        predict = self.basis.predictor(self.weights)
        feedback = segments.feedback
        reach = segments.reach
        newest, load = z[:outputs], z[-outputs:]
        gains = chain(gains_at_first, repeat(np.empty(0)))  # a free run has none after its start
        for window, reading, gain, innovation in zip(windows, y, gains, innovations, strict=False):
            z.take(feedback, axis=0, out=window[:fed], mode="clip")
            z[outputs:-outputs] = z[: -2 * outputs]
            np.minimum(np.maximum(predict(window) + load, -reach), reach, out=newest)
            load *= pole
            np.subtract(reading, newest, out=innovation)
            for column, error in zip(gain, innovation, strict=False):
                z += column * error
        return windows, innovations.mT

    def running(self, tests: list[Array], size: float) -> "Fit":
        """Its free runs on these drivers, from outputs of 0 at each one's first whole window.
        They stop at about one and a half times that `size`."""
        records = [(np.zeros((len(v), self.segments.outputs)), v) for v in tests]
        segments = Segments.cut(records, self.segments.window, max(map(len, tests)))
        # No reading corrects them, so the readings only set how far a run may reach.
        segments = replace(segments, y=segments.y + size)
        return self.along(Guide(segments, np.ones(segments.y.shape)))

    def free_runs(self, tests: list[Array]) -> list[Array]:
        """Those runs, with a row for each row of the tests."""
        depth = self.segments.window.depth
        runs = self.running(tests, np.abs(self.segments.y).max()).predictions.swapaxes(0, 1)
        return [
            np.pad(run[: len(v) - depth], ((depth, 0), (0, 0)))
            for run, v in zip(runs, tests, strict=True)
        ]

    def sensitivities(self, which: slice) -> Array:
        """Of those segments' residuals by the parameters w, with the observer's gains K held:

        Z <- F Z + dy/dw,      psi = C Z,      Z <- Z - K psi,      where Z = dz/dw
        """
        segments = self.segments[which]
        observer = self.observer[which]
        basis = self.basis
        weights = self.weights
        shape, size, (terms, outputs) = segments.y.shape, segments.states, weights.shape
        x = self._run[0][..., which].mT.reshape(-1, segments.window.size)
        slopes = np.zeros((*shape, len(self.parameters)))
        features = basis.features(x).reshape(*shape[:2], terms)
        for i in range(outputs):
            slopes[:, :, i, i * terms : (i + 1) * terms] = features
        slopes[..., weights.size :] = basis.tuning_slopes(x, weights).reshape(
            *shape, len(basis.tunable)
        )
        forward = transitions(
            segments, observer.variances, basis.slopes(x, weights, segments.window.fed_back)
        )
        if (
            stopped := np.abs(segments.y - self.innovations[:, which])
            >= self.segments.reach * 0.999
        ).any():
            slopes[stopped] = forward[:, :, :outputs][stopped] = 0.0
        # One product a step: (Z, dy/dw) -> (Z, the residuals' slopes).
        predicted = np.concatenate(
            [forward, np.broadcast_to(np.eye(size, outputs), (*shape[:2], size, outputs))], axis=3
        )
        seen = predicted[:, :, :outputs]
        steps = np.concatenate([predicted, -observer.whitening @ seen], axis=2)
        steps[: len(observer.gains), :, :size] -= observer.gains @ seen[: len(observer.gains)]
        carried = np.zeros((len(segments), size + outputs, slopes.shape[-1]))
        with np.errstate(all="ignore"):
            for step, own in zip(steps, slopes, strict=True):
                carried[:, size:] = own
                carried = step @ carried
                own[:] = carried[:, size:]
        if not np.abs(slopes[-1]).max() < 1e30:
            np.clip(np.nan_to_num(slopes, copy=False), -1e30, 1e30, out=slopes)
        return slopes
