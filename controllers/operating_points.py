"""Linear views of a model or plant, for controllers that are tuned or checked on them."""

from dataclasses import dataclass

import numpy as np

from mpcrbf.core.equation_plant import EquationPlant
from mpcrbf.core.kernel import evaluate
from mpcrbf.core.system import System, linearised
from mpcrbf.core.types import Array
from mpcrbf.dynamics.model import Model

from .model_based import system_for


@dataclass(frozen=True)
class Point:
    """dx+ = a dx + b du, dy = c dx, about u and y. All is scaled."""

    u: Array
    y: Array
    a: Array
    b: Array
    c: Array

    @classmethod
    def at(cls, system: System, y: Array, u: Array) -> "Point":
        d = np.zeros(len(system.disturbances))
        x = system.rest(y, u, d)
        a, b, _, c = linearised(system.equations, system.theta, x, u, d)
        return cls(
            u, evaluate(system.equations.output, x, d, system.theta)[0], a, b[:, : len(u)], c
        )

    @property
    def unstable(self) -> bool:
        return bool(np.abs(np.linalg.eigvals(self.a)).max() > 1.002)

    def step_response(self, steps: int) -> Array:
        """Shape (steps, outputs, inputs), from one sample after the step."""
        x, rows = np.zeros_like(self.b), []
        for _ in range(steps):
            x = self.a @ x + self.b
            rows.append(self.c @ x)
        return np.array(rows)


def steady_point(source: Model | EquationPlant, u: Array) -> Point:
    """At scaled inputs u. A model with no steady state there is taken at its mean output."""
    system = system_for(source)
    y = np.zeros(len(system.outputs))
    if isinstance(source, Model):
        drivers = np.append(system.inputs.unscale(u), system.disturbances.centre)
        y = np.nan_to_num(system.outputs.scale(source.steady_state(drivers)))
    return Point.at(system, y, u)


def points_along(source: Model | EquationPlant, count: int) -> list[Point]:
    """Across most of the first input's tested range, with the others at their centre."""
    inputs = system_for(source).inputs
    low, high = inputs.low[0], inputs.high[0]
    if isinstance(source, EquationPlant):
        low, high = dict(source.safe_ranges).get(inputs.names[0], (low, high))
    ends = (np.array([low, high]) - inputs.centre[0]) / inputs.spread[0]
    low, high = np.where(np.isfinite(ends), ends, [-2, 2])
    levels = low + (high - low) * np.linspace(0.1, 0.9, count)
    return [steady_point(source, level * np.eye(len(inputs))[0]) for level in levels]
