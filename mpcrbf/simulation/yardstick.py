"""What all of a scenario's controllers are measured against."""

from dataclasses import dataclass

import numpy as np

from ..core.derived import Derived
from ..core.types import Array
from .conditions import Conditions
from .loop import Run


@dataclass(frozen=True)
class Yardstick:
    """The `tracked` signals are the outputs, then those derived. Limits are (lows, highs)."""

    tracked: tuple[str, ...]
    inputs: tuple[str, ...]
    derived: Derived
    """Of the plant's inputs, outputs and parameters."""
    weights: Array
    move_weights: Array
    prices: Array
    """Of the tracked signals, then the inputs."""
    output_limits: Array
    """Of the tracked signals."""
    input_limits: Array
    """Only those that the scenario itself states."""
    input_ranges: Array
    """Those that the picture shows."""
    nominal_outputs: Array
    """Where the first step starts, even if uncertain parameters start the plant a little off it."""

    def values(self, run: Run, conditions: Conditions) -> Array:
        """Of the tracked signals, a row a sample."""
        return np.hstack(
            [run.y, self.derived.along(run.u, run.y, conditions.parameters[: len(run.y)])]
        )

    def setpoints(self, conditions: Conditions) -> Array:
        none = np.full(len(conditions.setpoints), np.nan)
        derived = (conditions.derived_setpoints.get(name, none) for name in self.derived.names)
        return np.column_stack([conditions.setpoints, *derived])

    def limits(self, conditions: Conditions) -> Array:
        """Of the tracked signals and then the inputs, at each sample: (2, samples, signals)."""
        fixed = np.hstack([self.output_limits, self.input_limits])[:, None]
        table = np.broadcast_to(fixed, (2, len(conditions.setpoints), fixed.shape[-1]))
        table = table.copy() if conditions.limits else table
        for name, sides in conditions.limits.items():
            own = table[:, :, (self.tracked + self.inputs).index(name)]
            own[:] = np.where(np.isnan(sides), own, sides)
        return table

    def spending(self, run: Run, conditions: Conditions) -> Array:
        """The sum of price * signal at each sample: a cost for each unit of time."""
        priced = self.prices != 0
        return np.asarray(
            np.hstack([self.values(run, conditions), run.u])[:, priced] @ self.prices[priced]
        )
