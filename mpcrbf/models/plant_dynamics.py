"""A plant's true equations as `Dynamics`, so that the same controllers run on them."""

import contextlib
import math
import weakref
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from itertools import product
from typing import NamedTuple

import casadi as ca
import numpy as np

from ..codegen.expressions import scaled, slopes_at, unscaled
from ..codegen.kernel import evaluate
from ..core.plant import PlantError
from ..core.scaling import Scaling, SignalGroup
from ..core.signals import Signal, names_of, nominal_of
from ..core.system import Equations, Noise, System
from ..core.types import Array, Expr
from ..estimation.linearisation import disturbance_gain
from .dynamics import Dynamics
from .equation_plant import EquationPlant
from .integration import Method, rosenbrock, runge_kutta

SUBSTEPS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)
SUBSTEP_TOLERANCE = 1e-4
"""The prediction's error in one sample, in spreads: a hundredth of a good sensor's noise."""
SHARE_WITHIN_TOLERANCE = 0.97
"""Most samples, not all: an ignition cannot be followed at any fixed step."""
HIDDEN_SHARE, USELESS = 0.01, 0.1
"""What a state's relative error counts beside an output's; and an error too large for control."""
NEARLY_STEADY = 0.05
"""Of each state. A start that a user gives is often a steady state, rounded."""
PROCESS_RATIO = 1e-3
"""Of process noise to sensor noise. The equations are taken to be nearly exact."""

_built: weakref.WeakKeyDictionary[EquationPlant, "PlantDynamics"] = weakref.WeakKeyDictionary()


class _Transition(NamedTuple):
    x: Array
    u: Array
    next_x: Array
    next_y: Array


