"""The Controller interface."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from .checks import position
from .types import Array

Setpoint = Mapping[str, float | Sequence[float] | Array]
StepLimits = Mapping[str, tuple[ArrayLike | None, ArrayLike | None]]


class ControllerError(RuntimeError):
    """The controller has gone too long without a good sample or a good solve."""


class CodeNeededError(ValueError):
    """A saved controller rests on a class, a plant or a function, which a file cannot hold."""


@dataclass(frozen=True)
class Status:
    """How the last step went."""

    solve_failed: bool = False
    """No move could be computed, so the input was held."""
    sample_rejected: bool = False
    """A measurement was missing, a spike or frozen, and the controller did without it."""
    novel: bool = False
    """The plant is outside the data that the model has seen. A warning, not a failure."""
    limits: tuple[str, ...] = ()
    """The outputs and derived signals whose limits are expected to give way."""
    fallback: bool = False
    """The fast solver failed and IPOPT found the move."""
    rejected: tuple[str, ...] = ()
    """The signals behind `sample_rejected`."""
    outside_limits: tuple[str, ...] = ()
    """The inputs that were found outside their limits, and are on their way back."""
    mismatch: tuple[str, ...] = ()
    """The outputs that stay off their setpoints, and do not behave as the model says."""
    saturated: tuple[str, ...] = ()
    """The inputs that are at a limit while an output is short of its setpoint. Not a failure."""
    out_of_service: tuple[str, ...] = ()
    unconverged: bool = False
    """The solver ran out of iterations. The move keeps the hard limits, but may not be the best."""

    @property
    def ok(self) -> bool:
        failed = self.solve_failed or self.sample_rejected or self.unconverged
        return not (failed or self.limits or self.outside_limits or self.mismatch)


FINE = Status()


class Trace(NamedTuple):
    """A live array that a scenario logs after each step, as `values * spread + centre`."""

    values: Array
    spread: Array | float = 1.0
    centre: Array | float = 0.0


class Controller(ABC):
    """Turns measurements into inputs. A subclass gives `reset` and `step`.

    With `inputs`, `outputs` and `disturbances` left empty, arrays are in the plant's order.
    To be tuned, a subclass keeps each constructor keyword in `settings`.
    """

    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    disturbances: tuple[str, ...] = ()
    dt: float | None = None
    preview_steps = 0
    """How many samples of the coming setpoints and limits a scenario should pass."""
    takes_forecasts = False
    """Whether that goes for `disturbance`, which then has a row for each sample."""
    keeps_output_limits = True
    """If `step` takes `limits`: whether those of outputs should be among them."""
    keeps_applied = False
    """Whether each move carries on from `applied` in full, as a PID's does. `excite` then adds only
    the changes of its dither, which would otherwise pile up."""

    @abstractmethod
    def reset(self, y: ArrayLike, u: ArrayLike) -> None:
        """Start without a bump from this operating point."""

    @abstractmethod
    def step(
        self,
        y: ArrayLike,
        setpoint: Setpoint,
        *,
        disturbance: ArrayLike | None = None,
        applied: ArrayLike | None = None,
    ) -> Array:
        """The input to hold until the next sample.

        `setpoint` maps output names to a value, or to a sequence that starts at the next sample.
        `applied` is the last input, if it was not the one returned.
        """

    @property
    def status(self) -> Status:
        return FINE

    @property
    def settings(self) -> dict[str, Any]:
        return {}

    def replace(self, **settings: Any) -> Self:
        """A fresh controller with some settings changed."""
        return type(self)(**self._merged(settings))

    def tuning_ranges(self) -> dict[str, tuple[float, float]]:
        """What `tune` searches by default. If empty, each float in `settings`, a hundredfold."""
        return {}

    def traces(self) -> dict[str, Trace]:
        """What a scenario should log: any of "estimate", "back-off", "error" and "drift"."""
        return {}

    def to_control(self) -> Any:
        """A discrete python-control system, whose state is zero as this controller is now.

        Its inputs are the outputs, then "<output> setpoint" for each, then the disturbances.
        """
        from .python_control import InPlaceStep, discrete_system

        twin, outputs = copy.deepcopy(self), self.outputs

        def step(signals: Array) -> Array:
            y, targets, d = np.split(signals, [len(outputs), 2 * len(outputs)])
            setpoint = {name: [value] for name, value in zip(outputs, targets, strict=True)}
            return twin.step(y, setpoint, disturbance=d if len(d) else None)

        inputs = (*outputs, *(f"{name} setpoint" for name in outputs), *self.disturbances)
        own = InPlaceStep(step, twin.memory(), twin.signal_memory(), twin._running)
        return discrete_system(
            own.update, own.output, own.start, inputs, self.inputs, self.dt or True
        )

    def memory(self) -> list[Array]:
        """The arrays that hold all that changes from step to step, for `to_control`."""
        raise TypeError(f"{type(self).__name__} must define `memory` to become a system.")

    def signal_memory(self) -> list[Array]:
        """Views of the part of `memory` that a linearisation needs: past and estimated signals,
        but no flags, counts or covariances."""
        return self.memory()

    @property
    def _running(self) -> bool:
        """Whether the next step carries on from `memory`, and does not start afresh."""
        return True

    def _merged(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        settings = self.settings
        for name in changes:
            position(name, list(settings), "setting")
        return settings | dict(changes)
