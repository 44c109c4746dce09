"""The policy of every controller: start-up, doubtful signals, limits, status and giving up.

readings -> checks -> estimator -> law -> limits -> move, status
"""

from collections.abc import Sequence
from itertools import compress

import numpy as np
from numpy.typing import ArrayLike

from mpcrbf.codegen.buffers import Buffers, Scalar, copier, state
from mpcrbf.core.checks import position, vector
from mpcrbf.core.controller import FINE, ControllerError, Setpoint, Status
from mpcrbf.core.types import Array
from mpcrbf.estimation.estimator import Estimator

from .drivers import Drivers
from .law import Law
from .limits import Bounds, Limiter
from .monitor import Monitor
from .setpoints import setpoint_table
from .settings import Settings
from .start import Start

UNWRITTEN = 0x7FF8_0000_0000_0BAD
"""The bits of a NaN that no arithmetic makes. Left in `wanted`, it tells a law that wrote nothing
from one whose numbers failed, at no cost to the usual step."""


class SupervisorBuffers(Buffers):
    failed_solves: Scalar = state()
    """Steps in a row with no move."""
    inject_failure: Scalar = state()
    any_out_of_service: Scalar = state()


class Supervisor:
    """Runs an estimator and a law, and answers for the move being finite and within its limits."""

    def __init__(self, estimator: Estimator, law: Law, settings: Settings) -> None:
        self.estimator, self.law = estimator, law
        self._sample, self._report = estimator.sample, estimator.report
        self._own, self._start = SupervisorBuffers(), Start(estimator)
        self._started, self._bad_starts = (
            self._start.buffers.found,
            self._start.buffers.steps_waited,
        )
        self._drivers, self._limiter = Drivers(estimator), Limiter(estimator.sample, law.decision)
        self._monitor, self._limited = Monitor(estimator, self._limiter), self._limiter.buffers
        self._bad_drivers = self._drivers.buffers.rejected_steps
        self._wanted_bits = law.decision.wanted.view(np.uint64)
        self._remember_move = copier(self._limited.move, self._sample.u)
        self._remember_sent = copier(self._limited.move, self._sample.u_sent)
        self._needs_disturbances = len(estimator.disturbances) > 0
        self.buffers = [self._own, self._limited, self._drivers.buffers, *self._monitor.buffers]
        self.buffers += [self._start.buffers, *estimator.buffers, *law.buffers]
        self.kernels = [*estimator.kernels, *law.kernels]
        self._y_shape, self._interpreted = self._sample.y.shape, True
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        inputs, outputs = self.estimator.inputs, self.estimator.outputs
        bounds = Bounds.of(settings, inputs, outputs)
        for name in () if self.law.keeps_output_limits else settings.limits or ():
            if name in outputs.names:
                raise ValueError(f"This controller cannot keep a limit on {name!r}. Use MPC.")
        self._patience, self._on_failure = settings.patience, settings.on_failure
        self._bounds = bounds
        self._drivers.allow(bounds.inputs)
        self.renew_limits()

    def renew_limits(self) -> None:
        """Those in force follow from the settings, the start, and what is out of service."""
        idle = self._drivers.idle_inputs > 0, self._sample.out_of_service > 0
        bounds = self._bounds.holding(self._start.buffers.inputs).without(*idle)
        self._limiter.configure(bounds)
        self.law.limit(bounds)
        self._setpoint: Setpoint | None = None

    def reset(self, y: ArrayLike, u: ArrayLike) -> None:
        outputs, inputs = self.estimator.outputs, self.estimator.inputs
        sample, readings = self._sample, vector(y, outputs.names, "y", finite=False)
        vector(np.where(sample.out_of_service, 0, readings), outputs.names, "y")
        sample.u[:], sample.y[:] = vector(u, inputs.names, "u"), readings
        self._drivers.forgive()
        self._start.begin()
        self.renew_limits()
        self._try_to_start()

    def set_service(self, names: Sequence[str], out: bool) -> None:
        sample, drivers, outputs = self._sample, self._drivers.buffers, self.estimator.outputs.names
        flags = np.append(sample.out_of_service, drivers.idle)
        flags[[position(name, outputs + self._drivers.names) for name in names]] = out
        sample.out_of_service[:], drivers.idle[:] = np.split(flags, [len(outputs)])
        self._own.any_out_of_service.value = bool(flags.any())
        self.renew_limits()

    @property
    def out_of_service(self) -> tuple[str, ...]:
        flags = *self._sample.out_of_service, *self._drivers.buffers.idle
        return tuple(compress(self.estimator.outputs.names + self._drivers.names, flags))

    def step(
        self,
        y: ArrayLike,
        setpoint: Setpoint,
        disturbance: ArrayLike | None,
        applied: ArrayLike | None,
    ) -> Array:
        """The usual step takes microseconds, so it is written out here, with few calls."""
        own = self._own
        if type(y) is not np.ndarray or y.shape != self._y_shape:
            y = vector(y, self.estimator.outputs.names, "y", finite=False)
        self._sample.y[:] = y
        try:
            unchanged = setpoint == self._setpoint
        except ValueError:  # an array among the setpoints
            unchanged = False
        if unchanged is not True or setpoint is None:
            self._aim(setpoint)

        if (
            applied is None
            and disturbance is None
            and self._started.value
            and not self._needs_disturbances
        ):
            if self._bad_drivers.value:
                self._drivers.forgive()
            informed = self.estimator.update(True)
        else:
            informed = self._update_with(disturbance, applied)
        if self._interpreted:
            self._poll_compiler()

        if own.inject_failure.value:
            self._fail()
        elif not informed:
            own.failed_solves.value = 0
            self._hold()
        elif solved := self.law.decide():
            self._limiter.apply()
            if self._limited.finite.value:
                own.failed_solves.value = 0
            else:
                self._require_written()
                self._fail()
        else:
            self._require_answer(solved)
            self._fail()

        if own.failed_solves.value or self._rejecting():
            self._check_patience()
        self._monitor.update()
        self._remember_move()
        self._remember_sent()
        return self._limited.move.copy()

    @property
    def status(self) -> Status:
        own, decision, found = self._own, self.law.decision, self._monitor.findings
        failed, fallback = own.failed_solves.value > 0, decision.used_fallback.value > 0
        rejecting, novel = self._rejecting(), self._report.novelty.value > 1
        giving_way = decision.giving_way.tolist()
        if not (
            failed
            or rejecting
            or novel
            or fallback
            or any(giving_way)
            or found.any_finding.value
            or own.any_out_of_service.value
        ):
            return FINE
        inputs, outputs = self.estimator.inputs.names, self.estimator.outputs.names
        return Status(
            solve_failed=failed,
            sample_rejected=rejecting,
            novel=novel,
            limits=tuple(compress(outputs, giving_way)),
            fallback=fallback,
            rejected=self._rejected() if rejecting else (),
            outside_limits=tuple(compress(inputs, found.outside_limits.tolist())),
            mismatch=tuple(compress(outputs, found.mismatch.tolist())),
            saturated=tuple(compress(inputs, found.saturated.tolist())),
            out_of_service=self.out_of_service if own.any_out_of_service.value else (),
        )

    def inject_failure(self) -> None:
        self._own.inject_failure.value = 1

    def _rejecting(self) -> bool:
        return bool(
            self._report.rejected_steps.value or self._bad_drivers.value or self._bad_starts.value
        )

    def _rejected(self) -> tuple[str, ...]:
        doubted = self._start.doubted_outputs()
        outputs = self.estimator.rejected_outputs() if self._started.value else doubted
        return (*outputs, *self._drivers.rejected())

    def _aim(self, setpoint: Setpoint) -> None:
        table = setpoint_table(setpoint, self.estimator.outputs.names)
        if self._own.any_out_of_service.value:
            table[:, self._sample.out_of_service > 0] = np.nan
        self._sample.setpoint[:] = table[0]
        self.law.aim(table)
        steady = all(isinstance(value, float | int) for _, value in setpoint.items())
        self._setpoint = dict(setpoint.items()) if steady else None

    def _try_to_start(self) -> bool:
        own, start, decision = self._own, self._start, self.law.decision
        if not start.believes_readings():
            return False
        self._sample.y[:] = start.buffers.outputs
        self.law.check_start(self._sample.y, self._sample.u)
        start.reset_estimator()
        self.law.reset()
        self._monitor.reset()
        self._wanted_bits[:] = UNWRITTEN
        decision.giving_way[:] = decision.used_fallback.value = 0
        own.failed_solves.value = own.inject_failure.value = self._bad_starts.value = 0
        self._started.value = 1
        return True

    def _update_with(self, disturbance: ArrayLike | None, applied: ArrayLike | None) -> bool:
        """The estimator's update, with the optional signals, and before the start is found."""
        estimator, start, inputs = self.estimator, self._start, self.estimator.inputs.names
        d, awaiting = estimator.read_disturbances(disturbance), start.buffers.awaiting_disturbances
        u = None if applied is None else vector(applied, inputs, "applied", finite=False)
        first = not start.knows_inputs
        believed = self._drivers.take(u, d, first, first or awaiting.value > 0)
        if first:
            if u is None or set(inputs) & set(self._drivers.rejected()):
                raise ValueError(
                    "The controller does not know where the inputs stand. Call `reset(y, u)` "
                    "first, or give the first step believable inputs as `applied`."
                )
            start.begin()
            self.renew_limits()
        if not (self._started.value or self._try_to_start()):
            self._bad_starts.value += 1
            return False
        if awaiting.value:
            start.reset_estimator()
            awaiting.value = 0
        return estimator.update(learn=believed)

    def _poll_compiler(self) -> None:
        for kernels in self.kernels:
            kernels.poll()
        self._interpreted = not all(kernels.compiled for kernels in self.kernels)

    def _send(self, u: Array) -> None:
        self.law.decision.wanted[:] = u
        self._limiter.apply()
        self._wanted_bits[:] = UNWRITTEN  # or the law's next answer could pass this off as its own

    def _hold(self) -> None:
        self._send(self.estimator.inputs_to_hold() if self._started.value else self._sample.u)

    def _require_answer(self, solved: bool | None) -> None:
        if solved is None:
            raise TypeError(
                f"{type(self.law).__name__}.decide returned None. Return True once "
                "`decision.wanted` is written, or False if no move could be computed."
            )

    def _require_written(self) -> None:
        if names := list(compress(self.estimator.inputs.names, self._wanted_bits == UNWRITTEN)):
            raise RuntimeError(
                f"{type(self.law).__name__}.decide returned True without writing {names} in "
                "`decision.wanted`. Set every input in each step: `self.decision.wanted[:] = ...`."
            )

    def _fail(self) -> None:
        own, decision = self._own, self.law.decision
        own.failed_solves.value += 1
        own.inject_failure.value = decision.used_fallback.value = decision.giving_way[:] = 0
        self.law.recover()
        self.estimator.recover()
        self._hold()

    def _check_patience(self) -> None:
        """Once it has run out, the user's handler chooses the move. Without one, this raises."""
        own, estimator = self._own, self.estimator
        counts = own.failed_solves, self._bad_starts, self._bad_drivers, self._report.rejected_steps
        steps = max(each.value for each in counts)
        if steps <= self._patience:
            return
        if self._on_failure is None:
            raise ControllerError(
                f"{self._cause()} for {steps:.0f} steps in a row. Check the plant and its sensors, "
                "`take_out` a signal, or pass `on_failure` to take over."
            )
        chosen = self._on_failure(self.status)
        if (names := _names_in(chosen)) is not None:
            self.set_service(names, out=True)
            self._hold()
        else:
            self._send(vector(chosen, estimator.inputs.names, "The result of on_failure"))

    def _cause(self) -> str:
        if self._own.failed_solves.value:
            return "No move could be computed"
        return f"A measurement of {list(self._rejected())} has been missing, spiking or frozen"


def _names_in(chosen: object) -> list[str] | None:
    """The signals that a handler wants out of service; None if it gives inputs instead."""
    names = [chosen] if isinstance(chosen, str) else [] if chosen is None else chosen
    if isinstance(names, list | tuple) and all(isinstance(name, str) for name in names):
        return list(names)
    return None
