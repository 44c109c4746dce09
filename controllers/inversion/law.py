"""Inversion as a control law: its settings, and the numbers that its step reads."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mpcrbf.codegen.buffers import Buffers, Scalar, parameter
from mpcrbf.codegen.statements import Body, Unused, With
from mpcrbf.core.checks import number, position
from mpcrbf.core.controller import Trace
from mpcrbf.core.types import Array
from mpcrbf.estimation.filter import KalmanFilter
from mpcrbf.models.dynamics import Dynamics, Invertible

from ..back_off import BackOff
from ..law import Law, Weights
from ..operating_points import Point
from ..predictive import PredictiveSettings
from ..settings import numbers_by_name
from .step import Shape, aim, held_inputs, inversion_step
from .suitability import require_invertible


@dataclass(frozen=True, kw_only=True)
class InversionSettings(PredictiveSettings):
    """See `Inversion`."""

    DERIVED: ClassVar = {"move_weights": ("lookahead", "weights")}

    response: float
    lookahead: int | None
    pick: str

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "response", number(self.response, "response", above=0))
        position(self.pick, ("best", "mean"), "pick")


class InversionBuffers(Buffers):
    decay: Scalar = parameter()
    """Of the path to the setpoint, in one sample."""
    inverse_gates: Array = parameter("monomials", "populations")
    inverse_models: Array = parameter("terms", "candidate_inputs")
    """Each population's log weight and E[u], given the rest of the window and the next outputs."""


class InversionLaw(Law):
    keeps_output_limits = True

    def __init__(
        self, dynamics: Dynamics, estimator: KalmanFilter, settings: InversionSettings
    ) -> None:
        super().__init__(estimator)
        self._system, model = estimator.system, dynamics.invertible()
        self._shape = Shape(
            self._system.equations,
            model.newest_inputs,
            len(model.mixture),
            self._system.shortest_delay,
            settings.lookahead or 1,
            by_mean=settings.pick == "mean",
        )
        self._own = _inverse_buffers(model)
        self._back_off = BackOff(dynamics, estimator)
        self.weights: Weights = Weights(
            tracked=len(estimator.outputs), inputs=len(estimator.inputs)
        )
        self.buffers += [self._own, self.weights, self._back_off.buffers]
        self.steps = self._shape.lookahead
        self._configure(settings)

    def decide(self) -> Body:
        back_off = self._back_off.statements(With(held_inputs, self._back_off.steps))
        return [*back_off, Unused("margins"), With(aim, self._shape), inversion_step(self._shape)]

    def check_start(self, y: Array, u: Array) -> None:
        system = self._system
        here = Point.at(system, system.outputs.scale(y), system.inputs.scale(u))
        require_invertible([here], "here")

    def traces(self) -> dict[str, Trace]:
        return self._back_off.traces()

    def _configure(self, settings: InversionSettings) -> None:
        inputs, weights = self._system.inputs, self.weights
        weights.stated_weights[:] = settings.output_weights(self._system.outputs)
        weights.stated_move_weights[:] = numbers_by_name(
            settings.move_weights, inputs.names, 0 * inputs.spread, "move_weights"
        )
        self._own.decay.value = np.exp(-1 / settings.response)
        self._back_off.configure(settings)


def _inverse_buffers(model: Invertible) -> InversionBuffers:
    mixture, sought = model.mixture, np.array(model.newest_inputs)
    given = np.setdiff1d(np.arange(mixture.means.shape[1]), sought)
    models = mixture.regression(given, sought)[0]
    gates = mixture.marginal(given, widening=1e-3).coefficients()
    buffers = InversionBuffers(
        monomials=gates.shape[1],
        populations=len(mixture),
        terms=models.shape[1],
        candidate_inputs=len(mixture) * len(sought),
    )
    buffers.inverse_gates[:] = gates.T
    buffers.inverse_models[:] = models.mT.reshape(-1, models.shape[1]).T
    return buffers
