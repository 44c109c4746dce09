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
from .series import CurvedOutput, Series, filtered
from .structure import Channel, Structure

MISSING, BLIND = 1e6, 1e10
"""Variances, against all the disturbances'. A larger MISSING would drown the others in rounding."""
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
        return filtered(self.structure.denominator, self.output.values)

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
        series, a, to_equation = self.series, structure.denominator, structure.load_gain**-2
        sensor = np.convolve(a, self._disturbance_poles)
        width, renewal = len(sensor), 1 - noise.colour_pole**2
        others = (
            noise.colour.exp * renewal * _products(np.convolve(a, [1, -noise.load_pole]), width)
            + noise.process.exp * to_equation * _products(self._disturbance_poles, width)
            + noise.load.exp * to_equation * _products([1, -noise.colour_pole], width)
        )
        whole = 1 + noise.load.exp + noise.process.exp + noise.colour.exp
        white = np.where(series.seen, self.output.noise_gain, MISSING * whole) * series.live
        bands = (
            _recent(white, width) @ _products(sensor, width) + _recent(series.live, width) @ others
        )
        bands[:, 0] = bands[:, 0] * (1 + ROUNDING) + BLIND * whole * self.blind
        factor, failed = dpbtrf(bands.T, lower=1, overwrite_ab=1)
        if failed:
            raise np.linalg.LinAlgError
        return np.asarray(factor)

    @cached_property
    def deviation_ratio(self) -> float:
        """The innovations' typical deviation in y over the white sensor noise's."""
        logs = np.log(self.factor[0] / self.output.slopes)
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
    def output(self) -> CurvedOutput:
        return self.series.curved_output(self.structure.output_bends)


def _products(polynomial: Array | list[float], width: int) -> Array:
    """Entry (i, d) is p[i] p[i + d]. The covariance of a moving average at rows k + d and k is the
    sum over i of that, times the variance at row k - i."""
    padded, ages = np.zeros(2 * width), np.arange(width)
    padded[: len(polynomial)] = polynomial
    return np.asarray(padded[:width, None] * padded[ages[:, None] + ages])


def _recent(variances: Array, width: int) -> Array:
    """Entry (k, i) is the variance at row k - i."""
    recent = np.zeros((width, len(variances)))
    for age, row in enumerate(recent):
        row[age:] = variances[: len(variances) - age]
    return recent.T
