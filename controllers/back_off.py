"""How far to stay back from each output limit, along the horizon, in scaled signals.

    back-off[k] = quantile(confidence) * (deviation of the true output, k steps along the plan)

The deviation is the filter's covariance carried through the model's Jacobians, widened to fit the
held-out errors and the recent innovations. It grows with novelty. A few steps past the dead time
feedback will have acted, so from there on it is held.
"""

import functools
from statistics import NormalDist

import casadi as ca
import numpy as np

from mpcrbf.codegen.buffers import Buffers, Scalar, parameter, state
from mpcrbf.codegen.compiler import Library
from mpcrbf.codegen.expressions import clip, function, positive
from mpcrbf.codegen.kernel import Kernels
from mpcrbf.core.controller import Trace
from mpcrbf.core.system import Equations
from mpcrbf.core.types import Array, Fields
from mpcrbf.estimation.estimator import scaled_symbol
from mpcrbf.estimation.filter import KalmanFilter
from mpcrbf.estimation.forecasting import forecast_step
from mpcrbf.estimation.kalman import filter_packing, noise_packing
from mpcrbf.estimation.sensor_checks import history_packing
from mpcrbf.models.dynamics import Dynamics

from .limits import Bounds

OPEN_LOOP_STEPS = 4
"""Past the dead time. Empirical, from the three plants in benchmarks/robustness.py."""
USUAL_POWER = 1.5
"""By chance, the innovations' running power stays below this: its mean of 1 and two deviations."""
ON_THE_MOVE = 10.0
"""A change of the output, in deviations, that counts in full as a move."""
LARGEST_BACK_OFF, LARGEST_SHARE_OF_ZONE = 1.0, 0.45
"""In spreads; and just under half, so that a pair of limits never crosses."""


class Plan(Buffers):
    guess: Array = state("horizon", "guess")
    """The last plan, moved on by a step. Each row starts with that step's scaled moves."""


class BackOffBuffers(Buffers):
    quantile: Scalar = parameter()
    calibration: Array = parameter("steps", "outputs")
    """The held-out errors over those that the filter expects."""
    widest: Array = parameter("outputs")
    margins: Array = state("horizon", "outputs")
    """They stay zero while nothing is tightened."""


class BackOff:
    """`kernel.run()` writes the margins for each step of the plan in `plan.guess`.

    With no plan there is one row of margins, for inputs that are held."""

    def __init__(
        self, dynamics: Dynamics, estimator: KalmanFilter, plan: Plan | None = None
    ) -> None:
        self._dynamics, self._estimator, system = dynamics, estimator, estimator.system
        steps = system.longest_delay + OPEN_LOOP_STEPS
        horizon, width = plan.guess.shape if plan else (1, 0)
        steps = min(steps, horizon) if plan else steps
        self.buffers = BackOffBuffers(steps=steps, horizon=horizon, outputs=len(system.outputs))
        library = _library(system.equations, steps, horizon, width)
        self.kernels = Kernels(library, self.buffers, *estimator.buffers, *([plan] if plan else []))
        self.kernel, self.active = self.kernels["back_off"], False

    def configure(self, confidence: float | None, bounds: Bounds) -> None:
        own, zones = self.buffers, self._estimator.outputs.scale(bounds.outputs)
        limited = np.isfinite(zones).any(axis=0)
        self.active = confidence is not None and bool(limited.any())
        if confidence is None or not self.active:
            own.margins[:] = 0.0
            return
        own.quantile.value = NormalDist().inv_cdf(confidence)
        widths = self._dynamics.interval_widths(2 * confidence - 1, len(own.calibration))
        own.calibration[:] = widths / own.quantile.value
        room = LARGEST_SHARE_OF_ZONE * (zones[1] - zones[0])
        own.widest[:] = np.minimum(room, LARGEST_BACK_OFF) * limited

    def traces(self) -> dict[str, Trace]:
        outputs = self._estimator.outputs
        if not self.active:
            return {}
        return {
            "estimate": Trace(self._estimator.history.estimate, outputs.spread, outputs.centre),
            "back-off": Trace(self.buffers.margins[-1], outputs.spread),
        }


@functools.lru_cache(maxsize=64)
def _library(equations: Equations, steps: int, horizon: int, guess_width: int) -> Library:
    stage, inputs, outputs = _stage(equations), equations.inputs, equations.outputs
    symbols = dict(zip(stage.name_in(), stage.mx_in(), strict=True))
    along = ("move", "calibration", "margin_before", "steps_ahead")
    arguments = {name: symbol for name, symbol in symbols.items() if name not in along}
    calibration, moves = ca.MX.sym("calibration", outputs, steps), ca.MX.zeros(inputs, steps)
    planned = {"guess": ca.MX.sym("guess", guess_width, horizon)} if guess_width else {}
    moves = planned["guess"][:inputs, :] if planned else moves
    state, margin, margins = arguments["filter_state"], ca.MX.zeros(outputs), []
    for k in range(steps):
        own = dict(zip(along, (moves[:, k], calibration[:, k], margin, k + 1), strict=True))
        found = stage.call(arguments | own | {"filter_state": state})
        state, margin = found["after"], found["margin"]
        margins.append(margin)
    margins = margins + [margin] * (horizon - steps) if planned else [margin]
    arguments |= planned | {"calibration": calibration}
    return Library([function("back_off", arguments, {"margins": ca.horzcat(*margins)})])


def _stage(equations: Equations) -> ca.Function:
    """One step of the forecast, and the margin there. It is never less than the one before."""
    outputs, at = equations.outputs, equations.symbols()
    packed_state, now = filter_packing(equations).symbols()
    packed_history, past = history_packing(outputs).symbols()
    packed_noise, noise = noise_packing(equations).symbols()
    d_arguments, d = scaled_symbol("d", equations.disturbances)
    names = ("calibration", "weight_variance", "widest", "margin_before")
    by_output = {name: ca.SX.sym(name, outputs) for name in names}
    scalars = {name: ca.SX.sym(name) for name in ("quantile", "state_is_exact", "steps_ahead")}
    given, move = Fields(**by_output, **scalars), at.u

    drivers = ca.vertcat(now.x[-equations.inputs :] + move, d)
    after, y, variance, _ = forecast_step(equations)(packed_state, drivers, at.theta, packed_noise)
    variance = positive(variance) + given.steps_ahead**2 * given.weight_variance
    # The calibration comes from step tests, so it counts in full only while the output moves.
    movement = ca.fabs(y - past.level) / (ON_THE_MOVE * ca.sqrt(variance + noise.sensor))
    by_calibration = 1 + positive(given.calibration**2 - 1) * clip(movement**2, 0, 1)
    by_innovations = 1 + positive(past.power - USUAL_POWER)
    # Both factors are of measurements, so the sensor's share comes off afterwards.
    measured = by_calibration * by_innovations * (variance + noise.sensor)
    deviation = ca.sqrt(variance + positive(measured - noise.sensor - variance))
    margin = given.quantile * (1 - given.state_is_exact) * deviation
    margin = ca.if_else(margin < given.widest, margin, given.widest)  # NaN too gives the widest
    margin = clip(margin, given.margin_before, given.widest)

    arguments = {"filter_state": packed_state, "sensor_history": packed_history, "move": move}
    arguments |= {"theta": at.theta, "noise": packed_noise} | d_arguments | by_output | scalars
    return function("stage", arguments, {"after": after, "margin": margin})
