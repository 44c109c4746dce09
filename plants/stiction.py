"""A sticking valve in front of any plant: He, Wang, Pottmann and Qin's model (2007)."""

from typing import Any

import numpy as np

from mpcrbf.core.checks import number, position
from mpcrbf.core.plant import Plant, State, Stepper
from mpcrbf.core.signals import names_of
from mpcrbf.core.types import Array


class Stiction(Plant):
    """Each sample, with e = command - position:

        position = command - (band - jump) / 2 * sign(e)     if |e| > (band + jump) / 2

    `band` (deadband plus stickband) and `jump` (the slip) are Choudhury's S and J, in percent of
    the input's range. `jump=0` is pure deadband. `inputs` names the valves; by default all stick.
    """

    def __init__(
        self, plant: Plant, band: float, jump: float = 0.0, inputs: list[str] | None = None
    ) -> None:
        if not number(jump, "jump", least=0) <= number(band, "band", least=0):
            raise ValueError(f"The slip `jump`, {jump}, cannot exceed the `band`, {band}.")
        self.plant, names = plant, names_of(plant.inputs)
        percent = np.zeros(len(names))
        for name in inputs or names:
            at = position(name, names, "input")
            percent[at] = np.diff(plant.inputs[at].limits)[0] / 100
            if not np.isfinite(percent[at]):
                raise ValueError(f"Stiction is in percent of a range, and {name!r} has no limits.")
        self._static, self._moving = percent * (band + jump) / 2, percent * (band - jump) / 2
        copied = "dt time_unit inputs outputs parameters measured hold delay safe_ranges"
        vars(self).update({name: getattr(plant, name) for name in copied.split()})
        super().__init__()

    def start(self) -> tuple[State, Array]:
        x, y = self.plant.start()
        return (x, self.nominal_input), y

    def step(self, x: State, u: Array, p: Array) -> tuple[State, Array]:
        return self.stepper()(x, u, p)

    def stepper(self) -> Stepper:
        advance = self.plant.stepper()

        def step(x: State, u: Array, p: Array) -> tuple[State, Array]:
            inner, valve = x
            gap = u - valve
            valve = np.where(np.abs(gap) > self._static, u - self._moving * np.sign(gap), valve)
            inner, y = advance(inner, valve, p)
            return (inner, valve), y

        return step

    def replace(self, **nominal: float) -> Any:
        other = super().replace(**nominal)
        other.plant = self.plant.replace(**nominal)
        return other

    def seeded(self, seed: int) -> Any:
        other = super().replace()
        other.plant = self.plant.seeded(seed)
        return other


def Deadband(plant: Plant, band: float, inputs: list[str] | None = None) -> Stiction:
    """Backlash of `band` percent of each input's range."""
    return Stiction(plant, band, 0.0, inputs)
