"""The one form in which learned models and true equations reach estimators and controllers."""

import functools
import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import casadi as ca
import numpy as np

from .kernel import evaluate
from .types import Array, Expr

SLOWEST_DRIFT = 0.15
"""The least that b wanders each step, by its effect on an output, in noise deviations."""


@dataclass(frozen=True)
class Group:
    """Signals of one role. Inside a `System` each is scaled: (value - centre) / spread."""

    names: tuple[str, ...]
    centre: Array
    spread: Array
    low: Array
    high: Array

    @classmethod
    def of(cls, names: tuple[str, ...], values: Array) -> "Group":
        """From samples, a row each, with NaN for a missing one."""
        low, high = np.nanmin(values, axis=0), np.nanmax(values, axis=0)
        spread = np.where(high > low, np.nanstd(values, axis=0), 1.0)
        return cls(names, np.nanmean(values, axis=0), spread, low, high)

    def __len__(self) -> int:
        return len(self.names)

    def scale(self, values: Array) -> Array:
        return (values - self.centre) / self.spread

    def unscale(self, values: Array) -> Array:
        return values * self.spread + self.centre


@dataclass(frozen=True, eq=False)
class Equations:
    """A discrete-time system in scaled signals, with every number left to `theta`:

        x[k+1] = step(x[k], u[k], d[k], b, theta)       y[k] = output(x[k], d[k-1], theta)

    d is the known disturbances, and b an unknown one that moves each output by b a step.
    The state starts with `estimated` uncertain entries and ends with u[k-1].
    `novelty(x, u, d, theta)` is above 1 where the system has not been seen.
    Equal equations share compiled code, whatever their numbers.
    """

    step: ca.Function
    output: ca.Function
    novelty: ca.Function
    estimated: int
    lean_step: ca.Function | None = None
    """A cheaper `step` that holds while no reserve is placed."""
    regressors: ca.Function | None = None
    """(x, u, d, theta) -> the window, its features, and 1 inside the data, for a network alone."""

    @cached_property
    def _key(self) -> bytes:
        text = "".join(f.serialize() for f in (self.step, self.output, self.novelty))
        return hashlib.sha256(f"{text}{self.estimated}".encode()).digest()

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Equations) and self._key == other._key

    def symbols(self) -> tuple[Expr, ...]:
        """Fresh x, u, d, b and theta."""
        return tuple(ca.SX.sym(name, self.step.size1_in(i)) for i, name in enumerate("xudbt"))


@dataclass(frozen=True)
class Noise:
    """Scaled variances for an estimator, one for each output."""

    sensor: Array
    process: Array
    """Of a white error in each step."""
    drift: Array
    """Of each step of the random walk that the unknown disturbance follows."""
    resolution: Array
    """The smallest change that the sensor shows; not a variance."""
    gain: Array
    """How far a lasting unit disturbance moves the output within 20 steps; not a variance."""

    def offset_free(self) -> "Noise":
        """With enough drift for a controller to remove an offset that the data never showed."""
        least = SLOWEST_DRIFT**2 * (self.sensor / self.gain**2 + self.process / 9)
        return replace(self, drift=np.maximum(self.drift, least))


@dataclass(frozen=True)
class System:
    """Equations with their numbers. `rest(y, u, d)` is the state at a scaled operating point."""

    equations: Equations
    theta: Array
    inputs: Group
    outputs: Group
    disturbances: Group
    dt: float
    noise: Noise
    rest: Callable[[Array, Array, Array], Array]
    delay: int = 0
    shortest_delay: int = 0
    """The longest and shortest dead times of the inputs, in samples."""


def linearised(equations: Equations, theta: Array, x: Array, u: Array, d: Array) -> list[Array]:
    """The slopes of the step by x, by (u, d) and by b, and of the output by x."""
    return [m.full() for m in _slopes(equations)(x, u, d, 0, theta)]


@functools.lru_cache(maxsize=32)
def _slopes(equations: Equations) -> ca.Function:
    symbols = x, u, d, b, theta = equations.symbols()
    after = equations.step(*symbols)
    slopes = [ca.jacobian(after, by) for by in (x, ca.vertcat(u, d), b)]
    return ca.Function("slopes", symbols, [*slopes, ca.jacobian(equations.output(x, d, theta), x)])


def disturbance_gain(equations: Equations, theta: Array, x: Array, u: Array, d: Array) -> Array:
    """`Noise.gain` around a scaled operating point."""
    a, _, b, c = linearised(equations, theta, x, u, d)
    response, gain = np.zeros_like(b), np.ones(len(c))
    for _ in range(20):
        response = a @ response + b
        gain = np.maximum(gain, np.abs(np.diag(c @ response)))
    return np.minimum(gain, 210.0)  # a double integrator's; feedback will stop anything faster


def imbalance(system: System, y: Array, u: Array, d: Array, theta: Array) -> Array:
    """How far one step moves the outputs from rest at a scaled operating point."""
    equations, x = system.equations, system.rest(y, u, d)
    after = evaluate(equations.step, x, u, d, np.zeros(len(y)), theta)[0]
    return (
        evaluate(equations.output, after, d, theta)[0] - evaluate(equations.output, x, d, theta)[0]
    )


def equilibrium(system: System, guess: Array, u: Array, d: Array) -> Array:
    from scipy.optimize import root

    found = root(
        lambda y: imbalance(system, y - 1, u, d, system.theta), guess + 1, options={"eps": 1e-12}
    )
    solved = np.abs(found.fun).max() < 1e-9
    return np.asarray(found.x - 1) if solved else np.full(len(guess), np.nan)
