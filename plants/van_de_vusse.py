"""The four-state van de Vusse reactor of Chen, Kremling and Allgoewer (1995)."""

from casadi import exp

from mpcrbf.core.signals import Signal
from mpcrbf.core.types import Expr, Fields
from mpcrbf.models.equation_plant import EquationPlant


class VanDeVusse(EquationPlant):
    """A -> B -> C and 2A -> D in a jacketed tank. The gain from F to cB changes sign.

    ri     = activity ki0 exp(-Ei / (T + 273.15)) times cA, cB and cA^2, for i = 1, 2, 3
    dcA/dt = F (cA0 - cA) - r1 - r3
    dcB/dt = -F cB + r1 - r2
    dT/dt  = F (T0 - T) - (r1 H1 + r2 H2 + r3 H3) / rho_Cp + kA (TK - T) / (rho_Cp V)
    dTK/dt = (Q + kA (T - TK)) / CK
    """

    dt = 0.005
    time_unit = "h"
    states = (
        Signal("cA", "mol/L", 2.14),
        Signal("cB", "mol/L", 1.09),
        Signal("T", "°C", 114.2),
        Signal("TK", "°C", 112.9),
    )
    inputs = (
        Signal("F", "1/h", 14.19, limits=(3, 35)),
        Signal("Q", "kJ/h", -1113.5, limits=(-9000, 0)),
    )
    outputs = (Signal("cB", "mol/L", noise=2e-3), Signal("T", "°C", noise=0.06))
    parameters = (
        Signal("cA0", "mol/L", 5.1),
        Signal("T0", "°C", 104.9),
        Signal("activity", "", 1),
        Signal("k10", "1/h", 1.287e12),
        Signal("k20", "1/h", 1.287e12),
        Signal("k30", "L/(mol h)", 9.043e9),
        Signal("E1", "K", 9758.3),
        Signal("E2", "K", 9758.3),
        Signal("E3", "K", 8560),
        Signal("H1", "kJ/mol", 4.2),
        Signal("H2", "kJ/mol", -11),
        Signal("H3", "kJ/mol", -41.85),
        Signal("rho_Cp", "kJ/(L K)", 0.9342 * 3.01),
        Signal("kA", "kJ/(h K)", 4032 * 0.215),
        Signal("V", "L", 10),
        Signal("CK", "kJ/K", 10),
    )
    hold = (3, 40)

    def derivatives(self, v: Fields) -> list[Expr]:
        kelvin = v.T + 273.15
        r1 = v.activity * v.k10 * exp(-v.E1 / kelvin) * v.cA
        r2 = v.activity * v.k20 * exp(-v.E2 / kelvin) * v.cB
        r3 = v.activity * v.k30 * exp(-v.E3 / kelvin) * v.cA**2
        heat = -(r1 * v.H1 + r2 * v.H2 + r3 * v.H3)
        exchange = v.kA * (v.TK - v.T)
        return [
            v.F * (v.cA0 - v.cA) - r1 - r3,
            -v.F * v.cB + r1 - r2,
            v.F * (v.T0 - v.T) + (heat + exchange / v.V) / v.rho_Cp,
            (v.Q - exchange) / v.CK,
        ]
