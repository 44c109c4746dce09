"""What happened in one seed's runs of an experiment."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..core.plant import Plant
from ..core.types import Array
from .conditions import Conditions
from .experiment import Experiment
from .loop import Run
from .yardstick import Yardstick


@dataclass(frozen=True, eq=False, repr=False)
class Trajectories:
    scenario: Experiment
    plant: Plant
    """With this seed's uncertain parameters."""
    conditions: Conditions
    runs: Mapping[str, Run]
    seed: int

    @property
    def yardstick(self) -> Yardstick:
        return self.scenario.yardstick

    @property
    def time(self) -> Array:
        return np.arange(len(self.conditions.noise)) * self.plant.dt

    @property
    def disturbed(self) -> list[int]:
        """The positions of the parameters that left their nominal values."""
        changed = (self.conditions.parameters != self.plant.nominal_parameters).any(axis=0)
        return [int(i) for i in np.flatnonzero(changed)]
