"""The one form in which learned models and true equations reach estimators and controllers."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import casadi as ca
import numpy as np

from .scaling import SignalGroup
from .types import Array, Expr

SLOWEST_DRIFT = 0.15
"""The least that b wanders each step, by its effect on an output, in noise deviations. It gives
the filter a gain of about 0.15 on a lasting error, so an offset fades within some twenty steps."""
QUIETEST_SENSOR = 1e-10
"""The least variance that a filter assumes of a reading."""
QUIET_SHARE = 0.25
"""Of the fitted drift, while the innovations show no trend. A trend widens the filter at once, so
too little drift costs little, whereas too much chases noise for as long as the plant is quiet."""


class StepArguments(NamedTuple):
    x: Expr
    u: Expr
    d: Expr
    b: Expr
    theta: Expr


@dataclass(frozen=True, eq=False)
class Equations:
    """A discrete-time system in scaled signals, with every number left to `theta`:

        x[k+1] = step(x[k], u[k], d[k], b, theta)       y[k] = output(x[k], d[k-1], theta)

    d is the measured disturbances, and b an unmeasured one that moves each output by b a step.
    The state starts with `estimated` uncertain entries and ends with u[k-1].
    `novelty(x, u, d, theta)` is above 1 where the system has not been seen.
    `rest(y, u, d, theta)` is the state at a steady operating point.
    Equal equations share compiled code, whatever their numbers.
    """

    step: ca.Function
    output: ca.Function
    novelty: ca.Function
    rest: ca.Function
    estimated: int
    step_without_spares: ca.Function | None = None
    """A cheaper `step` that holds until adaptation has placed a spare population."""
    regressors: ca.Function | None = None
    """For a NARX network: (x, u, d, b, theta) -> its window, a column for each next output with
    its slopes by its own weights, and a figure that fades from 1 inside the data to 0 outside."""
    coloured: bool = False
    """Whether the filter has to track coloured sensor noise, at a state for each output."""
    rests_anywhere: bool = True
    """Whether the state from `rest` shows y. A plant's own equations rest where they will."""
    starts_steady: bool = True
    """If not, `rest` is only a start, and no load is needed to hold the outputs there."""

    @cached_property
    def states(self) -> int:
        return int(self.step.size1_in(0))

    @cached_property
    def inputs(self) -> int:
        return int(self.step.size1_in(1))

    @cached_property
    def disturbances(self) -> int:
        return int(self.step.size1_in(2))

    @cached_property
    def outputs(self) -> int:
        return int(self.output.size1_out(0))

    def symbols(self) -> StepArguments:
        """Fresh symbols for the arguments of `step`."""
        names = enumerate(StepArguments._fields)
        return StepArguments(*(ca.SX.sym(name, self.step.size1_in(i)) for i, name in names))

    @cached_property
    def without_disturbances(self) -> "Equations":
        def at_centre(code: ca.Function, place: int) -> ca.Function:
            kind = ca.SX if code.is_a("SXFunction") else ca.MX
            given = [kind.sym("given", code.sparsity_in(i)) for i in range(code.n_in())]
            given[place] = kind.sym("d", 0)
            centred = [*given[:place], kind.zeros(self.disturbances), *given[place + 1 :]]
            return ca.Function(code.name(), given, code.call(centred))

        places = {"step": 2, "output": 1, "novelty": 2, "rest": 2}
        changed = {name: at_centre(getattr(self, name), at) for name, at in places.items()}
        return replace(self, **changed, step_without_spares=None, regressors=None)

    @cached_property
    def _key(self) -> bytes:
        text = "".join(f.serialize() for f in (self.step, self.output, self.novelty, self.rest))
        kind = self.estimated, self.coloured, self.rests_anywhere, self.starts_steady
        return hashlib.sha256(f"{text}{kind}".encode()).digest()

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Equations) and self._key == other._key


@dataclass(frozen=True)
class Noise:
    """What an estimator assumes, in scaled signals, with one entry for each output."""

    sensor: Array
    """The variance of white measurement noise."""
    process: Array
    """The variance of a white error in each step."""
    drift: Array
    load_pole: Array
    """The variance of w, and the pole, in b[k+1] = pole b[k] + w."""
    resolution: Array
    """The smallest change that the sensor shows: its rounding, or its reporting band."""
    gain: Array
    """How far a lasting unit b moves the output within 20 steps."""
    colour: Array
    colour_pole: Array
    """The variance of coloured measurement noise c, and its pole: c[k+1] = pole c[k] + white."""
    interval: Array
    """The samples from one reading to the next: more than 1 for a laboratory's."""

    @classmethod
    def white(cls, sensor: Array, process: Array, gain: Array) -> "Noise":
        """With no drift, and a fine sensor that is read at every sample."""
        none = np.zeros(len(sensor))
        return cls(sensor, process, none, none + 1, none, gain, none, none, interval=none + 1)

    def offset_free(self) -> "Noise":
        """For a controller: a load lasts, and drifts enough to explain any new offset."""
        least = SLOWEST_DRIFT**2 * (self.sensor / self.gain**2 + self.process / 9)
        drift = np.maximum(QUIET_SHARE * self.drift, least)
        return replace(self, drift=drift, load_pole=np.ones(len(drift)))


@dataclass(frozen=True)
class System:
    """Equations with their numbers."""

    equations: Equations
    theta: Array
    inputs: SignalGroup
    outputs: SignalGroup
    disturbances: SignalGroup
    dt: float
    noise: Noise
    longest_delay: int = 0
    shortest_delay: int = 0
    """The inputs' dead times, in samples."""
    start_variance: Array | float = 0.0
    state_noise: Array | float = 0.0
    """Variances that a user has stated of each estimated state: at `reset`, and in each step."""

    @cached_property
    def drivers(self) -> SignalGroup:
        """The inputs, then the measured disturbances."""
        return SignalGroup.joined(self.inputs, self.disturbances)

    def rest(self, y: Array, u: Array, d: Array) -> Array:
        """The state at a scaled operating point."""
        return np.array(self.equations.rest(y, u, d, self.theta).nonzeros())

    def without_disturbances(self) -> "System":
        """With the measured ones held at their centres, so that they count as unmeasured."""
        if not len(self.disturbances):
            return self
        equations = self.equations.without_disturbances
        return replace(self, equations=equations, disturbances=SignalGroup.empty())

    def split(self, drivers: Array) -> tuple[Array, Array]:
        """u and d."""
        return drivers[: len(self.inputs)], drivers[len(self.inputs) :]
