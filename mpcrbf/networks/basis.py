"""Fixed basis functions. Every network here is y = features(x) @ weights."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import casadi as ca
import numpy as np

from ..core.types import Array, Expr
from .mixture import SMALLEST_LOG_RATIO, Mixture, monomials, softmax


class Basis(ABC):
    """Basis functions shaped by one array, `shape`, which CasADi gets as a run-time argument."""

    shape: Array

    @abstractmethod
    def __len__(self) -> int:
        """The number of populations or centres."""

    @abstractmethod
    def features(self, x: Array) -> Array:
        """A row of basis values for each row of x."""

    @abstractmethod
    def gates(self, x: Array) -> Array:
        """Each population's share of each row of x: (populations, rows)."""

    @abstractmethod
    def expression(self, x: Expr, shape: Expr, weights: Expr) -> Expr:
        """The CasADi twin of `predict`, for one column x."""

    def predict(self, x: Array, weights: Array) -> Array:
        return self.predictor(weights)(x.T).T

    def predictor(self, weights: Array) -> Callable[[Array], Array]:
        """`predict` on columns, with the set-up done once, for a loop that calls it often."""
        return lambda columns: weights.T @ self.features(columns.T).T

    def slopes(self, x: Array, weights: Array, columns: int) -> Array:
        """dy/dx for the first `columns` inputs, of shape (rows, outputs, columns)."""
        nudges = 1e-5 * np.eye(x.shape[1])[:columns]
        changes = [self.predict(x + h, weights) - self.predict(x - h, weights) for h in nudges]
        return np.stack(changes, axis=-1) / 2e-5

    def common(self, size: int) -> Array:
        """Orthonormal columns: the patterns of weights that regularisation leaves alone."""
        return np.zeros((size, 0))

    @property
    def tunable(self) -> Array:
        """The entries of `shape` that refinement may move."""
        return np.empty(0)

    def tuned(self, values: Array) -> Self:
        return self

    def tuning_slopes(self, x: Array, weights: Array) -> Array:
        """dy/d(tunable), of shape (rows, outputs, entries)."""
        return np.empty((len(x), weights.shape[1], 0))


