"""Whether a sample carries news of the plant, in scaled signals.

Under feedback at a constant setpoint, the input is a function of the past outputs. The data then
show only the controller and the load, and a learner would take the load for the plant. News comes
from outside the loop: a setpoint's move, a measured disturbance, dither, or an operator. It lasts
for as long as its effect stands well above the load's.

    level      <- fading level + (the size of those changes)^2
    background <- a running mean of the squared innovation, while the level is low
"""

from dataclasses import dataclass

import casadi as ca

from ..codegen.expressions import positive
from ..codegen.packing import Packing
from ..core.system import Noise
from ..core.types import Expr

FADING_STEPS = 6
"""Past the dead time. A step of one spread is then news for about 40 samples."""
FAINTEST, QUIET = 0.03, 0.25
"""In spreads: the least that is news, and the most that lets the background be measured."""
CLEARANCE = 20.0
"""How many times larger than the load's innovations the news must be."""
LOAD_MEMORY = 30.0
"""A load's innovations run on for about this many samples, so each is worth that much less."""
BACKGROUND_RATE, LARGEST_RISE = 0.05, 8.0
"""The background follows what lasts, and not a burst such as a wrong model's ringing."""
USUAL_POWER = 2.0
"""Of the innovations with no load, over the variance of the noise."""


@dataclass(frozen=True)
class News:
    setpoint: Expr
    """The last one."""
    level: Expr
    background: Expr

    @staticmethod
    def packing(outputs: int) -> "Packing[News]":
        return Packing.alike(News, outputs, level=1)

    def after(self, setpoint: Expr, pushes: Expr, dead_time: Expr) -> "News":
        """`pushes` are the changes of the drivers that the controller did not choose."""
        moves = setpoint - self.setpoint  # NaN with no setpoint
        size = ca.sumsqr(ca.if_else(ca.fabs(moves) < ca.inf, moves, 0)) + ca.sumsqr(pushes)
        level = self.level * (1 - 1 / (FADING_STEPS + dead_time)) + size
        return News(setpoint, level, self.background)

    def with_innovation(self, innovation: Expr, fresh: Expr, noise: Noise) -> "News":
        power = ca.fmin(innovation**2, LARGEST_RISE * (self.background + noise.sensor))
        change = ca.if_else(fresh * (self.level < QUIET**2), power - self.background, 0)
        return News(self.setpoint, self.level, self.background + BACKGROUND_RATE * change)

    def load_variance(self, noise: Noise) -> Expr:
        """The part of the background that the trained noise does not explain."""
        usual = USUAL_POWER * (noise.sensor + noise.process + noise.colour)
        return positive(self.background - usual)

    def stands_out_from(self, load_variance: Expr) -> Expr:
        return self.level > FAINTEST**2 + CLEARANCE**2 * load_variance
