"""The exact likelihood of a `Structure`, from one banded Cholesky factor.

With L = 1 - load_pole q and C = 1 - colour_pole q, multiplying the model by L C leaves

    A L C h(y) - L C (channels + constant)  =  A L C white + A L colour + L C e + C load

where each term on the right is a moving average of white noise. Their sum has a banded covariance,
and dividing by its Cholesky factor gives the Kalman filter's normalised innovations, with no loop
in Python. That is the prediction-error method: it holds under feedback, and for unstable plants.
A missing reading is one with a huge variance.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg.lapack import dpbtrf, dtbtrs

from ...core.types import Array, Mask
from .series import Series, filtered
from .structure import Channel, Structure

MISSING, BLIND = 1e6, 1e10
"""Variances, against the sensor's. A larger MISSING would drown the others in rounding."""
ROUNDING = 1e-14


@dataclass(frozen=True)
class Whitener:
    """Turns equation errors into residuals whose sum of squares measures the likelihood."""

    series: Series
    structure: Structure
    blind: Mask

    def __call__(self, rows: Array) -> Array:
        """For signals on the right of the model's equation, a row each."""
        return self.whiten(filtered(self._disturbance_poles, rows))

    def whiten(self, rows: Array) -> Array:
        return np.asarray(dtbtrs(self.factor, rows.T, "L")[0].T * self._scale)

    def unwhiten_transposed(self, residuals: Array) -> Array:
        """The transpose of calling it: products with this equal those of residuals."""
        solved = dtbtrs(self.factor, (residuals * self._scale)[:, None], "L", "T")[0][:, 0]
        return filtered(self._disturbance_poles, solved[::-1])[::-1]

    def columns(self, channel: Channel) -> Array:
        return self.series.channel_columns(channel, self.structure.at_rest)

    @cached_property
    def target(self) -> Array:
        """The left of the equation."""
        return filtered(self.structure.denominator, self._curved_output[0])

    @cached_property
    def offsets(self) -> Array:
        """From rest, each experiment's starting level; otherwise the one constant."""
        series = self.series
        if self.structure.at_rest:
            return filtered(self.structure.denominator, series.by_experiment(series.live))
        return series.live[None]

    @cached_property
    def row_weights(self) -> Array:
        return self.series.weights * (self.series.seen & ~self.blind)

    @cached_property
    def factor(self) -> Array:
        """The covariance's lower Cholesky factor, by diagonals, in units of the sensor's noise."""
        structure, noise = self.structure, self.structure.disturbances
        sensor = np.convolve(structure.denominator, self._disturbance_poles)
        width, to_equation = len(sensor), structure.load_gain**-2
        white = np.where(self.series.seen, self._curved_output[1] ** 2, MISSING) * self.series.live
        # Entry (k + d, k) is the sum over i of sensor[i] sensor[i + d] white[k - i].
        recent, products = np.zeros((width, len(white))), np.zeros((width, width))
        for i, coefficient in enumerate(sensor):
            recent[i, i:], products[i, : width - i] = (
                white[: len(white) - i],
                coefficient * sensor[i:],
            )
        bands = recent.T @ products
        for variance, polynomial in (
            (
                noise.colour.exp * (1 - noise.colour_pole**2),
                np.convolve(structure.denominator, [1, -noise.load_pole]),
            ),
            (noise.process.exp * to_equation, self._disturbance_poles),
            (noise.load.exp * to_equation, np.array([1, -noise.colour_pole])),
        ):
            lags = np.correlate(polynomial, polynomial, "full")[len(polynomial) - 1 :]
            bands[:, : len(lags)] += variance * lags
        bands[:, 0] = bands[:, 0] * (1 + ROUNDING) + BLIND * self.blind
        factor, failed = dpbtrf(bands.T, lower=1, overwrite_ab=1)
        if failed:
            raise np.linalg.LinAlgError
        return np.asarray(factor)

    @cached_property
    def deviation_ratio(self) -> float:
        """The innovations' typical deviation in y over the white sensor noise's."""
        logs = np.log(self.factor[0] / self._curved_output[1])
        return float(np.exp(self.row_weights @ logs / self.row_weights.sum()))

    @cached_property
    def _scale(self) -> Array:
        """The ratio puts the determinant's share of the likelihood into the sum of squares."""
        return np.asarray(np.sqrt(self.row_weights) * self.deviation_ratio)

    @cached_property
    def _disturbance_poles(self) -> Array:
        noise = self.structure.disturbances
        load = np.array([1, -noise.load_pole])
        return np.convolve(load, [1, -noise.colour_pole]) if len(noise.colour) else load

    @cached_property
    def _curved_output(self) -> tuple[Array, Array | float]:
        """h(y), and its slope."""
        return self.series.curved_output(self.structure.output_bends)
