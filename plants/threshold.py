"""The step function of Ungar and De Veaux, with dynamics."""

from mpcrbf.core.signals import Signal
from mpcrbf.core.types import Expr, Fields
from mpcrbf.models.equation_plant import EquationPlant


class Threshold(EquationPlant):
    """A first-order lag whose response jumps where the input passes a threshold.

    tau dy/dt = slope u + jump [u > threshold] - y

    No constant input holds an output inside the jump. `slope=0` gives the paper's pure step.
    """

    states = (Signal("y", nominal=0.25),)
    inputs = (Signal("u", nominal=0.25, limits=(0, 1)),)
    outputs = (Signal("y", noise=0.007),)
    parameters = (
        Signal("tau", nominal=4),
        Signal("slope", nominal=1),
        Signal("jump", nominal=1),
        Signal("threshold", nominal=0.5),
    )
    hold = (1, 15)

    def derivatives(self, v: Fields) -> list[Expr]:
        return [(v.slope * v.u + v.jump * (v.u > v.threshold) - v.y) / v.tau]
