"""A plant whose outputs are sums of first-order responses with dead time."""

from collections.abc import Sequence
from math import exp
from typing import Any

from mpcrbf.core.checks import number
from mpcrbf.core.signals import Signal, names_of
from mpcrbf.core.types import Expr, Fields
from mpcrbf.models.equation_plant import EquationPlant


class LaggedResponses(EquationPlant):
    """Each response is sampled exactly. With theta = (d + f) dt, a = exp(-dt / tau) and
    m = exp(-(1 - f) dt / tau):   x[k+1] = a x[k] + K (1 - m) u[k-d] + K (m - a) u[k-d-1]
    """

    responses: Sequence[tuple[str, str, float, float, float]]
    """The output and its driver, then K, tau and theta of K exp(-theta s) / (tau s + 1)."""

    def __init__(self, dt: float | None = None, **settings: Any) -> None:
        dt = number(self.dt if dt is None else dt, "dt", above=0)
        self._delays = {
            (y, u): divmod(round(theta / dt, 9), 1) for y, u, _, _, theta in self.responses
        }
        self._lines = {
            name: max(int(d) + (f > 0) for (_, u), (d, f) in self._delays.items() if u == name)
            for name in names_of([*self.inputs, *self.parameters])
        }
        past = [f"{name}_{age + 1}" for name, depth in self._lines.items() for age in range(depth)]
        self.states = tuple(Signal(name) for name in [*map("_".join, self._delays), *past])
        self.delay = max(self._lines[name] for name in names_of(self.inputs))
        super().__init__(dt=dt, **settings)

    def update(self, v: Fields) -> list[Expr]:
        def past(name: str, age: float) -> Expr:
            return v[f"{name}_{int(age)}" if age else name]

        lags = []
        for y, u, gain, tau, _ in self.responses:
            whole, part = self._delays[y, u]
            a, m = exp(-self.dt / tau), exp(-(1 - part) * self.dt / tau)
            late = (m - a) * past(u, whole + 1) if part else 0
            lags.append(a * v[f"{y}_{u}"] + gain * ((1 - m) * past(u, whole) + late))
        return lags + [
            past(name, age) for name, depth in self._lines.items() for age in range(depth)
        ]

    def measure(self, v: Fields) -> list[Expr]:
        return [
            sum(v[f"{y}_{u}"] for y, u in self._delays if y == own)
            for own in names_of(self.outputs)
        ]
