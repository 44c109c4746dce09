"""Correcting the filter's intervals by the errors seen on held-out data."""

from dataclasses import dataclass

import numpy as np

from ..core.types import Array

LEVELS = (0.5, 0.8, 0.9, 0.95, 0.99)
FEWEST_ERRORS = 10


@dataclass(frozen=True)
class Calibration:
    ratios: Array
    """Quantiles of the normalised errors over a Gaussian's: (steps ahead, LEVELS, outputs)."""

    @classmethod
    def of(cls, normalised: Array) -> "Calibration":
        """From forecast errors over their expected deviations: (origins, steps ahead, outputs)."""
        from scipy.special import ndtri

        _, steps, outputs = normalised.shape
        ratios = np.ones((steps, len(LEVELS), outputs))
        gaussian = ndtri((1 + np.array(LEVELS)) / 2)
        for step, output in np.ndindex(steps, outputs):
            sizes = np.abs(normalised[:, step, output])
            if len(known := sizes[np.isfinite(sizes)]) >= FEWEST_ERRORS:
                ratios[step, :, output] = np.quantile(known, LEVELS, method="weibull") / gaussian
            elif step:
                ratios[step, :, output] = ratios[step - 1, :, output]
        return cls(np.maximum(ratios, 1e-3))

    def at(self, level: float, steps: int) -> Array:
        """A row for each step ahead. Past the last that was measured, that one holds."""
        weights = [np.interp(level, LEVELS, basis) for basis in np.eye(len(LEVELS))]
        by_step = np.tensordot(self.ratios, weights, (1, 0))
        return by_step[np.minimum(np.arange(steps), len(by_step) - 1)]
