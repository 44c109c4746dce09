"""One output and the drivers, with all experiments end to end, and the filters that act on them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

from ...core.types import Array, Indices, Mask
from ...data.window import held
from ..feedback import innovations_of
from ..records import Scaled, fold_rows, interpolated
from .structure import MOST_ORDER, Bends, Channel

SPACER = MOST_ORDER + 2
"""Empty rows before each experiment, so that no polynomial reaches from one into the next."""
FEW_STEPS = 10
HELD_OUT_WEIGHT = 0.01
"""The weight of a held-out fold where steps are few: it may be the only one to show a response."""


class CurvedOutput(NamedTuple):
    """h(y), its slope, and what it multiplies the variance of the sensor's noise by."""

    values: Array
    slopes: Array | float
    noise_gain: Array | float


@dataclass(frozen=True, eq=False)
class Series:
    """Gaps are filled in, and marked."""

    y: Array
    drivers: Array
    seen: Mask
    known: Mask
    """For each driver."""
    age: Indices
    """Each row's number in its experiment; negative in a spacer."""
    weights: Array
    """Of each row in the likelihood."""
    expected: Array
    """A prediction of each reading. An output curve's slope there scales the sensor's noise: were
    it taken at the reading itself, a curve could gain likelihood by bending with the noise."""
    other_innovations: Array
    """Recent innovations of the other outputs, a row each. Under feedback, a load that another
    output shows first moves the inputs before it shows here, and would pass for their effect."""

    @classmethod
    def of(cls, records: Sequence[Scaled], output: int, under_feedback: bool = False) -> "Series":
        def joined(parts: Sequence[Array], empty: float) -> Array:
            spacer = np.full((SPACER, *parts[0].shape[1:]), empty, dtype=parts[0].dtype)
            return np.concatenate([piece for part in parts for piece in (spacer, part)])

        seen = joined([~np.isnan(y[:, output]) for y, _ in records], False) > 0
        other_innovations = np.empty((0, len(seen)))
        if under_feedback and records[0][0].shape[1] > 1:
            innovations, ages = innovations_of(records)
            others = np.delete(joined(innovations, 0), output, axis=1).T
            other_innovations = np.vstack(
                [np.roll(others, age, axis=1) for age in range(1, ages + 1)]
            )
        return cls(
            other_innovations=other_innovations,
            y=(filled := joined([interpolated(y[:, output]) for y, _ in records], 0)),
            expected=np.roll(filled, 1),
            drivers=np.asfortranarray(joined([np.nan_to_num(held(v)) for _, v in records], 0)),
            seen=seen,
            known=joined([~np.isnan(v) for _, v in records], True) > 0,
            age=np.concatenate([np.arange(-SPACER, len(y)) for y, _ in records]),
            weights=np.ones(len(seen)),
        )

    def without_fold(self, fold: int) -> "Series":
        weights = self.weights.copy()
        for start, end in self.experiments:
            weights[start:end][fold_rows(end - start, fold)] = HELD_OUT_WEIGHT * self.has_few_steps
        return replace(self, weights=weights)

    @cached_property
    def experiments(self) -> list[tuple[int, int]]:
        starts = np.flatnonzero(self.age == 0).tolist()
        return list(
            zip(starts, [*(start - SPACER for start in starts[1:]), len(self.y)], strict=True)
        )

    @cached_property
    def live(self) -> Array:
        """1 in an experiment, and 0 in a spacer."""
        return (self.age >= 0).astype(float)

    @cached_property
    def first_row(self) -> Indices:
        """Of each row's experiment."""
        return np.arange(len(self.y)) - self.age

    @cached_property
    def output_range(self) -> tuple[float, float]:
        return float(self.y[self.seen].min()), float(self.y[self.seen].max())

    @cached_property
    def driver_ranges(self) -> Array:
        """A row for each driver."""
        values = self.drivers[self.age >= 0]
        return np.column_stack([values.min(axis=0), values.max(axis=0)])

    @lru_cache(maxsize=4)  # noqa: B019 - a few rows of one record; most trials keep the curve
    def curved_output(self, bends: Bends) -> CurvedOutput:
        curve = bends.curve(*self.output_range)
        if curve is None:
            return CurvedOutput(self.y, 1.0, 1.0)
        return CurvedOutput(
            curve(self.y) * self.live, curve.slope(self.y), curve.slope(self.expected) ** 2
        )

    @cached_property
    def naive_mean_square(self) -> float:
        """Of taking each reading to be the last one, or else the mean."""
        readings = self.y[self.seen]
        return float(min(np.mean(np.diff(readings) ** 2), np.var(readings))) + 1e-300

    @cached_property
    def moves(self) -> Indices:
        """How often each driver changes."""
        return np.asarray(
            ((np.diff(self.drivers, axis=0) != 0) & (self.age[1:, None] > 0)).sum(axis=0)
        )

    @property
    def has_few_steps(self) -> bool:
        """Only then is it worth assuming a start from rest, which is seldom quite true."""
        return bool((self.moves < FEW_STEPS).any())

    def through_curve(self, channel: Channel) -> Array:
        values = self.drivers[:, channel.driver]
        curve = channel.bends.curve(*self.driver_ranges[channel.driver])
        return curve(values) if curve else values

    def channel_columns(self, channel: Channel, at_rest: bool) -> Array:
        """What each tap weighs, a row a tap. Before an experiment, its first value is taken to
        hold. From rest, only the changes since then count."""
        values = self.through_curve(channel)
        whole, part = divmod(channel.delay.value, 1)
        shift, signal = int(whole) + 1, np.zeros(len(values))
        for start, end in self.experiments:
            change = values[start : max(end - shift, start)] - values[start]
            if len(change):
                lag = [1 - channel.lag_pole, -channel.lag_pole]
                signal[end - len(change) : end] = lfilter(
                    [lag[0] * (1 - part), lag[0] * part], [1, lag[1]], change
                )
        columns = [signal]
        for _ in range(channel.taps - 1):
            columns.append(np.diff(columns[-1], prepend=0) * self.live)
        if not at_rest:
            columns[0] = (signal + values[self.first_row]) * self.live
        return np.array(columns)

    def by_experiment(self, values: Array) -> Array:
        """A row for each experiment, which has `values` there and is 0 elsewhere."""
        rows = np.zeros((len(self.experiments), len(values)))
        for row, (start, end) in zip(rows, self.experiments, strict=True):
            row[start:end] = values[start:end]
        return rows

    def blind_rows(self, channels: Sequence[Channel], order: int, at_rest: bool) -> Mask:
        """Those whose equation reaches into a gap in a driver, or before its experiment."""
        reach = max((int(channel.delay.value) + channel.taps for channel in channels), default=0)
        blind = self.age < (0 if at_rest else max(order, reach + 1))
        for channel in channels:
            if not (known := self.known[:, channel.driver]).all():
                ages = np.arange(int(channel.delay.value) + channel.taps + 4) > int(
                    channel.delay.value
                )
                blind |= np.convolve(~known, ages)[: len(blind)] > 0
        return blind


def filtered(polynomial: Array, rows: Array) -> Array:
    """polynomial(q) applied along the last axis."""
    result = polynomial[0] * rows
    for age, coefficient in enumerate(polynomial[1:], start=1):
        result[..., age:] += coefficient * rows[..., :-age]
    return np.asarray(result)
