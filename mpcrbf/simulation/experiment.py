"""A plant, its controllers, what happens to them, and how runs are scored."""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from statistics import median_low
from typing import Any, cast

import numpy as np

from ..core.checks import count, interval, number, position
from ..core.controller import Controller
from ..core.derived import Derived, Formulas
from ..core.plant import Plant
from ..core.signals import names_of
from ..core.types import Array, Limit
from .conditions import Conditions
from .faults import Fault, injected
from .loop import Run
from .metrics import measure
from .requirements import Requirements, ceilings
from .schedule import Schedule, changes_in_time, limit_values, sample_at, schedule_values
from .wiring import Wiring, derived_of, formulas_of, plant_names
from .yardstick import Yardstick

MOST_SAMPLES = 10_000_000


@dataclass(frozen=True, eq=False)
class Experiment:
    """All of a `Scenario` but the running of it. Results and their pictures refer to this."""

    plant: Plant
    controllers: Mapping[str, Controller]
    setpoints: Mapping[str, Schedule]
    duration: float
    disturbances: Mapping[str, Schedule] = field(default_factory=dict)
    faults: Sequence[Fault] = ()
    limits: Mapping[str, tuple[Schedule | None, Schedule | None]] = field(default_factory=dict)
    weights: Mapping[str, float] = field(default_factory=dict)
    move_weights: Mapping[str, float] = field(default_factory=dict)
    uncertain: Mapping[str, float | tuple[float, float]] = field(default_factory=dict)
    requirements: Requirements = field(default_factory=dict)
    script: Path | None = None
    derived: Formulas = field(default_factory=dict)
    prices: Mapping[str, float] = field(default_factory=dict)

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
        self._drawn(np.random.default_rng(0))
        self._check_times()
        keys = self.metric_names
        for name, value in self.requirements.items():
            if isinstance(value, Mapping):
                position(name, list(self.controllers), "controller")
        for name in self.controllers:
            ceilings(self.requirements, name, keys)

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @property
    def samples(self) -> int:
        return max(1, int(sample_at(self.duration, self.plant.dt)))

    @property
    def title(self) -> str:
        return self.script.stem if self.script else type(self.plant).__name__

    @cached_property
    def metric_names(self) -> list[str]:
        conditions = self.conditions(self.plant, np.random.default_rng(0))
        plant = self.plant
        y, u = conditions.noise[:0], np.empty((0, len(plant.inputs)))
        nothing = Run(next(iter(self.controllers.values())), y, y, u, [], np.empty(0), "", {})
        return list(measure(nothing, plant, conditions, self.yardstick))

    def draw(self, seed: int) -> tuple[Plant, Conditions]:
        """The plant and what happens to it, for one seed."""
        rng = np.random.default_rng(count(seed, "seed", least=0))
        drawn = self._drawn(rng.spawn(1)[0]) if self.uncertain else {}
        plant = (self.plant.replace(**drawn) if drawn else self.plant).seeded(seed)
        return plant, self.conditions(plant, rng)

    def described(self, **more: Any) -> dict[str, dict[str, Any]]:
        """The settings, by section, for a report."""
        plant = self.plant
        own: dict[str, Any] = {
            "plant": type(plant).__name__,
            "dt": plant.dt,
            "duration": self.duration,
        }
        own |= {
            name: dict(getattr(self, name))
            for name in ("setpoints", "disturbances", "limits", "prices", "uncertain")
        }
        own |= {
            "faults": list(self.faults),
            "requirements": dict(self.requirements),
        }
        nominal = {signal.name: signal.nominal for signal in (*plant.inputs, *plant.parameters)}
        settings = {
            f"controller {n}": {"kind": type(c).__name__} | getattr(c, "settings", {})
            for n, c in self.controllers.items()
        }
        return {"scenario": own | more, "plant": nominal, **settings}

    def _check_times(self) -> None:
        """A schedule that lies wholly after the end is most likely in the wrong unit."""
        sides = [(name, side) for name, limit in self.limits.items() for side in limit]
        schedules = [*self.setpoints.items(), *self.disturbances.items(), *sides]
        firsts = {repr(n): min(s) for n, s in schedules if isinstance(s, Mapping) and s}
        for what, time in (firsts | {f"a {f.kind} fault": f.start for f in self.faults}).items():
            if time > self.duration:
                raise ValueError(
                    f"The first time for {what}, {time:g}, is after the duration of "
                    f"{self.duration:g}. Give both in the plant's time unit."
                )

    def _drawn(self, rng: np.random.Generator) -> dict[str, float]:
        drawn, parameters = {}, self.plant.parameters
        for name, spread in self.uncertain.items():
            nominal = parameters[position(name, names_of(parameters), "parameter")].nominal
            if isinstance(spread, tuple | list):
                low, high = (number(end, f"An end of {name!r}") for end in interval(spread, name))
                drawn[name] = rng.uniform(low, high)
            else:
                drawn[name] = nominal * rng.lognormal(
                    0, number(spread, f"uncertain[{name!r}]", least=0)
                )
        return drawn

    def conditions(self, plant: Plant, rng: np.random.Generator) -> Conditions:
        samples, yardstick = self.samples, self.yardstick
        setpoints = np.full((samples, len(yardstick.tracked)), np.nan)
        for name, schedule in self.setpoints.items():
            at = position(name, yardstick.tracked, "output")
            setpoints[:, at] = schedule_values(
                schedule, name, yardstick.nominal_outputs[at], plant.dt, samples
            )
        setpoints, of_derived = np.hsplit(setpoints, [len(plant.outputs)])
        parameters = np.broadcast_to(plant.nominal_parameters, (samples, len(plant.parameters)))
        parameters = parameters.copy() if self.disturbances else parameters
        for name, schedule in self.disturbances.items():
            at = position(name, names_of(plant.parameters), "parameter")
            parameters[:, at] = schedule_values(
                schedule, name, parameters[0, at], plant.dt, samples, keep_pulses=True
            )
        noise = rng.normal(size=setpoints.shape) * [signal.noise for signal in plant.outputs]
        return Conditions(
            setpoints,
            parameters,
            noise,
            injected(self.faults, plant, samples),
            derived_setpoints=dict(zip(yardstick.derived.names, of_derived.T, strict=True)),
            limits={
                name: limit_values(limit, name, plant.dt, samples)
                for name, limit in self.limits.items()
                if changes_in_time(limit)
            },
        )

    @cached_property
    def yardstick(self) -> Yardstick:
        """Where controllers disagree, it has their tightest limits and their median weights."""
        plant, derived = self.plant, self._derived
        inputs = names_of(plant.inputs)
        tracked = names_of(plant.outputs) + derived.names
        fixed = {
            n: (None, None) if changes_in_time(limit) else limit for n, limit in self.limits.items()
        }
        stated = self.limit_table(cast(Mapping[str, Limit], fixed))
        own = np.array([self.limit_table(each) for each in self.by_controller("limits").values()])
        tightest = np.array([own[:, 0].max(axis=0), own[:, 1].min(axis=0)])
        outranked = [
            n in self.limits and not changes_in_time(self.limits[n]) for n in tracked + inputs
        ]
        zones, ranges = np.hsplit(np.where(outranked, stated, tightest), [len(tracked)])
        y = plant.start()[1]
        return Yardstick(
            tracked,
            inputs,
            derived,
            weights=self._weights("weights", tracked, 1.0),
            move_weights=self._weights("move_weights", inputs, 0.0),
            prices=self._weights("prices", tracked + inputs, 0.0, least=-np.inf),
            output_limits=zones,
            input_limits=stated[:, len(tracked) :],
            input_ranges=np.where(np.isfinite(ranges), ranges, plant.input_limits),
            nominal_outputs=np.append(
                y,
                derived.along(
                    plant.nominal_input[None], np.array([y]), plant.nominal_parameters[None]
                ),
            ),
        )

    @cached_property
    def _derived(self) -> Derived:
        """The scenario's formulas, and those of the controllers that it does not name itself."""
        formulas = dict(self.derived)
        for controller in self.controllers.values():
            formulas |= {
                n: f for n, f in formulas_of(controller, self.plant).items() if n not in formulas
            }
        groups = self.plant.inputs, self.plant.outputs, self.plant.parameters
        return Derived.of(formulas, *map(names_of, groups))

    def limit_table(self, limits: Mapping[str, Limit]) -> Array:
        """The lows and the highs of the outputs, the derived signals and then the inputs."""
        names = names_of(self.plant.outputs) + self._derived.names + names_of(self.plant.inputs)
        result = np.outer([-np.inf, np.inf], np.ones(len(names)))
        for name, limit in limits.items():
            result[:, position(name, names)] = interval(limit, name)
        return result

    def by_controller(self, setting: str) -> dict[str, dict[str, Any]]:
        """Each controller's values of that setting, under the plant's names for the signals."""
        result = {}
        for title, controller in self.controllers.items():
            own = getattr(controller, "settings", {}).get(setting)
            renamed = plant_names(controller, self.plant) | {n: n for n in derived_of(controller)}
            own = own if isinstance(own, Mapping) else {}
            result[title] = {renamed[name]: v for name, v in own.items() if name in renamed}
        return result

    def _weights(
        self, setting: str, names: tuple[str, ...], default: float, least: float = 0
    ) -> Array:
        result = np.full(len(names), default)
        own = self.by_controller(setting).values()
        medians = {
            name: median_low(each[name] for each in own if name in each) for name in ChainMap(*own)
        }
        for name, weight in (medians | dict(getattr(self, setting))).items():
            result[position(name, names)] = number(weight, f"{setting}[{name!r}]", least=least)
        return result
