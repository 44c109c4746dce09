"""The pH neutralisation process of Henson and Seborg (1994)."""

from math import log

from casadi import SX, Function, exp, if_else, jacobian, sqrt, vertcat

from mpcrbf.core.signals import Signal
from mpcrbf.core.types import Expr, Fields
from mpcrbf.models.equation_plant import EquationPlant

INVARIANTS = {"Wa": (3e-3, -3e-2, -3.05e-3), "Wb": (0.0, 3e-2, 5e-5)}
"""In mol/L, for the acid, the buffer and the base."""
K1, K2, KW = 10**-6.35, 10**-10.25, 1e-14


class PHNeutralisation(EquationPlant):
    """Base q3 neutralises acid q1 and buffer q2. The gain varies eightyfold.

    A dh/dt   = q1 + q2 + q3 - Cv sqrt(h)
    A h dW/dt = sum over streams of qi (Wi - W),   for the invariants W = Wa and Wb
    0 = Wa + KW/H - H + Wb (1 + 2 K2/H) / (1 + H/K1 + K2/H),   with H = 10^-pH
    """

    dt = 15
    time_unit = "s"
    states = (
        Signal("Wa", "mol/L", -4.36e-4),
        Signal("Wb", "mol/L", 5.28e-4),
        Signal("h", "cm", 14),
    )
    inputs = (Signal("q3", "mL/s", 15.6, limits=(0, 30)),)
    outputs = (Signal("pH", noise=0.02),)
    parameters = (
        Signal("q1", "mL/s", 16.6),
        Signal("q2", "mL/s", 0.55),
        Signal("A", "cm²", 207),
        Signal("Cv", "mL/(s cm^0.5)", 8.75),
    )
    safe_ranges = (("q3", (10, 22)),)

    def derivatives(self, v: Fields) -> list[Expr]:
        flows = v.q1, v.q2, v.q3
        mixing = [
            sum(q * (feed - getattr(v, name)) for q, feed in zip(flows, feeds, strict=True))
            for name, feeds in INVARIANTS.items()
        ]
        return [*(m / (v.A * v.h) for m in mixing), (sum(flows) - v.Cv * sqrt(v.h)) / v.A]

    def measure(self, v: Fields) -> list[Expr]:
        """Bisection finds the one root, and Newton's method gives it full digits and a slope."""
        ph, w = SX.sym("pH"), SX.sym("W", 2)
        h = exp(-log(10) * ph)
        charge = w[0] + KW / h - h + w[1] * (1 + 2 * K2 / h) / (1 + h / K1 + K2 / h)
        balance = Function("balance", [ph, w], [charge, charge / jacobian(charge, ph)])
        root = SX(7)
        invariants = vertcat(v.Wa, v.Wb)
        for i in range(9):
            root = root + if_else(balance(root, invariants)[0] > 0, -3.5 / 2**i, 3.5 / 2**i)
        for _ in range(3):
            root = root - balance(root, invariants)[1]
        return [root]
