"""The MPC problem, stated once for every solver, in standardised signals.

Each stage has a move, the state x after it, and the signals z = (u, move, y, derived) that follow.

    minimise    the sum of  weight residual(z)^2 + price z + penalty (violation of the soft rows)
    subject to  low <= rows(z) <= high

A new cost term belongs in `squares`, and a new limit in `rows`. Their slopes are found for them.
"""

from dataclasses import dataclass
from functools import cached_property

import casadi as ca

from mpcrbf.codegen.expressions import beyond, scaled, unscaled
from mpcrbf.codegen.packing import Packing
from mpcrbf.core.derived import Derived
from mpcrbf.core.types import Expr

WILDEST = 1e3
"""In spreads."""


def tamed(value: Expr) -> Expr:
    """A user's formula may have a pole, as a ratio does at a shut valve. Its value and slopes are
    kept finite there, and 0 / 0 counts as 0, so that the solver can find its way out."""
    wild = ca.if_else(ca.fabs(value) >= WILDEST, WILDEST * ca.sign(value), 0)
    return ca.if_else(ca.fabs(value) < WILDEST, value, wild)


@dataclass(frozen=True)
class Signals:
    u: Expr
    move: Expr
    tracked: Expr
    """The outputs, then the derived signals."""


@dataclass(frozen=True)
class Stage:
    """What differs along the horizon."""

    reference: Expr
    weight: Expr
    """Of the tracked signals. Both are 0 where there is no setpoint."""
    free: Expr
    """0 where the input must stay as it is."""
    low: Expr
    high: Expr
    """Of the rows, with the `margin` by which those of the tracked signals are backed off."""
    margin: Expr
    d: Expr
    d_at_move: Expr
    """The disturbances that drive the model, and those of the move's time: a dead time earlier."""


@dataclass(frozen=True)
class Context:
    """What holds for the whole horizon."""

    b: Expr
    move_weight: Expr
    target: Expr
    target_weight: Expr
    """Of the inputs."""
    wariness: Expr
    familiar_low: Expr
    familiar_high: Expr
    """The training range of the outputs and then the inputs, stretched to hold the present point
    and where it is going, so that wariness causes no offset."""
    penalty: Expr
    """Of the soft rows, which are the last."""
    price: Expr
    """Of the signals."""
    scalings: Expr
    """The centres and then the spreads of the inputs, outputs, disturbances and derived signals."""


@dataclass(frozen=True, eq=False)
class Problem:
    """`step` and `output` are as in `Equations`."""

    step: ca.Function
    output: ca.Function
    horizon: int
    derived: Derived
    priced: bool = False

    def squares(self, z: Signals, stage: Stage, context: Context) -> list[tuple[Expr, Expr]]:
        """The weights, each with its residuals."""
        seen = ca.vertcat(z.tracked[: self.outputs], z.u)
        return [
            (stage.weight, z.tracked - stage.reference),
            (context.move_weight, z.move),
            (context.target_weight, z.u - context.target),
            (context.wariness, beyond(seen, context.familiar_low, context.familiar_high)),
        ]

    def rows(self, z: Signals) -> Expr:
        """The hard ones, which can always be kept, and then the soft."""
        return ca.vertcat(z.u, z.move, z.tracked)

    def cost(self, z: Signals, stage: Stage, context: Context) -> Expr:
        squares = sum(ca.sum1(weight * r * r) for weight, r in self.squares(z, stage, context))
        return squares + (ca.dot(context.price, self.signals.pack(**vars(z))) if self.priced else 0)

    def violation(self, z: Signals, stage: Stage) -> Expr:
        """Of the soft rows."""
        return ca.fabs(beyond(self.rows(z), stage.low, stage.high))[self.hard_rows :]

    def signals_after(
        self, x: Expr, move: Expr, stage: Stage, context: Context, theta: Expr
    ) -> Expr:
        """z, packed."""
        return self.with_derived(
            x[-self.inputs :], move, self.output(x, stage.d, theta), stage, context
        )

    def with_derived(self, u: Expr, move: Expr, y: Expr, stage: Stage, context: Context) -> Expr:
        *scalings, own = self.scalings(context)
        values = self.derived.function(*map(unscaled, (u, y, stage.d_at_move), scalings))
        return self.signals.pack(u=u, move=move, tracked=ca.vertcat(y, scaled(values, own)))

    def scalings(self, context: Context) -> list[Expr]:
        first, second = self.inputs + self.outputs, self.inputs + self.outputs + self.disturbances
        edges = [0, self.inputs, first, second, second + len(self.derived)]
        return list(ca.vertsplit(ca.reshape(context.scalings, -1, 2), edges))

    @property
    def states(self) -> int:
        return int(self.step.size1_in(0))

    @property
    def inputs(self) -> int:
        return int(self.step.size1_in(1))

    @property
    def disturbances(self) -> int:
        return int(self.step.size1_in(2))

    @property
    def outputs(self) -> int:
        return int(self.output.size1_out(0))

    @property
    def tracked(self) -> int:
        return self.outputs + len(self.derived)

    @property
    def hard_rows(self) -> int:
        return 2 * self.inputs

    @cached_property
    def row_count(self) -> int:
        return int(self.rows(self.signals.symbols()[1]).numel())

    @cached_property
    def signals(self) -> Packing[Signals]:
        return Packing.alike(Signals, self.inputs, tracked=self.tracked)

    @cached_property
    def stage(self) -> Packing[Stage]:
        rows, known = self.row_count, self.disturbances
        return Packing.alike(
            Stage, self.tracked, free=1, low=rows, high=rows, d=known, d_at_move=known
        )

    @cached_property
    def context(self) -> Packing[Context]:
        seen = self.outputs + self.inputs
        return Packing.alike(
            Context,
            self.inputs,
            b=self.outputs,
            wariness=1,
            familiar_low=seen,
            familiar_high=seen,
            penalty=self.row_count - self.hard_rows,
            price=self.signals.size * self.priced,
            scalings=2 * (self.inputs + self.tracked + self.disturbances),
        )
