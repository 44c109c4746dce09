"""The Williams-Otto reactor (1960), the usual test of economic optimisation."""

from casadi import exp

from mpcrbf.core.signals import Signal
from mpcrbf.core.types import Expr, Fields
from mpcrbf.models.equation_plant import EquationPlant

HOLDUP = 2105.0
"""W, in kg."""
RATE_LAWS = ((1.6599e6, 6666.7), (7.2117e8, 8333.3), (2.6745e12, 11111.0))
"""k in 1/s and E in K, of k exp(-E / (T + 273.15))."""
FLOW_LAG = 20.0
"""Of the flow loop that follows FB, in s."""


class WilliamsOtto(EquationPlant):
    """A + B -> C, B + C -> P + E and C + P -> G, in mass fractions. P and E are sold; G is waste.

    r1, r2, r3 = k1 xA xB,  k2 xB xC,  k3 xC xP,        D = (FA + F) / W
    dxA/dt = FA / W - D xA - r1                  dxE/dt = -D xE + 2 r2
    dxB/dt = F / W - D xB - r1 - r2              dxG/dt = -D xG + 1.5 r3
    dxC/dt = -D xC + 2 r1 - 2 r2 - r3            dxP/dt = -D xP + r2 - 0.5 r3
    profit = (1143.38 xP + 25.92 xE) (FA + F) - 76.23 FA - 114.34 F

    F is the flow of B that its loop delivers. With xG up to 0.08, the best steady profit is 178.5.
    """

    dt = 60.0
    time_unit = "s"
    states = (
        Signal("xA", "", 0.11),
        Signal("xB", "", 0.4),
        Signal("xC", "", 0.02),
        Signal("xE", "", 0.27),
        Signal("xG", "", 0.08),
        Signal("xP", "", 0.1),
        Signal("F", "kg/s", 4.0),
    )
    inputs = (Signal("FB", "kg/s", 4.0, limits=(3, 6)), Signal("T", "°C", 76, limits=(70, 100)))
    outputs = (Signal("profit", "$/s", noise=1.0), Signal("xG", noise=1e-3))
    parameters = (Signal("FA", "kg/s", 1.8275, limits=(1.5, 2.2)),)

    def derivatives(self, v: Fields) -> list[Expr]:
        k1, k2, k3 = (k * exp(-energy / (v.T + 273.15)) for k, energy in RATE_LAWS)
        r1, r2, r3 = k1 * v.xA * v.xB, k2 * v.xB * v.xC, k3 * v.xC * v.xP
        dilution = (v.FA + v.F) / HOLDUP
        return [
            v.FA / HOLDUP - dilution * v.xA - r1,
            v.F / HOLDUP - dilution * v.xB - r1 - r2,
            -dilution * v.xC + 2 * r1 - 2 * r2 - r3,
            -dilution * v.xE + 2 * r2,
            -dilution * v.xG + 1.5 * r3,
            -dilution * v.xP + r2 - 0.5 * r3,
            (v.FB - v.F) / FLOW_LAG,
        ]

    def measure(self, v: Fields) -> list[Expr]:
        sales = (1143.38 * v.xP + 25.92 * v.xE) * (v.FA + v.F)
        return [sales - 76.23 * v.FA - 114.34 * v.F, v.xG]
