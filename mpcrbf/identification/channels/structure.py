"""A low-order model of one output y, from drivers v, in scaled signals. q is a delay of a sample.

    A(q) h(y[k]) = sum over channels of  taps(q) lag(q) g(v[k - 1 - delay])  + constant + load + e

h and g are static curves. The load wanders, e is white, and the reading of y adds white and
coloured noise. The taps and the constant enter linearly, so they are solved for, not held here.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.signal import lfilter

from ...core.types import Array
from ...estimation.linearisation import GAIN_STEPS
from ...networks.curve import Curve

Poles = NDArray[Any]
"""Real or complex."""
MOST_ORDER = 4
STABLE = 1 - 1e-9
"""Reflection coefficients within this keep every pole inside the unit circle."""
SHORTEST_LAG = 1.3
"""In samples. Anything faster is a tap or two."""
SLOWEST_COLOUR, SLOWEST_LOAD = 20.0, 1000.0
"""Time constants in samples. What outlasts MPC's default horizon is a load, to be rejected, and
what is faster is noise, to be ignored."""


@dataclass(frozen=True)
class Numbers:
    """Values that a fit may move: within their bounds, and drawn toward `usual` by a prior that is
    wide enough to matter only where the data are silent."""

    values: Array = field(default_factory=lambda: np.empty(0))
    low: float = -np.inf
    high: float = np.inf
    usual: float = 0.0
    deviation: float = np.inf

    def __len__(self) -> int:
        return len(self.values)

    def at(self, *values: float) -> Self:
        return replace(self, values=np.clip(np.array(values, dtype=float), self.low, self.high))

    @property
    def value(self) -> float:
        return float(self.values[0])

    @property
    def exp(self) -> float:
        """For one that is held as its logarithm; 0 if it is absent."""
        return float(np.exp(self.values).sum())


LOG_LAG = Numbers(low=np.log(SHORTEST_LAG), high=np.log(1e5), usual=3.0, deviation=4.0)
LOG_RATIO = Numbers(low=-20.0, high=14.0, usual=-5.0, deviation=6.0)
"""Of a disturbance's variance, by its effect on the output, to that of the white sensor noise."""
LOG_LOAD_TIME = Numbers(
    low=np.log(SLOWEST_COLOUR), high=np.log(SLOWEST_LOAD), usual=5.0, deviation=2.0
).at(5.0)
SLIGHT = LOG_RATIO.at(-3.0)
LOG_COLOUR_TIME = Numbers(low=np.log(0.5), high=np.log(SLOWEST_COLOUR), usual=1.0, deviation=2.0)


@dataclass(frozen=True, eq=False)
class Bends:
    """A curve's shape: a rising one by the logarithms of its slopes, any other by the slopes."""

    numbers: Numbers = field(default_factory=Numbers)
    """The change from each knot to the next. With none, the curve is straight."""
    rising: bool = True

    @classmethod
    def straight(cls, pieces: int, rising: bool) -> Self:
        """Of a rising curve, the prior allows the slope to change tenfold over the range."""
        deviation = 2.3 / np.sqrt(pieces) if rising else 30.0
        return cls(Numbers(np.zeros(pieces), deviation=deviation), rising)

    def with_numbers(self, numbers: Numbers) -> "Bends":
        return self if numbers is self.numbers else Bends(numbers, self.rising)

    def like(self, pieces: int, rising: bool) -> "Bends":
        """As nearly the same curve as these other settings allow."""
        other = self.straight(pieces, rising)
        slopes = np.interp(
            np.linspace(0, 1, pieces + 1), np.linspace(0, 1, len(self.slopes)), self.slopes
        )
        changes = np.diff(
            np.log(slopes.clip(0.05)) if rising else slopes / max(slopes.mean(), 0.05)
        )
        return replace(other, numbers=other.numbers.at(*changes))

    @cached_property
    def slopes(self) -> Array:
        """Their mean size is 1, which leaves the gain to the taps."""
        sums = np.append(0, np.cumsum(self.numbers.values))
        slopes = np.exp((sums - sums.max()).clip(-9)) if self.rising else 1 + sums - sums.mean()
        sizes = np.abs(slopes)
        return np.asarray(
            slopes / (np.trapezoid(sizes) / (len(sizes) - 1) if len(sizes) > 1 else 1)
        )

    def curve(self, low: float, high: float) -> Curve | None:
        if not len(self.numbers):
            return None
        return Curve(np.linspace(low, high, len(self.slopes)), self.slopes)


