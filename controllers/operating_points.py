"""Linear views of a model or plant, for controllers that are tuned or checked on them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpcrbf.codegen.kernel import evaluate
from mpcrbf.core.system import System
from mpcrbf.core.types import Array, Indices
from mpcrbf.estimation.linearisation import linearised
from mpcrbf.models.dynamics import Dynamics

LARGEST_STABLE_POLE = 1.002
"""A fitted integrator's pole may land just outside the unit circle."""
RESPONSE_STEPS = 200
WRONG_WAY = 0.02
"""Of a response's size. A smaller dip is within a fitted model's error."""
LARGEST_DENSE, UNKNOWNS_AT_ONCE = 50, 20_000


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

    @cached_property
    def poles(self) -> NDArray[Any]:
        return np.linalg.eigvals(self.a)

    @property
    def unstable(self) -> bool:
        return bool(np.abs(self.poles).max() > LARGEST_STABLE_POLE)

    def response(self, z: NDArray[np.complex128]) -> NDArray[np.complex128]:
        """c (z I - a)^-1 b, of shape (points, outputs, inputs). A dead time makes `a` large, but
        leaves it sparse."""
        from scipy.sparse import csc_array, diags_array, identity, kron
        from scipy.sparse.linalg import splu

        if (size := len(self.a)) <= LARGEST_DENSE:
            return np.asarray(
                self.c @ np.linalg.solve(z[:, None, None] * np.eye(size) - self.a, self.b)
            )
        responses = []
        for points in np.array_split(z, -(-len(z) * size // UNKNOWNS_AT_ONCE)):
            blocks = diags_array(points.repeat(size)) - kron(
                identity(len(points)), csc_array(self.a), "csc"
            )
            x = splu(csc_array(blocks), "NATURAL").solve(np.tile(self.b + 0j, (len(points), 1)))
            responses.append(self.c @ x.reshape(len(points), size, -1))
        return np.concatenate(responses)

    def with_output_delays(self, delays: Indices) -> "Point":
        a, b, c = self.a, self.b, self.c
        for output in np.repeat(np.arange(len(c)), delays):
            a, b = np.pad(np.vstack([a, c[output]]), ((0, 0), (0, 1))), np.pad(b, ((0, 1), (0, 0)))
            c = np.pad(c, ((0, 0), (0, 1)))
            c[output] = np.eye(len(a))[-1]
        return Point(self.u, self.y, a, b, c)

    def step_response(self, steps: int) -> Array:
        """Shape (steps, outputs, inputs), from one sample after the step."""
        a, x, rows = self.a, np.zeros_like(self.b), []
        if len(a) > 6 * LARGEST_DENSE:  # only then does the import pay
            from scipy.sparse import csr_array

            a = csr_array(a)
        for _ in range(steps):
            x = a @ x + self.b
            rows.append(self.c @ x)
        return np.array(rows)


def steady_point(dynamics: Dynamics, u: Array) -> Point:
    """At scaled inputs u. Dynamics with no steady state there are taken at their mean output."""
    y = dynamics.steady_outputs(u, np.zeros(len(dynamics.system.disturbances)))
    return Point.at(dynamics.system, np.nan_to_num(y), u)


def points_along(dynamics: Dynamics, count: int) -> list[Point]:
    """Across most of the first input's tested range, with the others at their centre."""
    inputs = dynamics.system.inputs
    ends = inputs.scale(dynamics.tested_inputs)[:, 0]
    low, high = np.where(np.isfinite(ends), ends, [-2, 2])
    levels = low + (high - low) * np.linspace(0.1, 0.9, count)
    return [steady_point(dynamics, level * np.eye(len(inputs))[0]) for level in levels]


def joint_response(steps: Array) -> Array:
    """One figure a step for a matrix of step responses, which is positive at the end. For one loop
    it is the output; for several, a root of the determinant, which an inverse response turns."""
    steps = steps.mT if steps.shape[1] > steps.shape[2] else steps
    final = np.linalg.svd(steps[-1], full_matrices=False)
    determinants = np.linalg.det(steps @ (final.U @ final.Vh).T)
    return np.asarray(np.sign(determinants) * np.abs(determinants) ** (1 / steps.shape[1]))


def has_inverse_response(steps: Array, size: float) -> bool:
    """Whether a matrix of step responses first goes the wrong way, by a clear share of `size`."""
    return bool(joint_response(steps).min() < -WRONG_WAY * size)
