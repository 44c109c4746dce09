"""One step of inversion as a CasADi function, in standardised signals."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import casadi as ca

from mpcrbf.codegen.expressions import clip, finite, function, jacobian, largest, scaled, unscaled
from mpcrbf.codegen.packing import Packing
from mpcrbf.codegen.statements import Results
from mpcrbf.core.system import Equations
from mpcrbf.core.types import Expr, Fields
from mpcrbf.estimation.estimator import scaled_symbol
from mpcrbf.estimation.kalman import filter_packing
from mpcrbf.networks.basis import quadratic_terms

from ..limits import limited

LIMIT_WEIGHT = 100.0
"""Of a squared violation, against at most 1 for a squared error."""
SMALLEST_MOVE_WEIGHT = 1e-10
"""So that a correction is never singular."""
GIVES_WAY = 0.01
"""In spreads. The penalty is quadratic, so an error of one spread passes a limit by this much."""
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
    def goal(self) -> Packing[Fields]:
        """The tuning, with the setpoints and the limits in force, scaled."""
        inputs, outputs = self.equations.inputs, self.equations.outputs
        limits = {"u_limits": 2 * inputs, "rates": 2 * inputs, "y_low": outputs, "y_high": outputs}
        return Packing(
            Fields, reference=outputs, weight=outputs, move_weight=inputs, decay=1, **limits
        )


def held_inputs(steps: int, u: Expr) -> Results:
    return {"moves": ca.DM.zeros(u.numel(), steps)}


def aim(
    shape: Shape,
    stated_weights: Expr,
    stated_move_weights: Expr,
    decay: Expr,
    setpoints: Expr,
    out_of_service: Expr,
    input_limits: Expr,
    rate_limits: Expr,
    zones: Expr,
    u_scaling: Expr,
    y_scaling: Expr,
) -> Results:
    weight = stated_weights * y_scaling[:, 1] ** 2
    reference = scaled(setpoints[:, -1], y_scaling)
    move_weight = stated_move_weights * u_scaling[:, 1] ** 2 / largest(weight)
    tracked = finite(reference) * (1 - out_of_service)
    low, high = ca.horzsplit(scaled(zones, y_scaling))
    goal = shape.goal.pack(
        reference=ca.if_else(tracked, reference, 0),
        weight=tracked * weight / largest(weight),
        move_weight=move_weight + SMALLEST_MOVE_WEIGHT,
        decay=decay,
        u_limits=scaled(input_limits, u_scaling),
        rates=rate_limits / u_scaling[:, 1],
        y_low=low,
        y_high=high,
    )
    return {"goal": goal}


@functools.lru_cache(maxsize=32)
def inversion_step(shape: Shape) -> ca.Function:
    step = _Step(shape)
    candidates, logs = step.candidates()
    choice = step.mean(candidates, logs) if shape.by_mean else step.best(candidates, logs)
    t = step.tuning
    results = {
        "wanted": unscaled(choice.u, step.arguments["u_scaling"]),
        "solved": choice.cost < ca.inf,
        "giving_way": ca.fabs(choice.y - clip(choice.y, t.y_low, t.y_high)) > GIVES_WAY,
    }
    shared = dict(zip(results, ca.cse(list(results.values())), strict=True))
    return function("invert", step.arguments, shared)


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
        filter_state, self.now = filter_packing(shape.equations).symbols()
        u_arguments, self.last = scaled_symbol("u", shape.equations.inputs)
        d_arguments, self.d = scaled_symbol("d", shape.equations.disturbances)
        goal, t = shape.goal.symbols()
        self.tuning, self.theta = t, shape.equations.symbols().theta
        margin = ca.SX.sym("back_off", shape.equations.outputs)
        self.arguments = {"filter_state": filter_state, "theta": self.theta, "goal": goal}
        self.arguments |= {"back_off": margin} | u_arguments | d_arguments
        self.zone = t.y_low + margin, t.y_high - margin
        limits, rates = (ca.reshape(pairs, -1, 2) for pairs in (t.u_limits, t.rates))
        self.lowest_input, self.highest_input = (
            limited(end, self.last, limits, rates) for end in ca.horzsplit(limits)
        )
        # Nothing can change the outputs before the dead time is over, so the path starts there:
        #     y[k + delay + n] = reference + decay^n error
        self.start = self._held(self.last, shape.delay)
        self.error = self.equations.output(self.start, self.d, self.theta) - t.reference
        on_path = t.reference + t.decay ** (shape.lookahead - shape.delay) * self.error
        self.aim = clip(on_path, *self.zone)

    def candidates(self) -> tuple[list[Expr], Expr]:
        """Each population's input for the path's next outputs, and its log weight, at most 0."""
        shape, t = self.shape, self.tuning
        assert self.equations.regressors is not None
        window = self.equations.regressors(self.start, self.last, self.d, self.now.b, self.theta)[0]
        others = [window[i] for i in range(window.numel()) if i not in shape.sought]
        wanted = t.reference + ca.if_else(t.weight > 0, t.decay, 1) * self.error
        given = ca.vertcat(*others, clip(wanted, *self.zone) - self.now.b)
        gates = ca.SX.sym("gates", shape.populations, quadratic_terms(given).numel())
        models = ca.SX.sym("models", shape.populations * len(shape.sought), given.numel() + 1)
        self.arguments |= {"inverse_gates": gates, "inverse_models": models}
        logs = gates @ quadratic_terms(given)
        return ca.vertsplit(models @ ca.vertcat(1, given), len(shape.sought)), logs - ca.mmax(logs)

    def mean(self, candidates: list[Expr], logs: Expr) -> _Choice:
        return self._scored(ca.horzcat(*candidates) @ ca.exp(logs) / ca.sum1(ca.exp(logs)))

    def best(self, candidates: list[Expr], logs: Expr) -> _Choice:
        best = self._corrected(self._scored(self.last))
        for candidate, log in zip(candidates, ca.vertsplit(logs), strict=True):
            best = best.or_better(self._scored(candidate), 1 / SWITCH_GAIN, log > -IMPLAUSIBLE)
        return self._corrected(best)

    def _held(self, u: Expr, steps: int) -> Expr:
        x = self.now.x
        for _ in range(steps):
            x = self.equations.step(x, u, self.d, self.now.b, self.theta)
        return x

    def _reached(self, u: Expr) -> Expr:
        return self.equations.output(self._held(u, self.shape.lookahead), self.d, self.theta)

    def _scored(self, wanted: Expr) -> _Choice:
        t = self.tuning
        u = clip(wanted, self.lowest_input, self.highest_input)
        y = self._reached(u)
        cost = ca.dot(t.weight, (y - self.aim) ** 2) + ca.dot(t.move_weight, (u - self.last) ** 2)
        return _Choice(cost + LIMIT_WEIGHT * ca.sumsqr(y - clip(y, *self.zone)), u, y)

    def _corrected(self, choice: _Choice) -> _Choice:
        """One Gauss-Newton step on the forward model, if it helps."""
        t, u = self.tuning, ca.SX.sym("u", choice.u.numel())
        y = self._reached(u)
        gain = jacobian(y, u)
        excess = y - clip(y, *self.zone)
        by_outputs = t.weight * (y - self.aim) + LIMIT_WEIGHT * excess
        gradient = gain.T @ by_outputs + t.move_weight * (u - self.last)
        # An input that is pressed against a limit leaves the correction to the others.
        at_lowest, at_highest = u <= self.lowest_input, u >= self.highest_input
        free = 1 - ca.logic_or(at_lowest * (gradient > 0), at_highest * (gradient < 0))
        gain = gain @ ca.diag(free)
        curvature = ca.diag(t.weight + LIMIT_WEIGHT * (excess != 0))
        move = ca.solve(gain.T @ curvature @ gain + ca.diag(t.move_weight), -free * gradient)
        return choice.or_better(self._scored(ca.substitute(u + move, u, choice.u)))
