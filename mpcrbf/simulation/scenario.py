"""Running an experiment."""

import copy
from dataclasses import replace
from typing import Any

from ..core.checks import position
from ..core.controller import Controller
from ..core.plant import Plant
from .conditions import Conditions
from .experiment import Experiment
from .loop import Run, close_loop
from .results import Results


class Scenario(Experiment):
    """A schedule is a value, `{time: value}`, a `Ramp` or a function of the plant's time.

    `disturbances` schedules any of the plant's parameters. `limits`, `weights`, `move_weights`,
    `derived` and `prices` say how runs are scored; what they leave out comes from the controllers.
    A limit with a schedule for a side is also passed to each controller that can keep it.
    Each seed draws the `uncertain` parameters: evenly from a (low, high), or log-normally with a
    relative deviation. `requirements` are ceilings on metrics, for all or by controller.
    """

    def run(self, seed: int = 0) -> Results:
        """Run a copy of each controller. All see the same noise and the same plant."""
        plant, conditions = self.draw(seed)
        runs = {name: self.run_one(c, plant, conditions) for name, c in self.controllers.items()}
        return Results(self, plant, conditions, runs, seed)

    def run_one(self, controller: Controller, plant: Plant, conditions: Conditions) -> Run:
        return close_loop(plant, copy.deepcopy(controller), conditions)

    def controller_name(self, chosen: str | None) -> str:
        """The one that a user has chosen, or else the first."""
        names = list(self.controllers)
        return names[0 if chosen is None else position(chosen, names, "controller")]

    def replace(self, **changes: Any) -> "Scenario":
        return replace(self, **changes)
