"""Faults that a scenario can inject. Times are the plant's, and `end` is not included."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..core.checks import number, position
from ..core.plant import Plant
from ..core.signals import names_of
from ..core.types import Array, Mask
from .schedule import sample_at

SENSOR_KINDS = ("missing", "infinite", "spike", "frozen")


@dataclass(frozen=True)
class Fault:
    """`kind` is "missing", "infinite", "spike" or "frozen" for an output, or "solver".

    A spike adds `size`. Without `end`, a fault lasts one sample; `math.inf` makes it permanent.
    """

    kind: str
    start: float
    end: float | None = None
    output: str | None = None
    size: float | None = None

    def __post_init__(self) -> None:
        position(self.kind, (*SENSOR_KINDS, "solver"), "kind of fault")
        number(self.start, "A fault's start", least=0)
        if self.end is not None and self.end != math.inf:
            number(self.end, "A fault's end", above=self.start)
        if self.kind == "spike":
            number(self.size, "A spike's size")


@dataclass(frozen=True)
class Injected:
    """A row a sample: what is added to each reading, which readings stick, which solves fail."""

    added: Array
    frozen: Mask
    failing: Mask


def injected(faults: Sequence[Fault], plant: Plant, samples: int) -> Injected | None:
    """A sensor fault with no `output` strikes every sensor."""
    if not faults:
        return None
    shape = samples, len(plant.outputs)
    result = Injected(np.zeros(shape), np.zeros(shape, dtype=bool), np.zeros(samples, dtype=bool))
    for fault in faults:
        first = int(sample_at(fault.start, plant.dt))
        last = (
            first + 1
            if fault.end is None
            else int(sample_at(min(fault.end, samples * plant.dt), plant.dt))
        )
        rows = slice(first, max(last, first + 1))
        names = names_of(plant.outputs)
        columns = slice(None) if fault.output is None else position(fault.output, names, "output")
        if fault.kind == "solver":
            result.failing[rows] = True
        elif fault.kind == "frozen":
            result.frozen[rows, columns] = True
        else:
            result.added[rows, columns] += {"missing": math.nan, "infinite": math.inf}.get(
                fault.kind, fault.size or 0
            )
    result.frozen[0] = False
    return result
