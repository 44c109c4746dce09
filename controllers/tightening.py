"""How far to stay back from each output limit, along the horizon.

    back-off[k] = quantile(confidence) * (deviation of the true output, k steps along the plan)

The deviation is the estimator's covariance carried through the model's Jacobians, stretched to fit
the held-out errors, and by recent surprises. It grows with novelty. A few steps past the dead time
feedback will have acted, so from there on it is held.
"""

import functools
from statistics import NormalDist

import casadi as ca
import numpy as np

from mpcrbf.core.compiler import Library
from mpcrbf.core.equation_plant import EquationPlant
from mpcrbf.core.kernel import Kernels, clip, function, positive
from mpcrbf.core.signals import probability
from mpcrbf.core.system import Equations, System
from mpcrbf.core.types import Array
from mpcrbf.dynamics.estimator import scaled_signals
from mpcrbf.dynamics.forecasting import forecast_step
from mpcrbf.dynamics.kalman import belief_record, noise_symbols
from mpcrbf.dynamics.model import Model
from mpcrbf.dynamics.watch import watch_record

OPEN_LOOP_STEPS = 4
USUAL_SURPRISE = 1.5
ON_THE_MOVE = 10.0
"""A change, in deviations, that counts as a move."""
LARGEST_BACK_OFF, LARGEST_SHARE_OF_ZONE = 1.0, 0.45


class Tightening:
    """Writes "margins", a row a step, or one without a horizon. Moves lead each row of "guess"."""

    def __init__(
        self,
        source: Model | EquationPlant,
        system: System,
        horizon: int | None,
        arrays: dict[str, Array],
    ) -> None:
        self._source, self._arrays = source, arrays
        steps, rows = system.delay + OPEN_LOOP_STEPS, horizon or 1
        self._steps = min(steps, horizon or steps)
        guess = arrays.setdefault("guess", np.zeros(len(system.inputs)))
        self.kernels = Kernels(
            _library(system.equations, self._steps, rows, guess.size // rows), arrays
        )

    def configure(self, confidence: float | None, zones: Array) -> bool:
        """Take the scaled output limits, and say whether there is anything to tighten."""
        arrays, limited = self._arrays, np.isfinite(zones).any(axis=0)
        level = None if confidence is None else 2 * probability(confidence, "confidence", 0.5) - 1
        arrays["margins"][:] = 0.0
        if level is None or not limited.any():
            return False
        quantile = NormalDist().inv_cdf((1 + level) / 2)
        stretch: Array = np.ones((self._steps, zones.shape[1]))
        if isinstance(self._source, Model):
            multiples = self._source.held_out.multiples(level)
            stretch = multiples[np.minimum(np.arange(self._steps), len(multiples) - 1)] / quantile
        arrays["stretch"].reshape(stretch.shape)[:], arrays["quantile"][:] = stretch, quantile
        arrays["widest"][:] = (
            np.minimum(LARGEST_SHARE_OF_ZONE * (zones[1] - zones[0]), LARGEST_BACK_OFF) * limited
        )
        return True


@functools.lru_cache(maxsize=64)
def _library(equations: Equations, steps: int, rows: int, width: int) -> Library:
    stage, outputs = _stage(equations), equations.output.size1_out(0)
    names = stage.name_in()
    shared = dict(zip(names[4:], stage.mx_in()[4:], strict=True))
    start, guess = stage.mx_in()[0], ca.MX.sym("guess", width, rows)
    stretch = ca.MX.sym("stretch", outputs, steps)
    belief, margins = start, [ca.MX.zeros(outputs)]
    for k in range(steps):
        move = guess[: stage.size1_in(1), min(k, rows - 1)]
        belief, margin = stage(
            belief, move, stretch[:, k], ca.vertcat(margins[-1], k + 1), *shared.values()
        )
        margins.append(margin)
    along = (margins[1:] + margins[-1:] * rows)[:rows] if rows > 1 else margins[-1:]
    inputs = {"belief": start, "guess": guess, "stretch": stretch} | shared
    return Library([function("tighten", inputs, {"margins": ca.horzcat(*along)})])


def _stage(equations: Equations) -> ca.Function:
    (belief, now), (signals, (y, _, d)) = (
        belief_record(equations).symbols(),
        scaled_signals(equations),
    )
    outputs, move, theta = y.numel(), equations.symbols()[1], equations.symbols()[-1]
    (watch, past), (numbers, noise) = watch_record(outputs).symbols(), noise_symbols(outputs)
    stretch, doubt, widest = (ca.SX.sym(name, outputs) for name in ("stretch", "doubt", "widest"))
    earlier, quantile = ca.SX.sym("earlier", outputs + 1), ca.SX.sym("quantile")
    drivers = ca.vertcat(now.x[-move.numel() :] + move, d)
    after, expected, variance, _ = forecast_step(equations)(belief, drivers, theta, numbers)
    # The calibration is of measurements, so the sensor's share comes off afterwards.
    variance = positive(variance) + earlier[-1] ** 2 * doubt
    # It comes from step tests, so it counts in full only while the output is on the move.
    moving = ca.fabs(expected - past.level) / (ON_THE_MOVE * ca.sqrt(variance + noise.sensor))
    widening = 1 + positive(stretch**2 - 1) * clip(moving**2, 0, 1)
    measured = widening * (1 + positive(past.surprise - USUAL_SURPRISE)) * (variance + noise.sensor)
    margin = quantile * ca.sqrt(variance + positive(measured - noise.sensor - variance))
    margin = clip(ca.if_else(margin < widest, margin, widest), earlier[:-1], widest)
    inputs = {"belief": belief, "move": move, "stretch": stretch, "earlier": earlier}
    inputs |= {"watch": watch, "theta": theta, "noise": numbers, "measured": signals["d"]}
    inputs |= {
        "scaling": signals["scaling"],
        "doubt": doubt,
        "widest": widest,
        "quantile": quantile,
    }
    return function("stage", inputs, {"after": after, "margin": margin})
