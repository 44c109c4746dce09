"""One step of inversion as a CasADi function, in standardised signals."""

import functools
from dataclasses import dataclass

import casadi as ca
import numpy as np

from mpcrbf.core.compiler import Library
from mpcrbf.core.kernel import Record, clip, function
from mpcrbf.core.system import Equations
from mpcrbf.core.types import Array, Expr
from mpcrbf.dynamics.estimator import scaled_signals
from mpcrbf.dynamics.kalman import belief_record
from mpcrbf.dynamics.model import Model
from mpcrbf.networks.basis import quadratic_terms

from .limits import bounds_fields, first_move
from .stages import GIVES_WAY

LIMIT_WEIGHT = 100.0
SWITCH_GAIN = 0.5
"""Another branch has to halve the cost before the controller leaves the present one."""
IMPLAUSIBLE = 30.0
"""How far below the likeliest population's log weight another is no longer considered."""


@dataclass(frozen=True)
class Shape:
    """`sought` is where each input's newest value stands in the window."""

    equations: Equations
    sought: tuple[int, ...]
    populations: int
    delay: int
    lookahead: int
    by_mean: bool

    @property
    def tuning(self) -> Record:
        inputs, outputs = len(self.sought), self.equations.output.size1_out(0)
        own = {"reference": outputs, "weight": outputs, "move_weight": inputs, "decay": 1}
        return Record(**own, **bounds_fields(inputs, outputs))


def inverse_numbers(model: Model, sought: tuple[int, ...]) -> dict[str, Array]:
    """Each population's log weight and E[u], given the rest of the window and the next outputs."""
    given = np.setdiff1d(np.arange(model.mixture.means.shape[1]), sought)
    models = model.mixture.regression(given, np.array(sought))[0]
    gates = model.mixture.marginal(given, widening=1e-3).coefficients()
    return {
        "inverse_gates": gates.T.copy(),
        "inverse_models": models.mT.reshape(-1, models.shape[1]).T.copy(),
    }


@functools.lru_cache(maxsize=32)
def library(shape: Shape) -> Library:
    equations, inputs = shape.equations, len(shape.sought)
    assert equations.regressors is not None
    belief, now = belief_record(equations).symbols()
    signals, (_, last, d) = scaled_signals(equations)
    (tuning, t), theta = shape.tuning.symbols(), equations.symbols()[-1]
    outputs = now.b.numel()
    margin = ca.SX.sym("margins", outputs)
    low, high = t.y_low + margin, t.y_high - margin

    def held(u: Expr, steps: int) -> Expr:
        x = now.x
        for _ in range(steps):
            x = equations.step(x, u, d, now.b, theta)
        return x

    # Nothing can change the outputs before the dead time is over, so the path starts there.
    x = held(last, shape.delay)
    gap = equations.output(x, d, theta) - t.reference
    aim = clip(t.reference + t.decay ** (shape.lookahead - shape.delay) * gap, low, high)
    floor = ca.fmin(ca.fmax(last + t.rate_low, t.u_low), t.u_high)
    ceiling = ca.fmax(ca.fmin(last + t.rate_high, t.u_high), t.u_low)

    def judged(u: Expr) -> tuple[Expr, Expr, Expr, Expr]:
        """The cost, the outputs, and the cost's curvature and slope with respect to them."""
        y = equations.output(held(u, shape.lookahead), d, theta)
        excess = y - clip(y, low, high)
        cost = ca.dot(t.weight, (y - aim) ** 2) + LIMIT_WEIGHT * ca.sumsqr(excess)
        curvature = t.weight + LIMIT_WEIGHT * (excess != 0)
        slope = t.weight * (y - aim) + LIMIT_WEIGHT * excess
        return cost + ca.dot(t.move_weight, (u - last) ** 2), y, curvature, slope

    trial = ca.SX.sym("trial", inputs)
    _, y, curvature, slope = judged(trial)
    gain = ca.jacobian(y, trial)
    pull = gain.T @ slope + t.move_weight * (trial - last)
    # An input that is pressed against a limit leaves the correction to the others.
    loose = 1 - ca.logic_or(
        ca.logic_and(trial <= floor, pull > 0), ca.logic_and(trial >= ceiling, pull < 0)
    )
    gain = gain @ ca.diag(loose)
    move = ca.solve(gain.T @ ca.diag(curvature) @ gain + ca.diag(t.move_weight), -loose * pull)

    def corrected(u: Expr) -> Expr:
        return ca.substitute(clip(trial + move, floor, ceiling), trial, u)

    window = equations.regressors(x, last, d, theta)[0]
    others = [window[i] for i in range(window.numel()) if i not in shape.sought]
    wanted = ca.if_else(t.weight > 0, t.reference + t.decay * gap, gap + t.reference)
    given = ca.vertcat(*others, clip(wanted, low, high) - now.b)
    gates = ca.SX.sym("gates", shape.populations, quadratic_terms(given).numel())
    models = ca.SX.sym("models", shape.populations * inputs, given.numel() + 1)
    logs = gates @ quadratic_terms(given)
    logs -= ca.mmax(logs)
    candidates = ca.vertsplit(models @ ca.vertcat(1, given), inputs)
    if shape.by_mean:
        best = clip(ca.horzcat(*candidates) @ ca.exp(logs) / ca.sum1(ca.exp(logs)), floor, ceiling)
        cost, y, _, _ = judged(best)
    else:

        def better(first: list[Expr], u: Expr, handicap: Expr = 1, allowed: Expr = 1) -> list[Expr]:
            cost, y, _, _ = judged(u)
            wins = ca.logic_and(allowed, cost * handicap < first[0])
            return [
                ca.if_else(wins, new, old) for new, old in zip((cost, u, y), first, strict=True)
            ]

        stay = clip(last, floor, ceiling)
        lead = better([judged(stay)[0], stay, judged(stay)[1]], corrected(stay))
        for candidate, log in zip(candidates, ca.vertsplit(logs), strict=True):
            lead = better(
                lead, clip(candidate, floor, ceiling), 1 / SWITCH_GAIN, log > -IMPLAUSIBLE
            )
        cost, best, y = better(lead, corrected(lead[1]))

    arguments = {
        "belief": belief,
        "u": signals["u"],
        "measured": signals["d"],
        "scaling": signals["scaling"],
    }
    arguments |= {"theta": theta, "tuning": tuning, "margins": margin}
    arguments |= {"inverse_gates": gates, "inverse_models": models}
    results = {
        "move": first_move(best, signals, t),
        "cost": cost,
        "gave_way": ca.fabs(y - clip(y, t.y_low, t.y_high)) > 100 * GIVES_WAY,
    }
    shared = dict(zip(results, ca.cse(list(results.values())), strict=True))
    return Library([function("invert", arguments, shared)])