class PlantDynamics(Dynamics):
    """The state is the plant's, scaled, then the last input. theta is `p`."""

    def __init__(self, plant: EquationPlant) -> None:
        self._plant = plant
        self._inputs = _group(plant.inputs, dict(plant.safe_ranges))
        self._disturbances = _group([plant.parameters[i] for i in plant.measured_positions], {})

    @classmethod
    def of(cls, plant: EquationPlant) -> "PlantDynamics":
        """Built once for each plant, on a copy, so that the cache does not keep the plant alive."""
        if plant not in _built:
            _built[plant] = cls(plant.replace())
        return _built[plant]

    @cached_property
    def system(self) -> System:
        plant, outputs = self._plant, self._outputs
        equations = self._accurate_equations()
        theta = plant.nominal_parameters
        groups = (self._inputs, outputs, self._disturbances)
        u, d = np.zeros(len(self._inputs)), np.zeros(len(self._disturbances))
        gain = disturbance_gain(equations, theta, self._state(plant.start()[0], u), u, d)
        sensor = (np.array([s.noise for s in plant.outputs]) / outputs.spread) ** 2 + 1e-8
        process = PROCESS_RATIO * (sensor / gain**2)
        noise = Noise.white(sensor, process, gain)
        return System(
            equations, theta, *groups, plant.dt, noise, plant.delay, plant.equations.shortest_delay
        )

    @property
    def exact(self) -> bool:
        return not (self._plant.continuous or any(signal.noise for signal in self._plant.outputs))

    @property
    def tested_inputs(self) -> Array:
        safe = dict(self._plant.safe_ranges)
        return np.array([safe.get(s.name, s.limits) for s in self._plant.inputs], dtype=float).T

    @cached_property
    def true_state_scaling(self) -> Scaling:
        """Past inputs are scaled as the inputs are, so that MPC sees them for what they are."""
        spread = self._plant.state_scale.copy()
        centre = np.zeros(len(spread))
        for i, past in enumerate(self._plant.past_values.inputs):
            centre[past], spread[past] = self._inputs.centre[i], self._inputs.spread[i]
        return Scaling(centre, spread)

    @property
    def state_names(self) -> tuple[str, ...]:
        """Without the past inputs and parameters, which are known, and stand last."""
        names, past = self._plant.state_names, self._plant.past_values
        return names[: len(names) - sum(map(len, past.inputs + past.parameters))]

    def steady_outputs(self, u: Array, d: Array, guess: Array | None = None) -> Array:
        system = self.system
        x = system.rest(np.zeros(len(system.outputs)), u, d)
        return evaluate(system.equations.output, x, d, system.theta)[0]

    def _state(self, x: Array, scaled_u: Array) -> Array:
        return np.concatenate([self.true_state_scaling.scale(x), scaled_u])

    @cached_property
    def _starts_steady(self) -> bool:
        plant, x = self._plant, self._plant.start()[0]
        try:
            steady = plant.settle(x, plant.nominal_input, plant.nominal_parameters)
        except ValueError:
            return False
        return bool(np.abs((steady - x) / plant.state_scale).max() < NEARLY_STEADY)

    @cached_property
    def _rest(self) -> ca.Function:
        """The steady state for these drivers, whatever the outputs; failing that, the start.

        A batch's steady state is its end, with nothing left to react. So a plant that does not
        start at rest is always taken at its start.
        """
        plant = self._plant
        groups = plant.outputs, plant.inputs, plant.measured, plant.parameters
        given = _, u, d, theta = [ca.MX.sym("given", len(group)) for group in groups]
        x = ca.DM(plant.start()[0])
        if self._starts_steady:
            steady, found = plant.settling(x, *self._in_own_units(u, d, theta))
            x = ca.if_else(found, steady, x)
        return ca.Function("rest", given, [ca.vertcat(scaled(x, self._scaling_columns), u)])

    @property
    def _scaling_columns(self) -> Expr:
        return ca.DM(
            np.column_stack([self.true_state_scaling.centre, self.true_state_scaling.spread])
        )

    def _in_own_units(self, u: Expr, d: Expr, theta: Expr) -> tuple[Expr, Expr]:
        """The plant's inputs, and its parameters with the measured disturbances among them."""
        inputs = self._inputs
        measured = self._disturbances
        p = type(theta)(theta)
        for i, at in enumerate(self._plant.measured_positions):
            p[at] = d[i] * measured.spread[i] + measured.centre[i]
        return u * ca.DM(inputs.spread) + ca.DM(inputs.centre), p

    @cached_property
    def _outputs(self) -> SignalGroup:
        """An output's spread is that of an even test over all that the step responses reach."""
        y = self._plant.start()[1]
        reached = np.array([transition.next_y for transition in self._step_responses] + [y])
        spread = np.abs(reached - y).max(axis=0) / np.sqrt(3)
        unlimited = np.full(len(y), np.inf)
        names = names_of(self._plant.outputs)
        return SignalGroup(y, np.where(spread > 0, spread, 1), names, -unlimited, unlimited)

    @cached_property
    def _step_responses(self) -> list[_Transition]:
        """Along a step of each input, up and down, by one spread and a half."""
        plant, inputs = self._plant, self._inputs
        visited, step = [], plant.stepper()
        for move in np.vstack([np.diag(inputs.spread), -np.diag(inputs.spread)]):
            x = plant.start()[0]
            u = np.clip(inputs.centre + 1.5 * move, inputs.low, inputs.high)
            with contextlib.suppress(PlantError):
                for _ in range(plant.delay + plant.hold[1]):
                    after, y = step(x, u, plant.nominal_parameters)
                    if np.isfinite(y).all():
                        visited.append(_Transition(x, u, after.copy(), y.copy()))
                    x = after.copy()
        return visited

    def _accurate_equations(self) -> Equations:
        """The cheapest that follow the plant's own integrator, or else those that come closest."""
        plant, tried = self._plant, []
        if not plant.continuous:
            return self._equations(runge_kutta, 0)
        methods = (rosenbrock, runge_kutta) if plant.implicit else (runge_kutta, rosenbrock)
        for method, substeps in product(methods, SUBSTEPS):
            equations = self._equations(method, substeps)
            if (error := self._error_of(equations)) < SUBSTEP_TOLERANCE:
                return equations
            tried.append((error, equations))
        error, equations = min(tried, key=lambda pair: pair[0])
        if error > USELESS:
            raise ValueError(
                f"{type(plant).__name__} cannot be predicted in {SUBSTEPS[-1]} steps a sample. "
                "Give it a shorter `dt`, or control it with a model from `identify`."
            )
        return equations

    def _error_of(self, equations: Equations) -> float:
        theta = self._plant.nominal_parameters
        scale = self._plant.state_scale
        errors = [0.0]
        d, b = np.zeros(equations.disturbances), np.zeros(equations.outputs)
        for x, u, next_x, next_y in self._step_responses:
            u = self._inputs.scale(u)
            after = evaluate(equations.step, self._state(x, u), u, d, b, theta)[0]
            y = evaluate(equations.output, after, d, theta)[0]
            # A fast hidden state can blow up before any output shows it.
            hidden = np.abs(after - self._state(next_x, u)).max() / (
                1 + np.abs(next_x / scale).max()
            )
            errors.append(np.max([*np.abs(y - self._outputs.scale(next_y)), HIDDEN_SHARE * hidden]))
        errors_or_inf = np.nan_to_num(errors, nan=np.inf)
        return float(np.quantile(errors_or_inf, SHARE_WITHIN_TOLERANCE, method="higher"))

    def _equations(self, method: Method, substeps: int) -> Equations:
        plant = self._plant
        inputs = self._inputs
        outputs = self._outputs
        measured = self._disturbances
        size, scaling = len(plant.state_names), self._scaling_columns
        state, u = ca.SX.sym("x", size + len(inputs)), ca.SX.sym("u", len(inputs))
        d, b = ca.SX.sym("d", len(measured)), ca.SX.sym("b", len(outputs))
        theta = ca.SX.sym("theta", len(plant.parameters))
        x = unscaled(state[:size], scaling)
        held, p = self._in_own_units(u, d, theta)
        x_next = plant.equations.jump(x, held, p)
        for share, rate in plant.equations.pieces:
            for _ in range(steps := math.ceil(share * substeps)):
                x_next = method(partial(_rate_at, rate, held, p), x_next, share * plant.dt / steps)
        y = (plant.equations.output(x, p) - ca.DM(outputs.centre)) / ca.DM(outputs.spread)
        after = ca.vertcat(scaled(x_next, scaling), u)
        for i, past in enumerate(plant.past_values.inputs):
            for place, newer in zip(past, [u[i], *(state[at] for at in past)], strict=False):
                after[place] = newer
        at_source = plant.equations.undelayed_output(x, p) / ca.DM(outputs.spread)
        after += self._push(after, at_source, state, u, d, theta) @ b
        return Equations(
            ca.Function("step", [state, u, d, b, theta], [ca.cse(after)]),
            ca.Function("output", [state, d, theta], [y]),
            ca.Function("novelty", [state, u, d, theta], [ca.SX(0)]),
            self._rest,
            estimated=len(self.state_names),
            rests_anywhere=False,
            starts_steady=self._starts_steady,
        )

    def _push(self, after: Expr, y: Expr, state: Expr, u: Expr, d: Expr, theta: Expr) -> Expr:
        """b pushes the state the shortest way that moves each output by b. Behind a sensor's dead
        time, the push is as old as that by the time it shows, and has been carried along since."""
        plant = self._plant
        start = self._state(plant.start()[0], np.zeros(u.numel()))
        at = start, 0, 0, plant.nominal_parameters
        a, c = (slopes_at(value, state, [state, u, d, theta], at) for value in (after, y))
        push = np.linalg.pinv(c)
        for column, past in zip(push.T, plant.past_values.outputs, strict=True):
            for _ in past:
                column[:] = a @ column
        return ca.sparsify(ca.DM(push), 1e-12)


def _rate_at(rate: ca.Function, u: Expr, p: Expr, x: Expr) -> Expr:
    return rate(x, u, p)


def _group(signals: Sequence[Signal], safe: Mapping[str, tuple[float, float]]) -> SignalGroup:
    """A signal's spread is that of an even test over its safe range, or a tenth of its value."""
    low, high = np.array([signal.limits for signal in signals]).reshape(-1, 2).T
    centre = nominal_of(signals)
    span = np.array([np.ptp(safe.get(signal.name, signal.limits)) for signal in signals])
    guess = np.where(centre == 0, 1, 0.1 * abs(centre))
    spread = np.where(np.isfinite(span) & (span > 0), span / np.sqrt(12), guess)
    return SignalGroup(centre, spread, names_of(signals), low, high, range_is_stated=True)
