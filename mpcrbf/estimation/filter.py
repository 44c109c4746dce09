"""The estimator for laws with a model: an extended Kalman filter behind an innovation gate."""

import functools
from dataclasses import replace

import casadi as ca
import numpy as np

from ..codegen.buffers import Buffers, Role, Scalar, copier, parameter, scratch, state
from ..codegen.compiler import Library
from ..codegen.expressions import clip, function
from ..codegen.kernel import Kernels
from ..core.system import Equations, System
from ..core.types import Array
from .estimator import Estimator, scaled_symbol
from .kalman import (
    SymbolicFilter,
    filter_numbers,
    filter_packing,
    filter_size,
    noise_numbers,
    noise_packing,
)
from .linearisation import starting_point
from .sensor_checks import HUGE_SPIKE, history_packing, innovation_gate, plausible

PASSING_SHARE, LASTING_SHARE = 0.01, 1.0
"""A trend in the innovations widens the filter, so that it is quiet at rest and quick after an
upset. Nearly all of it is put down to a lasting disturbance, since loads mostly stay."""
UNSETTLED_VARIANCE = 1e-2
"""Of a start that is not known to be at rest: a tenth of a spread, squared."""
UNWATCHED_DRIFT = 1e-3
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
    # A kernel cannot write what it is still reading, so the state is copied from these.
    next_filter_state: Array = scratch("filter_state")
    next_sensor_history: Array = scratch("sensor_history")
    next_pull: Array = scratch("outputs", "estimated")


class KalmanFilter(Estimator):
    """`state.x` and `state.b` are the scaled estimate. With a reading rejected, it coasts."""

    numbers_kind = FixedNumbers

    def __init__(self, system: System) -> None:
        super().__init__(system.inputs, system.outputs, system.disturbances, system.dt)
        self.system = system = replace(system, noise=system.noise.offset_free())
        self.dead_time = system.longest_delay
        inputs, outputs, noise = system.inputs, system.outputs, noise_numbers(system)
        self.numbers = numbers = self.numbers_kind(
            theta=len(system.theta), signals=len(outputs) + len(inputs), outputs=len(outputs)
        )
        numbers.theta[:] = system.theta
        numbers.known_range[:] = np.hstack([g.scale(g.range) for g in (outputs, inputs)])
        estimate, history = filter_packing(system.equations), history_packing(len(outputs))
        self._own = own = FilterBuffers(
            noise=len(noise),
            filter_state=estimate.size,
            sensor_history=history.size,
            outputs=len(outputs),
            estimated=filter_size(system.equations),
        )
        own.noise[:] = noise
        self.state = estimate.views(own.filter_state)
        self.history = history.views(own.sensor_history)
        self.buffers += [numbers, own]
        self.kernels.append(kernels := self._update_kernels())
        self._update = kernels["update"]
        self._commit = copier(own.vectors[Role.SCRATCH], own.vectors[Role.STATE])

    def update(self, learn: bool) -> bool:
        self._update.run()
        self._commit()
        return True

    def reset(self, at_rest: bool) -> None:
        """At rest, b is whatever makes the sample an equilibrium."""
        system, sample, outputs = self.system, self.sample, self.outputs
        y = outputs.scale(np.where(plausible(outputs, sample.y), sample.y, outputs.centre))
        u, d = self.inputs.scale(sample.u), self.disturbances.scale(sample.d_before)
        noise, theta, estimated = system.noise, self.numbers.theta, system.equations.estimated

        def start(y: Array) -> Array:
            return np.concatenate(starting_point(system, theta, y, u, d, at_rest))

        x, b = np.split(z := start(y), [-len(y)])
        # One noisy reading fills the whole window, so its errors move together.
        deviations = np.sqrt(noise.sensor + noise.colour)
        errors = np.array([start(y + error) - z for error in np.diag(deviations)])
        errors = np.delete(errors, slice(estimated, len(x)), axis=1)
        variance = 0.01 * noise.sensor.min() if at_rest else UNSETTLED_VARIANCE
        independent = np.append(
            np.full(estimated, variance) + system.start_variance, 10 * noise.drift
        )
        covariance = errors.T @ errors + np.diag(independent)
        self._own.filter_state[:] = filter_numbers(system, x, b, covariance)
        self._own.sensor_history[:] = self.report.vectors[Role.STATE][:] = 0.0
        self._own.pull[:] = 0.0
        self.history.level[:] = self.history.estimate[:] = self.report.estimate[:] = y
        self.report.load[:] = b * noise.gain
        self.history.reading[:], self.history.power[:] = np.nan, 1.0

    def recover(self) -> None:
        if not np.isfinite(self._own.filter_state).all():
            self.reset(at_rest=False)

    def rejected_outputs(self) -> list[str]:
        runs = zip(self.outputs.names, self.history.rejected_in_a_row, strict=True)
        return [name for name, steps in runs if steps]

    def _update_kernels(self) -> Kernels:
        return Kernels(_plain_library(self.system.equations), *self.buffers)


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
        lasting = LASTING_SHARE * unexplained + UNWATCHED_DRIFT * ignored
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
            "next_filter_state": estimate.pack(),
            "next_sensor_history": history_packing(outputs).pack(**vars(history)),
            "next_pull": next_pull,
            "estimate": history.estimate,
            "load": estimate.b * noise.gain,
            "surprised": history.surprised,
            "rejected_steps": ca.mmax(history.rejected_in_a_row),
            "novelty": estimate.novelty,
        }


@functools.lru_cache(maxsize=64)
def _plain_library(equations: Equations) -> Library:
    step = FilterStep(equations)
    return Library([function("update", step.arguments, step.results)])
