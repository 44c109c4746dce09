"""Control by partial inversion of the mixture (Ungar and De Veaux, section 2.2)."""

from dataclasses import replace

import numpy as np

from mpcrbf.core.checks import count
from mpcrbf.estimation.estimator import Estimator
from mpcrbf.models.dynamics import Dynamics
from mpcrbf.models.model import Model
from mpcrbf.models.subjects import dynamics_of

from ..predictive import Predictive
from ..settings import PATIENCE, ByName, Handler, Limits, RateLimits, numbers_by_name, ranges_around
from ..uncertainty import Uncertainty
from .law import InversionLaw, InversionSettings
from .suitability import LONGEST_LOOKAHEAD, first_clear_effect, typical_responses

MOVE_SHARE = 0.1
"""Of the squared gain. It moves the inverse's pole from a sampling zero at -1 to well inside."""


class Inversion(Predictive[InversionSettings, InversionLaw]):
    """Picks the one input that puts the outputs on a first-order path to the setpoints.

    Each population of the mixture offers an input in closed form. The forward model scores them
    beside the present one, and two linearised corrections follow; there is no search.

    response       the path's time constant, in samples
    lookahead      the sample at which the outputs should meet the path, with the input held. By
                   default the first at which a move has a clear effect: 1, unless there is dead
                   time or a slow start
    move_weights   damp ringing; by default a tenth of the typical squared gain
    pick           "best", or "mean" for the paper's plain weighted mean

    The other settings are as for `MPC`.
    """

    def __init__(
        self,
        model: Model | Dynamics,
        limits: Limits | None = None,
        rate_limits: RateLimits | None = None,
        adapt: bool = False,
        *,
        confidence: float | None = 0.95,
        response: float = 2.0,
        lookahead: int | None = None,
        weights: ByName | None = None,
        move_weights: ByName | None = None,
        pick: str = "best",
        uncertainty: Uncertainty | None = None,
        patience: int = PATIENCE,
        on_failure: Handler | None = None,
    ) -> None:
        settings = InversionSettings(
            limits=limits,
            rate_limits=rate_limits,
            adapt=adapt,
            confidence=confidence,
            response=response,
            lookahead=lookahead,
            weights=weights,
            move_weights=move_weights,
            pick=pick,
            uncertainty=uncertainty,
            patience=patience,
            on_failure=on_failure,
        )
        dynamics_of(model).invertible()  # refuse other dynamics before any design work
        super().__init__(model, settings)

    def completed(self, settings: InversionSettings) -> InversionSettings:
        system, lookahead = self._dynamics.system, settings.lookahead
        inputs, outputs = system.inputs, system.outputs
        weights = settings.output_weights(outputs)
        damping = np.zeros(len(inputs))
        if lookahead is not None:
            longest = system.longest_delay + 5 * LONGEST_LOOKAHEAD
            lookahead = count(lookahead, "lookahead", system.shortest_delay + 1, longest)
        if lookahead is None or set(settings.move_weights or ()) != set(inputs.names):
            responses = typical_responses(self._dynamics)
            lookahead = lookahead or first_clear_effect(responses, system)
            gains = responses[min(lookahead, len(responses)) - 1]
            damping = MOVE_SHARE * (weights * outputs.spread**2) @ gains**2 / inputs.spread**2
        move_weights = numbers_by_name(settings.move_weights, inputs.names, damping, "move_weights")
        return replace(
            settings,
            lookahead=lookahead,
            weights=outputs.named(weights),
            move_weights=inputs.named(move_weights),
        )

    def compose(self, settings: InversionSettings) -> tuple[Estimator, InversionLaw]:
        estimator = self._new_filter(settings)
        return estimator, InversionLaw(self._dynamics, estimator, settings)

    def tuning_ranges(self) -> dict[str, tuple[float, float]]:
        move_weights = ranges_around("move_weights", self._settings.move_weights or {}, 300)
        return {"response": (0.2, 50.0)} | move_weights
