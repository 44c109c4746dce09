"""Two overflowing tanks, fitted to the record of Schoukens, Mattsson, Wigren and Noël."""

from casadi import fmax, sqrt

from mpcrbf.core.signals import Signal
from mpcrbf.core.types import Expr, Fields
from mpcrbf.models.equation_plant import EquationPlant

UPPER_TOP, LOWER_TOP, SENSOR_ZERO = 10.0, 11.9, 1.9


class CascadedTanks(EquationPlant):
    """A pump fills the upper tank. It spills above 3.40 V, and the lower one above 3.56 V.

    dx1/dt = k4 u - k1 sqrt(x1) - spill
    dx2/dt = k2 sqrt(x1) + caught (k2 / k1) spill - k3 sqrt(x2) - what overflows
    y      = x2 - 1.9
    """

    dt = 4
    time_unit = "s"
    states = (Signal("x1", "V", 6.8), Signal("x2", "V", 7.4))
    inputs = (Signal("u", "V", 2.8, limits=(0, 10)),)
    outputs = (Signal("y", "V", noise=0.04),)
    parameters = (
        Signal("k1", "V^0.5/s", 0.0378),
        Signal("k2", "V^0.5/s", 0.0557),
        Signal("k3", "V^0.5/s", 0.0533),
        Signal("k4", "1/s", 0.0352),
        Signal("caught", "", 0.911),
    )
    safe_ranges = (("u", (0.5, 5.5)),)
    hold = (4, 80)

    def derivatives(self, v: Fields) -> list[Expr]:
        upper, lower = sqrt(fmax(v.x1, 1e-12)), sqrt(fmax(v.x2, 1e-12))
        filling = v.k4 * v.u - v.k1 * upper
        spill = (v.x1 >= UPPER_TOP) * fmax(filling, 0)
        rising = v.k2 * upper + v.caught * v.k2 / v.k1 * spill - v.k3 * lower
        return [filling - spill, rising - (v.x2 >= LOWER_TOP) * fmax(rising, 0)]

    def measure(self, v: Fields) -> list[Expr]:
        return [v.x2 - SENSOR_ZERO]
