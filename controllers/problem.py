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

from mpcrbf.core.kernel import Fields, Record, clip, function
from mpcrbf.core.system import Equations
from mpcrbf.core.types import Expr
from mpcrbf.dynamics.estimator import scaled_signals
from mpcrbf.dynamics.kalman import belief_record

from .limits import bounds_fields


@dataclass(frozen=True)
class Problem:
    equations: Equations
    horizon: int

    @cached_property
    def states(self) -> int:
        return int(self.equations.step.size1_in(0))

    @cached_property
    def inputs(self) -> int:
        return int(self.equations.step.size1_in(1))

    @cached_property
    def outputs(self) -> int:
        return int(self.equations.output.size1_out(0))

    @cached_property
    def tuning(self) -> Record:
        """What holds for the whole horizon."""
        per_input = ["move_weight", "target_weight", "target", "u_seen_low", "u_seen_high"]
        sizes = dict.fromkeys(per_input, self.inputs) | bounds_fields(self.inputs, self.outputs)
        return Record(**sizes, y_seen_low=self.outputs, y_seen_high=self.outputs, wariness=1)

    @cached_property
    def stage(self) -> Record:
        """What differs along the horizon. `free` is 0 where the input must stay as it is."""
        return Record(reference=self.outputs, weight=self.outputs, free=1)

    @cached_property
    def context(self) -> Record:
        """What the present sample adds: disturbances, and the stretched training ranges."""
        known = self.equations.step.size1_in(2)
        sizes = {"u_low": self.inputs, "u_high": self.inputs}
        return Record(b=self.outputs, d=known, y_low=self.outputs, y_high=self.outputs, **sizes)

    @cached_property
    def present(self) -> ca.Function:
        """(belief, measured, scaling, theta, tuning) -> (x, context)."""
        belief, now = belief_record(self.equations).symbols()
        signals, (_, _, d) = scaled_signals(self.equations)
        tuning, t = self.tuning.symbols()
        theta = self.equations.symbols()[-1]
        y, u = self.equations.output(now.x, d, theta), now.x[-self.inputs :]
        context = self.context.pack(
            b=now.b,
            d=d,
            y_low=ca.fmin(t.y_seen_low, y),
            y_high=ca.fmax(t.y_seen_high, y),
            u_low=ca.fmin(t.u_seen_low, u),
            u_high=ca.fmax(t.u_seen_high, u),
        )
        inputs = {"belief": belief, "measured": signals["d"], "scaling": signals["scaling"]}
        inputs |= {"theta": theta, "tuning": tuning}
        return function("present", inputs, {"x": now.x, "context": context})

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
