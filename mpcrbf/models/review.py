"""What an engineer checks before using a model: its channels, and the models that were tried."""

from dataclasses import dataclass

from ..core.types import Array


@dataclass(frozen=True)
class ChannelReview:
    """From one driver to one output, in scaled signals and in samples. It is the low-order fit's,
    so for a nonlinear plant it is a mean over the test.

    Arrays hold the estimate, and then the two ends of its 95% interval.
    """

    output: int
    driver: int
    gain: Array
    """NaN if the response does not settle within the length of the record."""
    dead_time: Array
    settling: float | None
    sign_is_known: bool
    turns_back: bool
    """Whether the gain changes sign within the tested range. It is then a typical size."""
    samples: Array
    response: Array
    """To a unit step, at `samples`."""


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
