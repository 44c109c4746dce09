"""Spare populations, which online learning places where the plant goes beyond the data."""

from dataclasses import dataclass

import casadi as ca
import numpy as np

from ..core.kernel import Fields, clip
from ..core.types import Array, Expr

ELSEWHERE = 0.05
"""The weight of "no correction", so that a reserve fades out away from its centre."""
SETTLING_STEPS, TRUST_STEPS = 2, 12
REACH = 1.5
"""The distance, in widths, within which a reserve answers for a window."""


@dataclass(frozen=True)
class Reserves:
    """A correction beyond the data: the sum over r of h[r] ([1, z[r]] @ weights[r]), where

        z[r] = (x - centres[r]) * sharpness[r],    g[r] = placed[r] exp(-mean(z[r]^2)),
        h = g / (ELSEWHERE + sum of g)

    A sharpness of 0 marks one that is not placed yet. Once `trusted`, it ends novelty nearby.
    """

    centres: Array
    sharpness: Array
    trusted: Array
    weights: Array

    @classmethod
    def empty(cls, regressors: int, outputs: int, inputs: int) -> "Reserves":
        count = 8 if inputs == 1 else 12
        weights = np.zeros((count * (regressors + 1), outputs))
        return cls(np.zeros((count, regressors)), np.zeros(count), np.zeros(count), weights)


def reserve_terms(x: Expr, numbers: Fields, weights: Expr) -> tuple[Expr, Expr]:
    """The correction, and the novelty as the trusted reserves see it."""
    sharpness = ca.vertsplit(numbers.sharpness)
    offsets = [x - centre for centre in ca.vertsplit(numbers.centres, x.numel())]
    squares = ca.vertcat(
        *(ca.sumsqr(z) * (s * s / x.numel()) for z, s in zip(offsets, sharpness, strict=True))
    )
    models = zip(ca.vertsplit(weights, x.numel() + 1), offsets, sharpness, strict=True)
    local = ca.horzcat(*(w[0, :].T + s * (w[1:, :].T @ z) for w, z, s in models))
    closeness = (numbers.sharpness > 0) * ca.exp(-clip(squares, 0, 100))
    novelty = ca.mmin(ca.if_else(numbers.trusted > 0, (squares / REACH**2) ** 2, np.inf))
    return local @ closeness / (ELSEWHERE + ca.sum1(closeness)), novelty


class Placement:
    """Puts reserves where novel windows are, by writing into a running model's `numbers`.

    `arrays["seen"]` is the range of the windows that the model and its reserves answer for.
    """

    def __init__(self, numbers: Fields, seen: Array, arrays: dict[str, Array]) -> None:
        self._sharpness, self._trusted = numbers.sharpness, numbers.trusted
        self._centres = numbers.centres.reshape(len(self._sharpness), -1)
        self._window, self._seen = arrays["window"], arrays.setdefault("seen", seen)
        self._visits = arrays["visits"] = self._trusted * TRUST_STEPS
        self._grew = arrays["seen_grew"] = np.zeros(1)
        self._uncovered = arrays["uncovered"] = np.zeros(1)

    @property
    def terms_in_use(self) -> int:
        return int(np.count_nonzero(self._sharpness)) * (len(self._window) + 1)

    def reserves(self, weights: Array) -> Reserves:
        return Reserves(self._centres.copy(), self._sharpness.copy(), self._trusted.copy(), weights)

    def visit(self, novel: bool) -> tuple[range, float] | None:
        """Count a novel window toward its reserve. For a new one, return its terms and width."""
        waited, self._uncovered[0] = self._uncovered[0] + 1, 0
        if not novel:
            return None
        x, placed = self._window, self._sharpness > 0
        distances = np.where(
            placed, ((x - self._centres) ** 2).mean(axis=1) ** 0.5 * self._sharpness, np.inf
        )
        if distances[r := int(distances.argmin())] < REACH:
            self._visits[r] += 1
            self._trusted[r] = self._visits[r] >= TRUST_STEPS
            if ((x < self._seen[0]) | (x > self._seen[1])).any():
                self._seen[:] = np.minimum(self._seen[0], x), np.maximum(self._seen[1], x)
                self._grew[0] = 1
            return None
        # Once all are placed, only a long stay is worth giving up the least visited one.
        if waited < (TRUST_STEPS if placed.all() else SETTLING_STEPS):
            self._uncovered[0] = waited
            return None
        r, terms = int(np.where(placed, self._visits, -1).argmin()), len(x) + 1
        # Farther from the data, its spreads say less, and a reserve must cover more.
        width = max(0.7, 0.25 * float(np.mean(x**2)) ** 0.5)
        self._centres[r], self._sharpness[r], self._trusted[r], self._visits[r] = x, 1 / width, 0, 0
        return range(r * terms, (r + 1) * terms), width
