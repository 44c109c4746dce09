"""The policy of every controller: start-up, doubtful signals, limits, status and giving up.

readings -> checks -> estimator -> law -> limits -> move, status
"""

from itertools import compress

import numpy as np
from numpy.typing import ArrayLike

from mpcrbf.codegen.buffers import Buffers, Scalar, copier, state
from mpcrbf.core.checks import vector
from mpcrbf.core.controller import FINE, ControllerError, Setpoint, Status
from mpcrbf.core.types import Array
from mpcrbf.estimation.estimator import Estimator
from mpcrbf.estimation.sensor_checks import HUGE_SPIKE, keep_plausible, plausible

from .law import Law
from .limits import Bounds, Limiter
from .setpoints import setpoint_table
from .settings import Settings

DISTURBANCE_LEAP = 2 * HUGE_SPIKE
"""In spreads. There is no model of a disturbance, so only a far larger jump than an output's waits
for confirmation."""
UNWRITTEN = 0x7FF8_0000_0000_0BAD
"""The bits of a NaN that no arithmetic makes. Left in `wanted`, it tells a law that wrote nothing
from one whose numbers failed, at no cost to the usual step."""


class SupervisorBuffers(Buffers):
    started: Scalar = state()
    failed_solves: Scalar = state()
    bad_signals: Scalar = state()
    """Steps in a row with no move, and with a bad `applied`, disturbance or first reading."""
    inject_failure: Scalar = state()
    disturbance_read: Array = state("disturbances")
    """The last reading, believed or not."""
    awaiting_disturbances: Scalar = state()
    """`reset` is not told the disturbances, so the estimator starts again once they are known."""
    start_outputs: Array = state("outputs")
    start_at_rest: Scalar = state()


