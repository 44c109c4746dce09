"""The running estimate of a system's state and unknown disturbance, one sample at a time."""

import functools
from dataclasses import replace

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike

from ..core.compiler import Library
from ..core.kernel import Kernels, function
from ..core.signals import vector
from ..core.system import Equations, System, imbalance
from ..core.types import Array
from .kalman import Belief, belief_numbers, belief_record, noise_numbers, noise_symbols
from .watch import judge, readable, watch_record

PASSING_SHARE, LASTING_SHARE = 0.01, 1.0
"""How a trend in the errors is put down to a passing and to a lasting disturbance."""


AT_REST = 2.0
"""Outputs that stay within this many noise deviations have nothing to teach."""


class Estimator:
    """Works on `arrays`, which a controller's own functions share.

    y, u, d     the new outputs, and the inputs and disturbances that led to them, in their units
    belief      see `belief_record`;  watch: see `watch_record`
    report      whether a sample was rejected, the novelty, and the longest run of rejections
    """

    def __init__(self, system: System, learning: bool = False) -> None:
        self.system = system = replace(system, noise=system.noise.offset_free())
        self._belief, self._watch = (
            belief_record(system.equations),
            watch_record(len(system.outputs)),
        )
        self._memory, self._next = np.zeros((2, self._belief.size + self._watch.size))
        groups = system.outputs, system.inputs, system.disturbances
        self.arrays = {
            "theta": system.theta.copy(),
            "noise": noise_numbers(system.noise),
            "scaling": np.concatenate([[g.centre, g.spread] for g in groups], axis=1),
            "belief": self._memory[: self._belief.size],
            "watch": self._memory[self._belief.size :],
            "next": self._next,
        }
        self.kernels = Kernels(_library(system.equations, learning), self.arrays)
        self.y, self.u, self.d, self.report = (self.arrays[n] for n in ("y", "u", "d", "report"))
        self.belief = self._belief.views(self.arrays["belief"])
        self.watch = self._watch.views(self.arrays["watch"])
        self.d[:] = system.disturbances.centre

    def restore(self, arrays: dict[str, Array]) -> None:
        for name, array in arrays.items():
            self.arrays[name][:] = array

    def read(self, y: ArrayLike) -> None:
        if type(y) is not np.ndarray or y.shape != self.y.shape:
            y = vector(y, self.system.outputs.names, "y", finite=False)
        self.y[:] = y

    def update(self, learn: bool = True) -> None:
        self.kernels.calls[0]()
        self._memory[:] = self._next

    def reset(self, at_rest: bool = True) -> None:
        """Start from `y`, `u` and `d`. At rest, b is whatever makes them an equilibrium."""
        system, equations = self.system, self.system.equations
        y = system.outputs.scale(
            np.where(readable(system.outputs, self.y), self.y, system.outputs.centre)
        )
        u, d = system.inputs.scale(self.u), system.disturbances.scale(self.d)
        theta, estimated = self.arrays["theta"], equations.estimated

        def start(y: Array) -> Array:
            b = -np.nan_to_num(imbalance(system, y, u, d, theta)) * at_rest
            return np.concatenate([system.rest(y, u, d), b])

        x, b = np.split(z := start(y), [-len(y)])
        # One noisy reading fills the whole window, so its errors move together.
        errors = np.array([start(y + e) - z for e in np.diag(np.sqrt(system.noise.sensor))])
        errors = np.delete(errors, slice(estimated, len(x)), axis=1)
        doubt = 0.01 * system.noise.sensor.min() if at_rest else 1e-2
        alone = np.append(np.full(estimated, doubt), 10 * system.noise.drift)
        self._memory[:] = self.report[:] = 0.0
        self.arrays["belief"][:] = belief_numbers(x, b, errors.T @ errors + np.diag(alone))
        self.watch.level[:] = y
        self.watch.estimate[:], self.watch.reading[:], self.watch.surprise[:] = y, np.nan, 1.0


def scaled_signals(equations: Equations) -> tuple[dict[str, ca.SX], list[ca.SX]]:
    """Symbols for `y`, `u`, `d` and `scaling`, and the three signals standardised."""
    _, u, d, y, _ = equations.symbols()
    raw = ca.vertcat(y, u, d)
    scaling = ca.SX.sym("scaling", raw.numel(), 2)
    edges = np.cumsum([0, y.numel(), u.numel(), d.numel()]).tolist()
    parts = ca.vertsplit((raw - scaling[:, 0]) / scaling[:, 1], edges)
    return {"y": y, "u": u, "d": d, "scaling": scaling}, parts


@functools.lru_cache(maxsize=64)
def _library(equations: Equations, learning: bool) -> Library:
    signals, (y, u, d) = scaled_signals(equations)
    theta, outputs = equations.symbols()[-1], y.numel()
    packed_belief, parts = belief_record(equations).symbols()
    packed_watch, past = (watch := watch_record(outputs)).symbols()
    packed_noise, noise = noise_symbols(outputs)

    belief = Belief(equations, parts, theta)
    belief.predict(u, d, noise)
    expected, variance, slope = belief.expect(d)
    verdict = judge(y, expected, variance + noise.sensor, past, noise)
    unexplained = verdict.excess * (variance + noise.sensor)
    belief.widen(PASSING_SHARE * unexplained, LASTING_SHARE * unexplained / noise.gain**2)
    belief.correct(y - expected, slope, noise.sensor, verdict.used)

    memory = watch.pack(**verdict.memory, estimate=equations.output(belief.x, d, theta))
    coasted = ca.mmax(verdict.memory["coasted"])
    report = ca.vertcat(coasted > 0, belief.novelty, coasted)
    inputs = signals | {"belief": packed_belief, "watch": packed_watch}
    inputs |= {"theta": theta, "noise": packed_noise}
    results = {"next": ca.vertcat(belief.pack(), memory), "report": report}
    if learning:
        assert equations.regressors is not None
        window, features, inside = equations.regressors(parts.x, u, d, theta)
        spread = ca.sqrt(noise.sensor + noise.process)
        restless = ca.fabs(expected - past.level) > AT_REST * spread
        moving = ca.mmax(
            ca.vertcat(restless, ca.fabs(u - parts.x[-u.numel() :]) > 0.1, past.surprise > 3)
        )
        per_output = ca.horzcat(verdict.fresh * moving, y - expected, variance + noise.sensor)
        novel = belief.novelty * (coasted == 0)
        gain = belief.covariance @ slope.T @ ca.diag(verdict.used / noise.sensor)
        results |= {
            "window": window,
            "features": features,
            "lesson": ca.vertcat(novel, ca.vec(per_output.T), inside),
        }
        results |= {"transition": belief.transition, "observation": slope, "filter_gain": gain}
        results = dict(zip(results, ca.cse(list(results.values())), strict=True))
    return Library([function("estimate", inputs, results)])
