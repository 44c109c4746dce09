"""How a model did on data that it was not fitted to."""

from dataclasses import dataclass

import numpy as np

from ..core.types import Array

SHORT_RUN = 5
"""An unstable model cannot run freely, so it is shown this many steps ahead."""


@dataclass(frozen=True)
class Runs:
    """The part of a validation that gives the record away. A row of NaN ends each stretch."""

    y: Array
    run: Array
    linear_run: Array
    """Of the model, and of the best linear one."""
    training_rows: Array
    """A sample of them: drivers, then outputs."""


@dataclass(frozen=True)
class Validation:
    """Held-out results in scaled signals."""

    errors: Array
    linear_errors: Array
    """Each output's RMSE over the `runs`."""
    horizon_errors: Array
    linear_horizon_errors: Array
    """The RMSE of forecasts, a row for each step ahead."""
    correlations: Array
    """Of one-step errors with earlier ones, then with each driver: (lags, 1 + drivers, outputs)."""
    samples: int
    runs: Runs | None
    """A model file has them only if they were asked for."""


def root_mean_square(errors: Array) -> Array:
    """Down the first axis, of the finite values; NaN where there are none."""
    known = np.isfinite(errors)
    with np.errstate(invalid="ignore", over="ignore"):
        mean_square = (np.where(known, errors, 0) ** 2).sum(axis=0) / known.sum(axis=0)
    return np.asarray(np.sqrt(mean_square))
