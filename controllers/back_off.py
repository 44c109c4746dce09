"""How far to stay back from each output limit, along the horizon, in scaled signals.

    back-off[k] = quantile(confidence) * (deviation of the true output, k steps along the plan)

The deviation is the filter's covariance carried through the model's Jacobians, widened to fit the
held-out errors and the recent innovations. It grows with novelty. A few steps past the dead time
feedback will have acted, so from there on it is held.
"""

from statistics import NormalDist

import casadi as ca

from mpcrbf.codegen.buffers import Buffers, Scalar, parameter, scratch
from mpcrbf.codegen.expressions import (
    any_of,
    clip,
    finite,
    positive,
    scaled,
)
from mpcrbf.codegen.statements import Along, Body, Results, When, With, on_matrices
from mpcrbf.core.controller import Trace
from mpcrbf.core.system import Equations
from mpcrbf.core.types import Array, Expr
from mpcrbf.estimation.filter import KalmanFilter
from mpcrbf.estimation.forecasting import forecast_step
from mpcrbf.estimation.kalman import filter_packing, noise_packing
from mpcrbf.estimation.sensor_checks import history_packing
from mpcrbf.models.dynamics import Dynamics

from .predictive import PredictiveSettings

OPEN_LOOP_STEPS = 4
"""Past the dead time. Empirical, from the three plants in benchmarks/robustness.py."""
USUAL_POWER = 1.5
"""By chance, the innovations' running power stays below this: its mean of 1 and two deviations."""
ON_THE_MOVE = 10.0
"""A change of the output, in deviations, that counts in full as a move."""
LARGEST_BACK_OFF, LARGEST_SHARE_OF_ZONE = 1.0, 0.45
"""In spreads; and just under half, so that a pair of limits never crosses."""


class BackOffBuffers(Buffers):
    quantile: Scalar = parameter()
    """0 for no back-off."""
    calibration: Array = parameter("steps", "outputs")
    """The held-out errors over those that the filter expects."""
    back_off: Array = scratch("outputs")
    """The last margins, as they apply to the present limits."""


class BackOff:
    """Writes `margins`, with a column for each sample of the horizon.

    With no horizon there is one column, for the sample past the dead time where they level off."""

    def __init__(self, dynamics: Dynamics, estimator: KalmanFilter, horizon: int = 0) -> None:
        self._dynamics, self._estimator, self._horizon = dynamics, estimator, horizon
        steps = estimator.system.longest_delay + OPEN_LOOP_STEPS
        self.steps = min(steps, horizon or steps)
        self.buffers = BackOffBuffers(steps=self.steps, outputs=len(estimator.outputs))

    def configure(self, settings: PredictiveSettings) -> None:
        own, confidence = self.buffers, settings.confidence
        own.quantile.value = 0 if confidence is None else NormalDist().inv_cdf(confidence)
        if confidence is not None:
            widths = self._dynamics.interval_widths(2 * confidence - 1, self.steps)
            own.calibration[:] = widths / own.quantile.value
        limited = any(name in self._estimator.outputs.names for name in settings.limits or ())
        self._traced = confidence is not None and limited

    def statements(self, planned_moves: With) -> Body:
        """`planned_moves` writes `moves`: scaled, with a column for each of the `steps`."""
        equations = self._estimator.system.equations
        outputs = len(self._estimator.outputs)
        carried: dict[str, str | int] = {
            "ahead": "filter_state",
            "margin": outputs,
            "steps_ahead": 1,
        }
        forecast = Along(With(_stage, equations), self.steps, "moves calibration", **carried)
        tighten = planned_moves, forecast, With(_level_off, self._horizon), _apply_to_zones
        return [_needed, When("backing_off", *tighten, otherwise=[With(_none, self._horizon)])]

    def traces(self) -> dict[str, Trace]:
        outputs = self._estimator.outputs
        if not self._traced:
            return {}
        return {
            "estimate": Trace(self._estimator.history.estimate, outputs.spread, outputs.centre),
            "back-off": Trace(self.buffers.back_off, outputs.spread),
        }


def fitted(margin: Expr, zone: Expr) -> Expr:
    """As much of the margin as a pair of scaled limits has room for."""
    room = LARGEST_SHARE_OF_ZONE * (zone[:, 1] - zone[:, 0])
    return ca.if_else(margin < room, margin, room)


@on_matrices
def _needed(quantile: Expr, lows: Expr, highs: Expr, u: Expr) -> Results:
    limited = ca.mmax(lows[u.numel() :, :]) > -ca.inf, ca.mmin(highs[u.numel() :, :]) < ca.inf
    return {"backing_off": (quantile > 0) * any_of(*limited)}


@on_matrices
def _none(horizon: int, estimate: Expr) -> Results:
    outputs = estimate.numel()
    return {"margins": ca.DM.zeros(outputs, horizon or 1), "back_off": ca.DM.zeros(outputs)}


@on_matrices
def _level_off(horizon: int, rising: Expr, margin: Expr) -> Results:
    later = ca.repmat(margin, 1, max(horizon - rising.size2(), 0))
    return {"margins": ca.horzcat(rising, later) if horizon else margin}


def _apply_to_zones(margin: Expr, zones: Expr, y_scaling: Expr) -> Results:
    zone = scaled(zones[: margin.numel(), :], y_scaling)
    return {"back_off": fitted(margin, zone) * (ca.sum2(finite(zone)) > 0)}


def _stage(
    equations: Equations,
    ahead: Expr,
    margin: Expr,
    steps_ahead: Expr,
    moves: Expr,
    calibration: Expr,
    d: Expr,
    d_scaling: Expr,
    theta: Expr,
    noise: Expr,
    sensor_history: Expr,
    weight_variance: Expr,
    quantile: Expr,
    state_is_exact: Expr,
) -> Results:
    """One step of the forecast, and the margin there. It is never less than the one before."""
    past = history_packing(equations.outputs).split(sensor_history)
    sensor = noise_packing(equations).split(noise).sensor
    x = filter_packing(equations).split(ahead).x
    drivers = ca.vertcat(x[-equations.inputs :] + moves, scaled(d, d_scaling))
    steps_ahead = steps_ahead + 1
    after, y, variance, _ = forecast_step(equations)(ahead, drivers, theta, noise)
    variance = positive(variance) + steps_ahead**2 * weight_variance
    # The calibration comes from step tests, so it counts in full only while the output moves.
    movement = ca.fabs(y - past.level) / (ON_THE_MOVE * ca.sqrt(variance + sensor))
    by_calibration = 1 + positive(calibration**2 - 1) * clip(movement**2, 0, 1)
    by_innovations = 1 + positive(past.power - USUAL_POWER)
    # Both factors are of measurements, so the sensor's share comes off afterwards.
    measured = by_calibration * by_innovations * (variance + sensor)
    deviation = ca.sqrt(variance + positive(measured - sensor - variance))
    wanted = quantile * (1 - state_is_exact) * deviation
    wanted = ca.if_else(wanted < LARGEST_BACK_OFF, wanted, LARGEST_BACK_OFF)  # NaN too is largest
    margin = clip(wanted, margin, LARGEST_BACK_OFF)
    return {"ahead": after, "margin": margin, "steps_ahead": steps_ahead, "rising": margin}
