"""Model-predictive control on a learned model or a plant's true equations."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mpcrbf.core.controller import keywords
from mpcrbf.core.equation_plant import EquationPlant
from mpcrbf.core.signals import count, number, position
from mpcrbf.core.system import Group
from mpcrbf.core.types import Array
from mpcrbf.dynamics.model import Model

from .gauss_newton import GaussNewton
from .ipopt import Ipopt
from .limits import Bounds, Limits, RateLimits, numbers_by_name
from .model_based import PATIENCE, Handler, ModelBased
from .problem import Problem

HORIZON, LONGEST_HORIZON = 20, 500
MOVE_WEIGHT = 0.1
SMALLEST_MOVE_WEIGHT = 1e-8
PENALTY = 1e3
SEEN_MARGIN = 0.05


class MPC(ModelBased):
    """Minimises weight * (y - setpoint)^2 + move_weight * (u[k] - u[k-1])^2 over the horizon."""

    def __init__(
        self,
        model: Model | EquationPlant,
        horizon: int | None = None,
        weights: Mapping[str, float] | None = None,
        move_weights: Mapping[str, float] | None = None,
        limits: Limits | None = None,
        rate_limits: RateLimits | None = None,
        *,
        wary: bool = True,
        oracle: bool = True,
        solver: str = "gauss-newton",
        tolerance: float = 1e-2,
        patience: int = PATIENCE,
        on_failure: Handler | None = None,
    ) -> None:
        settings = keywords(locals())
        super().__init__(model, settings)
        delay = self._system.delay
        horizon = HORIZON + delay if horizon is None else horizon
        settings["horizon"] = count(horizon, "horizon", 1, LONGEST_HORIZON)
        self._problem = Problem(self._system.equations, settings["horizon"])
        self._fast = GaussNewton(self._problem, self._arrays)
        self._kernels.append(self._fast.kernels)
        self._reference: Ipopt | None = None
        self._tuning = self._problem.tuning.views(self._arrays["tuning"])
        self._stages = self._problem.stage.views(self._arrays["stages"].reshape(horizon, -1))
        self._configure(settings)

    @property
    def plan(self) -> tuple[Array, Array]:
        """The inputs from now on, and the outputs expected after each, a row a step."""
        plan, system = self._arrays["plan"].reshape(self._problem.horizon, -1), self._system
        u, y = plan[:, : len(self.inputs)], plan[:, -len(self.outputs) :]
        return system.inputs.unscale(u), system.outputs.unscale(y)

    def reveal(self, state: Array, parameters: Array) -> None:
        """Tell an oracle the plant's true state and parameters, before a step."""
        if self._settings["oracle"] and isinstance(self._source, EquationPlant):
            self._truth = np.divide(state, self._source.state_scale)
            self._arrays["theta"][:] = parameters
            self._told, self._plain = True, False

    def _observe(self) -> None:
        if not self._told:
            return super()._observe()
        estimator, self._told = self._estimator, False
        estimator.belief.x[:] = np.append(self._truth, self._system.inputs.scale(estimator.u))
        estimator.belief.b[:] = 0.0

    def _configure(self, settings: dict[str, Any]) -> None:
        inputs, outputs, t = self._system.inputs, self._system.outputs, self._tuning
        bounds = Bounds.of(inputs, outputs, settings["limits"], settings["rate_limits"])
        weights = numbers_by_name(settings["weights"], outputs, outputs.spread**-2, "weights")
        moves = MOVE_WEIGHT * inputs.spread**-2
        moves = numbers_by_name(settings["move_weights"], inputs, moves, "move_weights")
        self._by_ipopt = position(settings["solver"], ("gauss-newton", "ipopt"), "solver") == 1
        self._fast.tolerance = number(settings["tolerance"], "tolerance", above=0)

        self._settings, self._bounds, self._held = settings, bounds, None
        settings["weights"] = dict(zip(outputs.names, weights.tolist(), strict=True))
        settings["move_weights"] = dict(zip(inputs.names, moves.tolist(), strict=True))
        # Only ratios matter, so the largest weight becomes 1 and the penalties keep their rank.
        weights, moves = weights * outputs.spread**2, moves * inputs.spread**2
        size = max(weights.max(), moves.max()) or 1.0
        self._weights = weights / size
        t.move_weight[:] = np.maximum(moves / size, SMALLEST_MOVE_WEIGHT)
        t.hard_low[:], t.hard_high[:] = bounds.inputs
        t.hard_rate_low[:], t.hard_rate_high[:] = bounds.rates
        t.u_low[:], t.u_high[:] = inputs.scale(bounds.inputs)
        t.rate_low[:], t.rate_high[:] = bounds.rates / inputs.spread
        t.y_low[:], t.y_high[:] = outputs.scale(bounds.outputs)
        t.u_seen_low[:], t.u_seen_high[:] = _seen(inputs)
        t.wariness[:] = float(settings["wary"] and isinstance(self._source, Model))
        self._stages.free[:] = 1.0
        self._fast.set_penalties(np.full(len(outputs), PENALTY))

    def _aim(self, reference: Array) -> None:
        stages, t = self._stages, self._tuning
        reference = reference[: self._problem.horizon]
        low, high = _seen(self._system.outputs)
        t.y_seen_low[:] = np.fmin(low, reference.min(axis=0) - SEEN_MARGIN)
        t.y_seen_high[:] = np.fmax(high, reference.max(axis=0) + SEEN_MARGIN)
        tracked = ~np.isnan(reference[0])
        stages.weight[:] = self._weights * tracked
        stages.reference[:] = np.where(tracked, reference[-1], 0)
        stages.reference[: len(reference)] = np.where(tracked, reference, 0)

    def _decide(self) -> bool:
        if not self._by_ipopt:
            if self._fast.solve():
                return True
            self._fast.forget()
        self._reference = self._reference or Ipopt(self._problem, self._arrays)
        moves = self._reference.solve()
        solved = moves is not None and self._fast.adopt(moves)
        self._fallback = solved and not self._by_ipopt
        return solved

    def _forget(self) -> None:
        self._fast.forget()


def _seen(group: Group) -> Array:
    """The scaled range of the training data, with a margin."""
    return np.array([group.scale(group.low) - SEEN_MARGIN, group.scale(group.high) + SEEN_MARGIN])
