"""A conical tank, apex down."""

from math import pi

from casadi import fmax, sqrt

from mpcrbf.core.signals import Signal
from mpcrbf.core.types import Expr, Fields
from mpcrbf.models.equation_plant import EquationPlant


class ConicalTank(EquationPlant):
    """The time constant grows from 3 s at a level of 9 cm to 430 s at 64 cm.

    pi (R h / H)^2 dh/dt = q - c sqrt(h)

    Below 1 cm the tank is taken as a cylinder, since the cone is singular. It overflows at H.
    """

    time_unit = "s"
    states = (Signal("h", "cm", 25),)
    inputs = (Signal("q", "cm³/s", 150, limits=(0, 300)),)
    outputs = (Signal("h", "cm", noise=0.15),)
    parameters = (Signal("c", "cm^2.5/s", 30), Signal("R", "cm", 20), Signal("H", "cm", 80))
    safe_ranges = (("q", (60, 260)),)
    hold = (3, 120)

    def derivatives(self, v: Fields) -> list[Expr]:
        net = v.q - v.c * sqrt(fmax(v.h, 1e-12))
        overflow = (v.h >= v.H) * fmax(net, 0)
        return [(net - overflow) / (pi * (v.R * fmax(v.h, 1) / v.H) ** 2)]
