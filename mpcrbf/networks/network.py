"""What the networks share: checks on data, scaling, and prediction."""

import copy
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..core.types import Array
from .basis import Basis
from .mixture import blocks


@dataclass(frozen=True)
class Scaling:
    centre: Array
    spread: Array

    @classmethod
    def of(cls, values: Array, *, shared: bool = False) -> "Scaling":
        """With `shared`, all columns get one spread, so that distances keep their proportions."""
        centre = np.ones(len(values)) @ values / len(values)
        variances = np.zeros_like(centre)
        for rows in blocks(len(values), 16384):
            offsets = values[rows] - centre
            variances += np.einsum("ij,ij->j", offsets, offsets) / len(values)
        spread = np.sqrt(np.full_like(variances, variances.mean()) if shared else variances)
        return cls(centre, np.where(spread > 1e-13 * np.abs(centre), spread, 1.0))

    def scale(self, values: Array) -> Array:
        result = values - self.centre
        result /= self.spread
        return result

    def unscale(self, values: Array) -> Array:
        return values * self.spread + self.centre


class Network(ABC):
    """y = features(x) @ weights, in standardised x and y."""

    _basis: Basis
    _weights: Array
    _x: Scaling
    _y: Scaling
    _flat: bool

    @abstractmethod
    def _learn(self, x: Array, y: Array) -> None:
        """Set `_basis` and `_weights` from standardised rows."""

    def _scalings(self, x: Array, y: Array) -> tuple[Scaling, Scaling]:
        return Scaling.of(x), Scaling.of(y)

    def fit(self, x: ArrayLike, y: ArrayLike) -> Self:
        """Learn from rows of inputs and outputs. Either may be one-dimensional."""
        inputs, outputs = paired(x, y)
        if len(inputs) < 2:
            raise ValueError(f"Too few rows: {len(inputs)}. Fitting needs at least 2.")
        # A failed fit leaves this network as it was.
        fitted = copy.copy(self)
        fitted._x, fitted._y = self._scalings(inputs, outputs)
        fitted._flat = np.ndim(y) == 1
        fitted._learn(fitted._x.scale(inputs), fitted._y.scale(outputs))
        vars(self).update(vars(fitted))
        return self

    def predict(self, x: ArrayLike) -> Array:
        """A row of outputs for each row of x; one-dimensional if y was."""
        rows = self._rows(x)
        if len(rows) <= 1024:
            return self._outputs(self._basis.predict(rows, self._weights))
        parts = [self._basis.predict(rows[at], self._weights) for at in blocks(len(rows), 1024)]
        return self._outputs(np.concatenate(parts))

    def for_windows(self, x: Array, y: Array) -> tuple[Basis, Array]:
        """A basis and weights with these settings, for rows that are standardised already."""
        fitted = copy.copy(self)
        fitted._x, fitted._y = (Scaling(np.zeros(v.shape[1]), np.ones(v.shape[1])) for v in (x, y))
        fitted._learn(x, y)
        return fitted._basis, fitted._weights

    def _require_fitted(self) -> None:
        if not hasattr(self, "_weights"):
            raise ValueError(f"This {type(self).__name__} is not fitted yet. Call fit(x, y) first.")

    def _rows(self, x: ArrayLike) -> Array:
        self._require_fitted()
        return self._x.scale(table(x, "x", len(self._x.centre)))

    def _outputs(self, scaled: Array) -> Array:
        return self._shaped(self._y.unscale(scaled))

    def _shaped(self, y: Array) -> Array:
        return y[..., 0] if self._flat else y


def table(values: ArrayLike, name: str, columns: int | None = None) -> Array:
    """Finite rows. A vector is one column, or one row where several columns are expected."""
    try:
        array = np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of numbers: {error}") from None
    if array.ndim < 2:
        array = array.reshape((-1, 1) if columns in (None, 1) else (1, -1))
    if array.ndim != 2 or not array.shape[1] or columns not in (None, array.shape[1]):
        raise ValueError(
            f"{name} must have shape (rows, {columns or 'columns'}), not {np.shape(values)}."
        )
    if not np.isfinite(array).all():
        row, column = np.argwhere(~np.isfinite(array))[0]
        raise ValueError(
            f"{name} is not finite in row {row}, column {column}: {array[row, column]}. "
            "Drop or fill such rows."
        )
    return array


def paired(
    x: ArrayLike, y: ArrayLike, inputs: int | None = None, outputs: int | None = None
) -> tuple[Array, Array]:
    left, right = table(x, "x", inputs), table(y, "y", outputs)
    if len(left) != len(right):
        raise ValueError(f"x has {len(left)} rows but y has {len(right)}. Give a y for each x.")
    return left, right
