"""What a user asks of a file, and what is found in it."""

from collections.abc import Sequence
from dataclasses import dataclass

from .cells import Cell
from .layout import Column
from .record import Record
from .table import Clock
from .timestamps import TimestampReader


@dataclass(frozen=True, kw_only=True)
class Request:
    """See `read_data`. The `signals` are the inputs, the outputs and then the disturbances."""

    signals: Sequence[Column]
    time: Sequence[Column]
    dt: float | None
    dayfirst: bool | None
    format: str | None
    decimal: str | None
    tag: Column | None
    value: Column | None
    quality: Column | None
    good: Sequence[Cell] | None


@dataclass(frozen=True)
class Found:
    names: list[str]
    units: list[str]
    records: list[Record]
    clock: Clock
    """The time that was asked for, or else the one that is evident, if any."""
    stamps: TimestampReader | None
    notes: list[str]
    needs_times: bool = False
    """Whether its rows cannot be consecutive samples."""
