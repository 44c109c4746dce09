"""What the networks share: checks on data, scaling, and prediction."""

import copy
from abc import ABC, abstractmethod
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..core.checks import number
from ..core.labels import floats
from ..core.scaling import Scaling
from ..core.types import Array
from .basis import Basis
from .least_squares import LeastSquares
from .mixture import BLOCK_ROWS, blocks


class Network(ABC):
    """y = features(x) @ weights, in standardised x and y."""

    _basis: Basis
    _weights: Array
    _x: Scaling
    _y: Scaling
    _flat: bool
    _training: tuple[Array, Array]
    _online: LeastSquares | None

    @abstractmethod
    def _learn(self, x: Array, y: Array) -> None:
        """Set `_basis` and `_weights` from standardised rows."""

    @abstractmethod
    def _sized_for_windows(self, size: int | None) -> None:
        """Take the size that `identify` was given."""

    def _prior(self, regression: LeastSquares) -> None:  # noqa: B027
        """Add any rows that regularise the weights."""

    def fit(self, x: ArrayLike, y: ArrayLike) -> Self:
        """Learn from rows of inputs and outputs. Either may be one-dimensional."""
        inputs, outputs = paired(x, y)
        if len(inputs) < 2:
            raise ValueError(f"Too few rows: {len(inputs)}. Fitting needs at least 2.")
        scalings = Scaling.of(inputs), Scaling.of(outputs)
        # Fitting a copy means that a failure leaves this network as it was.
        fitted = copy.copy(self)._fit(
            scalings[0].scale(inputs), scalings[1].scale(outputs), *scalings
        )
        vars(self).update(vars(fitted), _flat=np.ndim(y) == 1)
        return self

    def predict(self, x: ArrayLike) -> Array:
        """A row of outputs for each row of x; one-dimensional if y was."""
        return self._outputs(self._predict(self._rows(x)))

    def fitted_parts(self) -> tuple[Basis, Array, Scaling, Scaling]:
        """The basis, the weights, and the scalings of x and y."""
        self._require_fitted()
        return self._basis, self._weights, self._x, self._y

    def features(self, x: ArrayLike) -> Array:
        """The basis functions' values. Predictions are linear in them."""
        rows = self._rows(x)
        return self._basis.features(rows)

    def update(self, x: ArrayLike, y: ArrayLike, forgetting: float = 1.0) -> Self:
        """Take one sample, or several, into the linear weights; the bases stay as they are.

        The weights become the least-squares fit to all rows so far, training rows included, with
        each sample discounting those before it by `forgetting`. Where no new rows come, the fit
        stays about as it is.
        """
        self._require_fitted()
        inputs, outputs = paired(x, y, len(self._x.centre), len(self._y.centre))
        if not 0 < number(forgetting, "forgetting") <= 1:
            raise ValueError(f"forgetting must be above 0 and at most 1, not {forgetting!r}.")
        regression = self._online = self._online or self._regression()
        for rows in blocks(len(inputs), BLOCK_ROWS if forgetting == 1 else 1):
            if forgetting < 1:
                regression.forget(forgetting)
            features = self._basis.features(self._x.scale(inputs[rows]))
            regression.add(features, self._y.scale(outputs[rows]))
        self._weights = regression.solve()
        return self

    def for_windows(
        self, x: Array, y: Array, scaling: Scaling, size: int | None, widening: float = 0.0
    ) -> tuple[Basis, Array]:
        """A basis and weights with these settings, for rows already standardised by `scaling`."""
        fitted = copy.copy(self)
        fitted._sized_for_windows(size)
        fitted._fit(x, y, scaling, Scaling.of(y))
        return fitted._widened(widening) if widening else fitted._basis, fitted._weights

    def _widened(self, widening: float) -> Basis:
        return self._basis

    def _fit(self, x: Array, y: Array, x_scaling: Scaling, y_scaling: Scaling) -> Self:
        self._x = x_scaling
        self._y = y_scaling
        self._training = (x, y)
        self._online = None
        self._learn(x, y)
        return self

    def _regression(self) -> LeastSquares:
        x, y = self._training
        regression = LeastSquares(self._basis.features(x[:1]).shape[1], y.shape[1])
        for rows in blocks(len(x)):
            regression.add(self._basis.features(x[rows]), y[rows])
        self._prior(regression)
        regression.remember(len(x))
        return regression

    def _predict(self, x: Array) -> Array:
        if len(x) <= BLOCK_ROWS:
            return self._basis.predict(x, self._weights)
        return np.concatenate([self._basis.predict(x[at], self._weights) for at in blocks(len(x))])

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
        array = np.asarray(floats(values) if np.ma.is_masked(values) else values, float)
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