class Supervisor:
    """Runs an estimator and a law, and answers for the move being finite and within its limits."""

    def __init__(self, estimator: Estimator, law: Law, settings: Settings) -> None:
        self.estimator, self.law = estimator, law
        self._sample, self._report = estimator.sample, estimator.report
        self._own = SupervisorBuffers(
            outputs=len(estimator.outputs), disturbances=len(estimator.disturbances)
        )
        self._own.disturbance_read[:] = estimator.disturbances.centre
        self._limiter = Limiter(estimator.sample, law.decision)
        self._limited = self._limiter.buffers
        self._wanted_bits = law.decision.wanted.view(np.uint64)
        self._remember_move = copier(self._limited.move, self._sample.u)
        self._needs_disturbances = len(estimator.disturbances) > 0
        self.buffers = [self._own, self._limited, *estimator.buffers, *law.buffers]
        self.kernels = [*estimator.kernels, *law.kernels]
        self._y_shape, self._interpreted = self._sample.y.shape, True
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        inputs, outputs = self.estimator.inputs, self.estimator.outputs
        bounds = Bounds.of(settings, inputs, outputs)
        for name in () if self.law.keeps_output_limits else settings.limits or ():
            if name in outputs.names:
                raise ValueError(f"This controller cannot keep a limit on {name!r}. Use MPC.")
        self._limiter.configure(bounds)
        self._patience, self._on_failure = settings.patience, settings.on_failure
        self._setpoint: Setpoint | None = None

    def reset(self, y: ArrayLike, u: ArrayLike) -> None:
        outputs, inputs = self.estimator.outputs.names, self.estimator.inputs.names
        self._start(vector(y, outputs, "y"), vector(u, inputs, "u"), at_rest=True)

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
            and own.started.value
            and not self._needs_disturbances
        ):
            own.bad_signals.value = 0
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

        if own.failed_solves.value or own.bad_signals.value or self._report.rejected_steps.value:
            self._check_patience()
        self._remember_move()
        return self._limited.move.copy()

    @property
    def status(self) -> Status:
        own, decision = self._own, self.law.decision
        failed, fallback = own.failed_solves.value > 0, decision.used_fallback.value > 0
        rejected = bool(self._report.rejected_steps.value or own.bad_signals.value)
        novel, giving_way = self._report.novelty.value > 1, decision.giving_way.tolist()
        if not (failed or rejected or novel or fallback or any(giving_way)):
            return FINE
        limits = tuple(compress(self.estimator.outputs.names, giving_way))
        return Status(failed, rejected, novel, limits, fallback)

    def inject_failure(self) -> None:
        self._own.inject_failure.value = 1

    def _aim(self, setpoint: Setpoint) -> None:
        self.law.aim(setpoint_table(setpoint, self.estimator.outputs.names))
        steady = all(isinstance(value, float | int) for value in setpoint.values())
        self._setpoint = dict(setpoint) if steady else None

    def _start(self, y: Array, u: Array, at_rest: bool) -> None:
        own, sample, decision = self._own, self._sample, self.law.decision
        if at_rest:
            self.law.check_start(y, u)
        sample.y[:], sample.u[:], sample.d_before[:] = y, u, sample.d
        self.estimator.reset(at_rest)
        self.law.reset()
        self._wanted_bits[:] = UNWRITTEN
        decision.giving_way[:] = decision.used_fallback.value = 0
        own.failed_solves.value = own.bad_signals.value = own.inject_failure.value = 0
        own.started.value, own.awaiting_disturbances.value = 1, self._needs_disturbances
        own.start_outputs[:], own.start_at_rest.value = y, at_rest

    def _update_with(self, disturbance: ArrayLike | None, applied: ArrayLike | None) -> bool:
        """The estimator's update, with the optional signals. A bad value keeps the last one."""
        own, sample, estimator = self._own, self._sample, self.estimator
        d, good = estimator.read_disturbances(disturbance), True
        if not (own.started.value or own.bad_signals.value):
            sample.u[:] = estimator.inputs.centre.clip(*self._limited.input_limits)
        if applied is not None:
            u = vector(applied, estimator.inputs.names, "applied", finite=False)
            good = keep_plausible(sample.u, u, estimator.inputs)
        if not own.started.value:
            if not plausible(estimator.outputs, sample.y).all():
                own.bad_signals.value += 1
                return False
            self._start(sample.y.copy(), sample.u.copy(), at_rest=applied is not None)
        if self._needs_disturbances:
            good &= self._take_disturbances(d)
        own.bad_signals.value = 0 if good else own.bad_signals.value + 1
        return estimator.update(learn=good)

    def _take_disturbances(self, d: Array) -> bool:
        """A leap counts once the next reading is as far. Returns whether all were believed."""
        own, sample, group = self._own, self._sample, self.estimator.disturbances
        first, leap = bool(own.awaiting_disturbances.value), DISTURBANCE_LEAP * group.spread
        confirmed = (np.abs(own.disturbance_read - sample.d) > leap) | first
        unconfirmed = (np.abs(d - sample.d) > leap) & ~confirmed
        own.disturbance_read[:], sample.d_before[:] = d, sample.d
        good = keep_plausible(sample.d, np.where(unconfirmed, np.nan, d), group)
        if first:
            readings = sample.y.copy()
            sample.y[:], sample.d_before[:] = own.start_outputs, sample.d
            self.estimator.reset(bool(own.start_at_rest.value))
            sample.y[:], own.awaiting_disturbances.value = readings, 0
        return good

    def _poll_compiler(self) -> None:
        for kernels in self.kernels:
            kernels.poll()
        self._interpreted = not all(kernels.compiled for kernels in self.kernels)

    def _send(self, u: Array) -> None:
        self.law.decision.wanted[:] = u
        self._limiter.apply()
        self._wanted_bits[:] = UNWRITTEN  # or the law's next answer could pass this off as its own

    def _hold(self) -> None:
        self._send(self._sample.u)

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
        steps = max(
            own.failed_solves.value, own.bad_signals.value, self._report.rejected_steps.value
        )
        if steps <= self._patience:
            return
        if self._on_failure is None:
            raise ControllerError(
                f"{self._cause()} for {steps:.0f} steps in a row. Check the plant and its sensors, "
                "or pass `on_failure` to take over."
            )
        if (chosen := self._on_failure(self.status)) is None:
            self._hold()
        else:
            self._send(vector(chosen, estimator.inputs.names, "The result of on_failure"))

    def _cause(self) -> str:
        estimator = self.estimator
        if self._own.failed_solves.value:
            return "No move could be computed"
        others = estimator.disturbances.names or estimator.outputs.names + estimator.inputs.names
        signals = estimator.rejected_outputs() or list(others)
        return f"A measurement of {signals} has been missing, spiking or frozen"
