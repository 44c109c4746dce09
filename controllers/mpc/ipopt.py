"""The reference solver: the same problem by multiple shooting, for IPOPT."""

import casadi as ca
import numpy as np

from mpcrbf.codegen.buffers import Buffers, Scalar, scratch
from mpcrbf.core.interrupts import interruptible
from mpcrbf.core.types import Array

from .problem import Problem, Stage

OPTIONS = {
    "print_time": False,
    "show_eval_warnings": False,
    "calc_lam_p": False,
    "ipopt": {
        "print_level": 0,
        "sb": "yes",
        "max_iter": 200,
        "tol": 1e-9,
        "option_file_name": "",  # or it reads any ipopt.opt in the working folder
    },
}
ROUNDING = 1e-12
"""In spreads."""


class PosedBuffers(Buffers):
    """The problem's numbers, which a step otherwise keeps to itself."""

    start_state: Array = scratch("states")
    stages: Array = scratch("horizon", "stage")
    context: Array = scratch("context")
    cost_unit: Scalar = scratch()
    nominal: Array = scratch("horizon", "signals")
    """With the inputs held, as far as their limits let them be."""


class Ipopt:
    """Each stage's variables are its move, the state after it, and the soft rows' slacks."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        horizon = problem.horizon
        stage = _stage(problem)
        sizes = {
            "stage": problem.stage.size,
            "context": problem.context.size,
            "signals": problem.signals.size,
        }
        self.posed = PosedBuffers(states=problem.states, horizon=horizon, **sizes)
        variables = ca.MX.sym("variables", stage.size1_in(1), horizon)
        start, _, _, *numbers = stage.mx_in()
        stages = ca.MX.sym("stages", problem.stage.size, horizon)
        before = ca.horzcat(start, variables[problem.inputs : problem.inputs + problem.states, :-1])
        costs, constraints = stage.map(horizon)(before, variables, stages, *numbers)
        nlp = {
            "x": ca.vec(variables),
            "p": ca.vertcat(start, ca.vec(stages), *numbers),
            "f": ca.sum2(costs),
            "g": ca.vec(constraints),
        }
        self._solver = ca.nlpsol("mpc", "ipopt", nlp, OPTIONS)

    def solve(self, guess: Array, theta: Array) -> tuple[Array | None, int]:
        """The moves, a row a stage, or None if IPOPT fails; and the iterations that it took."""
        problem, posed, hard = self.problem, self.posed, self.problem.hard_rows
        x = posed.start_state
        stage = problem.stage.views(posed.stages)
        numbers = np.concatenate([x, posed.stages.ravel(), posed.context, theta])
        if not np.isfinite(x).all() or np.isnan(numbers).any():
            return None, 0
        lowest, highest, low, high = self._bounds(stage)
        soft = np.full(problem.row_count - hard, np.inf)
        anywhere = np.full(len(x), np.inf)
        none = np.zeros(len(x))
        no_slack = np.zeros(len(soft))

        def rows(*parts: Array) -> Array:
            return np.hstack(
                [np.broadcast_to(p, (problem.horizon, p.shape[-1])) for p in parts]
            ).ravel()

        with interruptible():
            result = self._solver(
                x0=rows(np.nan_to_num(guess), x, no_slack),
                p=numbers,
                lbx=rows(lowest, -anywhere, no_slack),
                ubx=rows(highest, anywhere, soft),
                lbg=rows(none, low, -soft),
                ubg=rows(none, high[:, :hard], soft, high[:, hard:]),
            )
        found: Array = result["x"].full().reshape(problem.horizon, -1)[:, : problem.inputs]
        stats = self._solver.stats()
        sound = stats["success"] and np.isfinite(found).all()
        return found if sound else None, stats["iter_count"]

    def _bounds(self, stage: Stage) -> tuple[Array, Array, Array, Array]:
        """The lows and highs of the moves, and then of the rows.

        An input that is outside its range comes back as quickly as it may, even while blocked. Its
        limits then leave it one value, and IPOPT needs room inside every limit. So for as long as
        an input has had no choice, its moves are fixed and its limits are left out.
        """
        inputs, held = self.problem.inputs, self.problem.signals.views(self.posed.nominal).move
        down, up = (side[:, inputs : 2 * inputs] for side in (stage.low, stage.high))
        at_full_rate = np.isclose(held, down, 0, ROUNDING) | np.isclose(held, up, 0, ROUNDING)
        blocked = stage.free == 0
        settled = np.logical_and.accumulate(blocked | (at_full_rate & (held != 0)))
        fixed = blocked | settled
        idle = np.zeros(stage.low.shape, dtype=bool)
        idle[:, : 2 * inputs] = np.hstack([settled, fixed])
        moves = np.where(fixed, held, -np.inf), np.where(fixed, held, np.inf)
        return *moves, np.where(idle, -np.inf, stage.low), np.where(idle, np.inf, stage.high)


def _stage(problem: Problem) -> ca.Function:
    x, move, _, _, theta = problem.step.sx_in()
    after = ca.SX.sym("after", problem.states)
    slack = ca.SX.sym("slack", problem.row_count - problem.hard_rows)
    (stages, stage), (context, shared) = problem.stage.symbols(), problem.context.symbols()
    z = problem.signals.split(problem.signals_after(after, move, stage, shared, theta))
    cost = problem.cost(z, stage, shared) + ca.dot(shared.penalty, slack)
    gap = problem.step(x, x[-problem.inputs :] + move, stage.d, shared.b, theta) - after
    hard, soft = ca.vertsplit(problem.rows(z), [0, problem.hard_rows, problem.row_count])
    arguments = [x, ca.vertcat(move, after, slack), stages, context, theta]
    return ca.Function(
        "stage", arguments, [cost, ca.vertcat(gap, hard, soft + slack, soft - slack)]
    )
