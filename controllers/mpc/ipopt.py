"""The reference solver: the same problem by multiple shooting, for IPOPT."""

from collections.abc import Sequence

import casadi as ca
import numpy as np

from mpcrbf.codegen.buffers import Buffers, scratch
from mpcrbf.codegen.kernel import Kernels
from mpcrbf.core.interrupts import interruptible
from mpcrbf.core.types import Array

from .problem import Problem, ProblemBuffers

OPTIONS = {
    "print_time": False,
    "show_eval_warnings": False,
    "calc_lam_p": False,
    "ipopt": {"print_level": 0, "sb": "yes", "max_iter": 200, "tol": 1e-9},
}


class StartBuffers(Buffers):
    x: Array = scratch("states")
    context: Array = scratch("context")


class Ipopt:
    """Each stage's variables are its move, the state after it, and the output limits' slacks."""

    def __init__(self, problem: Problem, given: ProblemBuffers, shared: Sequence[Buffers]) -> None:
        self.problem, self._given = problem, given
        self._start = StartBuffers(states=problem.states, context=problem.context.size)
        self._present = Kernels(problem.present, self._start, *shared)["present"]
        horizon, inputs, outputs = problem.horizon, problem.inputs, problem.outputs
        stage = _stage(problem)
        variables = ca.MX.sym("variables", inputs + problem.states + outputs, horizon)
        start, settings = (
            ca.MX.sym("x", problem.states),
            ca.MX.sym("s", problem.stage.size, horizon),
        )
        numbers = stage.mx_in()[3:]
        before = ca.horzcat(start, variables[inputs:-outputs, :-1])
        costs, constraints = stage.map(horizon)(before, variables, settings, *numbers)
        nlp = {
            "x": ca.vec(variables),
            "p": ca.vertcat(start, ca.vec(settings), *numbers),
            "f": ca.sum2(costs),
            "g": ca.vec(constraints),
        }
        self._solver = ca.nlpsol("mpc", "ipopt", nlp, OPTIONS)

    def solve(self, guess: Array, margins: Array, theta: Array) -> Array | None:
        """The moves, a row a stage, starting from the guess; None if IPOPT fails."""
        problem, own, horizon = self.problem, self._given, self.problem.horizon
        self._present.run()
        x, t = self._start.x, problem.tuning.views(own.tuning)
        given = [x, own.stages, own.tuning, self._start.context, theta, own.penalties]
        if not np.isfinite(x).all() or np.isnan(np.append(self._start.context, theta)).any():
            return None
        free = problem.stage.views(own.stages).free
        rates = np.where(free > 0, np.array([t.rate_low, t.rate_high])[:, None], 0.0)
        # An input that is outside its range comes back as quickly as it may, even while blocked.
        last, steps = x[-problem.inputs :], np.arange(1, horizon + 1)[:, None]
        back = last.clip(t.u_low, t.u_high).clip(
            last + steps * t.rate_low, last + steps * t.rate_high
        )
        forced = np.diff(back, axis=0, prepend=last[None])
        rates = np.array([np.minimum(rates[0], forced), np.maximum(rates[1], forced)])
        anywhere, none, soft = (
            np.full(len(x), np.inf),
            np.zeros(len(x)),
            np.full(problem.outputs, np.inf),
        )

        def rows(*parts: Array) -> Array:
            return np.hstack([np.broadcast_to(p, (horizon, p.shape[-1])) for p in parts]).ravel()

        with interruptible():
            result = self._solver(
                x0=rows(np.nan_to_num(guess[:, : problem.inputs]), x, np.zeros_like(soft)),
                p=np.concatenate([values.ravel() for values in given]),
                lbx=rows(rates[0], -anywhere, np.zeros_like(soft)),
                ubx=rows(rates[1], anywhere, soft),
                lbg=rows(none, np.minimum(t.u_low, back), t.y_low + margins, -soft),
                ubg=rows(none, np.maximum(t.u_high, back), soft, t.y_high - margins),
            )
        moves: Array = result["x"].full().reshape(horizon, -1)[:, : problem.inputs]
        return moves if self._solver.stats()["success"] and np.isfinite(moves).all() else None


def _stage(problem: Problem) -> ca.Function:
    x, move, _, slack, theta = problem.equations.symbols()
    after, penalties = ca.SX.sym("after", problem.states), ca.SX.sym("penalties", problem.outputs)
    (stage, s), (tuning, t) = problem.stage.symbols(), problem.tuning.symbols()
    context, c = problem.context.symbols()
    u, y = x[-problem.inputs :] + move, problem.equations.output(after, c.d, theta)
    cost = problem.cost(problem.squares(y, u, move, s, t, c)) + ca.dot(penalties, slack)
    gap = problem.equations.step(x, u, c.d, c.b, theta) - after
    arguments = [x, ca.vertcat(move, after, slack), stage, tuning, context, theta, penalties]
    return ca.Function("stage", arguments, [cost, ca.vertcat(gap, u, y + slack, y - slack)])
