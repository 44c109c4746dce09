"""A plant whose outputs are sums of first-order responses with dead time."""

from collections.abc import Sequence
from math import exp
from typing import Any

from mpcrbf.core.checks import number
from mpcrbf.core.signals import Signal, names_of
from mpcrbf.core.types import Expr, Fields
from mpcrbf.models.equation_plant import EquationPlant


class LaggedResponses(EquationPlant):
    """Each response is sampled exactly. With theta = (n + f) dt, a = exp(-dt / tau) and
    m = exp(-(1 - f) dt / tau):   x[k+1] = a x[k] + K (1 - m) u[k-n] + K (m - a) u[k-n-1]

    That is x[k+1] = a x[k] + K (1 - a) u, with a dead time of n + (m - a) / (1 - a) samples.
    """

    responses: Sequence[tuple[str, str, float, float, float]]
    """The output and its driver, then K, tau and theta of K exp(-theta s) / (tau s + 1)."""

    def __init__(self, dt: float | None = None, **settings: Any) -> None:
        dt = number(self.dt if dt is None else dt, "dt", above=0)
        self.states = tuple(Signal(f"{y}_{u}") for y, u, *_ in self.responses)
        self.dead_times = {
            (f"{y}_{u}", u): _sampled(theta, tau, dt) for y, u, _, tau, theta in self.responses
        }
        super().__init__(dt=dt, **settings)

    def update(self, v: Fields) -> list[Expr]:
        poles = (exp(-self.dt / tau) for *_, tau, _ in self.responses)
        return [
            a * v[f"{y}_{u}"] + gain * (1 - a) * v[u]
            for a, (y, u, gain, *_) in zip(poles, self.responses, strict=True)
        ]

    def measure(self, v: Fields) -> list[Expr]:
        return [
            sum(v[f"{y}_{u}"] for y, u, *_ in self.responses if y == own)
            for own in names_of(self.outputs)
        ]


def _sampled(theta: float, tau: float, dt: float) -> float:
    whole, part = divmod(round(theta / dt, 9), 1)
    a, m = exp(-dt / tau), exp(-(1 - part) * dt / tau)
    return (whole + (m - a) / (1 - a)) * dt
