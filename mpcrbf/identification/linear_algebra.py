"""Normal equations, which are positive definite but for rounding."""

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from ..core.types import Array


def solve(matrix: Array, right: Array | None = None) -> Array:
    """With the least ridge that makes it solvable. Without `right`, the inverse."""
    identity, sizes = np.eye(len(matrix)), np.abs(matrix.diagonal())
    sizes = sizes + 1e-18 * sizes.max() + 1e-300
    for ridge in 10.0 ** np.arange(-13, 2):
        factor, failed = dpotrf(matrix + identity * (ridge * sizes), overwrite_a=True)
        if not failed:
            return np.asarray(dpotrs(factor, identity if right is None else right)[0])
    raise np.linalg.LinAlgError


def root_of(covariance: Array) -> Array:
    """R such that R R' is the covariance. Its columns are independent errors, the largest last."""
    values, vectors = np.linalg.eigh(covariance)
    return np.asarray(vectors * np.sqrt(values.clip(0)))
