"""The Plant interface."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from .checks import interval, number, position, require_distinct
from .signals import Signal, names_of, nominal_of
from .types import Array, Limit

State = Any
"""Usually an array, but an outside simulator may keep whatever it likes."""
Stepper = Callable[[State, Array, Array], tuple[State, Array]]


class PlantError(RuntimeError):
    """The plant could not be simulated any further."""


class Plant(ABC):
    """Something to control. A subclass declares its signals and gives `start` and `step`.

    Any parameter can be a disturbance: a scenario changes it over time, and controllers are told
    of those named in `measured`. Keywords replace nominal values of parameters and inputs.
    """

    dt: float = 1.0
    time_unit: str = ""
    inputs: Sequence[Signal] = ()
    outputs: Sequence[Signal] = ()
    parameters: Sequence[Signal] = ()
    measured: Sequence[str] = ()
    hold: tuple[int, int] = (3, 30)
    """The shortest and longest time, in samples, for which `excite` holds an input."""
    safe_ranges: Sequence[tuple[str, tuple[float, float]]] = ()
    """(input, range) for each input that `excite` should keep in less than its limits."""
    delay = 0
    """The longest dead time, in samples."""

    def __init__(
        self,
        *,
        dt: float | None = None,
        measured: Sequence[str] | None = None,
        noise: Mapping[str, float] | float | None = None,
        limits: Mapping[str, Limit] | None = None,
        **nominal: float,
    ) -> None:
        if not self.inputs or not self.outputs:
            raise ValueError(f"{type(self).__name__} needs `inputs` and `outputs`, as Signals.")
        require_distinct(names_of([*self.inputs, *self.outputs, *self.parameters]))
        self.dt = number(self.dt if dt is None else dt, "dt", above=0)
        measured = self.measured if measured is None else measured
        self.measured = (measured,) if isinstance(measured, str) else tuple(measured)
        for name in self.measured:
            position(name, names_of(self.parameters), "parameter")
        if not isinstance(noise, Mapping):
            noise = {} if noise is None else dict.fromkeys(names_of(self.outputs), noise)
        ranges = {name: interval(limit, name) for name, limit in (limits or {}).items()}
        self.outputs = _changed(self.outputs, "noise", noise, "output")
        self.inputs = _changed(self.inputs, "limits", ranges, "input")
        self.safe_ranges = tuple(pair for pair in self.safe_ranges if pair[0] not in ranges)
        self._set_nominal(nominal)

    @abstractmethod
    def start(self) -> tuple[State, Array]:
        """The state and the true outputs at the nominal point."""

    @abstractmethod
    def step(self, x: State, u: Array, p: Array) -> tuple[State, Array]:
        """The state and true outputs one sample on, with inputs u and parameters p held."""

    def stepper(self) -> Stepper:
        """`step` for one run. Its results may be overwritten by its next call."""
        return self.step

    def replace(self, **nominal: float) -> Self:
        """The same plant with other nominal parameters or inputs."""
        other = object.__new__(type(self))
        vars(other).update(self.__getstate__())
        other._set_nominal(nominal)
        return other

    def seeded(self, seed: int) -> Self:
        """The plant for a run with this seed, if it has randomness of its own."""
        return self

    def to_control(self) -> Any:
        """A discrete python-control system. Its state is zero at the plant's start.

        Its inputs are the plant's, then the measured disturbances.
        """
        from .python_control import simulator_system

        step = self.stepper()

        def advance(x: State, drivers: Array) -> tuple[State, Array]:
            p = self.nominal_parameters
            u, p[self.measured_positions] = np.split(drivers, [len(self.inputs)])
            return step(x, u, p)

        inputs = (*names_of(self.inputs), *self.measured)
        return simulator_system(advance, self.start(), inputs, names_of(self.outputs), self.dt)

    @property
    def measured_positions(self) -> list[int]:
        """Where the measured disturbances stand among the parameters."""
        return [names_of(self.parameters).index(name) for name in self.measured]

    @property
    def units(self) -> dict[str, str]:
        return {s.name: s.unit for s in (*self.inputs, *self.outputs, *self.parameters)}

    @property
    def nominal_input(self) -> Array:
        return nominal_of(self.inputs)

    @property
    def nominal_parameters(self) -> Array:
        return nominal_of(self.parameters)

    @property
    def input_limits(self) -> Array:
        """The lows in the first row and the highs in the second."""
        return np.array([signal.limits for signal in self.inputs]).T

    def _set_nominal(self, nominal: Mapping[str, float]) -> None:
        signals = _changed([*self.inputs, *self.parameters], "nominal", nominal, "parameter")
        self.inputs, self.parameters = signals[: len(self.inputs)], signals[len(self.inputs) :]

    def __getstate__(self) -> dict[str, Any]:
        return {name: v for name, v in vars(self).items() if not name.startswith("_cached")}

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(names_of(group)) for group in (self.inputs, self.outputs))
        return f"<{type(self).__name__}: {inputs} -> {outputs}>"


def _changed(
    signals: Sequence[Signal], field: str, values: Mapping[str, Any], kind: str
) -> tuple[Signal, ...]:
    result = list(signals)
    for name, value in values.items():
        i = position(name, names_of(signals), kind)
        result[i] = replace(result[i], **{field: value})
    return tuple(result)
