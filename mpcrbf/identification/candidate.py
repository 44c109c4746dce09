"""What the ladder asks of a fitted model, whichever rung it comes from."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

from ..models.block import Block
from .records import Scaled


class OutputNoise(NamedTuple):
    """One output's entries of `Noise`."""

    sensor: float
    process: float
    drift: float
    load_pole: float
    colour: float = 0.0
    colour_pole: float = 0.0


@dataclass(frozen=True)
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
