"""What controllers that predict with a model share: their filter, and the model as it adapts."""

from dataclasses import dataclass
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


@dataclass(frozen=True, kw_only=True)
class PredictiveSettings(Settings):
    weights: ByName | None
    move_weights: ByName | None
    confidence: float | None
    adapt: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.confidence is not None:
            probability(self.confidence, "confidence", above=0.5)

    def output_weights(self, outputs: SignalGroup) -> Array:
        """In the signals' units. By default an error of one spread costs 1."""
        return numbers_by_name(self.weights, outputs, outputs.spread**-2, "weights")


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
        return adapted(subject, estimator.numbers.theta, estimator.state.b)

    @property
    def _dynamics(self) -> Dynamics:
        return dynamics_of(self.subject)

    def _new_filter(self, adapt: bool) -> KalmanFilter:
        dynamics = self._dynamics
        # True equations have nothing to learn, so an oracle can take a learner's settings.
        if (scale := dynamics.true_state_scale) is not None:
            return Oracle(dynamics.system, scale)
        return AdaptiveFilter(dynamics.adaptable()) if adapt else KalmanFilter(dynamics.system)
