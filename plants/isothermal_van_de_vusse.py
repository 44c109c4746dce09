"""The isothermal van de Vusse reactor (1964)."""

from mpcrbf.core.signals import Signal
from mpcrbf.core.types import Expr, Fields
from mpcrbf.models.equation_plant import EquationPlant


class IsothermalVanDeVusse(EquationPlant):
    """A -> B -> C and 2A -> D. cB peaks at F = 1.29/min; below that it responds inversely.

    dcA/dt = F (cAf - cA) - k1 cA - k3 cA^2
    dcB/dt = -F cB + k1 cA - k2 cB
    """

    dt = 0.1
    time_unit = "min"
    states = (Signal("cA", "mol/L", 3), Signal("cB", "mol/L", 1.117))
    inputs = (Signal("F", "1/min", 4 / 7, limits=(0.1, 5)),)
    outputs = (Signal("cB", "mol/L", noise=2.1e-3),)
    parameters = (
        Signal("cAf", "mol/L", 10),
        Signal("k1", "1/min", 5 / 6),
        Signal("k2", "1/min", 5 / 3),
        Signal("k3", "L/(mol min)", 1 / 6),
    )

    def derivatives(self, v: Fields) -> list[Expr]:
        return [
            v.F * (v.cAf - v.cA) - v.k1 * v.cA - v.k3 * v.cA**2,
            -v.F * v.cB + v.k1 * v.cA - v.k2 * v.cB,
        ]
