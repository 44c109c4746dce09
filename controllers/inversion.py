"""Control by partial inversion of the mixture (Ungar and De Veaux, section 2.2)."""

from collections.abc import Mapping

import numpy as np

from mpcrbf.core.controller import keywords
from mpcrbf.core.kernel import Kernels
from mpcrbf.core.signals import count, number, position
from mpcrbf.core.types import Array
from mpcrbf.dynamics.model import Model

from .inversion_step import Shape, inverse_numbers, library
from .limits import Bounds, Limits, RateLimits, numbers_by_name, ranges_around
from .model_based import ModelBased
from .operating_points import Point, points_along
from .supervision import PATIENCE, Handler

RESPONSE_STEPS, LONGEST_LOOKAHEAD = 200, 12
USABLE_GAIN = 0.15
"""The share of its peak that a step response must reach to be worth inverting."""
MOVE_SHARE = 0.1
WRONG_WAY = 0.02


class Inversion(ModelBased):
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

    DERIVED = (("move_weights", ("lookahead", "weights")),)

    def __init__(
        self,
        model: Model,
        limits: Limits | None = None,
        rate_limits: RateLimits | None = None,
        adapt: bool = False,
        *,
        confidence: float | None = 0.95,
        response: float = 2.0,
        lookahead: int | None = None,
        weights: Mapping[str, float] | None = None,
        move_weights: Mapping[str, float] | None = None,
        pick: str = "best",
        patience: int = PATIENCE,
        on_failure: Handler | None = None,
    ) -> None:
        settings = keywords(locals())
        if not isinstance(model, Model) or model.physics:
            raise TypeError("Inversion needs a model from `identify`, without `physics`. Use MPC.")
        super().__init__(model, settings)
        system, window = self._system, model.window
        inputs, outputs = system.inputs, system.outputs
        bounds = Bounds.of(inputs, outputs, limits, rate_limits)
        weight = (
            numbers_by_name(weights, outputs, outputs.spread**-2, "weights") * outputs.spread**2
        )
        moves: Array = np.zeros(len(inputs))
        if lookahead is None or set(move_weights or ()) != set(inputs.names):
            responses = _typical_responses(model)
            lookahead = _lookahead(responses, system.delay) if lookahead is None else lookahead
            moves = (
                MOVE_SHARE
                * weight
                @ responses[min(count(lookahead, "lookahead"), RESPONSE_STEPS) - 1] ** 2
            )
        moves = numbers_by_name(move_weights, inputs, moves / inputs.spread**2, "move_weights")
        settings["weights"] = dict(
            zip(outputs.names, (weight / outputs.spread**2).tolist(), strict=True)
        )
        settings["response"] = number(response, "response", above=0)
        settings["lookahead"] = count(
            lookahead, "lookahead", system.shortest_delay + 1, system.delay + 5 * LONGEST_LOOKAHEAD
        )
        settings["move_weights"] = dict(zip(inputs.names, moves.tolist(), strict=True))

        sought = tuple(
            window.columns().index((len(outputs) + i, window.delays[i])) for i in range(len(inputs))
        )
        by_mean = position(pick, ("best", "mean"), "pick") == 1
        shape = Shape(
            system.equations, sought, len(model.mixture), system.shortest_delay, lookahead, by_mean
        )
        self._arrays |= inverse_numbers(model, sought)
        self._kernels.append(Kernels(library(shape), self._arrays))
        self._calls, self._cost = self._kernels[-1].calls, self._arrays["cost"].data
        self._tuning = t = shape.tuning.views(self._arrays["tuning"])
        size = weight.max() or 1.0
        self._weights, t.move_weight[:] = weight / size, moves * inputs.spread**2 / size + 1e-10
        t.decay[:] = np.exp(-1 / settings["response"])
        self._add_tightening(None)
        self._set_bounds(bounds, t, confidence)

    def tuning_ranges(self) -> dict[str, tuple[float, float]]:
        return {"response": (0.2, 50.0)} | ranges_around(
            "move_weights", self._settings["move_weights"], 300
        )

    def _start(self, y: Array, u: Array, at_rest: bool) -> None:
        system = self._system
        if at_rest and np.isfinite(y).all():
            _refuse([Point.at(system, system.outputs.scale(y), system.inputs.scale(u))], "here")
        super()._start(y, u, at_rest)

    def _aim(self, reference: Array) -> None:
        row = reference[min(self._settings["lookahead"], len(reference)) - 1]
        self._tuning.reference[:] = np.nan_to_num(row)
        self._tuning.weight[:] = self._weights * ~np.isnan(row)

    def _decide(self) -> bool:
        self._calls[0]()
        return bool(self._cost[0] < np.inf)


def _typical_responses(model: Model) -> Array:
    """The median size of the step responses across the range."""
    points = points_along(model, 5)
    _refuse(points, "throughout its range")
    responses = [point.step_response(RESPONSE_STEPS) for point in points if not point.unstable]
    return np.asarray(np.median(np.abs(responses), axis=0))


def _lookahead(responses: Array, delay: int) -> int:
    sizes = np.linalg.norm(responses, axis=2), np.linalg.norm(responses, axis=1)
    usable = np.hstack([size >= USABLE_GAIN * size.max(axis=0) for size in sizes]).all(axis=1)
    return (
        max(
            delay,
            min(
                int(usable.argmax()) if usable.any() else RESPONSE_STEPS,
                delay + LONGEST_LOOKAHEAD - 1,
            ),
        )
        + 1
    )


def _refuse(points: list[Point], where: str) -> None:
    faults = [_fault(point) for point in points]
    if all(faults):
        raise ValueError(
            f"The model {faults[len(faults) // 2]} {where}, so a one-step inverse would "
            "run away. Use MPC."
        )


def _fault(point: Point) -> str:
    if point.unstable:
        return "is unstable"
    steps = point.step_response(RESPONSE_STEPS)
    steps = steps.mT if steps.shape[1] > steps.shape[2] else steps
    # A determinant that changes sign on the way to its final value: for one loop, the output.
    final = np.linalg.svd(steps[-1], full_matrices=False)
    volumes = np.linalg.det(steps @ (final.U @ final.Vh).T)
    wrong = max(-volumes.min(), 0) ** (1 / steps.shape[1])
    return "has an inverse response" if wrong > WRONG_WAY * max(1, np.abs(steps).max() / 3) else ""
