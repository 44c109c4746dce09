"""A piecewise-affine ARX system with jumps, after Bemporad, Garulli, Paoletti and Vicino."""

from casadi import if_else

from mpcrbf.core.signals import Signal
from mpcrbf.core.types import Expr, Fields
from mpcrbf.models.equation_plant import EquationPlant


class PiecewiseAffine(EquationPlant):
    """Three modes. Only the middle one has equilibria, for y from -7/3 to 13/9.

    y+ = -0.4 y +     u + 1.5 + load     where 4 y - u + 10 < 0
    y+ = -0.3 y + 0.5 u - 1.7 + load     where 5 y + u - 6 > 0
    y+ =  0.5 y -     u - 0.5 + load     elsewhere
    """

    states = (Signal("y", nominal=-1),)
    inputs = (Signal("u", limits=(-4, 4)),)
    outputs = (Signal("y", noise=0.035),)
    parameters = (Signal("load"),)
    hold = (1, 3)

    def update(self, v: Fields) -> list[Expr]:
        y, u = v.y, v.u
        upper = if_else(5 * y + u - 6 > 0, -0.3 * y + 0.5 * u - 1.7, 0.5 * y - u - 0.5)
        return [if_else(4 * y - u + 10 < 0, -0.4 * y + u + 1.5, upper) + v.load]
