"""A channel fit as a block of the model."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from ...core.types import Array, Mask
from ...data.window import Window, complete
from ...models.block import Block, extent_of
from ...networks.basis import Gates
from ..candidate import Candidate, OutputNoise
from ..records import Scaled, bridged
from ..review import ENDS
from .fit import ChannelFit
from .pruning import delay_positions
from .responses import errors_of, step_responses
from .series import Series
from .structure import Channel

REFIT_ITERATIONS = 4


@dataclass(frozen=True, eq=False)
class SimpleCandidate(Candidate):
    """Of one output, with no network."""

    fit: ChannelFit

    @property
    def stable(self) -> bool:
        return bool((np.abs(self.fit.structure.reflections.values) <= 1).all())

    @property
    def noise(self) -> list[OutputNoise]:
        structure, sensor = self.fit.structure, self.fit.sensor_variance
        noise, in_equation = structure.disturbances, sensor / structure.load_gain**2
        process, drift = in_equation * noise.process.exp, in_equation * noise.load.exp
        return [
            OutputNoise(
                sensor,
                process,
                drift,
                noise.load_pole,
                sensor * noise.colour.exp,
                noise.colour_pole,
            )
        ]


@dataclass(frozen=True, eq=False)
class ChannelCandidate(SimpleCandidate):
    @cached_property
    def block(self) -> Block:
        fit, series, structure = self.fit, self.fit.series, self.fit.structure
        delays, taps, lags = [], [], []
        for channel, weights in zip(structure.channels, fit.taps, strict=True):
            delay, numerator = channel.numerator(weights)
            own_taps, own_lag = _partial_fractions(numerator, channel)
            delays.append(delay)
            taps.append(own_taps)
            lags.append(own_lag)
        window = Window(
            (len(structure.reflections),),
            tuple(map(len, taps)),
            tuple(delays),
            tuple((c.log_lag.exp,) * len(c.log_lag) for c in structure.channels),
        )
        curves = [c.bends.curve(*series.driver_ranges[c.driver]) for c in structure.channels]
        curves.insert(0, structure.output_bends.curve(*series.output_range))
        drivers = tuple(channel.driver for channel in structure.channels)
        rows = []
        for y, v in self.records:
            signals = np.hstack([bridged(y)[:, list(self.outputs)], v[:, list(drivers)]])
            curved = np.column_stack(
                [g(x) if g else x for g, x in zip(curves, signals.T, strict=True)]
            )
            rows.append(window.regressors(curved[:, :1], curved[:, 1:]))
        x = np.vstack(rows)
        weights = np.concatenate([[self._constant], -structure.denominator[1:], *taps, *lags])[
            :, None
        ]
        linear = Gates.single(window.size), weights, weights[1:]
        extent = extent_of(linear[0], x[complete(x)] if complete(x).any() else np.nan_to_num(x))
        return Block(self.outputs, drivers, window, tuple(curves), *linear, *extent)

    @property
    def parameters(self) -> int:
        return self.fit.parameters

    def without_fold(self, fold: int) -> Block:
        return replace(self, fit=self._refitted(self.fit.series.without_fold(fold))).block

    def on(self, records: list[Scaled]) -> "ChannelCandidate":
        series = (
            ChannelFit.begin(
                Series.of(records, self.outputs[0], len(self.fit.series.other_innovations) > 0),
                self.fit.structure,
            )
            .predicting()
            .series
        )
        return replace(self, records=records, fit=self._refitted(series))

    def step_responses(self, steps: int) -> Array:
        return step_responses(self.fit.structure, self.fit.weights, steps)[:, None]

    def response_errors(self, steps: int) -> Array:
        return errors_of(self.fit, partial(step_responses, steps=steps))[:, :, None]

    def dead_times(self, responses: Array, deviations: Array) -> Array:
        numbers, at = self.fit.structure.vector, delay_positions(self.fit.structure)
        variances = self.fit.covariance.diagonal()[len(self.fit.weights) :]
        ends = numbers.values + np.outer(ENDS, np.sqrt(variances))
        return np.asarray(ends.clip(numbers.low, numbers.high)[:, None, at])

    def turns_back(self, steps: int) -> Mask:
        return np.array([[each.bends.slopes.min() < 0 for each in self.fit.structure.channels]])

    def _refitted(self, series: Series) -> ChannelFit:
        """The dead times stay, and with them the shape of the block."""
        structure = self.fit.structure
        free = np.ones(sum(map(len, structure.numbers)), dtype=bool)
        free[delay_positions(structure)] = False
        return ChannelFit.begin(series, structure).refined(REFIT_ITERATIONS, free=free)

    @property
    def _constant(self) -> float:
        fit, series, structure = self.fit, self.fit.series, self.fit.structure
        offsets = fit.weights[sum(map(len, fit.taps)) :][: len(fit.whitener.offsets)]
        if not structure.at_rest:
            return float(offsets[0])
        starts = [start for start, _ in series.experiments]
        pairs = zip(structure.channels, fit.taps, strict=True)
        driven = sum(taps[0] * series.through_curve(channel)[starts] for channel, taps in pairs)
        return float(np.mean(structure.denominator.sum() * offsets - driven))


def _partial_fractions(numerator: Array, channel: Channel) -> tuple[Array, Array]:
    """numerator(q) lag(q) = taps(q) + weight lag(q),    where lag = (1 - pole) / (1 - pole q)."""
    if not len(channel.log_lag):
        return numerator, np.empty(0)
    pole, taps = channel.lag_pole, np.zeros(len(numerator))
    rest = numerator.copy()
    for age in range(len(numerator) - 1, 0, -1):
        taps[age - 1] = -rest[age] / pole
        rest[age - 1] -= taps[age - 1]
    return (1 - pole) * taps[:-1], rest[:1]
