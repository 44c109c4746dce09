"""The MPC problem, stated once for both solvers, in standardised signals.

    minimise  sum over k of  weight (y[k+1] - reference)^2 + move_weight (u[k] - u[k-1])^2
                           + target_weight (u[k] - target)^2 + wariness (excess of y and of u)^2
                           + penalty (violation of the output limits)

An excess is the distance beyond the training range, stretched to include the present point and
the setpoint, so it is zero inside the data and causes no offset outside.
"""

from dataclasses import dataclass
from functools import cached_property

import casadi as ca

from mpcrbf.codegen.buffers import Buffers, parameter, state
from mpcrbf.codegen.expressions import clip, function
from mpcrbf.codegen.packing import Packing
from mpcrbf.core.system import Equations
from mpcrbf.core.types import Array, Expr, Fields
from mpcrbf.estimation.estimator import scaled_symbol
from mpcrbf.estimation.kalman import filter_packing

from ..limits import scaled_limit_sizes

RANGE_MARGIN = 0.05
"""In spreads: room for noise at the edge of the training range."""


class ProblemBuffers(Buffers):
    tuning: Array = parameter("tuning")
    stages: Array = parameter("horizon", "stage")
    penalties: Array = parameter("outputs")
    familiar_range: Array = state(2, "signals")
    """The training range of the outputs, then the inputs, with what has been learned since."""


@dataclass(frozen=True)
class Problem:
    equations: Equations
    horizon: int

    @property
    def states(self) -> int:
        return self.equations.states

    @property
    def inputs(self) -> int:
        return self.equations.inputs

    @property
    def outputs(self) -> int:
        return self.equations.outputs

    @cached_property
    def tuning(self) -> Packing[Fields]:
        """What holds for the whole horizon."""
        sizes = dict.fromkeys(["move_weight", "target_weight", "target"], self.inputs)
        sizes |= dict.fromkeys(["setpoint_low", "setpoint_high"], self.outputs)
        return Packing(Fields, **sizes, **scaled_limit_sizes(self.inputs, self.outputs), wariness=1)

    @cached_property
    def stage(self) -> Packing[Fields]:
        """What differs along the horizon. `free` is 0 where the input must stay as it is."""
        return Packing(Fields, reference=self.outputs, weight=self.outputs, free=1)

    @cached_property
    def context(self) -> Packing[Fields]:
        """What the present sample adds: disturbances, and the stretched training ranges."""
        known = self.equations.disturbances
        sizes = {"u_low": self.inputs, "u_high": self.inputs}
        return Packing(
            Fields, b=self.outputs, d=known, y_low=self.outputs, y_high=self.outputs, **sizes
        )

    def buffers(self) -> ProblemBuffers:
        return ProblemBuffers(
            tuning=self.tuning.size,
            horizon=self.horizon,
            stage=self.stage.size,
            outputs=self.outputs,
            signals=self.outputs + self.inputs,
        )

    @cached_property
    def present(self) -> ca.Function:
        """From the estimator's buffers and the problem's: the state x, and the context."""
        filter_state, now = filter_packing(self.equations).symbols()
        arguments, d = scaled_symbol("d", self.equations.disturbances)
        tuning, t = self.tuning.symbols()
        theta = self.equations.symbols().theta
        familiar = ca.SX.sym("familiar_range", self.outputs + self.inputs, 2)
        y_range, u_range = ca.vertsplit(familiar, [0, self.outputs, familiar.size1()])
        y, u = self.equations.output(now.x, d, theta), now.x[-self.inputs :]
        context = self.context.pack(
            b=now.b,
            d=d,
            y_low=ca.fmin(ca.fmin(y_range[:, 0], t.setpoint_low) - RANGE_MARGIN, y),
            y_high=ca.fmax(ca.fmax(y_range[:, 1], t.setpoint_high) + RANGE_MARGIN, y),
            u_low=ca.fmin(u_range[:, 0] - RANGE_MARGIN, u),
            u_high=ca.fmax(u_range[:, 1] + RANGE_MARGIN, u),
        )
        arguments |= {"filter_state": filter_state, "theta": theta, "tuning": tuning}
        arguments |= {"familiar_range": familiar}
        return function("present", arguments, {"x": now.x, "context": context})

    def squares(
        self, y: Expr, u: Expr, move: Expr, stage: Fields, t: Fields, context: Fields
    ) -> dict[str, list[tuple[Expr, Expr]]]:
        """One stage's smooth cost, as (weight, residual) pairs on each of y, u and the move."""
        y_excess = y - clip(y, context.y_low, context.y_high)
        u_excess = u - clip(u, context.u_low, context.u_high)
        return {
            "y": [(stage.weight, y - stage.reference), (t.wariness * (y_excess != 0), y_excess)],
            "u": [(t.target_weight, u - t.target), (t.wariness * (u_excess != 0), u_excess)],
            "move": [(t.move_weight, move)],
        }

    @staticmethod
    def cost(squares: dict[str, list[tuple[Expr, Expr]]]) -> Expr:
        return sum(ca.dot(w, r * r) for pairs in squares.values() for w, r in pairs)
