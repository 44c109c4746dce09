"""The reversible exothermic CSTR of Economou, Morari and Palsson (1986)."""

from casadi import exp

from mpcrbf.core.signals import Signal
from mpcrbf.core.types import Expr, Fields
from mpcrbf.models.equation_plant import EquationPlant

GAS_CONSTANT = 1.987  # cal/(mol K)


class EconomouCSTR(EquationPlant):
    """A <-> B. CB peaks at Ti = 436 K, so two inlet temperatures give each lower value.

    r      = C1 exp(-E1 / (R T)) CA - C2 exp(-E2 / (R T)) CB
    dCA/dt = (CAi - CA) / tau - r
    dCB/dt = (CBi - CB) / tau + r
    dT/dt  = (Ti - T) / tau + heat r / rho_Cp
    """

    dt = 10
    time_unit = "s"
    states = (Signal("CA", "mol/L", 0.495), Signal("CB", "mol/L", 0.505), Signal("T", "K", 429.5))
    inputs = (Signal("Ti", "K", 427, limits=(380, 490)),)
    outputs = (Signal("CB", "mol/L", noise=4e-4),)
    parameters = (
        Signal("CAi", "mol/L", 1),
        Signal("CBi", "mol/L", 0),
        Signal("tau", "s", 60),
        Signal("C1", "1/s", 5e3),
        Signal("C2", "1/s", 1e6),
        Signal("E1", "cal/mol", 1e4),
        Signal("E2", "cal/mol", 1.5e4),
        Signal("heat", "cal/mol", 5000),
        Signal("rho_Cp", "cal/(L K)", 1000),
    )

    def derivatives(self, v: Fields) -> list[Expr]:
        energy = GAS_CONSTANT * v.T
        rate = v.C1 * exp(-v.E1 / energy) * v.CA - v.C2 * exp(-v.E2 / energy) * v.CB
        return [
            (v.CAi - v.CA) / v.tau - rate,
            (v.CBi - v.CB) / v.tau + rate,
            (v.Ti - v.T) / v.tau + v.heat * rate / v.rho_Cp,
        ]
