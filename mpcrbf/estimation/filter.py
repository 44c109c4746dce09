"""The estimator for laws with a model: an extended Kalman filter behind an innovation gate."""

import functools
from dataclasses import replace

import casadi as ca
import numpy as np

from ..codegen.buffers import Buffers, Scalar, parameter, state
from ..codegen.expressions import all_of, clip, finite, function
from ..codegen.statements import Assign, Body, Results, When, With
from ..core.system import Equations, System
from ..core.types import Array, Expr
from .estimator import Estimator, scaled_symbol
from .kalman import (
    SymbolicFilter,
    filter_packing,
    filter_size,
    noise_numbers,
    noise_packing,
)
from .sensor_checks import HUGE_SPIKE, history_packing, innovation_gate
from .starting import start_filter

PASSING_SHARE, LASTING_SHARE = 0.01, 1.0
"""A trend in the innovations widens the filter, so that it is quiet at rest and quick after an
upset. Nearly all of it is put down to a lasting disturbance, since loads mostly stay."""
OUT_OF_SERVICE_DRIFT = 1e-3
"""What each step out of service adds to the variance of an output's load, in spreads squared. Its
first reading afterwards is then taken as it is, and not as the start of an upset."""


class FixedNumbers(Buffers):
    """What estimator and law share of the model."""

    theta: Array = parameter("theta")
    known_range: Array = parameter(2, "signals")
    """The scaled lows and highs that the model answers for: outputs, then inputs."""
    weight_variance: Array = parameter("outputs")
    """What uncertain weights add to the variance of a one-step prediction."""
    spares_idle: Scalar = parameter()
    """1 if `Equations.step_without_spares` may stand in for `step`."""
    state_is_exact: Scalar = parameter()


class ChangingNumbers(FixedNumbers):
    """The same, for an estimator that changes them as it runs."""

    theta: Array = state("theta")
    known_range: Array = state(2, "signals")
    weight_variance: Array = state("outputs")
    spares_idle: Scalar = state()
    state_is_exact: Scalar = state()


class FilterBuffers(Buffers):
    noise: Array = parameter("noise")
    filter_state: Array = state("filter_state")
    sensor_history: Array = state("sensor_history")
    pull: Array = state("outputs", "estimated")
    """A row for each sensor: what its present reading and its repeats have done to the estimate."""
    start_variance: Array = parameter("states")
    """What a user has stated of each estimated state at a reset."""


class KalmanFilter(Estimator):
    """`state.x` and `state.b` are the scaled estimate. With a reading rejected, it coasts."""

    numbers_kind = FixedNumbers

    def __init__(self, system: System) -> None:
        super().__init__(system.inputs, system.outputs, system.disturbances, system.dt)
        self.system = system = replace(system, noise=system.noise.offset_free())
        self.sample.dead_time.value = system.longest_delay
        inputs = system.inputs
        outputs = system.outputs
        noise = noise_numbers(system)
        self.numbers = numbers = self.numbers_kind(
            theta=len(system.theta), signals=len(outputs) + len(inputs), outputs=len(outputs)
        )
        numbers.theta[:] = system.theta
        numbers.known_range[:] = np.hstack([g.scale(g.range) for g in (outputs, inputs)])
        estimate = filter_packing(system.equations)
        history = history_packing(len(outputs))
        self._own = own = FilterBuffers(
            noise=len(noise),
            filter_state=estimate.size,
            sensor_history=history.size,
            outputs=len(outputs),
            estimated=filter_size(system.equations),
            states=system.equations.estimated,
        )
        own.noise[:], own.start_variance[:] = noise, system.start_variance
        self.state = estimate.views(own.filter_state)
        self.history = history.views(own.sensor_history)
        self.buffers += [numbers, own]

    def reset(self) -> Body:
        start = With(start_filter, self.system.equations)
        return [start, Assign(pull=0, rejected_steps=0, novelty=0, large_innovation=0)]

    def update(self) -> Body:
        return [_update(self.system.equations)]

    def recover(self) -> Body:
        return [_inspect, When("filter_broken", Assign(at_rest=0), *self.reset())]

    def signal_memory(self) -> list[Array]:
        return [*super().signal_memory(), self.state.x, self.state.b, self.state.colour]

    def rejected_outputs(self) -> list[str]:
        runs = zip(self.outputs.names, self.history.rejected_in_a_row, strict=True)
        return [name for name, steps in runs if steps]


class FilterStep:
    """One update in symbols: predict, gate, widen, correct. A learner adds to its `results`."""

    def __init__(self, equations: Equations) -> None:
        outputs, theta = equations.outputs, equations.symbols().theta
        y_arguments, y = scaled_symbol("y", outputs)
        u_arguments, u = scaled_symbol("u", equations.inputs)
        d_arguments, d = scaled_symbol("d_before", equations.disturbances)
        packed_state, before = filter_packing(equations).symbols()
        packed_history, past = history_packing(outputs).symbols()
        packed_noise, noise = noise_packing(equations).symbols()
        ignored = ca.SX.sym("out_of_service", outputs)
        pull = ca.SX.sym("pull", filter_size(equations), outputs)

        estimate = SymbolicFilter(equations, before, theta)
        estimate.predict(u, d, noise)
        expected = estimate.outputs(d)
        innovation, variance = y - expected.y, expected.variance + noise.sensor
        carried = clip(estimate.transition @ pull, -HUGE_SPIKE, HUGE_SPIKE)
        pulled = ca.diag(ca.densify(expected.slope @ (carried - pull)))
        gate = innovation_gate(y, ignored, expected.y, variance, pulled, past, noise)
        unexplained = gate.excess_trend * variance
        lasting = LASTING_SHARE * unexplained + OUT_OF_SERVICE_DRIFT * ignored
        estimate.widen(PASSING_SHARE * unexplained, lasting / noise.gain**2)
        shifts = estimate.correct(innovation, expected.slope, noise.sensor, gate.accepted)
        # A reading that turns out to be frozen should never have been believed, so it is undone.
        estimate.shift(-carried @ gate.history.frozen)
        next_pull = carried @ ca.diag(gate.unchanged * (1 - gate.history.frozen)) + shifts
        history = replace(gate.history, estimate=estimate.outputs(d).y)

        self.u, self.d, self.theta, self.noise = u, d, theta, noise
        self.before, self.past, self.expected, self.gate = before, past, expected, gate
        self.innovation, self.variance, self.estimate = innovation, variance, estimate
        self.arguments = y_arguments | u_arguments | d_arguments
        self.arguments |= {"theta": theta, "noise": packed_noise}
        self.arguments |= {"filter_state": packed_state, "sensor_history": packed_history}
        self.arguments |= {"out_of_service": ignored, "pull": pull}
        self.results = {
            "filter_state": estimate.pack(),
            "sensor_history": history_packing(outputs).pack(**vars(history)),
            "pull": next_pull,
            "estimate": history.estimate,
            "load": estimate.b * noise.gain,
            "large_innovation": history.large_innovation,
            "rejected_steps": ca.mmax(history.rejected_in_a_row),
            "novelty": estimate.novelty,
            "informed": 1,
            "held": u_arguments["u"],
        }


@functools.lru_cache(maxsize=64)
def _update(equations: Equations) -> ca.Function:
    step = FilterStep(equations)
    return function("filter", step.arguments, step.results)


def _inspect(filter_state: Expr) -> Results:
    return {"filter_broken": 1 - all_of(finite(filter_state))}
