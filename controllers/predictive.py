"""What controllers that predict with a model share: their filter, and the model as it adapts."""

from dataclasses import dataclass, replace
from typing import TypeVar

from mpcrbf.core.checks import probability
from mpcrbf.core.scaling import SignalGroup
from mpcrbf.core.types import Array
from mpcrbf.estimation.adaptation import AdaptiveFilter
from mpcrbf.estimation.filter import KalmanFilter
from mpcrbf.estimation.oracle import Oracle
from mpcrbf.models.dynamics import Dynamics
from mpcrbf.models.subjects import Subject, adapted, dynamics_of, require_fit_for_control

from .settings import ByName, Settings, numbers_by_name
from .supervised import L, Supervised
from .uncertainty import Uncertainty


@dataclass(frozen=True, kw_only=True)
class PredictiveSettings(Settings):
    weights: ByName | None
    move_weights: ByName | None
    confidence: float | None
    adapt: bool
    uncertainty: Uncertainty | None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.confidence is not None:
            probability(self.confidence, "confidence", above=0.5)
        if not isinstance(self.uncertainty, Uncertainty | None):
            raise ValueError(f"`uncertainty` must be an Uncertainty, not {self.uncertainty!r}.")

    def output_weights(self, outputs: SignalGroup) -> Array:
        """In the signals' units. By default an error of one spread costs 1."""
        return numbers_by_name(self.weights, outputs.names, outputs.spread**-2, "weights")


P = TypeVar("P", bound=PredictiveSettings)


class Predictive(Supervised[P, L]):
    def __init__(self, subject: Subject, settings: P) -> None:
        require_fit_for_control(subject)
        super().__init__(subject, settings)

    @property
    def model(self) -> Subject:
        """With `adapt`, the model as it has been adapted so far."""
        subject: Subject = self.subject
        if not isinstance(estimator := self._estimator, AdaptiveFilter):
            return subject
        return adapted(subject, estimator.numbers.theta, estimator.adaptation.b_familiar)

    @property
    def _dynamics(self) -> Dynamics:
        return dynamics_of(self.subject)

    def _new_filter(self, settings: P) -> KalmanFilter:
        dynamics = self._dynamics
        stated = settings.uncertainty or Uncertainty()
        # True equations have nothing to learn, so an oracle can take a learner's settings.
        if (scaling := dynamics.true_state_scaling) is not None:
            return Oracle(stated.applied_to(dynamics.system, dynamics), scaling)
        if not settings.adapt:
            return KalmanFilter(stated.applied_to(dynamics.system, dynamics))
        model = dynamics.adaptable()
        return AdaptiveFilter(replace(model, system=stated.applied_to(model.system, dynamics)))
