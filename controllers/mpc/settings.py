"""MPC's settings, their checks and their defaults."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from mpcrbf.core.checks import count, number, position
from mpcrbf.core.derived import Derived, Formulas
from mpcrbf.core.scaling import SignalGroup
from mpcrbf.core.system import System
from mpcrbf.core.types import Array

from ..predictive import PredictiveSettings
from ..settings import ByName, numbers_by_name
from ..stated_limits import StatedLimits
from .horizon import LONGEST_HORIZON, default_horizons

MOVE_WEIGHT = 0.1
"""Of a move of one spread, against 1 for an error of one spread: brisk, without chasing noise."""
SOLVERS = ("gauss-newton", "ipopt")


@dataclass(frozen=True, kw_only=True)
class MPCSettings(PredictiveSettings):
    """See `MPC`."""

    DERIVED: ClassVar = {"control_horizon": ("horizon", "blocking")}

    horizon: int | None
    control_horizon: int | None
    blocking: Sequence[int] | None
    terminal_weight: float
    targets: ByName | None
    target_weights: ByName | None
    priorities: Sequence[str]
    preview: bool
    wary: bool
    oracle: bool
    solver: str
    tolerance: float
    derived: Formulas | None
    prices: ByName | None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.horizon is not None:
            count(self.horizon, "horizon", 1, LONGEST_HORIZON)
        number(self.terminal_weight, "terminal_weight", least=0)
        position(self.solver, SOLVERS, "solver")
        number(self.tolerance, "tolerance", above=0)

    def completed(self, system: System) -> Self:
        """With the horizon, the weights and the input limits that were left out."""
        inputs, outputs = system.inputs, system.outputs
        horizon, moves = default_horizons(system) if self.horizon is None else (self.horizon, None)
        if system.shortest_delay >= LONGEST_HORIZON:
            raise ValueError(
                f"A dead time of {system.shortest_delay} samples outlasts the longest horizon, "
                f"{LONGEST_HORIZON}. Identify and control with a longer sample time."
            )
        if horizon <= system.shortest_delay:
            raise ValueError(
                f"A horizon of {horizon} ends before the dead time of {system.shortest_delay} "
                "samples is over. Make it longer."
            )
        derived = self.derived_signals(system).scaling(inputs, outputs, system.disturbances)
        tracked = SignalGroup.joined(outputs, derived)
        ranges = StatedLimits.of(self, inputs, tracked.names).input_settings(inputs)
        return replace(
            self,
            horizon=horizon,
            control_horizon=moves
            if self.control_horizon is None and self.blocking is None
            else self.control_horizon,
            limits={**(self.limits or {}), **ranges},
            weights=tracked.named(self.output_weights(tracked)),
            move_weights=inputs.named(self.input_move_weights(inputs)),
        )

    @property
    def steps(self) -> int:
        """The horizon, once they are completed."""
        return int(self.horizon or 0)

    def derived_signals(self, system: System) -> Derived:
        groups = system.inputs, system.outputs, system.disturbances
        return Derived.of(self.derived, *(group.names for group in groups))

    def input_move_weights(self, inputs: SignalGroup) -> Array:
        default = MOVE_WEIGHT * inputs.spread**-2
        return numbers_by_name(self.move_weights, inputs.names, default, "move_weights")

    def free_moves(self, horizon: int) -> Array:
        """1 at each step where the input may move."""
        blocking, control_horizon = self.blocking, self.control_horizon
        if blocking is None:
            moves = (
                horizon if control_horizon is None else count(control_horizon, "control_horizon")
            )
            blocking = [1] * min(moves, horizon + 1)
        elif control_horizon is not None or not len(blocking):
            raise ValueError("Give either `control_horizon` or a list of `blocking` lengths.")
        ends = np.cumsum([count(length, "A blocking length") for length in blocking])
        if ends[-1] > horizon:
            raise ValueError(
                f"The control horizon or blocking runs past the horizon of {horizon}. Shorten it."
            )
        return np.isin(np.arange(horizon), [0, *ends[:-1]]).astype(float)

    def ranks(self, outputs: SignalGroup) -> Array:
        """Of each output's limits: 0 for those that matter least."""
        ranks = np.zeros(len(outputs))
        priorities = [self.priorities] if isinstance(self.priorities, str) else self.priorities
        for rank, name in enumerate(reversed(priorities), start=1):
            ranks[position(name, outputs.names, "output")] = rank
        return np.asarray(ranks - ranks.min())