@dataclass(frozen=True)
class Channel:
    driver: int
    delay: Numbers
    """In samples. A fraction of one is a straight line between its neighbours."""
    taps: int = 1
    """They weigh the signal, its first difference, and so on: one more than the zeros."""
    log_lag: Numbers = LOG_LAG
    """Of the time constant of a first-order lag that no other channel shares."""
    bends: Bends = field(default_factory=Bends)

    @property
    def numbers(self) -> list[Numbers]:
        return [self.delay, self.log_lag, self.bends.numbers]

    def with_numbers(self, delay: Numbers, log_lag: Numbers, bends: Numbers) -> "Channel":
        return replace(self, delay=delay, log_lag=log_lag, bends=self.bends.with_numbers(bends))

    @property
    def lag_pole(self) -> float:
        return 1 - 1 / self.log_lag.exp if len(self.log_lag) else 0.0

    def numerator(self, weights: Array) -> tuple[int, Array]:
        """The whole samples of delay, and the polynomial in q that follows them."""
        whole, part = divmod(self.delay.value, 1)
        polynomial = np.zeros(1)
        for weight in weights[::-1]:
            polynomial = np.convolve(polynomial, [1, -1])
            polynomial[0] += weight
        return int(whole), np.convolve(polynomial[:-1], [1 - part, part] if part else [1])


@dataclass(frozen=True)
class Disturbances:
    """Variances are relative to the white sensor noise, and count by their effect on the output."""

    load: Numbers = SLIGHT
    """Of each of its steps."""
    load_time: Numbers = LOG_LOAD_TIME
    process: Numbers = SLIGHT
    colour: Numbers = LOG_RATIO
    colour_time: Numbers = LOG_COLOUR_TIME

    @property
    def numbers(self) -> list[Numbers]:
        return [self.load, self.load_time, self.process, self.colour, self.colour_time]

    @property
    def load_pole(self) -> float:
        return float(np.exp(-1 / self.load_time.exp))

    @property
    def colour_pole(self) -> float:
        return float(np.exp(-1 / self.colour_time.exp)) if len(self.colour) else 0.0


@dataclass(frozen=True)
class Structure:
    reflections: Numbers
    """A's reflection coefficients, as in a lattice filter."""
    channels: tuple[Channel, ...] = ()
    output_bends: Bends = field(default_factory=Bends)
    disturbances: Disturbances = field(default_factory=Disturbances)
    at_rest: bool = False
    """Whether each record starts from a steady state. A single step says little otherwise."""

    @cached_property
    def numbers(self) -> list[Numbers]:
        """Those that all channels share come first."""
        shared = [self.reflections, self.output_bends.numbers, *self.disturbances.numbers]
        return shared + [numbers for channel in self.channels for numbers in channel.numbers]

    @property
    def shared_size(self) -> int:
        return sum(map(len, self.numbers[:7]))

    @cached_property
    def vector(self) -> Numbers:
        """All that a fit moves, with an array for each bound and prior."""
        settings = [(n.low, n.high, n.usual, n.deviation) for n in self.numbers]
        columns = np.repeat(settings, [len(n) for n in self.numbers], axis=0).T
        return Numbers(np.concatenate([n.values for n in self.numbers]), *columns)

    def with_vector(self, vector: Array) -> "Structure":
        moved, at = [], 0
        for numbers in self.numbers:
            values, at = vector[at : at + len(numbers)], at + len(numbers)
            same = values.tobytes() == numbers.values.tobytes()
            moved.append(numbers if same else replace(numbers, values=values))
        channels = tuple(
            channel.with_numbers(*moved[7 + 3 * i : 10 + 3 * i])
            for i, channel in enumerate(self.channels)
        )
        bends = self.output_bends.with_numbers(moved[1])
        return Structure(moved[0], channels, bends, Disturbances(*moved[2:7]), self.at_rest)

    @cached_property
    def denominator(self) -> Array:
        """A's coefficients, from 1, by the Levinson recursion."""
        a = np.ones(1)
        for reflection in self.reflections.values:
            a = np.append(a, 0) + reflection * np.append(0, a[::-1])
        return a

    @property
    def poles(self) -> Poles:
        return np.roots(self.denominator)

    def with_poles(self, poles: Poles) -> "Structure":
        a = np.atleast_1d(np.poly(poles).real)
        reflections: list[float] = []
        while len(a) > 1:
            reflections.insert(0, last := float(a[-1]))
            a = ((a - last * a[::-1]) / (1 - last**2 or 1e-12))[:-1]
        return replace(self, reflections=self.reflections.at(*reflections))

    @cached_property
    def load_gain(self) -> float:
        """How far a lasting unit load moves the output within a default horizon."""
        return float(np.abs(lfilter([1], self.denominator, np.ones(GAIN_STEPS))).max())

    @property
    def curved(self) -> bool:
        bends = [self.output_bends, *(channel.bends for channel in self.channels)]
        return any(len(each.numbers) for each in bends)

    @property
    def outline(self) -> tuple[object, ...]:
        """All but its numbers."""
        channels = [
            (c.driver, c.taps, c.bends.rising, round(c.delay.value / 3)) for c in self.channels
        ]
        return (*map(len, self.numbers), *channels, self.at_rest, self.reflections.high)
