"""The coolant-flow CSTR of Morningred, Paden, Seborg and Mellichamp (1990)."""

from casadi import exp

from mpcrbf.core.signals import Signal
from mpcrbf.core.types import Expr, Fields
from mpcrbf.models.equation_plant import EquationPlant


class CoolantCSTR(EquationPlant):
    """An exothermic reaction A -> B, cooled through a coil. Damping fades as the flow rises.

    k      = k0 exp(-E_R / T)
    dCA/dt = q/V (CA0 - CA) - k CA
    dT/dt  = q/V (T0 - T) + heat k CA / rho_Cp + qc/V (1 - exp(-hA / (qc rho_Cp))) (Tc0 - T)

    Coolant and contents have the same rho_Cp. Above 111.8 L/min the reaction goes out for good.
    """

    dt = 0.1
    time_unit = "min"
    states = (Signal("CA", "mol/L", 0.1), Signal("T", "K", 438.5))
    inputs = (Signal("qc", "L/min", 103.41, limits=(90, 110)),)
    outputs = (Signal("CA", "mol/L", noise=2.5e-4),)
    parameters = (
        Signal("q", "L/min", 100),
        Signal("CA0", "mol/L", 1),
        Signal("T0", "K", 350),
        Signal("Tc0", "K", 350),
        Signal("V", "L", 100),
        Signal("k0", "1/min", 7.2e10),
        Signal("E_R", "K", 1e4),
        Signal("heat", "cal/mol", 2e5),
        Signal("rho_Cp", "cal/(L K)", 1000),
        Signal("hA", "cal/(min K)", 7e5),
    )

    def derivatives(self, v: Fields) -> list[Expr]:
        rate = v.k0 * exp(-v.E_R / v.T) * v.CA
        cooling = v.qc / v.V * (1 - exp(-v.hA / (v.qc * v.rho_Cp))) * (v.Tc0 - v.T)
        return [
            v.q / v.V * (v.CA0 - v.CA) - rate,
            v.q / v.V * (v.T0 - v.T) + v.heat * rate / v.rho_Cp + cooling,
        ]
