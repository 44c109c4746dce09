"""Spare populations, which online learning places where the plant goes beyond the data."""

from dataclasses import dataclass

import casadi as ca
import numpy as np

from ..codegen.expressions import clip
from ..core.types import Array, Expr

NO_CORRECTION = 0.05
"""The gate of "no correction". A spare fades out where its own falls below it: 1.7 widths away."""
REACH = 1.5
"""The distance, in widths, within which a spare answers for a window: just short of that."""


@dataclass(frozen=True)
class Spares:
    """A correction beyond the data: the sum over r of h[r] ([1, z[r]] @ weights[r]), where

        z[r] = (x - centres[r]) * sharpness[r],    g[r] = exp(-mean(z[r]^2)),
        h = g / (NO_CORRECTION + sum of g)

    A sharpness of 0 marks one that is not placed yet, whose g is 0. Once `trusted`, a spare ends
    novelty within its reach.
    """

    centres: Array
    sharpness: Array
    trusted: Array
    weights: Array

    @classmethod
    def unplaced(cls, regressors: int, outputs: int, inputs: int) -> "Spares":
        count = 8 if inputs == 1 else 12  # each adds to the cost of every adaptive step
        weights = np.zeros((count * (regressors + 1), outputs))
        return cls(np.zeros((count, regressors)), np.zeros(count), np.zeros(count), weights)

    def expression(self, x: Expr) -> tuple[Expr, Expr]:
        """With symbols for fields: the correction, and the novelty as the trusted ones see it."""
        size = x.numel()
        sharpness = ca.vertsplit(self.sharpness)
        offsets = [x - centre for centre in ca.vertsplit(self.centres, size)]
        pairs = zip(offsets, sharpness, strict=True)
        squares = ca.vertcat(*(ca.sumsqr(z) * (s * s / size) for z, s in pairs))
        models = zip(ca.vertsplit(self.weights, size + 1), offsets, sharpness, strict=True)
        local = ca.horzcat(*(w[0, :].T + s * (w[1:, :].T @ z) for w, z, s in models))
        gates = (self.sharpness > 0) * ca.exp(-clip(squares, 0, 100))
        novelty = ca.mmin(ca.if_else(self.trusted > 0, (squares / REACH**2) ** 2, np.inf))
        return local @ gates / (NO_CORRECTION + ca.sum1(gates)), novelty
