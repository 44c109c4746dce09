"""What the ladder asks of a fitted model, whichever rung it comes from."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..core.types import Array, Mask
from ..models.block import Block
from .records import Scaled

ONSET, FAINT = 0.3, 0.03
"""A response has begun once it has moved by this share of its largest change in a sample, or by
the faint share and its own doubt."""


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

    @property
    @abstractmethod
    def stable(self) -> bool:
        """An integrator counts as stable. One output may be, in a plant that is not."""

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
        # A start that is slow but clear is a second lag, and no dead time.
        allowances = (ONSET - FAINT) * _steepest(responses) - 2 * deviations
        estimate = onsets(responses, allowances.clip(min=0))
        soonest = np.minimum(onsets(responses, 2 * deviations), estimate)
        latest = np.maximum(onsets(responses, -2 * deviations), estimate)
        return np.maximum([estimate, soonest, latest], self.block.window.delays)

    def turns_back(self, steps: int) -> Mask:
        """For each channel, whether its gain changes sign within the tested range."""
        return np.zeros((len(self.outputs), len(self.block.drivers)), dtype=bool)


def onsets(responses: Array, allowance: Array | float = 0.0) -> Array:
    """The step at which each begins, if its size is out by that much."""
    return np.asarray((np.abs(responses) + allowance > ONSET * _steepest(responses)).argmax(axis=0))


def _steepest(responses: Array) -> Array:
    return np.asarray(np.abs(np.diff(responses, axis=0, prepend=0)).max(axis=0))
