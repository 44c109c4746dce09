"""One network of a NARX model: it predicts some of the outputs from the signals that move them."""

from collections.abc import Callable
from dataclasses import dataclass

import casadi as ca
import numpy as np

from ..codegen.expressions import clip
from ..core.types import Array, Expr, Fields
from ..data.window import Regressor, Window
from ..networks.basis import Basis, Gates, is_linear
from ..networks.curve import Curve, curve_expression, inverse_expression
from .modes import Modes

NEAR_MARGIN, FAR_MARGIN = 0.15, 3.0
"""Beyond the training range, in spans of it. The near one leaves room for noise and overshoot."""


@dataclass(frozen=True)
class Block:
    """h(y[k+1]) = network(near) + (far - near) @ backbone + b, for the regressors x.

    Each signal passes through its static curve, if it has one, before it enters x. h is the
    output's. `near` is x clipped to the training range and a margin, so the network never
    extrapolates far. Outside, the stable linear `backbone` carries on, and sees outputs only up to
    three spans away (`far`). Outputs are thus bounded whenever the inputs are. A single population
    is linear in x, and is never clipped.
    """

    outputs: tuple[int, ...]
    drivers: tuple[int, ...]
    """Where the window's signals stand among the model's outputs, and among its drivers."""
    window: Window
    curves: tuple[Curve | None, ...]
    """For each of the window's signals."""
    basis: Basis
    weights: Array
    backbone: Array
    low: Array
    high: Array
    moments: Array
    """The regressors' training range, and the mean of [1, x]' [1, x]."""
    regions: Array | None
    """Where each population lies: see `regions_of`."""
    modes: Modes | None = None
    """Only for a linear block of one output. Their effect adds to b."""

    @property
    def linear(self) -> bool:
        return is_linear(self.basis) and not any(self.curves)

    def regressors(self, model_outputs: int) -> list[Regressor]:
        """The window's, with signals counted through the model's outputs and then its drivers."""
        signals = (*self.outputs, *(model_outputs + driver for driver in self.drivers))
        return [each._replace(signal=signals[each.signal]) for each in self.window.layout()]

    @property
    def numbers(self) -> dict[str, Array]:
        """All but the weights. Matrices are transposed, since CasADi stores them by column."""
        numbers = {f"curve{i}": curve.numbers for i, curve in enumerate(self.curves) if curve}
        numbers["shape"] = self.basis.shape.T
        if is_linear(self.basis):
            return numbers | (self.modes.numbers if self.modes else {})
        margins = np.outer([-1, 1], self.high - self.low)
        near, far = ((self.low, self.high) + share * margins for share in (NEAR_MARGIN, FAR_MARGIN))
        return numbers | {"backbone": self.backbone.T, "near": near, "far": far}

    def curve(self, signal: int, numbers: Fields) -> Callable[[Expr], Expr]:
        """For one of the window's signals, with symbols for `numbers`."""
        if self.curves[signal] is None:
            return lambda value: value
        return lambda value: curve_expression(value, getattr(numbers, f"curve{signal}"))

    def next_outputs(self, x: Expr, weights: Expr, b: Expr, numbers: Fields) -> list[Expr]:
        return [
            inverse_expression(value, getattr(numbers, f"curve{i}")) if self.curves[i] else value
            for i, value in enumerate(ca.vertsplit(self._network(x, weights, numbers) + b))
        ]

    def change_prior(self) -> Array:
        """The covariance of one output's weights, for a change of unit effect. It is alike in each
        direction that the windows take, and half of it is common to all the local models."""
        if not (isinstance(self.basis, Gates) and self.basis.local_linear):
            return np.eye(len(self.weights))
        terms = len(self.moments)
        whitening = np.linalg.inv(self.moments + 0.01 * np.eye(terms)) / terms
        return np.asarray(np.kron(1 + np.eye(len(self.basis)), whitening))

    def _network(self, x: Expr, weights: Expr, numbers: Fields) -> Expr:
        shape = ca.reshape(numbers.shape, self.basis.shape.shape)
        if is_linear(self.basis):
            return self.basis.expression(x, shape, weights)
        fed, size = self.window.fed_back, self.window.size
        near = clip(x, *ca.vertsplit(numbers.near, size))
        low, high = ca.vertsplit(numbers.far, size)
        far = ca.vertcat(clip(x[:fed], low[:fed], high[:fed]), x[fed:])
        backbone = ca.reshape(numbers.backbone, self.backbone.shape)
        return self.basis.expression(near, shape, weights) + backbone.T @ (far - near)


def extent_of(basis: Basis, x: Array) -> tuple[Array, Array, Array, Array]:
    """A block's `low`, `high`, `moments` and `regions`, from rows of regressors."""
    terms = np.column_stack([np.ones(len(x)), x])
    return x.min(axis=0), x.max(axis=0), terms.T @ terms / len(x), regions_of(basis, x)


def regions_of(basis: Basis, x: Array) -> Array:
    """The means of g [1, x] and of g [1, x]^2, for each gate g: (populations, 1 + size, 2)."""
    terms, gates = np.column_stack([np.ones(len(x)), x]), basis.gates(x)
    return np.stack([gates @ terms, gates @ terms**2], axis=-1) / len(x)
