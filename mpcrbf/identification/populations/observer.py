"""The extended Kalman filter's gains along every segment, for training through the filter.

    y[k+1] = network(window) + b[k] + e,      b[k+1] = pole b[k] + w,      reading = y + v

The state z is the past outputs and the load b. With no e and no b, the filter only finds each
segment's start, and its predictions are a free run.
"""

from dataclasses import dataclass, replace

import numpy as np

from ...core.types import Array
from ...networks.basis import Basis
from .segments import Segments

MISSING, QUIETEST = 1e12, 1e-12
"""The variance of a reading that is not there, and the least of one that is."""
STEEPEST = 30.0
"""A steeper slope is a gate's edge, which says nothing of how errors carry on."""
START = 24
"""Steps in which a free run finds its start. After them it has no gains."""
LARGEST_UPDATE, LEAST_SHARE = 10.0, 1e-7
"""A variance changes by at most this factor at a time, and stays above this share of the others',
so that it can come back."""


@dataclass(frozen=True)
class Variances:
    """Of v, e and w, with an entry for each output."""

    sensor: Array
    process: Array
    load: Array
    load_pole: Array

    @property
    def free_run(self) -> bool:
        return not self.load.any()

    def times(self, factors: Array) -> "Variances":
        sensor = np.maximum(factors * self.sensor, QUIETEST)
        return Variances(sensor, factors * self.process, factors * self.load, self.load_pole)

    def for_free_run(self) -> "Variances":
        return replace(self, process=0 * self.process, load=0 * self.load)


def transitions(segments: Segments, variances: Variances, slopes: Array) -> Array:
    """F = dz+/dz at each step, from the network's slopes by the outputs that it reads."""
    size, outputs = segments.states, segments.outputs
    common = np.eye(size, k=-outputs)
    common[-outputs:] = 0.0
    common[:outputs, -outputs:] = np.eye(outputs)
    common[-outputs:, -outputs:] = np.diag(variances.load_pole)
    result = np.tile(common, (len(slopes) // len(segments), len(segments), 1, 1))
    result[:, :, :outputs, segments.feedback] = slopes.reshape(*result.shape[:2], outputs, -1)
    return result


@dataclass(frozen=True)
class Observer:
    """Arrays are (steps, segments, ...)."""

    variances: Variances
    transitions: Array
    gains: Array
    whitening: Array
    """W, with W' W the inverse of the innovations' covariance."""

    @classmethod
    def of(
        cls, segments: Segments, basis: Basis, weights: Array, variances: Variances
    ) -> "Observer":
        """The network is linearised at the measured windows."""
        size, outputs, noise = segments.states, segments.outputs, variances
        active = min(START, segments.steps // 2 + 1) if noise.free_run else segments.steps
        x = segments.windows[:active].reshape(-1, segments.window.size)
        forward = transitions(
            segments,
            noise,
            basis.slopes(x, weights, segments.window.fed_back).clip(-STEEPEST, STEEPEST),
        )
        process = noise.process + 1e-8 * noise.sensor  # with none, rounding could turn it negative
        added = np.diag(np.concatenate([process, np.zeros(size - 2 * outputs), noise.load]))
        sensor = np.where(segments.seen, noise.sensor, MISSING)[..., None] * np.eye(outputs)
        settled_load = noise.load / (1 - noise.load_pole**2)
        covariance = np.diag(np.append(np.tile(noise.sensor, size // outputs - 1), settled_load))
        gains = np.empty((*forward.shape[:3], outputs))
        precisions = np.eye(outputs) / (sensor + 1e-300)
        identity, invert = np.eye(size), np.reciprocal if outputs == 1 else np.linalg.inv
        for f, r, gain, precision in zip(forward, sensor, gains, precisions, strict=False):
            covariance = f @ covariance @ f.mT + added
            precision[:] = invert(covariance[:, :outputs, :outputs] + r)
            np.matmul(covariance[:, :, :outputs], precision, out=gain)
            kept = identity - gain @ identity[:outputs]  # Joseph's form stays positive definite
            covariance = kept @ covariance @ kept.mT + gain @ r @ gain.mT
        whitening = np.linalg.cholesky(precisions).mT * segments.seen[..., None, :]
        return cls(variances, forward, gains, whitening)

    @classmethod
    def blind(cls, segments: Segments, variances: Variances, weights: Array) -> "Observer":
        """It corrects nothing, and only weighs each error."""
        no_steps = np.empty((0, len(segments), segments.states, segments.outputs))
        return cls(variances, no_steps, no_steps, weights[..., None] * np.eye(segments.outputs))

    def __getitem__(self, which: slice) -> "Observer":
        parts = self.transitions, self.gains, self.whitening
        return Observer(self.variances, *(part[:, which] for part in parts))

    def likelier_variances(self, innovations: Array) -> Variances:
        """A step toward the most likely ones. The disturbance smoother (Durbin and Koopman, 4.5)
        gives each disturbance's score r and its variance N, and at the optimum sum r^2 = sum N."""
        size, outputs = self.gains.shape[2:]
        precisions = self.whitening.mT @ self.whitening
        pulls = precisions @ innovations[..., None]
        kept = np.eye(size) - self.gains @ np.eye(outputs, size)
        backward = (np.concatenate([self.transitions[1:], 0 * self.transitions[:1]]) @ kept).mT
        r, n = np.zeros((*kept.shape[:3], 1)), np.zeros_like(kept)
        r[:, :, :outputs], n[:, :, :outputs, :outputs] = pulls, precisions
        for k in reversed(range(len(r) - 1)):
            r[k] += backward[k] @ r[k + 1]
            n[k] += backward[k] @ n[k + 1] @ backward[k].mT
        carried = (self.transitions[1:] @ self.gains[:-1]).mT
        pulls[:-1] -= carried @ r[1:]
        precisions[:-1] += carried @ n[1:] @ carried.mT

        def factors(scores: Array, variances: Array) -> Array:
            expected = variances.sum(axis=(0, 1)).diagonal() + 1e-300
            ratios = (scores**2).sum(axis=(0, 1, 3)) / expected
            return np.asarray(
                np.nan_to_num(ratios, nan=1.0).clip(1 / LARGEST_UPDATE, LARGEST_UPDATE)
            )

        old, by_state = self.variances, factors(r, n)
        sensor, process = old.sensor * factors(pulls, precisions), old.process * by_state[:outputs]
        least = LEAST_SHARE * (sensor + process) + 1e-14
        load = old.load * by_state[-outputs:]
        return Variances(
            sensor.clip(1e3 * least), process.clip(least), load.clip(1e-3 * least), old.load_pole
        )
