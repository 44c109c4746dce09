"""A plant, its controllers, and what happens to them."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..core.controller import Controller
from ..core.plant import Plant
from ..core.signals import count, interval, names_of, number, position
from ..core.types import Array, Limit
from .faults import Fault, injected
from .loop import Conditions, close_loop
from .metrics import Yardstick
from .results import Results
from .schedule import Schedule, sample_at, sampled
from .wiring import Wiring

MOST_SAMPLES = 10_000_000


@dataclass(frozen=True, eq=False)
class Scenario:
    """A schedule is a value, `{time: value}`, a `Ramp` or a function of the plant's time.

    `disturbances` schedules any of the plant's parameters. `limits`, `weights` and `move_weights`
    say how runs are scored; what they leave out comes from the first controller that has it.
    """

    plant: Plant
    controllers: Mapping[str, Controller]
    setpoints: Mapping[str, Schedule]
    duration: float
    disturbances: Mapping[str, Schedule] = field(default_factory=dict)
    faults: Sequence[Fault] = ()
    limits: Mapping[str, Limit] = field(default_factory=dict)
    weights: Mapping[str, float] = field(default_factory=dict)
    move_weights: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not isinstance(self.plant, Plant):
            raise TypeError(f"The plant must be an instance of a Plant, not {self.plant!r}.")
        if not isinstance(self.controllers, Mapping) or not self.controllers:
            raise ValueError('Give `controllers` by name, as in {"mpc": MPC(model)}.')
        number(self.duration, "duration", above=0)
        if not self.duration / self.plant.dt < MOST_SAMPLES:
            raise ValueError(
                f"A duration of {self.duration:g} is more than {MOST_SAMPLES:,} samples of "
                f"{self.plant.dt:g} {self.plant.time_unit}. Give it in the plant's time unit."
            )
        for controller in self.controllers.values():
            Wiring.of(controller, self.plant)
        self.conditions(self.plant, np.random.default_rng(0))
        self.yardstick()

    @property
    def samples(self) -> int:
        return max(1, int(sample_at(self.duration, self.plant.dt)))

    def run(self, seed: int = 0) -> Results:
        """Run a copy of each controller. All see the same noise."""
        rng = np.random.default_rng(count(seed, "seed", least=0))
        conditions = self.conditions(self.plant, rng)
        runs = {
            name: close_loop(self.plant, copy.deepcopy(controller), conditions)
            for name, controller in self.controllers.items()
        }
        return Results(self.plant, conditions, self.yardstick(), runs, seed)

    def replace(self, **changes: Any) -> "Scenario":
        return replace(self, **changes)

    def conditions(self, plant: Plant, rng: np.random.Generator) -> Conditions:
        samples, y = self.samples, plant.start()[1]
        setpoints = np.full((samples, len(plant.outputs)), np.nan)
        for name, schedule in self.setpoints.items():
            at = position(name, names_of(plant.outputs), "output")
            setpoints[:, at] = sampled(schedule, name, y[at], plant.dt, samples)
        parameters = np.tile(plant.nominal_parameters, (samples, 1))
        for name, schedule in self.disturbances.items():
            at = position(name, names_of(plant.parameters), "parameter")
            parameters[:, at] = sampled(schedule, name, parameters[0, at], plant.dt, samples)
        noise = rng.normal(size=setpoints.shape) * [signal.noise for signal in plant.outputs]
        return Conditions(setpoints, parameters, noise, injected(self.faults, plant, samples))

    def yardstick(self) -> Yardstick:
        inputs, outputs = names_of(self.plant.inputs), names_of(self.plant.outputs)
        names = outputs + inputs

        def table(limits: Mapping[str, Limit]) -> list[Array]:
            result = np.outer([-np.inf, np.inf], np.ones(len(names)))
            for name, limit in limits.items():
                result[:, position(name, names)] = interval(limit, name)
            return np.hsplit(result, [len(outputs)])

        zones, ranges = table(self._inherited("limits"))
        ranges = np.where(np.isfinite(ranges), ranges, self.plant.input_limits)
        weights = self._weights("weights", outputs, 1.0), self._weights("move_weights", inputs, 0.0)
        return Yardstick(*weights, zones, table(self.limits)[1], ranges)

    def _weights(self, setting: str, names: tuple[str, ...], default: float) -> Array:
        result = np.full(len(names), default)
        for name, weight in self._inherited(setting).items():
            result[position(name, names)] = number(weight, f"{setting}[{name!r}]", least=0)
        return result

    def _inherited(self, setting: str) -> dict[str, Any]:
        result: dict[str, Any] = {}
        for controller in reversed(list(self.controllers.values())):
            own = getattr(controller, "settings", {}).get(setting)
            wiring = Wiring.of(controller, self.plant)
            pairs = zip(wiring.output_names, wiring.outputs, strict=True)
            renamed = {name: self.plant.outputs[at].name for name, at in pairs}
            pairs = zip(getattr(controller, "inputs", ()), wiring.inputs, strict=False)
            renamed |= {name: self.plant.inputs[at].name for name, at in pairs}
            if isinstance(own, Mapping):
                result |= {renamed[name]: v for name, v in own.items() if name in renamed}
        return result | dict(getattr(self, setting))
