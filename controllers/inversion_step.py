"""One step of inversion as a CasADi function, in standardised signals."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import casadi as ca
import numpy as np

from mpcrbf.core.compiler import Library
from mpcrbf.core.kernel import Record, clip, function, jacobian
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
    step = _Step(shape)
    candidates, logs = step.candidates()
    choice = step.mean(candidates, logs) if shape.by_mean else step.best(candidates, logs)
    t = step.tuning
    results = {
        "move": first_move(choice.u, step.signals, t),
        "cost": choice.cost,
        "gave_way": ca.fabs(choice.y - clip(choice.y, t.y_low, t.y_high)) > 100 * GIVES_WAY,
    }
    shared = dict(zip(results, ca.cse(list(results.values())), strict=True))
    return Library([function("invert", step.arguments, shared)])


class _Choice(NamedTuple):
    cost: Expr
    u: Expr
    y: Expr

    def or_better(self, other: "_Choice", handicap: float = 1, allowed: Expr = 1) -> "_Choice":
        wins = ca.logic_and(allowed, other.cost * handicap < self.cost)
        return _Choice(*(ca.if_else(wins, new, old) for new, old in zip(other, self, strict=True)))


class _Step:
    def __init__(self, shape: Shape) -> None:
        self.shape, self.equations = shape, shape.equations
        belief, self.now = belief_record(shape.equations).symbols()
        self.signals, (_, self.last, self.d) = scaled_signals(shape.equations)
        tuning, self.tuning = shape.tuning.symbols()
        self.theta, margin, t = (
            shape.equations.symbols()[-1],
            ca.SX.sym("m", self.now.b.numel()),
            self.tuning,
        )
        self.arguments = {
            "belief": belief,
            "theta": self.theta,
            "tuning": tuning,
            "margins": margin,
        }
        self.arguments |= {
            "u": self.signals["u"],
            "measured": self.signals["d"],
            "scaling": self.signals["scaling"],
        }
        self.zone = t.y_low + margin, t.y_high - margin
        self.floor, self.ceiling = (
            clip(self.last + rate, t.u_low, t.u_high) for rate in (t.rate_low, t.rate_high)
        )
        # Nothing can change the outputs before the dead time is over, so the path starts there.
        self.start = self._held(self.last, shape.delay)
        self.gap = self.equations.output(self.start, self.d, self.theta) - t.reference
        self.aim = clip(
            t.reference + t.decay ** (shape.lookahead - shape.delay) * self.gap, *self.zone
        )

    def candidates(self) -> tuple[list[Expr], Expr]:
        """Each population's input for the path's next outputs, and its log weight, at most 0."""
        shape, t = self.shape, self.tuning
        assert self.equations.regressors is not None
        window = self.equations.regressors(self.start, self.last, self.d, self.theta)[0]
        others = [window[i] for i in range(window.numel()) if i not in shape.sought]
        wanted = t.reference + ca.if_else(t.weight > 0, t.decay, 1) * self.gap
        given = ca.vertcat(*others, clip(wanted, *self.zone) - self.now.b)
        gates = ca.SX.sym("gates", shape.populations, quadratic_terms(given).numel())
        models = ca.SX.sym("models", shape.populations * len(shape.sought), given.numel() + 1)
        self.arguments |= {"inverse_gates": gates, "inverse_models": models}
        logs = gates @ quadratic_terms(given)
        return ca.vertsplit(models @ ca.vertcat(1, given), len(shape.sought)), logs - ca.mmax(logs)

    def mean(self, candidates: list[Expr], logs: Expr) -> _Choice:
        return self._judged(ca.horzcat(*candidates) @ ca.exp(logs) / ca.sum1(ca.exp(logs)))

    def best(self, candidates: list[Expr], logs: Expr) -> _Choice:
        lead = self._corrected(self._judged(self.last))
        for candidate, log in zip(candidates, ca.vertsplit(logs), strict=True):
            lead = lead.or_better(self._judged(candidate), 1 / SWITCH_GAIN, log > -IMPLAUSIBLE)
        return self._corrected(lead)

    def _held(self, u: Expr, steps: int) -> Expr:
        x = self.now.x
        for _ in range(steps):
            x = self.equations.step(x, u, self.d, self.now.b, self.theta)
        return x

    def _reached(self, u: Expr) -> Expr:
        return self.equations.output(self._held(u, self.shape.lookahead), self.d, self.theta)

    def _judged(self, wanted: Expr) -> _Choice:
        t, u = self.tuning, clip(wanted, self.floor, self.ceiling)
        y = self._reached(u)
        cost = ca.dot(t.weight, (y - self.aim) ** 2) + ca.dot(t.move_weight, (u - self.last) ** 2)
        return _Choice(cost + LIMIT_WEIGHT * ca.sumsqr(y - clip(y, *self.zone)), u, y)

    def _corrected(self, choice: _Choice) -> _Choice:
        """One Gauss-Newton step on the forward model, if it helps."""
        t, u = self.tuning, ca.SX.sym("u", choice.u.numel())
        y = self._reached(u)
        gain, excess = jacobian(y, u), y - clip(y, *self.zone)
        pull = gain.T @ (t.weight * (y - self.aim) + LIMIT_WEIGHT * excess) + t.move_weight * (
            u - self.last
        )
        # An input that is pressed against a limit leaves the correction to the others.
        loose = 1 - ca.logic_or((u <= self.floor) * (pull > 0), (u >= self.ceiling) * (pull < 0))
        gain, curvature = gain @ ca.diag(loose), ca.diag(t.weight + LIMIT_WEIGHT * (excess != 0))
        move = ca.solve(gain.T @ curvature @ gain + ca.diag(t.move_weight), -loose * pull)
        return choice.or_better(self._judged(ca.substitute(u + move, u, choice.u)))