@dataclass(frozen=True)
class Gates(Basis):
    """Normalised Gaussians (Ungar and De Veaux, eq. 2 and 3), each with a local model:

        g = softmax(shape @ terms(x)),      y = sum over j of g[j] ([1, x] @ weights[j])

    `terms` are the monomials 1, x and x x'. Where populations share a covariance the quadratic
    terms cancel, and `shape` leaves them out. Unless `local_linear`, each model is a constant.
    """

    shape: Array
    inputs: int
    local_linear: bool = True

    @classmethod
    def shared(cls, inputs: Mixture) -> "Gates":
        """The populations' gates, with their mean covariance for all."""
        pooled = np.tensordot(inputs.shares, inputs.covariances, axes=1)
        alike = replace(inputs, covariances=np.broadcast_to(pooled, inputs.covariances.shape))
        linear = alike.coefficients()[:, : len(pooled) + 1]
        return cls(linear - linear.mean(axis=0), len(pooled))

    @classmethod
    def separating(cls, x: Array, memberships: Array) -> "Gates":
        """Gates that tell populations apart as sharply as the rows allow: a logistic regression."""
        from scipy.optimize import minimize

        terms = _affine(x)

        def loss(flat: Array) -> tuple[float, Array]:
            logs = flat.reshape(len(memberships), -1) @ terms
            fit = np.vdot(memberships, logs)
            gates, totals = softmax(logs)
            slope = ((gates - memberships) @ terms.T).ravel()
            return totals.sum() - fit + 1e-3 * flat @ flat, slope + 2e-3 * flat

        start = np.zeros(len(memberships) * len(terms))
        found = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 200})
        return cls(found.x.reshape(len(memberships), -1), x.shape[1])

    def __len__(self) -> int:
        return len(self.shape)

    @property
    def affine(self) -> bool:
        """Whether the log gates and the local models are all affine in x."""
        return self.local_linear and self.shape.shape[1] == self.inputs + 1

    @classmethod
    def single(cls, inputs: int) -> "Gates":
        """One population: a linear model."""
        return cls(np.zeros((1, inputs + 1)), inputs)

    def gates(self, x: Array) -> Array:
        return self._gates(x, _affine(x))

    def features(self, x: Array) -> Array:
        affine = _affine(x)
        gates = self._gates(x, affine).T
        return (
            (gates[:, :, None] * affine.T[:, None]).reshape(len(x), -1)
            if self.local_linear
            else gates
        )

    def predictor(self, weights: Array) -> Callable[[Array], Array]:
        if not self.local_linear:
            return super().predictor(weights)
        size, outputs = len(self), weights.shape[1]
        models = weights.reshape(size, -1, outputs).transpose(2, 0, 1).reshape(outputs * size, -1)
        stacked = np.vstack([models, self.shape]) if self.affine and size > 1 else models
        offsets = stacked[:, :1]
        slopes = np.ascontiguousarray(stacked[:, 1:])

        def linear(columns: Array) -> Array:
            values: Array = slopes @ columns
            values += offsets
            return values

        def blended(columns: Array) -> Array:
            values = linear(columns)
            gates = (
                values[len(models) :]
                if len(values) > len(models)
                else self.shape @ monomials(columns.T)
            )
            gates -= np.maximum.reduce(gates)
            np.exp(np.maximum(gates, SMALLEST_LOG_RATIO, out=gates), out=gates)
            local = values[: len(models)].reshape(outputs, size, -1)
            local *= gates
            result: Array = np.add.reduce(local, axis=1) / np.add.reduce(gates)
            return result

        return linear if size == 1 else blended

    def expression(self, x: Expr, shape: Expr, weights: Expr) -> Expr:
        affine = ca.vertcat(1, x)
        terms = quadratic_terms(x) if self.shape.shape[1] > affine.numel() else affine
        local = affine if self.local_linear else ca.SX(1)
        models = ca.horzcat(*(w.T @ local for w in ca.vertsplit(weights, local.numel())))
        if len(self) == 1:
            return models
        logs = shape @ terms
        # Any shift gives the same gates, and one that is rounded has no derivative to follow.
        powers = ca.exp(logs - ca.floor(ca.mmax(logs)))
        return models @ (powers * (1 / ca.sum1(powers)))

    def slopes(self, x: Array, weights: Array, columns: int) -> Array:
        if not self.affine:
            return super().slopes(x, weights, columns)
        gates, pull = self._pull(x, weights)
        local = weights.reshape(len(self), -1, weights.shape[1])[:, 1 : columns + 1]
        direct = np.tensordot(gates, local, axes=(0, 0)).mT
        result: Array = direct + np.tensordot(pull, self.shape[:, 1 : columns + 1], axes=(2, 0))
        return result

    def common(self, size: int) -> Array:
        """One model for all populations: shrinking the rest leads to a linear network."""
        result: Array = np.tile(np.eye(size // len(self)), (len(self), 1)) / np.sqrt(len(self))
        return result

    @property
    def tunable(self) -> Array:
        return self.shape.ravel() if len(self) > 1 else np.empty(0)

    def tuned(self, values: Array) -> Self:
        return replace(self, shape=values.reshape(self.shape.shape)) if values.size else self

    def tuning_slopes(self, x: Array, weights: Array) -> Array:
        if len(self) == 1:
            return super().tuning_slopes(x, weights)
        pull = self._pull(x, weights)[1]
        terms = self._terms(x, _affine(x)).T
        return (pull[..., None] * terms[:, None, None]).reshape(len(x), weights.shape[1], -1)

    def _terms(self, x: Array, affine: Array) -> Array:
        return affine if self.shape.shape[1] == len(affine) else monomials(x)

    def _gates(self, x: Array, affine: Array) -> Array:
        return softmax(self.shape @ self._terms(x, affine))[0]

    def _local(self, affine: Array, weights: Array) -> Array:
        """Each population's prediction, of shape (populations, outputs, rows)."""
        terms = affine if self.local_linear else affine[:1]
        return weights.reshape(len(self), len(terms), -1).mT @ terms

    def _pull(self, x: Array, weights: Array) -> tuple[Array, Array]:
        """The gates, and dy/d(log gate j) = g[j] (y[j] - y) as (rows, outputs, populations)."""
        affine = _affine(x)
        gates = self._gates(x, affine)
        local = self._local(affine, weights)
        return gates, (gates[:, None] * (local - _blend(gates, local))).T


def is_linear(basis: Basis) -> bool:
    return isinstance(basis, Gates) and basis.local_linear and len(basis) == 1


def quadratic_terms(x: Expr) -> Expr:
    """The CasADi twin of `monomials`."""
    return ca.vertcat(1, x, *(x[i] * x[i:] for i in range(x.numel())))


def _affine(x: Array) -> Array:
    result = np.empty((x.shape[1] + 1, len(x)))
    result[0], result[1:] = 1.0, x.T
    return result


def _blend(gates: Array, local: Array) -> Array:
    result: Array = np.einsum("jr,jor->or", gates, local)
    return result
