"""Spare populations, which online learning places where the plant goes beyond the data."""

from dataclasses import dataclass

import casadi as ca
import numpy as np

from ..core.kernel import clip, largest
from ..core.types import Array, Expr

ELSEWHERE = 0.05
"""The weight of "no correction", so that a reserve fades out away from its centre."""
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


def reserve_terms(x: Expr, centres: Expr, sharpness: Expr, trusted: Expr) -> tuple[Expr, Expr]:
    """The features, and the novelty as the trusted reserves see it."""
    pairs = zip(ca.vertsplit(centres, x.numel()), ca.vertsplit(sharpness), strict=True)
    offsets = [clip((x - centre) * sharp, -10, 10) for centre, sharp in pairs]
    squares = ca.vertcat(*(ca.sumsqr(z) / x.numel() for z in offsets))
    closeness = (sharpness > 0) * ca.exp(-squares)
    shares = closeness * (1 / (ELSEWHERE + ca.sum1(closeness)))
    features = ca.vertcat(*(shares[r] * ca.vertcat(1, z) for r, z in enumerate(offsets)))
    return features, -largest(-ca.if_else(trusted > 0, (squares / REACH**2) ** 2, np.inf))
