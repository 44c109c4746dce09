"""A static curve of one scaled signal, such as a valve's or a sensor's characteristic."""

from dataclasses import dataclass
from itertools import pairwise

import casadi as ca
import numpy as np

from ..codegen.expressions import clip
from ..core.types import Array, Expr


@dataclass(frozen=True)
class Curve:
    """A quadratic spline g with g(knots[0]) = knots[0], given by its slopes at the knots.

    The slope is linear between knots and constant beyond them, so the curve leaves the data along
    a straight line, and it is monotone if the slopes share a sign.
    """

    knots: Array
    slopes: Array

    def __call__(self, x: Array) -> Array:
        knots, slopes = self.knots, self.slopes
        piece = np.clip(np.searchsorted(knots, x) - 1, 0, len(knots) - 1)
        rises = np.diff(knots) * (slopes[:-1] + slopes[1:]) / 2
        values = knots[0] + np.append(0, np.cumsum(rises))
        return np.asarray(values[piece] + (x - knots[piece]) * (slopes[piece] + self.slope(x)) / 2)

    def slope(self, x: Array) -> Array:
        return np.asarray(np.interp(x, self.knots, self.slopes))

    @property
    def numbers(self) -> Array:
        return np.append(self.knots, self.slopes)


def curve_expression(x: Expr, numbers: Expr) -> Expr:
    """The CasADi twin of a `Curve`, with symbols for its `numbers`."""
    knots, slopes = _knots_and_slopes(numbers)
    value = knots[0] + slopes[0] * (x - knots[0])
    for (left, right), (before, after) in zip(pairwise(knots), pairwise(slopes), strict=True):
        inside = clip(x, left, right) - left
        value += (after - before) / (right - left) * inside * (x - left - inside / 2)
    return value


def inverse_expression(value: Expr, numbers: Expr) -> Expr:
    """The x at which a rising curve has this value. Along each piece, slope^2 is linear in it."""
    knots, slopes = _knots_and_slopes(numbers)
    rest = value - knots[0]
    below = ca.if_else(rest < 0, rest, 0)
    x, rest = knots[0] + below / slopes[0], rest - below
    for (left, right), (before, after) in zip(pairwise(knots), pairwise(slopes), strict=True):
        whole = (right - left) * (before + after) / 2
        rise = ca.if_else(rest > whole, whole, rest)
        slope = ca.sqrt(before**2 + (after**2 - before**2) * rise / whole)
        x, rest = x + 2 * rise / (before + slope), rest - rise
    return x + rest / slopes[-1]


def _knots_and_slopes(numbers: Expr) -> tuple[list[Expr], list[Expr]]:
    entries = ca.vertsplit(numbers)
    return entries[: len(entries) // 2], entries[len(entries) // 2 :]
