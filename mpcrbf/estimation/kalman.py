"""The extended Kalman filter's two steps, as CasADi expressions in scaled signals.

It estimates z = (the uncertain states, b, c), where b is the unmeasured disturbance. In a
controller b follows a random walk, which makes control offset-free. c is coloured sensor noise, if
there is any: it explains a part of each reading that a controller should not chase.
"""

import functools
from dataclasses import astuple, dataclass

import casadi as ca
import numpy as np

from ..codegen.expressions import clip, jacobian, symmetric, upper_triangle
from ..codegen.packing import Packing
from ..core.system import Equations, Noise, System
from ..core.types import Array, Expr

THIN_DATA, MOST_NOVELTY = 0.25, 5.0
"""Between these, novelty widens the filter. It is 0 at the median training window, and 1 at the
rarest in a thousand."""
DRIFT_PER_NOVELTY = 0.02
"""What a unit of novelty adds to each step of b, by its effect on an output, in spreads.
Empirical, from the bundled reactors driven outside their training data."""


@dataclass(frozen=True)
class FilterState:
    x: Expr
    b: Expr
    colour: Expr
    covariance: Expr
    """The upper triangle of z's."""


def filter_packing(equations: Equations) -> Packing[FilterState]:
    size, outputs = filter_size(equations), equations.outputs
    sizes = {"x": equations.states, "b": outputs, "colour": outputs * equations.coloured}
    return Packing(FilterState, **sizes, covariance=size * (size + 1) // 2)


def filter_size(equations: Equations) -> int:
    """Of z."""
    return equations.estimated + equations.outputs * (1 + equations.coloured)


def filter_numbers(system: System, x: Array, b: Array, covariance: Array) -> Array:
    """A packed `FilterState`. `covariance` leaves out c, of which nothing is known yet."""
    colour = system.noise.colour[: len(b) * system.equations.coloured]
    whole = np.diag(np.append(np.zeros(len(covariance)), colour))
    whole[: len(covariance), : len(covariance)] = covariance
    return np.concatenate([x, b, 0 * colour, whole[np.tril_indices(len(whole))]])


@dataclass(frozen=True)
class FilterNoise(Noise):
    states: Array
    """See `System.state_noise`."""


def noise_packing(equations: Equations) -> Packing[FilterNoise]:
    return Packing.alike(FilterNoise, equations.outputs, states=equations.estimated)


def noise_numbers(system: System) -> Array:
    states = np.broadcast_to(system.state_noise, system.equations.estimated)
    return np.concatenate([*astuple(system.noise), states])


@dataclass(frozen=True)
class Prediction:
    """Of the readings, but for their white noise."""

    y: Expr
    variance: Expr
    slope: Expr
    """C = dy/dz."""


class SymbolicFilter:
    """The estimate and its covariance P, which `predict` and `correct` advance in place."""

    def __init__(self, equations: Equations, start: FilterState, theta: Expr) -> None:
        self.equations, self.theta = equations, theta
        self.x, self.b, self.colour = start.x, start.b, start.colour
        self.covariance = symmetric(start.covariance) * _coupled(equations)
        self.novelty: Expr = 0
        self.transition: Expr = None

    def pack(self) -> Expr:
        return filter_packing(self.equations).pack(
            x=self.x, b=self.b, colour=self.colour, covariance=upper_triangle(self.covariance)
        )

    def predict(self, u: Expr, d: Expr, noise: FilterNoise) -> None:
        """z+ = f(z),    P+ = F P F' + the disturbances' share,    F = df/dz."""
        equations, estimated = self.equations, self.equations.estimated
        self.novelty = equations.novelty(self.x, u, d, self.theta)
        at = equations.symbols()
        pole = ca.SX.sym("pole", equations.outputs)
        after = equations.step(*at)
        slope = jacobian(
            ca.vertcat(after[:estimated], pole * at.b), ca.vertcat(at.x[:estimated], at.b)
        )
        linearised = ca.Function("linearised", [*at, pole], [after, slope])
        self.x, self.transition = linearised(self.x, u, d, self.b, self.theta, noise.load_pole)
        self.b = noise.load_pole * self.b
        renewal = ca.diagcat(ca.diag(noise.states), ca.SX(equations.outputs, equations.outputs))
        if equations.coloured:
            pole = noise.colour_pole
            self.colour = noise.colour_pole * self.colour
            self.transition = ca.diagcat(self.transition, ca.diag(pole))
            renewal = ca.diagcat(renewal, ca.diag(noise.colour * (1 - pole**2)))
        self.covariance = _mirrored(self.transition @ self.covariance @ self.transition.T + renewal)
        model_error = clip(self.novelty - THIN_DATA, 0, MOST_NOVELTY) * DRIFT_PER_NOVELTY
        self.widen(noise.process, noise.drift + (model_error / noise.gain) ** 2)

    def widen(self, process: Expr, drift: Expr) -> None:
        """P += G diag(process) G' + V diag(drift) V', for the step just predicted.

        V is F's columns for b: a lasting disturbance. G is V without b's own rows: a passing one.
        """
        estimated, outputs = self.equations.estimated, self.equations.outputs
        lasting = self.transition[:, estimated : estimated + outputs]
        passing = ca.vertcat(lasting[:estimated, :], ca.SX(lasting.size1() - estimated, outputs))
        added = passing @ ca.diag(process) @ passing.T + lasting @ ca.diag(drift) @ lasting.T
        self.covariance = _mirrored(self.covariance + added)

    def outputs(self, d: Expr) -> Prediction:
        at = self.equations.symbols()
        y = self.equations.output(at.x, at.d, at.theta)
        slope = ca.jacobian(y, ca.vertcat(at.x[: self.equations.estimated], at.b))
        observed = ca.Function("observed", [at.x, at.d, at.theta], [y, slope])
        y, slope = observed(self.x, d, self.theta)
        if self.equations.coloured:
            y, slope = y + self.colour, ca.horzcat(slope, ca.SX.eye(y.numel()))
        return Prediction(y, ca.densify(ca.diag(slope @ self.covariance @ slope.T)), slope)

    def correct(self, innovation: Expr, slope: Expr, sensor: Expr, accepted: Expr) -> Expr:
        """Take in each accepted output's innovation e in turn, with c its row of C:

        K = P c' / (c P c' + sensor),    z += K e,    P -= K c P

        Returns each output's K e, as a column.
        """
        shifts = ca.SX(self.covariance.size1(), innovation.numel())
        for i in range(innovation.numel()):
            row = slope[i, :]
            cross = ca.densify(self.covariance @ row.T)
            gain = cross * ca.if_else(accepted[i], 1 / (row @ cross + sensor[i]), 0)
            shifts[:, i] = gain * ca.if_else(accepted[i], innovation[i] - row @ ca.sum2(shifts), 0)
            self.covariance = _mirrored(self.covariance - gain @ cross.T)
        self.shift(ca.sum2(shifts))
        return shifts

    def shift(self, shift: Expr) -> None:
        """z += shift."""
        estimated = self.equations.estimated
        self.x = self.x + ca.vertcat(shift[:estimated], ca.SX(self.x.numel() - estimated, 1))
        self.b = self.b + shift[estimated : estimated + self.b.numel()]
        if self.equations.coloured:
            self.colour = self.colour + shift[estimated + self.b.numel() :]


@functools.lru_cache(maxsize=32)
def _coupled(equations: Equations) -> ca.DM:
    """1 for each pair of z's entries that the equations link. The others' covariance stays 0, so
    outputs with a model each cost a small filter each, and not one large one."""
    at, estimated = equations.symbols(), equations.estimated
    z = ca.vertcat(at.x[:estimated], at.b)
    next_z = ca.vertcat(equations.step(*at)[:estimated], at.b)
    y = equations.output(at.x, at.d, at.theta)
    # Each output stands where its coloured noise does, which it alone reads.
    links = ca.jacobian_sparsity(ca.vertcat(next_z, y), ca.vertcat(z, ca.SX.sym("c", y.numel())))
    _, members, starts = (links + links.T).scc()
    groups = np.searchsorted(starts, np.argsort(members), "right")[: filter_size(equations)]
    return ca.DM(np.equal.outer(groups, groups).astype(float))


def _mirrored(matrix: Expr) -> Expr:
    """Exactly symmetric, and only the upper half is ever computed."""
    return ca.triu2symm(ca.triu(matrix))
