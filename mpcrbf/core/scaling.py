"""Standardising signals, so that no result depends on the units chosen."""

from dataclasses import dataclass

import numpy as np

from .types import Array

BLOCK_ROWS = 16384  # so that a long record is never copied whole


@dataclass(frozen=True)
class Scaling:
    """scaled = (value - centre) / spread, column by column."""

    centre: Array
    spread: Array

    @staticmethod
    def of(values: Array) -> "Scaling":
        """The mean and standard deviation of finite rows. A constant column has a spread of 1."""
        centre = np.ones(len(values)) @ values / len(values)
        variances = np.zeros_like(centre)
        for start in range(0, len(values), BLOCK_ROWS):
            offsets = values[start : start + BLOCK_ROWS] - centre
            variances += np.einsum("ij,ij->j", offsets, offsets) / len(values)
        spread = np.sqrt(variances)
        return Scaling(centre, np.where(spread > 1e-13 * np.abs(centre), spread, 1.0))

    def scale(self, values: Array) -> Array:
        result = values - self.centre
        result /= self.spread
        return result

    def unscale(self, values: Array) -> Array:
        return values * self.spread + self.centre


@dataclass(frozen=True)
class SignalGroup(Scaling):
    """The inputs, the outputs or the disturbances: their scaling, names and known range."""

    names: tuple[str, ...]
    low: Array
    high: Array
    range_is_stated: bool = False
    """True for a plant's own limits, and False for the range that a test happened to cover."""

    @classmethod
    def from_samples(cls, names: tuple[str, ...], values: Array) -> "SignalGroup":
        """A row a sample, with NaN for a missing value."""
        low = np.nanmin(values, axis=0)
        high = np.nanmax(values, axis=0)
        spread = np.where(high > low, np.nanstd(values, axis=0), 1.0)
        return cls(np.nanmean(values, axis=0), spread, names, low, high)

    @classmethod
    def joined(cls, *groups: "SignalGroup") -> "SignalGroup":
        centre, spread, low, high = np.hstack([[g.centre, g.spread, g.low, g.high] for g in groups])
        return cls(centre, spread, sum((group.names for group in groups), ()), low, high)

    @classmethod
    def empty(cls) -> "SignalGroup":
        return cls(np.empty(0), np.empty(0), (), np.empty(0), np.empty(0))

    def __len__(self) -> int:
        return len(self.names)

    @property
    def range(self) -> Array:
        """The lows in the first row and the highs in the second."""
        return np.array([self.low, self.high])

    def named(self, values: Array) -> dict[str, float]:
        return dict(zip(self.names, values.tolist(), strict=True))
