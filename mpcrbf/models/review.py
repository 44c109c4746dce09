"""What an engineer checks before using a model: its channels, and the models that were tried."""

from dataclasses import dataclass

import numpy as np

from ..core.types import Array


@dataclass(frozen=True)
class ChannelReview:
    """From one driver to one output, in scaled signals and in samples. For a nonlinear model it is
    a mean over the test.

    Arrays hold the estimate, and then the two ends of its 95% interval.
    """

    output: int
    driver: int
    gain: Array
    """If the response outlasts the record, its ramp rate; NaN if the plant is unstable."""
    dead_time: Array
    settling: float | None
    sign_is_known: bool
    turns_back: bool
    """Whether the gain changes sign within the tested range. It is then a curve's typical size,
    or a network's mean."""
    samples: Array
    response: Array
    """To a unit step, at `samples`."""

    @property
    def integrating(self) -> bool:
        return self.settling is None and bool(np.isfinite(self.gain[0]))


@dataclass(frozen=True)
class Attempt:
    outputs: tuple[int, ...]
    kind: str
    populations: int
    parameters: int
    score: float
    """The typical error of held-out forecasts, in spreads."""
    chosen: bool


@dataclass(frozen=True)
class Review:
    """It is empty for a model from a version 1 file."""

    channels: tuple[ChannelReview, ...] = ()
    attempts: tuple[Attempt, ...] = ()
