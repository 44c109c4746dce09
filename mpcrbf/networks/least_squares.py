"""Linear least squares that takes rows as they come, by updating a QR factor."""

import numpy as np

from ..core.types import Array

STEADYING = 1e-6


class LeastSquares:
    """Minimises |features @ weights - targets|^2 over all rows so far."""

    def __init__(self, features: int, outputs: int) -> None:
        self._size = features
        self._factor = np.zeros((features + outputs,) * 2, order="F")
        self._turn = 0

    def add(self, features: Array, targets: Array) -> None:
        from scipy.linalg.lapack import dtpqrt

        block = min(32, len(self._factor))
        self._factor = dtpqrt(0, block, self._factor, np.hstack([features, targets]), True)[0]

    def forget(self, factor: float, weights: Array) -> None:
        """Discount all rows so far. One weight in turn is tied loosely to its present value, so
        that nothing winds up while the same rows keep coming."""
        self._factor *= np.sqrt(factor)
        self._turn = (self._turn + 1) % self._size
        row = np.eye(1, self._size, self._turn) * np.sqrt((1 - factor) * self._size * STEADYING)
        self.add(row, row @ weights)

    def solve(self) -> Array:
        from scipy.linalg import solve_triangular

        factor, targets = np.hsplit(self._factor[: self._size], [self._size])
        pivots = np.abs(factor.diagonal())
        if pivots.min() > 1e-13 * pivots.max():
            return np.ascontiguousarray(solve_triangular(factor, targets, check_finite=False))
        return np.linalg.lstsq(factor, targets, rcond=1e-13)[0]
