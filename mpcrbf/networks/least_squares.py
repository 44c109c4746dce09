"""Linear least squares that takes rows as they come, by updating a QR factor."""

import numpy as np

from ..core.types import Array

KEPT_ROWS = 0.25
"""For each feature: how many rows' worth of the first rows' information is never forgotten."""
TOP_UP = 0.9
"""That is put back whenever the rows have been discounted this far, since it takes a whole QR."""


class LeastSquares:
    """Minimises |features @ weights - targets|^2 over all rows so far."""

    def __init__(self, features: int, outputs: int) -> None:
        self._size = features
        self._factor = np.zeros((features + outputs,) * 2, order="F")
        self._kept, self._discount = np.zeros((0, features)), 1.0

    def add(self, features: Array, targets: Array) -> None:
        from scipy.linalg.lapack import dtpqrt

        block = min(32, len(self._factor))
        self._factor = dtpqrt(0, block, self._factor, np.hstack([features, targets]), True)[0]

    def remember(self, rows: int) -> None:
        """Note where the rows so far lie, for `forget`."""
        self._kept = self._factor[: self._size, : self._size] * np.sqrt(
            KEPT_ROWS * self._size / rows
        )

    def forget(self, factor: float) -> None:
        """Discount all rows so far. The present fit stays loosely tied down wherever the first rows
        lay, so that it cannot wind up there while new rows all come from one place."""
        if self._discount * factor < TOP_UP:
            ties = self._kept * np.sqrt((1 - self._discount * factor) / factor)
            self.add(ties, ties @ self.solve())
            self._discount = 1 / factor
        self._factor *= np.sqrt(factor)
        self._discount *= factor

    def solve(self) -> Array:
        from scipy.linalg import solve_triangular

        factor, targets = np.hsplit(self._factor[: self._size], [self._size])
        pivots = np.abs(factor.diagonal())
        if pivots.min() > 1e-13 * pivots.max():
            return np.ascontiguousarray(solve_triangular(factor, targets, check_finite=False))
        return np.linalg.lstsq(factor, targets, rcond=1e-13)[0]
