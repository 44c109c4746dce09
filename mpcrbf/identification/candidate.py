"""What the ladder asks of a fitted model, whichever rung it comes from."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..core.types import Array, Mask
from ..models.block import Block
from .records import Scaled

ONSET = 0.3
"""A response has begun once it has moved by this share of its largest change in a sample."""


class OutputNoise(NamedTuple):
    """One output's entries of `Noise`."""

    sensor: float
    process: float
    drift: float
    load_pole: float
    colour: float = 0.0
    colour_pole: float = 0.0


@dataclass(frozen=True, eq=False)
class Candidate(ABC):
    """A model of some of the outputs. Records have all outputs and all drivers."""

    outputs: tuple[int, ...]
    records: list[Scaled]

    @property
    @abstractmethod
    def block(self) -> Block: ...

    @property
    @abstractmethod
    def noise(self) -> list[OutputNoise]: ...

    @property
    @abstractmethod
    def parameters(self) -> int: ...

    @abstractmethod
    def without_fold(self, fold: int) -> Block:
        """Refitted without that fold of its records."""

    @abstractmethod
    def on(self, records: list[Scaled]) -> "Candidate":
        """Refitted to these, with the same structure."""

    def sees_more_than(self, rival: "Candidate") -> bool:
        """Whether it shows that a search has stopped short."""
        return False

    @abstractmethod
    def step_responses(self, steps: int) -> Array:
        """(steps + 1, its outputs, its drivers), from the sample after a unit step. The last row
        is where they end."""

    @abstractmethod
    def response_errors(self, steps: int) -> Array:
        """Independent errors of those, on a new first axis. Their squares sum to the variance."""

    def dead_times(self, responses: Array, deviations: Array) -> Array:
        """(3, its outputs, its drivers): the estimates, and the ends of their 95% intervals."""
        estimate, soonest, latest = (onsets(responses, n * deviations) for n in (0, 2, -2))
        return np.maximum(
            [estimate, soonest, np.maximum(latest, estimate)], self.block.window.delays
        )

    def turns_back(self, steps: int) -> Mask:
        """For each channel, whether its gain changes sign within the tested range."""
        return np.zeros((len(self.outputs), len(self.block.drivers)), dtype=bool)


def onsets(responses: Array, allowance: Array | float = 0.0) -> Array:
    """The step at which each begins, if its size is out by that much."""
    steepest = np.abs(np.diff(responses, axis=0, prepend=0)).max(axis=0)
    return np.asarray((np.abs(responses) + allowance > ONSET * steepest).argmax(axis=0))
