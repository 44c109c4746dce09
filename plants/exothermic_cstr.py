"""The exothermic CSTR of Seborg, Edgar, Mellichamp and Doyle (Example 2.5)."""

from typing import Any

from casadi import exp

from mpcrbf.core.checks import position
from mpcrbf.core.signals import Signal
from mpcrbf.core.types import Expr, Fields
from mpcrbf.models.equation_plant import EquationPlant

BRANCHES = {"cold": (0.877, 324.5), "middle": (0.5, 350.0), "hot": (0.209, 369.7)}


class ExothermicCSTR(EquationPlant):
    """Three steady states at Tc = 300 K. Only the cold `branch` is stable.

    k      = k0 exp(-E_R / T)
    dCA/dt = q/V (CAf - CA) - k CA
    dT/dt  = q/V (Tf - T) + heat k CA / rho_Cp + UA (Tc - T) / (V rho_Cp)

    It ignites above Tc = 303.2 K, so open-loop excitation stays below that.
    """

    dt = 0.05
    time_unit = "min"
    inputs = (Signal("Tc", "K", 300, limits=(250, 350)),)
    outputs = (Signal("T", "K", noise=0.1),)
    parameters = (
        Signal("q", "L/min", 100),
        Signal("CAf", "mol/L", 1),
        Signal("Tf", "K", 350),
        Signal("V", "L", 100),
        Signal("k0", "1/min", 7.2e10),
        Signal("E_R", "K", 8750),
        Signal("heat", "J/mol", 5e4),
        Signal("rho_Cp", "J/(L K)", 239),
        Signal("UA", "J/(min K)", 5e4),
    )
    safe_ranges = (("Tc", (275, 302)),)
    hold = (3, 40)

    def __init__(self, branch: str = "cold", **settings: Any) -> None:
        position(branch, list(BRANCHES), "branch")
        concentration, temperature = BRANCHES[branch]
        self.states = (Signal("CA", "mol/L", concentration), Signal("T", "K", temperature))
        super().__init__(**settings)

    def derivatives(self, v: Fields) -> list[Expr]:
        rate = v.k0 * exp(-v.E_R / v.T) * v.CA
        heating = v.heat * rate + v.UA * (v.Tc - v.T) / v.V
        return [v.q / v.V * (v.CAf - v.CA) - rate, v.q / v.V * (v.Tf - v.T) + heating / v.rho_Cp]
