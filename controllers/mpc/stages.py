"""One Gauss-Newton iteration as CasADi functions, a stage at a time.

The decision is the move du[k] = u[k] - u[k-1]. A Riccati sweep over the linearised plan gives

    du[k] = K[k] dx[k] + f[k] + M[k]' w[k],         cost = its minimum + |w|^2

so w = 0 solves the problem when no limit is met, in time linear in the horizon. Otherwise what is
left is to find the shortest w within the limits. The feedback K also keeps unstable models well
conditioned, and turns the last plan into a close guess for the new state.
"""

import functools
from functools import cached_property
from itertools import compress

import casadi as ca

from mpcrbf.codegen.compiler import Library
from mpcrbf.codegen.expressions import clip, function, jacobian, positive, symmetric, upper_triangle
from mpcrbf.codegen.packing import Packing
from mpcrbf.core.types import Expr, Fields

from ..limits import limited
from .problem import Problem

STEP_DISCOUNT = 0.8
"""A change late in the plan matters less to convergence: only the first move is applied."""
GIVES_WAY = 1e-4
"""In spreads. A plan that passes a limit by less is only within the solver's tolerance."""


class Stages:
    def __init__(self, problem: Problem, without_spares: bool = False) -> None:
        self.problem = problem
        n, inputs, outputs = problem.states, problem.inputs, problem.outputs
        self.guess = Packing(Fields, move=inputs, x=n, feedback=inputs * n)
        self.gains = Packing(Fields, feedback=inputs * n, feedforward=inputs, root=inputs * inputs)
        self.plan = Packing(Fields, u=inputs, move=inputs, y=outputs)
        x, u, d, b, theta = problem.equations.symbols()
        after = problem.equations.step(x, u, d, b, theta)
        y = problem.equations.output(x, d, theta)
        self._step = _Linearisation(after, [x, u], [x, u, d, b, theta])
        if without_spares and problem.equations.step_without_spares is not None:
            self._step.evaluate_by(problem.equations.step_without_spares(x, u, d, b, theta))
        self._output = _Linearisation(y, [x], [x, d, theta])
        self._last_input = ca.horzcat(ca.DM(inputs, n - inputs), ca.DM.eye(inputs))
        slopes = {"step_slopes": self._step.varying, "output_slopes": self._output.varying}
        self.point = Packing(Fields, move=inputs, x=n, u=inputs, y=outputs, **slopes)

    @cached_property
    def roll(self) -> ca.Function:
        """Follow a guess, with its feedback and within the input limits, and linearise."""
        problem, x = self.problem, ca.SX.sym("x", self.problem.states)
        guess, g = self.guess.symbols()
        stage, s = problem.stage.symbols()
        (tuning, t), (context, c) = problem.tuning.symbols(), problem.context.symbols()
        theta, before = problem.equations.symbols().theta, x[-problem.inputs :]
        wanted = s.free * (g.move + ca.reshape(g.feedback, problem.inputs, -1) @ (x - g.x))
        u = limited(before + wanted, before, (t.u_low, t.u_high), (t.rate_low, t.rate_high))
        after, step_slopes = self._step.function(x, u, c.d, c.b, theta)
        y, output_slopes = self._output.function(after, c.d, theta)
        slopes = {"step_slopes": step_slopes, "output_slopes": output_slopes}
        point = self.point.pack(move=u - before, x=x, u=u, y=y, **slopes)
        return ca.Function("roll", [x, guess, stage, tuning, context, theta], [after, point])

    @cached_property
    def sweep(self) -> ca.Function:
        """One step back of the cost to go, dx' P dx + 2 p' dx, with the plan's cost so far."""
        problem, n = self.problem, self.problem.states
        to_go = Packing(Fields, cost=1, violation=problem.outputs, p=n, P=n * (n + 1) // 2)
        later, v = to_go.symbols()
        (point, at), (stage, s) = self.point.symbols(), problem.stage.symbols()
        (tuning, t), (context, c) = problem.tuning.symbols(), problem.context.symbols()
        margin = ca.SX.sym("margin", problem.outputs)
        a, b, output = self._matrices(at)
        squares = problem.squares(at.y, at.u, at.move, s, t, c)
        curvature = {on: ca.diag(sum(w for w, _ in pairs)) for on, pairs in squares.items()}
        slope = {on: sum(w * r for w, r in pairs) for on, pairs in squares.items()}
        p, big_p = v.p, symmetric(v.P)
        for on, matrix in (("y", output), ("u", self._last_input)):
            p, big_p = p + matrix.T @ slope[on], big_p + matrix.T @ curvature[on] @ matrix
        big_p = symmetric(upper_triangle(big_p))
        weighted = b.T @ big_p
        root = s.free * _inverse_root(weighted @ b + curvature["move"])
        coupling, pull = root @ (weighted @ a), root @ (b.T @ p + slope["move"])
        violation = positive(at.y - t.y_high + margin) + positive(t.y_low + margin - at.y)
        earlier = to_go.pack(
            cost=v.cost + problem.cost(squares),
            violation=v.violation + violation,
            p=a.T @ p - coupling.T @ pull,
            P=upper_triangle(a.T @ (big_p @ a) - coupling.T @ coupling),
        )
        gains = self.gains.pack(feedback=-root.T @ coupling, feedforward=-root.T @ pull, root=root)
        arguments = [later, point, stage, margin, tuning, context]
        return ca.Function("sweep", arguments, [earlier, gains], {"cse": True})

    @cached_property
    def advance(self) -> ca.Function:
        """One step forward of the change dx, with the new plan and how far it breaks a limit."""
        problem, inputs = self.problem, self.problem.inputs
        tally = Packing(
            Fields, size=1, breach=1, excess=problem.outputs, discount=1, dx=problem.states
        )
        before, v = tally.symbols()
        (point, at), (gains, g) = self.point.symbols(), self.gains.symbols()
        (tuning, t), w = problem.tuning.symbols(), ca.SX.sym("w", inputs)
        margin = ca.SX.sym("margin", problem.outputs)
        a, b, output = self._matrices(at)
        feedback, root = ca.reshape(g.feedback, inputs, -1), ca.reshape(g.root, inputs, -1)
        change = feedback @ v.dx + g.feedforward + root.T @ w
        dx = a @ v.dx + b @ change
        plan = self.plan.pack(u=at.u + dx[-inputs:], move=at.move + change, y=at.y + output @ dx)
        y, size = plan[-problem.outputs :], ca.sumsqr(dx[-inputs:])
        # An input that is outside its range is already on its quickest way back.
        low = ca.vertcat(ca.if_else(at.u < t.u_low, at.u, t.u_low), t.rate_low, t.y_low + margin)
        high = ca.vertcat(
            ca.if_else(at.u > t.u_high, at.u, t.u_high), t.rate_high, t.y_high - margin
        )
        after = tally.pack(
            size=v.size + v.discount * size + 0 * ca.sum1(y),
            breach=v.breach + ca.sum1(positive(low - plan) + positive(plan - high)),
            excess=v.excess + (y - t.y_high > GIVES_WAY) + (t.y_low - y > GIVES_WAY),
            discount=v.discount * STEP_DISCOUNT**2,
            dx=dx,
        )
        guess = self.guess.pack(move=at.move + change, x=at.x + v.dx, feedback=feedback)
        results = [after, guess, plan, ca.densify(low - plan), ca.densify(high - plan)]
        return ca.Function("advance", [before, point, gains, w, margin, tuning], results)

    @cached_property
    def closed_loop(self) -> ca.Function:
        """The slopes of dx[k+1] by dx[k] and by w[k], and of (u, y) by dx[k+1], all transposed."""
        (point, at), (gains, g) = self.point.symbols(), self.gains.symbols()
        a, b, output = self._matrices(at)
        feedback, root = (ca.reshape(m, self.problem.inputs, -1) for m in (g.feedback, g.root))
        results = [
            (a + b @ feedback).T,
            ca.densify(root @ b.T),
            ca.vertcat(self._last_input, output).T,
        ]
        return ca.Function("closed_loop", [point, gains], results)

    def _matrices(self, at: Expr) -> tuple[Expr, Expr, Expr]:
        """A, B and C of dx+ = A dx + B du, dy = C dx+."""
        a, b = ca.horzsplit(
            self._step.matrix(at.step_slopes), [0, self.problem.states, self._step.columns]
        )
        return a + b @ self._last_input, b, self._output.matrix(at.output_slopes)


class _Linearisation:
    """A function with its Jacobian's varying entries. The constant ones, mostly the ones of a
    shifting window, are put back as constants and so cost no arithmetic."""

    def __init__(self, value: Expr, variables: list[Expr], arguments: list[Expr]) -> None:
        self._variables, self._arguments = ca.vertcat(*variables), arguments
        self._slope = jacobian(value, self._variables)
        self._varies = [not entry.is_constant() for entry in self._slope.nonzeros()]
        self.varying, self.columns = sum(self._varies), self._slope.size2()
        self.function = self._function(value, self._slope)

    def evaluate_by(self, value: Expr) -> None:
        """A cheaper expression of the same function. Its slopes keep their places."""
        slope = ca.project(jacobian(value, self._variables), self._slope.sparsity())
        self.function = self._function(value, slope)

    def _function(self, value: Expr, slope: Expr) -> ca.Function:
        entries = ca.vertcat(ca.SX(0, 1), *compress(slope.nonzeros(), self._varies))
        return ca.Function("linearised", self._arguments, [value, entries], {"cse": True})

    def matrix(self, varying: Expr) -> Expr:
        values = iter(ca.vertsplit(varying))
        entries = [e if e.is_constant() else next(values) for e in self._slope.nonzeros()]
        return ca.SX(self._slope.sparsity(), ca.vertcat(ca.SX(0, 1), *entries))


def _inverse_root(matrix: Expr) -> Expr:
    """M with M' M = matrix^-1: the inverse of the lower Cholesky factor."""
    size = matrix.size1()
    return ca.solve(ca.chol(symmetric(upper_triangle(matrix))).T, ca.SX.eye(size))


@functools.lru_cache(maxsize=64)
def stages_of(problem: Problem) -> Stages:
    return Stages(problem)


@functools.lru_cache(maxsize=64)
def library(problem: Problem) -> Library:
    stages = stages_of(problem)
    functions = [_linearise(stages, "linearise"), _direct(stages), _condense(stages)]
    if problem.equations.step_without_spares is not None:
        lean = Stages(problem, without_spares=True)
        functions.append(_linearise(lean, "linearise_without_spares"))
    return Library(functions)


def _named(**shapes: tuple[int, int] | int) -> dict[str, Expr]:
    return {n: ca.MX.sym(n, *(s if isinstance(s, tuple) else (s,))) for n, s in shapes.items()}


def _linearise(stages: Stages, name: str) -> ca.Function:
    problem, horizon = stages.problem, stages.problem.horizon
    now = dict(zip(problem.present.name_in(), problem.present.mx_in(), strict=True))
    along = _named(
        guess=(stages.guess.size, horizon),
        stages=(problem.stage.size, horizon),
        margins=(problem.outputs, horizon),
    )
    guesses, settings, margins = map(ca.horzsplit, along.values())
    x, context = problem.present(*now.values())
    points: list[Expr] = []
    gains: list[Expr] = []
    for guess, stage in zip(guesses, settings, strict=True):
        x, point = stages.roll(x, guess, stage, now["tuning"], context, now["theta"])
        points.append(point)
    to_go = ca.MX.zeros(stages.sweep.size1_in(0))
    for k in reversed(range(horizon)):
        to_go, gain = stages.sweep(
            to_go, points[k], settings[k], margins[k], now["tuning"], context
        )
        gains.insert(0, gain)
    results = {"points": ca.horzcat(*points), "gains": ca.horzcat(*gains)}
    return function(name, now | along, results | {"merit": to_go[: 1 + problem.outputs]})


def _direct(stages: Stages) -> ca.Function:
    problem, horizon = stages.problem, stages.problem.horizon
    along = _named(
        points=(stages.point.size, horizon),
        gains=(stages.gains.size, horizon),
        w=(problem.inputs, horizon),
        margins=(problem.outputs, horizon),
    )
    shared = _named(
        stages=(problem.stage.size, horizon),
        tuning=problem.tuning.size,
        u_scaling=(problem.inputs, 2),
    )
    tally = ca.DM([0] * (2 + problem.outputs) + [1] + [0] * problem.states)
    columns = []
    for stage in zip(*map(ca.horzsplit, along.values()), strict=True):
        tally, *rest = stages.advance(tally, *stage, shared["tuning"])
        columns.append(rest)
    proposal, plan, below, above = (ca.horzcat(*parts) for parts in zip(*columns, strict=True))
    centre, spread = ca.horzsplit(shared["u_scaling"])
    first, last = columns[0][1], columns[-1][1]
    end = last[-problem.outputs :], shared["stages"][:, -1], along["margins"][:, -1]
    results = {
        # One more stage that holds the input, so that shifting the plan is a single copy.
        "proposal": ca.horzcat(proposal, ca.MX.zeros(stages.guess.size)),
        "plan": plan,
        "room_below": below,
        "room_above": above,
        "wanted": first[: problem.inputs] * spread + centre,
        "step_size": tally[0],
        "breach": tally[1],
        "giving_way": tally[2 : 2 + problem.outputs],
        "miss": _miss(problem)(*end, shared["tuning"]),
    }
    return function("direct", along | shared, results)


def _miss(problem: Problem) -> ca.Function:
    """The squared distance from the setpoints, within the limits, at which a plan ends."""
    (stage, s), (tuning, t) = problem.stage.symbols(), problem.tuning.symbols()
    y, margin = ca.SX.sym("y", problem.outputs), ca.SX.sym("margin", problem.outputs)
    error = y - clip(s.reference, t.y_low + margin, t.y_high - margin)
    return ca.Function("miss", [y, stage, margin, tuning], [ca.dot(s.weight > 0, error**2)])


def _condense(stages: Stages) -> ca.Function:
    """The slopes of each step's inputs and outputs by w. Step k depends on w up to k only."""
    problem, horizon = stages.problem, stages.problem.horizon
    along = _named(points=(stages.point.size, horizon), gains=(stages.gains.size, horizon))
    state, rows = ca.MX(0, problem.states), []
    for k, stage in enumerate(zip(*map(ca.horzsplit, along.values()), strict=True)):
        carry, own, shown = stages.closed_loop(*stage)
        state = ca.vertcat(ca.densify(state @ carry), own)
        later = ca.MX.zeros((horizon - 1 - k) * problem.inputs, shown.size2())
        rows.append(ca.vertcat(ca.densify(state @ shown), later))
    return function("condense", along, {"slopes": ca.horzcat(*rows)})
