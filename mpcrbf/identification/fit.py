"""A network together with its free runs along the segments of a record."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..core.types import Array
from ..networks.basis import Basis
from .segments import Segments

SMALLEST_VARIANCE = 1e-16


@dataclass(frozen=True)
class Priors:
    """How firmly local models are held to a shared one, and gates to `anchor`."""

    anchor: Array
    weights: Array
    gates: float = 1.0


@dataclass(frozen=True)
class Fit:
    segments: Segments
    basis: Basis
    weights: Array
    starts: Array
    priors: Priors
    stable: bool
    damping: float = 1e-4

    @classmethod
    def begin(cls, segments: Segments, basis: Basis, weights: Array, stable: bool) -> "Fit":
        common = basis.common(len(weights))
        local = weights - common @ (common.T @ weights)
        priors = Priors(basis.tunable, 1 / np.maximum((local**2).mean(axis=0), 0.01))
        return cls(segments, basis, weights, segments.y[:, : segments.depth], priors, stable)

    def on(self, segments: Segments) -> "Fit":
        return replace(self, segments=segments, starts=segments.y[:, : segments.depth])

    def moved(self, change: Array, start_change: Array) -> "Fit":
        weights, tunable = np.split(self.parameters + change, [self.weights.size])
        return replace(
            self,
            basis=self.basis.tuned(tunable),
            weights=weights.reshape(self.weights.T.shape).T,
            starts=self.starts + start_change.reshape(self.starts.shape),
        )

    @property
    def parameters(self) -> Array:
        return np.concatenate([self.weights.T.ravel(), self.basis.tunable])

    @cached_property
    def runs(self) -> Array:
        return self.segments.run(self.basis, self.weights, self.starts)

    @cached_property
    def residuals(self) -> Array:
        result: Array = (self.runs - self.segments.y) * self.segments.seen
        return result

    @cached_property
    def error(self) -> float:
        """The free-run RMSE in standard deviations, as a geometric mean over outputs.

        Fitted starts can hide a drift or an unstable mode, so a stable model has to run on into
        the next segment.
        """
        return self.error_after(self.segments.length)

    def error_after(self, steps: int) -> float:
        """The error when runs have gone on for that many steps before each segment."""
        runs, segments = self.runs, self.segments
        for _ in range(min(steps // segments.length, len(segments)) if self.stable else 0):
            starts = segments.continued(runs)
            if np.abs(starts - runs[:, : segments.depth]).max() < 1e-4:
                break
            runs = segments.run(self.basis, self.weights, starts)
        return geometric_mean(np.sqrt(self.mean_square((runs - segments.y) * segments.seen)))

    @property
    def sensor_variance(self) -> Array:
        """From the residuals' third differences, which a smooth model error hardly reaches."""
        seen = np.where(self.segments.seen, self.residuals, np.nan)[:, self.segments.depth :]
        sizes = np.abs(np.diff(seen, 3, axis=1)).reshape(-1, seen.shape[2]).T
        typical = [np.median(s[~np.isnan(s)]) if np.isfinite(s).any() else 0.0 for s in sizes]
        return np.asarray((np.array(typical) / 0.6745) ** 2 / 20 + 1e-10)

    def mean_square(self, residuals: Array) -> Array:
        counts = np.maximum(self.segments.seen.sum(axis=(0, 1)), 1)
        result: Array = (residuals**2).sum(axis=(0, 1)) / counts + SMALLEST_VARIANCE
        return result

    def sensitivities(self, which: slice) -> Array:
        """d(run)/d(parameters, start), by the chain rule: S[k+1] = df/dy S[..k] + df/dw."""
        segments, basis, weights = self.segments[which], self.basis, self.weights
        count, depth, length = len(segments), segments.depth, segments.length
        features, outputs = weights.shape
        size, start = len(self.parameters), depth * outputs
        x = segments.regressors(self.runs[which])
        slopes = np.zeros((count, depth + length, outputs, size + start))
        slopes[:, :depth, :, size:] = np.eye(start).reshape(depth, outputs, start)
        values = basis.features(x).reshape(count, length, features)
        for i in range(outputs):
            slopes[:, depth:, i, i * features : (i + 1) * features] = values
        shape = (count, length, outputs)
        tuning = basis.tuning_slopes(x, weights)
        slopes[:, depth:, :, weights.size : size] = tuning.reshape(*shape, size - weights.size)
        feedback = np.zeros((*shape, start))
        fed_back = basis.slopes(x, weights, segments.window.fed_back)
        feedback[..., segments.feedback] = fed_back.reshape(*shape, -1)
        if (stopped := np.abs(self.runs[which, depth:]) >= segments.reach).any():
            slopes[:, depth:][stopped] = feedback[stopped] = 0.0
        rows = slopes.reshape(count, -1, size + start)
        with np.errstate(all="ignore"):
            for k in range(length):
                slopes[:, depth + k] += feedback[:, k] @ rows[:, k * outputs : k * outputs + start]
        if not np.abs(slopes[:, -1]).max() < 1e30:
            np.clip(np.nan_to_num(slopes, copy=False), -1e30, 1e30, out=slopes)
        return slopes


def geometric_mean(values: Array) -> float:
    return float(np.exp(np.log(values).mean()))
