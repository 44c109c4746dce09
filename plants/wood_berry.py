"""The Wood-Berry distillation column (1973)."""

from math import exp
from typing import Any

from mpcrbf.core.checks import number
from mpcrbf.core.signals import Signal
from mpcrbf.core.types import Expr, Fields
from mpcrbf.models.equation_plant import EquationPlant

RESPONSES = {
    ("xD", "R"): (12.8, 16.7, 1.0),
    ("xD", "S"): (-18.9, 21.0, 3.0),
    ("xD", "F"): (3.8, 14.9, 8.1),
    ("xB", "R"): (6.6, 10.9, 7.0),
    ("xB", "S"): (-19.4, 14.4, 3.0),
    ("xB", "F"): (4.9, 13.2, 3.4),
}
"""K, tau and theta, in minutes, of K exp(-theta s) / (tau s + 1)."""


class WoodBerry(EquationPlant):
    """Top and bottom compositions from reflux R, steam S and feed F, all as deviations.

    Each response is sampled exactly. With theta = (d + f) dt, a = exp(-dt / tau) and
    m = exp(-(1 - f) dt / tau):   x[k+1] = a x[k] + K (1 - m) u[k-d] + K (m - a) u[k-d-1]
    """

    time_unit = "min"
    inputs = tuple(Signal(name, "lb/min", limits=(-0.5, 0.5)) for name in "RS")
    outputs = (Signal("xD", "%", noise=0.05), Signal("xB", "%", noise=0.05))
    parameters = (Signal("F", "lb/min", limits=(-0.5, 0.5)),)
    hold = (2, 40)

    def __init__(self, dt: float = 1.0, **settings: Any) -> None:
        dt = number(dt, "dt", above=0)
        self._delays = {pair: divmod(round(r[2] / dt, 9), 1) for pair, r in RESPONSES.items()}
        self._lines = {
            name: max(int(d) + (f > 0) for (_, u), (d, f) in self._delays.items() if u == name)
            for name in "RSF"
        }
        past = [f"{name}_{age + 1}" for name, depth in self._lines.items() for age in range(depth)]
        self.states = tuple(Signal(name) for name in [*map("_".join, RESPONSES), *past])
        self.delay = self._lines["R"]
        super().__init__(dt=dt, **settings)

    def update(self, v: Fields) -> list[Expr]:
        def past(name: str, age: float) -> Expr:
            return getattr(v, f"{name}_{int(age)}" if age else name)

        lags = []
        for (y, u), (gain, tau, _) in RESPONSES.items():
            whole, part = self._delays[y, u]
            a, m = exp(-self.dt / tau), exp(-(1 - part) * self.dt / tau)
            late = (m - a) * past(u, whole + 1) if part else 0
            lags.append(a * getattr(v, f"{y}_{u}") + gain * ((1 - m) * past(u, whole) + late))
        return lags + [
            past(name, age) for name, depth in self._lines.items() for age in range(depth)
        ]

    def measure(self, v: Fields) -> list[Expr]:
        return [sum(getattr(v, f"{y}_{u}") for u in "RSF") for y in ("xD", "xB")]
