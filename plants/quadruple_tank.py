"""Johansson's quadruple tank (2000)."""

from typing import Any

from casadi import fmax, sqrt

from mpcrbf.core.signals import Signal
from mpcrbf.core.types import Expr, Fields
from mpcrbf.models.equation_plant import EquationPlant

TANKS = (28, 32, 28, 32)  # cm²
OUTLETS = (0.071, 0.057, 0.071, 0.057)  # cm²
GRAVITY = 981  # cm/s²
SENSOR = 0.5  # V/cm


class QuadrupleTank(EquationPlant):
    """Tank 3 drains into 1 and tank 4 into 2. With g1 + g2 < 1, a zero is unstable.

    oi = ai sqrt(2 g hi)
    A1 dh1/dt = -o1 + o3 + g1 k1 v1        A3 dh3/dt = -o3 + (1 - g2) k2 v2
    A2 dh2/dt = -o2 + o4 + g2 k2 v2        A4 dh4/dt = -o4 + (1 - g1) k1 v1

    The outputs are 0.5 V/cm times h1 and h2. The tanks are 20 cm high, which is 10 V.
    """

    dt = 5
    time_unit = "s"
    states = tuple(Signal(f"h{i + 1}", "cm", level) for i, level in enumerate((12.4, 13, 3, 3)))
    outputs = (Signal("y1", "V", noise=0.02), Signal("y2", "V", noise=0.02))
    safe_ranges = (("v1", (1.5, 4.2)), ("v2", (1.5, 4.2)))
    hold = (3, 60)

    def __init__(self, minimum_phase: bool = True, **settings: Any) -> None:
        volts, g1, g2, k1, k2 = (
            (3, 0.7, 0.6, 3.33, 3.35) if minimum_phase else (3.15, 0.43, 0.34, 3.14, 3.29)
        )
        self.inputs = tuple(Signal(name, "V", volts, limits=(0, 10)) for name in ("v1", "v2"))
        pumps = Signal("k1", "cm³/(V s)", k1), Signal("k2", "cm³/(V s)", k2)
        self.parameters = (Signal("g1", nominal=g1), Signal("g2", nominal=g2), *pumps)
        super().__init__(**settings)

    def derivatives(self, v: Fields) -> list[Expr]:
        levels = zip(OUTLETS, (v.h1, v.h2, v.h3, v.h4), strict=True)
        o1, o2, o3, o4 = (outlet * sqrt(2 * GRAVITY * fmax(h, 1e-12)) for outlet, h in levels)
        first, second = v.k1 * v.v1, v.k2 * v.v2
        flows = (
            o3 - o1 + v.g1 * first,
            o4 - o2 + v.g2 * second,
            (1 - v.g2) * second - o3,
            (1 - v.g1) * first - o4,
        )
        return [flow / area for flow, area in zip(flows, TANKS, strict=True)]

    def measure(self, v: Fields) -> list[Expr]:
        return [SENSOR * v.h1, SENSOR * v.h2]
