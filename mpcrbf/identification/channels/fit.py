"""Fitting a `Structure`: Levenberg-Marquardt on its numbers, with the taps solved each time."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.signal import lfilter

from ...core.types import Array, Mask
from ..linear_algebra import solve
from .likelihood import Whitener
from .series import Series
from .structure import Structure

NUDGE = 1e-6
"""For finite differences."""
SETTLED = 5e-4
"""An iteration that lowers the deviance by less than this for each row is the last."""
REMAINING_GAINS = 5
"""The gains of the iterations to come seldom add up to more than this many times the last."""
FEWEST_ROWS = 10
EXACT = 1e-10
"""A mean square this small is rounding, and nothing is gained by lowering it."""
MOST_KURTOSIS, STRETCH = 5.0, 512
UNKNOWN_START = 3
"""In parameters: a level, a slope and a load."""
BLIND_ROW_PRICE = 2.0
"""In deviance. A row that is not predicted is charged at least as Akaike charges a parameter."""


class TooFewRowsError(ValueError):
    def __init__(self) -> None:
        super().__init__("Too few samples in a row. Give a longer record, or one with fewer gaps.")


@dataclass(frozen=True)
class ChannelFit:
    whitener: Whitener

    @classmethod
    def begin(cls, series: Series, structure: Structure) -> Self:
        order = len(structure.reflections) + 1 + len(structure.disturbances.colour)
        blind = series.blind_rows(structure.channels, order, structure.at_rest)
        if (series.seen & ~blind).sum() < FEWEST_ROWS:
            raise TooFewRowsError
        return cls(Whitener(series, structure, blind))

    @property
    def structure(self) -> Structure:
        return self.whitener.structure

    @property
    def series(self) -> Series:
        return self.whitener.series

    def moved(self, vector: Array) -> Self:
        return type(self)(replace(self.whitener, structure=self.structure.with_vector(vector)))

    @cached_property
    def weights(self) -> Array:
        """Each channel's taps, the offsets, the lags' starts, and `other_innovations`."""
        columns = self.white_columns
        return solve(columns @ columns.T, columns @ self._white[0])

    @property
    def taps(self) -> list[Array]:
        return split_taps(self.structure, self.weights)

    @cached_property
    def residuals(self) -> Array:
        return np.asarray(self._white[0] - self.weights @ self.white_columns)

    @property
    def white_columns(self) -> Array:
        return self._white[1:]

    @cached_property
    def rows(self) -> float:
        return float(self.whitener.row_weights.sum())

    @cached_property
    def mean_square(self) -> float:
        """Of the innovations."""
        return float(self.residuals @ self.residuals) / self.rows + EXACT

    @property
    def sensor_variance(self) -> float:
        """Of its white noise. The fitted numbers have taken their share of the residuals."""
        spare = max(self.rows - self.parameters, 0.1 * self.rows) / self.rows
        return self.mean_square / self.whitener.deviation_ratio**2 / spare

    @cached_property
    def deviance(self) -> float:
        """-2 log (likelihood times prior), but for a constant."""
        prior = self._prior_residuals
        return self.rows * float(np.log(self.mean_square)) + float(prior @ prior)

    def predicting(self) -> Self:
        """The same fit, on a series that expects the readings that it predicts."""
        whitener, series = self.whitener, self.series
        innovations = self.residuals * whitener.factor[0] / whitener.deviation_ratio
        order = np.argsort(series.y[series.seen])
        values, y = whitener.output.values[series.seen][order], series.y[series.seen][order]
        expected = np.interp(whitener.output.values - innovations, values, y)
        return type(self)(replace(whitener, series=replace(series, expected=expected)))

    @property
    def free_run_error(self) -> float:
        """Roughly: the RMSE of h(y) with no load estimated, about its mean in each stretch."""
        counted = self.whitener.row_weights > 0
        errors = (self.whitener.target - self._driven) * ~self.whitener.blind
        run = lfilter([1], self.structure.denominator, errors)[counted]
        stretches = np.array_split(run, 1 + len(run) // STRETCH)
        return float(np.sqrt(np.mean([np.var(stretch) for stretch in stretches])))

    @property
    def parameters(self) -> int:
        return len(self.weights) + sum(map(len, self.structure.numbers))

    @property
    def charged(self) -> int:
        """A start that is not at rest is an unknown of its own. So if an output moves just after
        the first step, that is put down to the step, and not to chance."""
        return self.parameters + (0 if self.structure.at_rest else UNKNOWN_START)

    @property
    def price(self) -> float:
        """Of a parameter, in Schwarz's criterion."""
        return float(np.log(self.series.seen.sum()))

    @property
    def kurtosis(self) -> float:
        """Of the innovations, over a Gaussian's."""
        return float(np.square(self.residuals**2).sum() / self.rows / self.mean_square**2 / 3)

    @cached_property
    def bic(self) -> float:
        """Schwarz's criterion. Blind rows count as predicted naively, so that all fits compare."""
        blind = float((self.series.seen & self.whitener.blind).sum())
        if self.rows < 2 * self.parameters:
            return np.inf
        blind_cost = blind * max(
            np.log(self.mean_square) + BLIND_ROW_PRICE, np.log(self.series.naive_mean_square)
        )
        # A dead time is the best of all those up to its own, one of which may fit by chance.
        # Errors with heavy tails make that likelier.
        chances = np.clip(self.kurtosis, 1, MOST_KURTOSIS) * sum(
            np.log1p(c.delay.value - c.delay.low) for c in self.structure.channels
        )
        return float(self.deviance + blind_cost + self.price * self.charged + 2 * chances)

    @cached_property
    def covariance(self) -> Array:
        """Of the weights and then the structure's numbers, by Laplace's approximation."""
        return solve(self._normal_equations[0])

    def refined(self, iterations: int, to_beat: float = np.inf, free: Mask | None = None) -> Self:
        """It gives up once its pace shows that it will not get its BIC under `to_beat`."""
        fit, damping = self, 1e-3
        for iteration in range(iterations):
            trial, damping = fit._improved(damping, free)
            gain, fit = fit.deviance - trial.deviance, trial
            hopeless = iteration >= 2 and fit.bic - REMAINING_GAINS * gain > to_beat
            if gain < SETTLED * fit.rows or hopeless:
                break
        return fit

    def _improved(self, damping: float, free: Mask | None) -> tuple[Self, float]:
        hessian, gradient = self._normal_equations
        structure = self.structure
        linear = len(self.weights)
        now, low, high = structure.vector.values, structure.vector.low, structure.vector.high
        # The weights follow each trial, which leaves a Schur complement for the other numbers.
        coupling = hessian[:linear, linear:]
        hessian = hessian[linear:, linear:] - coupling.T @ solve(
            hessian[:linear, :linear], coupling
        )
        pressed = ((now <= low) & (gradient > 0)) | ((now >= high) & (gradient < 0))
        moving = ~pressed if free is None else ~pressed & free
        hessian = hessian[np.ix_(moving, moving)]
        for _ in range(6 if moving.any() else 0):
            vector = now.copy()
            vector[moving] -= solve(
                hessian + damping * np.diag(np.abs(hessian.diagonal())), gradient[moving]
            )
            trial = self.moved(vector.clip(low, high))
            try:
                if trial.deviance < self.deviance:
                    return trial, damping / 10
            except np.linalg.LinAlgError:
                pass  # rounding spoiled the covariance, so the step was too bold
            damping = max(damping * 10, 1e-2)
        return self, damping

    @cached_property
    def _channel_columns(self) -> list[Array]:
        return [self.whitener.columns(channel) for channel in self.structure.channels]

    @cached_property
    def _columns(self) -> Array:
        series, structure = self.series, self.structure
        lagged = [] if structure.at_rest else [c for c in structure.channels if len(c.log_lag)]
        # Past e^-50 a start no longer shows, and smaller numbers would be slow.
        fading = [np.exp((series.age.clip(0) * np.log(c.lag_pole)).clip(-50)) for c in lagged]
        return np.vstack(
            [*self._channel_columns, self.whitener.offsets, *map(series.by_experiment, fading)]
        )

    @cached_property
    def _white(self) -> Array:
        white = self.whitener(np.vstack([self.whitener.target, self._columns]))
        return np.vstack(
            [white, self.series.other_innovations * np.sqrt(self.whitener.row_weights)]
        )

    @cached_property
    def _driven(self) -> Array:
        """The right of the equation."""
        return np.asarray(self.weights[: len(self._columns)] @ self._columns)

    @cached_property
    def _prior_residuals(self) -> Array:
        numbers = self.structure.vector
        return np.asarray((numbers.values - numbers.usual) / numbers.deviation)

    @cached_property
    def _normal_equations(self) -> tuple[Array, Array]:
        """Half the deviance's Hessian, and half its gradient by the structure's numbers."""
        slopes = np.vstack([-self.white_columns, self._shared_slopes(), self._channel_slopes()])
        linear, precision = len(self.weights), 1 / self.structure.vector.deviation
        hessian = slopes @ slopes.T / self.mean_square + np.diag(
            np.append(np.zeros(linear), precision**2)
        )
        gradient = slopes[linear:] @ self.residuals / self.mean_square
        return hessian, gradient + precision * self._prior_residuals

    def _shared_slopes(self) -> Array:
        """Of the residuals. Each of these numbers changes the whitener."""
        structure, first = self.structure, sum(channel.taps for channel in self.structure.channels)
        offsets = self.weights[first : first + len(self.whitener.offsets)]
        driven = self._driven - offsets @ self.whitener.offsets
        before = (
            self._white[0]
            - self.weights[: len(self._columns)] @ self._white[1 : 1 + len(self._columns)]
        )
        vector, slopes = structure.vector.values, []
        for nudge in NUDGE * np.eye(len(vector))[: structure.shared_size]:
            other = self.moved(vector + nudge).whitener
            errors = other.target - offsets @ other.offsets - driven
            slopes.append((other(errors[None])[0] - before) / NUDGE)
        return np.array(slopes)

    def _channel_slopes(self) -> Array:
        changes = [np.empty((0, len(self.residuals)))]
        for channel, taps, columns in zip(
            self.structure.channels, self.taps, self._channel_columns, strict=True
        ):
            for which, numbers in enumerate(channel.numbers):
                for nudge in NUDGE * np.eye(len(numbers)):
                    nudged = channel.numbers
                    nudged[which] = replace(numbers, values=numbers.values + nudge)
                    other = self.whitener.columns(channel.with_numbers(*nudged))
                    changes.append(taps[None] @ (columns - other) / NUDGE)
        stacked = np.vstack(changes)
        return self.whitener(stacked) if len(stacked) else stacked


def split_taps(structure: Structure, weights: Array) -> list[Array]:
    return np.split(
        weights, np.cumsum([channel.taps for channel in structure.channels], dtype=int)
    )[:-1]
