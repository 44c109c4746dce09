"""What a model holds. Its summary, its pictures and its file are all made from this."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..core.signals import label
from .learned import LearnedDynamics
from .review import Review
from .validation import Validation


@dataclass(frozen=True, eq=False, repr=False)
class ModelContents:
    dynamics: LearnedDynamics
    validation: Validation
    time_unit: str
    units: Mapping[str, str]
    lead: bool
    """Whether, in this plant's logs, a row's input has already acted on that row's output."""
    notes: tuple[str, ...] = ()
    seed: int = 0
    baseline: "ModelContents | None" = None
    """The best linear model of the same data, unless this is it."""
    review: Review = field(default_factory=Review)

    @property
    def objections(self) -> tuple[str, ...]:
        """Why its data cannot support control. While there are any, controllers refuse it."""
        return self.dynamics.objections

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.dynamics.inputs.names

    @property
    def outputs(self) -> tuple[str, ...]:
        return self.dynamics.outputs.names

    @property
    def disturbances(self) -> tuple[str, ...]:
        return self.dynamics.disturbances.names

    @property
    def dt(self) -> float:
        return self.dynamics.dt

    @property
    def populations(self) -> int:
        """The number of local models or centres. With 1, it is linear but for static curves."""
        return max(len(block.basis) for block in self.dynamics.narx.blocks)

    def label(self, signal: str) -> str:
        return label(signal, self.units.get(signal, ""))
