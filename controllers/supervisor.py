"""Python's side of a step: it checks the arguments, calls the step once, and reads the status."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
from numpy.typing import ArrayLike

from mpcrbf.codegen.buffers import Role
from mpcrbf.codegen.procedures import Procedures
from mpcrbf.codegen.statements import Body
from mpcrbf.core.checks import position, vector
from mpcrbf.core.controller import FINE, ControllerError, Setpoint, Status, StepLimits
from mpcrbf.core.types import Array
from mpcrbf.estimation.estimator import Estimator

from . import policy
from .drivers import driver_buffers
from .law import Law
from .limits import LimitBuffers
from .monitor import monitor_buffers
from .schedules import Schedules
from .settings import Settings
from .start import start_buffers
from .status import StatusBit


class Supervisor:
    """Runs an estimator and a law under the `policy`, which answers for every move."""

    def __init__(self, estimator: Estimator, law: Law, settings: Settings) -> None:
        self.estimator = estimator
        self.law = law
        inputs = len(estimator.inputs)
        self.schedules = Schedules(
            estimator, law.derived_signals, law.steps, law.keeps_output_limits
        )
        self._own = policy.PolicyBuffers()
        self._start = start_buffers(estimator)
        self.drivers = driver_buffers(estimator)
        self._driver_names = estimator.inputs.names + estimator.disturbances.names
        self._findings = monitor_buffers(estimator, len(law.derived))
        limits = LimitBuffers(inputs=inputs, tracked=len(self.schedules.tracked))
        self.buffers = [self._own, self.schedules.buffers, self._start, self.drivers, limits]
        self.buffers += [self._findings, *estimator.buffers, *law.buffers]
        self._y = estimator.sample.y
        self._y_shape = estimator.sample.y.shape
        self._move = limits.move
        self._attention, self._status_bits = self._own.attention, self._own.status_bits
        self._used_fallback = law.decision.used_fallback
        self._setpoint: Setpoint | None = None
        self._step_body: Body = ()
        self._rest: Procedures | None = None
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        self.schedules.configure(settings)
        self._own.patience.value, self._on_failure = settings.patience, settings.on_failure
        self._usual = False
        if (body := policy.step(self.estimator, self.law)) != self._step_body:
            reset = policy.reset(self.estimator, self.law)
            self.procedures = Procedures(self.buffers, step=body, reset=reset)
            self.law.require_move(self.procedures.program)
            self._step_body, self._step, self._rest = body, self.procedures["step"], None

    def reset(self, y: ArrayLike, u: ArrayLike) -> None:
        outputs = self.estimator.outputs
        inputs = self.estimator.inputs
        sample = self.estimator.sample
        readings = vector(y, outputs.names, "y", finite=False)
        vector(np.where(sample.out_of_service, 0, readings), outputs.names, "y")
        sample.u[:] = vector(u, inputs.names, "u")
        sample.y[:] = readings
        self.procedures["reset"].run()
        self._check_start()

    def step(
        self,
        y: ArrayLike,
        setpoint: Setpoint,
        disturbance: ArrayLike | None,
        applied: ArrayLike | None,
        limits: StepLimits | None,
    ) -> Array:
        """The usual step takes microseconds, so it is written out here, with few calls."""
        if type(y) is not np.ndarray or y.shape != self._y_shape:
            y = vector(y, self.estimator.outputs.names, "y", finite=False)
        self._y[:] = y
        try:
            unchanged = setpoint == self._setpoint
        except ValueError:  # an array among the setpoints
            unchanged = False
        if unchanged is not True or setpoint is None:
            self.schedules.write_setpoints(setpoint)
            steady = all(isinstance(value, float | int) for _, value in setpoint.items())
            self._setpoint = dict(setpoint.items()) if steady else None
        if not (self._usual and applied is None and disturbance is None and limits is None):
            self._prepare(disturbance, applied, limits)
        self._step.run()
        if self._attention.value:
            self._attend()
        return self._move.copy()

    def set_service(self, names: Sequence[str], out: bool) -> None:
        sample, outputs = self.estimator.sample, self.estimator.outputs.names
        flags = np.append(sample.out_of_service, self.drivers.idle)
        flags[[position(name, outputs + self._driver_names) for name in names]] = out
        sample.out_of_service[:], self.drivers.idle[:] = np.split(flags, [len(outputs)])
        self._status_bits.value = int(self._status_bits.value) | StatusBit.OUT_OF_SERVICE

    def inject_failure(self) -> None:
        self._own.inject_failure.value = 1

    @property
    def running(self) -> bool:
        return self._start.started.value > self._start.awaiting_disturbances.value

    @property
    def state(self) -> dict[str, Array]:
        """The live state buffers, by name."""
        return {
            name: own.arrays[name]
            for own in self.buffers
            for name, declaration in own.declarations.items()
            if declaration.role is Role.STATE
        }

    @property
    def status(self) -> Status:
        if not (self._status_bits.value or self._used_fallback.value):
            return FINE
        bits = StatusBit(int(self._status_bits.value))
        estimator, decision, found = self.estimator, self.law.decision, self._findings
        inputs, outputs = estimator.inputs.names, estimator.outputs.names
        idle = estimator.sample.out_of_service.tolist() + self.drivers.idle.tolist()
        return Status(
            solve_failed=StatusBit.SOLVE_FAILED in bits,
            sample_rejected=StatusBit.SAMPLE_REJECTED in bits,
            novel=StatusBit.NOVEL in bits,
            limits=tuple(compress(self.schedules.tracked, decision.giving_way.tolist())),
            fallback=decision.used_fallback.value > 0,
            rejected=self._rejected(),
            outside_limits=tuple(
                compress(inputs + self.law.derived.names, found.outside_limits.tolist())
            ),
            mismatch=tuple(compress(outputs, found.mismatch.tolist())),
            saturated=tuple(compress(inputs, found.saturated.tolist())),
            out_of_service=tuple(compress(outputs + self._driver_names, idle)),
            unconverged=StatusBit.UNCONVERGED in bits,
        )

    def _rejected(self) -> tuple[str, ...]:
        estimator = self.estimator
        names: list[str] = []
        if self._start.steps_waited.value:
            names += compress(estimator.outputs.names, self._start.doubted)
        if estimator.report.rejected_steps.value:
            names += estimator.rejected_outputs()
        if self.drivers.doubtful_steps.value:
            names += compress(self._driver_names, self.drivers.rejected)
        return tuple(names)

    def _prepare(
        self, disturbance: ArrayLike | None, applied: ArrayLike | None, limits: StepLimits | None
    ) -> None:
        """All that the usual step can do without: the optional signals, and the compiler."""
        estimator, drivers, inputs = self.estimator, self.drivers, self.estimator.inputs.names
        self._usual = False  # even if a check below raises
        self.schedules.write_limits({} if limits is None else limits)
        if estimator.disturbances or (
            disturbance is not None and not estimator.ignores_disturbances
        ):
            drivers.read[len(inputs) :] = self.schedules.write_disturbances(disturbance)
        if applied is not None:
            drivers.read[: len(inputs)] = vector(applied, inputs, "applied", finite=False)
            drivers.applied_given.value = 1
        if not self.procedures.compiled:
            self.procedures.poll()
        self._usual = self.procedures.compiled and limits is None and not estimator.disturbances

    def _attend(self) -> None:
        if self._start.inputs_unknown.value:
            raise ValueError(
                "The controller does not know where the inputs stand. Call `reset(y, u)` "
                "first, or give the first step believable inputs as `applied`."
            )
        self._check_start()
        if self._own.wants_fallback.value:
            self.law.fall_back(self.buffers)
            self._carry_on("settle")
        if self._own.out_of_patience.value:
            self._hand_over()

    def _check_start(self) -> None:
        start = self._start
        try:
            if start.starting.value:
                self.law.check_start(start.start_outputs, start.start_inputs)
        except ValueError:
            start.started.value, self.estimator.sample.u[:] = 0, start.start_inputs
            raise

    def _hand_over(self) -> None:
        """The user's handler chooses the move. Without one, this raises."""
        if self._on_failure is None:
            doubt = f"A measurement of {list(self._rejected())} has been missing, spiking or frozen"
            cause = "No move could be computed" if self._own.failed_solves.value else doubt
            raise ControllerError(
                f"{cause} for {self._own.bad_steps.value:.0f} steps in a row. Check the plant and "
                "its sensors, `take_out` a signal, or pass `on_failure` to take over."
            )
        chosen = self._on_failure(self.status)
        wanted = self.law.decision.wanted
        if (names := _names_in(chosen)) is not None:
            self.set_service(names, out=True)
            wanted[:] = self.estimator.report.held
        else:
            wanted[:] = vector(chosen, self.estimator.inputs.names, "The result of on_failure")
        self._carry_on("take_over")

    def _carry_on(self, procedure: str) -> None:
        """These are rarely needed, so they are built only then."""
        if self._rest is None:
            settle = policy.settle(self.estimator, self.law)
            take_over = policy.take_over(self.law)
            self._rest = Procedures(self.buffers, settle=settle, take_over=take_over)
        self._rest[procedure].run()


def _names_in(chosen: object) -> list[str] | None:
    """The signals that a handler wants out of service; None if it gives inputs instead."""
    names = [chosen] if isinstance(chosen, str) else [] if chosen is None else chosen
    if isinstance(names, list | tuple) and all(isinstance(name, str) for name in names):
        return list(names)
    return None
