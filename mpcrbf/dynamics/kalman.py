"""The extended Kalman filter's two steps, as expressions, over z = (estimated states, b).

b is the unknown disturbance. It follows a random walk, which is what makes control offset-free.
"""

from dataclasses import astuple, fields

import casadi as ca
import numpy as np

from ..core.kernel import Fields, Record, clip, jacobian, packed, symmetric
from ..core.system import Equations, Noise
from ..core.types import Array, Expr

SPARSE = 0.25
"""The novelty from which the data are thin enough to doubt the model."""
NOVEL_DRIFT = 0.02
"""What a unit of novelty adds to the drift of b, by its effect on an output, in spreads."""


def belief_record(equations: Equations) -> Record:
    """The state x, the disturbance b, and the upper triangle of z's covariance."""
    outputs = equations.output.size1_out(0)
    size = equations.estimated + outputs
    return Record(x=equations.step.size1_in(0), b=outputs, covariance=size * (size + 1) // 2)


def noise_symbols(outputs: int) -> tuple[Expr, Fields]:
    return Record(**{field.name: outputs for field in fields(Noise)}).symbols()


def noise_numbers(noise: Noise) -> Array:
    return np.concatenate(astuple(noise))


def belief_numbers(x: Array, b: Array, covariance: Array) -> Array:
    return np.concatenate([x, b, covariance[np.tril_indices(len(covariance))]])


class Belief:
    """A Gaussian belief in symbols, which `predict` and `correct` advance in place."""

    def __init__(self, equations: Equations, packed_fields: Fields, theta: Expr) -> None:
        self.equations, self.theta = equations, theta
        self.x, self.b = packed_fields.x, packed_fields.b
        self.covariance = symmetric(packed_fields.covariance)
        self.novelty: Expr = 0
        self.transition: Expr = None

    def pack(self) -> Expr:
        return ca.densify(ca.vertcat(self.x, self.b, packed(self.covariance)))

    def predict(self, u: Expr, d: Expr, noise: Fields) -> None:
        """z+ = f(z),  P+ = F P F' + process G G' + drift V V'; V is F's columns for b."""
        equations, estimated = self.equations, self.equations.estimated
        self.novelty = equations.novelty(self.x, u, d, self.theta)
        symbols = x, _, _, b, _ = equations.symbols()
        after = equations.step(*symbols)
        slope = jacobian(ca.vertcat(after[:estimated], b), ca.vertcat(x[:estimated], b))
        linearised = ca.Function("linearised", symbols, [after, slope])
        self.x, self.transition = linearised(self.x, u, d, self.b, self.theta)
        self.covariance = _mirrored(self.transition @ self.covariance @ self.transition.T)
        doubt = (clip(self.novelty - SPARSE, 0, 5) * NOVEL_DRIFT / noise.gain) ** 2
        self.widen(noise.process, noise.drift + doubt)

    def widen(self, process: Expr, drift: Expr) -> None:
        """Admit a passing and a lasting disturbance in the step just predicted."""
        lasting = self.transition[:, self.equations.estimated :]
        passing = ca.vertcat(lasting[: self.equations.estimated, :], ca.SX(*[self.b.numel()] * 2))
        added = passing @ ca.diag(process) @ passing.T + lasting @ ca.diag(drift) @ lasting.T
        self.covariance = _mirrored(self.covariance + added)

    def expect(self, d: Expr) -> tuple[Expr, Expr, Expr]:
        """The outputs, their variance, and their slope C with respect to z."""
        x, _, known, b, theta = self.equations.symbols()
        y = self.equations.output(x, known, theta)
        slope = ca.jacobian(y, ca.vertcat(x[: self.equations.estimated], b))
        y, slope = ca.Function("observed", [x, known, theta], [y, slope])(self.x, d, self.theta)
        return y, ca.densify(ca.diag(slope @ self.covariance @ slope.T)), slope

    def correct(self, errors: Expr, slope: Expr, sensor: Expr, used: Expr) -> None:
        """Take in each used output's error in turn: z += P c' e / s,  s = c P c' + sensor."""
        shift = ca.SX.zeros(self.covariance.size1())
        for i in range(errors.numel()):
            row = slope[i, :]
            cross = ca.densify(self.covariance @ row.T)
            gain = cross * ca.if_else(used[i], 1 / (row @ cross + sensor[i]), 0)
            shift += gain * ca.if_else(used[i], errors[i] - row @ shift, 0)
            self.covariance = _mirrored(self.covariance - gain @ cross.T)
        estimated = self.equations.estimated
        self.x = self.x + ca.vertcat(shift[:estimated], ca.SX(self.x.numel() - estimated, 1))
        self.b = self.b + shift[estimated:]


def _mirrored(matrix: Expr) -> Expr:
    """Exactly symmetric, and only the upper half is ever computed."""
    return ca.triu2symm(ca.triu(matrix))
