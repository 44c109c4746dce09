"""What controllers that work from a model share: estimation, tightening, status and failure."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mpcrbf.core.controller import FINE, Setpoint, Status, Trace
from mpcrbf.core.equation_plant import EquationPlant
from mpcrbf.core.kernel import Fields, Kernels
from mpcrbf.core.plant_system import system_of
from mpcrbf.core.signals import vector
from mpcrbf.core.system import Group, System
from mpcrbf.core.types import Array
from mpcrbf.dynamics.adaptation import AdaptiveEstimator
from mpcrbf.dynamics.estimator import Estimator
from mpcrbf.dynamics.model import Model
from mpcrbf.dynamics.watch import HUGE_SPIKE, readable

from .limits import Bounds
from .supervision import Configured, setpoint_table, taken_over
from .tightening import Tightening

# Positions in "flags": counts of bad steps in a row, three marks, and how far the run has come.
FAILURES, BAD_SIGNALS, FALLBACK, TOLD, SABOTAGED, STAGE = range(6)
NEW, AWAITING_DISTURBANCES, RUNNING, PLAIN = range(4)
"""PLAIN is running, with nothing for `_prepare` to do."""


def system_for(model: Model | EquationPlant) -> System:
    if isinstance(model, Model):
        return model.system
    if isinstance(model, EquationPlant):
        return system_of(model)
    raise TypeError(
        f"Give a model from `identify`, or a plant with equations, not a {type(model).__name__}."
    )


def _take(kept: Array, values: Array, group: Group) -> bool:
    """Copy the values that can be believed, and say whether all could."""
    np.copyto(kept, values, where=(known := readable(group, values)))
    return bool(known.all())


class ModelBased(Configured):
    """All that changes in a run is in `_arrays`, which the kernels share. The result is "move"."""

    _bounds: Bounds

    def __init__(self, model: Model | EquationPlant, settings: dict[str, Any]) -> None:
        super().__init__(model, settings)
        self._source = model
        # True equations have nothing to learn, so an oracle can take a learner's settings.
        learning = settings["adapt"] and not isinstance(model, EquationPlant)
        self._estimator = AdaptiveEstimator(model) if learning else Estimator(system_for(model))
        self._system = system = self._estimator.system
        self.inputs, self.outputs = system.inputs.names, system.outputs.names
        self.disturbances, self.dt = system.disturbances.names, system.dt
        self._kernels: list[Kernels] = [self._estimator.kernels]
        self._arrays = arrays = self._estimator.arrays
        self._move = arrays["move"] = np.zeros(len(self.inputs))
        self._measured = arrays["measured"] = system.disturbances.centre.copy()
        self._gave_way = arrays["gave_way"] = np.zeros(len(self.outputs))
        arrays["disturbance_read"] = self._measured.copy()
        arrays["start"] = np.zeros(len(self.outputs) + 1)
        self._flags = arrays["flags"] = np.zeros(6)
        self._flag, self._report = self._flags.data, self._estimator.report.data
        self._held: dict[str, Any] | None = None
        self._interpreted = True

    @abstractmethod
    def _aim(self, reference: Array) -> None:
        """Take scaled setpoints, a row for each coming sample; NaN for an output with none."""

    @abstractmethod
    def _decide(self) -> bool:
        """Write the next input to "move", or return False."""

    def _forget(self) -> None:
        """Drop whatever earlier steps decided."""

    def reset(self, y: ArrayLike, u: ArrayLike) -> None:
        self._start(vector(y, self.outputs, "y"), vector(u, self.inputs, "u"), at_rest=True)

    def step(
        self,
        y: ArrayLike,
        setpoint: Setpoint,
        *,
        disturbance: ArrayLike | None = None,
        applied: ArrayLike | None = None,
    ) -> Array:
        estimator, flag = self._estimator, self._flag
        estimator.read(y)
        try:
            same = setpoint == self._held
        except ValueError:
            same = False
        if same is not True or setpoint is None:
            self._read_setpoint(setpoint)
        if applied is None and disturbance is None and flag[STAGE] == PLAIN:
            estimator.update()
        elif not self._prepare(disturbance, applied):
            self._hold()
            return self._finish()
        if self._interpreted:
            self._poll()
        flag[FALLBACK] = 0
        if self._tightened:
            self._tighten[0]()
        if not flag[SABOTAGED] and self._decide():
            flag[FAILURES] = 0
        else:
            self._fail()
        return self._finish()

    def _finish(self) -> Array:
        if self._flag[FAILURES] or self._flag[BAD_SIGNALS] or self._report[0]:
            self._escalate()
        self._estimator.u[:] = self._move
        return self._move.copy()

    def _hold(self) -> None:
        self._move[:] = self._bounds.clip(self._estimator.u, self._estimator.u)

    @property
    def status(self) -> Status:
        flag, gave_way = self._flag, self._gave_way.tolist()
        rejected, novel = bool(self._report[0] or flag[BAD_SIGNALS]), self._report[1] > 1
        if not (rejected or novel or flag[FAILURES] or flag[FALLBACK] or any(gave_way)):
            return FINE
        limits = tuple(name for name, gave in zip(self.outputs, gave_way, strict=True) if gave)
        return Status(flag[FAILURES] > 0, rejected, novel, limits, flag[FALLBACK] > 0)

    @property
    def model(self) -> Model | EquationPlant:
        """With `adapt`, the model as it has been adapted so far."""
        return (
            self._estimator.model
            if isinstance(self._estimator, AdaptiveEstimator)
            else self._source
        )

    def traces(self) -> dict[str, Trace]:
        outputs, watch, result = self._system.outputs, self._estimator.watch, {}
        if self._tightened and not getattr(self, "reveal", None):
            result["estimate"] = Trace(watch.estimate, outputs.spread, outputs.centre)
            result["back-off"] = Trace(
                self._arrays["margins"].reshape(-1, len(outputs))[-1], outputs.spread
            )
        if "drift" in self._arrays:
            result |= {
                "error": Trace(watch.error, outputs.spread),
                "drift": Trace(self._arrays["drift"]),
            }
        return result

    def fail_next(self) -> None:
        """Make the next solve fail, to rehearse what follows."""
        self._flag[SABOTAGED] = 1

    @property
    def compiled(self) -> bool:
        return all(kernels.compiled for kernels in self._kernels)

    def compile(self) -> bool:
        """Compile now, rather than in the background. False if there is no working compiler."""
        for wait in (False, True):
            for kernels in self._kernels:
                kernels.compile(wait)
        return self.compiled

    def memory(self) -> list[Array]:
        return list(self._arrays.values())

    def _add_tightening(self, horizon: int | None) -> None:
        self._tightening = Tightening(self._source, self._system, horizon, self._arrays)
        self._kernels.append(self._tightening.kernels)
        self._tighten = self._tightening.kernels.calls

    def _set_bounds(self, bounds: Bounds, tuning: Fields, confidence: float | None) -> None:
        outputs = self._system.outputs
        self._tightened = self._tightening.configure(confidence, outputs.scale(bounds.outputs))
        self._bounds = bounds
        bounds.write(tuning, self._system.inputs, outputs)

    def _poll(self) -> None:
        for kernels in self._kernels:
            kernels.poll()
        self._interpreted = not self.compiled

    def _start(self, y: Array, u: Array, at_rest: bool) -> None:
        self._estimator.y[:], self._estimator.u[:] = y, u
        self._estimator.reset(at_rest)
        self._forget()
        self._gave_way[:] = self._flags[:] = 0
        self._arrays["start"][:] = *y, at_rest
        self._flag[STAGE] = AWAITING_DISTURBANCES if self.disturbances else PLAIN

    def _prepare(self, disturbance: ArrayLike | None, applied: ArrayLike | None) -> bool:
        """The estimator's update, with the optional signals. A bad value keeps the last one.

        Returns False while there has been no good reading to start from.
        """
        estimator, system, flag = self._estimator, self._system, self._flag
        if disturbance is None and self.disturbances:
            raise ValueError(f"Pass `disturbance`, with values for {list(self.disturbances)}.")
        d = vector(
            () if disturbance is None else disturbance,
            self.disturbances,
            "disturbance",
            finite=False,
        )
        good = True
        if flag[STAGE] == NEW and not flag[BAD_SIGNALS]:
            estimator.u[:] = system.inputs.centre.clip(*self._bounds.inputs)
        if applied is not None:
            good = _take(
                estimator.u, vector(applied, self.inputs, "applied", finite=False), system.inputs
            )
        if flag[STAGE] == NEW:
            if not readable(system.outputs, estimator.y).all():
                flag[BAD_SIGNALS] += 1
                return False
            self._start(estimator.y.copy(), estimator.u.copy(), at_rest=applied is not None)
        if self.disturbances:
            estimator.d[:] = self._measured
            good &= _take(self._measured, self._unspiked(d), system.disturbances)
        if flag[STAGE] == AWAITING_DISTURBANCES:
            reading, (*start, at_rest) = estimator.y.copy(), self._arrays["start"]
            estimator.y[:], estimator.d[:] = start, self._measured
            estimator.reset(bool(at_rest))
            estimator.y[:] = reading
        flag[BAD_SIGNALS] = 0 if good else flag[BAD_SIGNALS] + 1
        flag[STAGE] = PLAIN if good and not self.disturbances else RUNNING
        self._observe()
        return True

    def _unspiked(self, d: Array) -> Array:
        """A huge jump in a disturbance counts once the next reading is as far."""
        before = self._arrays["disturbance_read"]
        leap = HUGE_SPIKE * 2 * self._system.disturbances.spread
        confirmed = (np.abs(before - self._measured) > leap) | (
            self._flag[STAGE] == AWAITING_DISTURBANCES
        )
        result = np.where((np.abs(d - self._measured) > leap) & ~confirmed, np.nan, d)
        before[:] = d
        return result

    def _observe(self) -> None:
        self._estimator.update(learn=not self._flag[BAD_SIGNALS])

    def _read_setpoint(self, setpoint: Setpoint) -> None:
        self._aim(self._system.outputs.scale(setpoint_table(setpoint, self.outputs)))
        steady = all(isinstance(value, float | int) for value in setpoint.values())
        self._held = dict(setpoint) if steady else None

    def _fail(self) -> None:
        self._flag[FAILURES] += 1
        self._flag[SABOTAGED] = 0
        self._forget()
        self._gave_way[:] = 0
        self._hold()
        if not np.isfinite(self._arrays["belief"]).all():
            self._estimator.reset(at_rest=False)

    def _escalate(self) -> None:
        steps = int(max(self._flag[FAILURES], self._flag[BAD_SIGNALS], self._report[2]))
        if steps > self._settings["patience"]:
            last, handler = self._estimator.u, self._settings["on_failure"]
            self._move[:] = self._bounds.clip(
                taken_over(handler, self.status, steps, self.inputs, last, self._troubled()), last
            )

    def _troubled(self) -> list[str]:
        coasting = [
            name for name, n in zip(self.outputs, self._estimator.watch.coasted, strict=True) if n
        ]
        return coasting or [*self.disturbances] or [*self.outputs, *self.inputs]

    def __getstate__(self) -> dict[str, Any]:
        """Buffers cannot be pickled or shared, so a copy is rebuilt and given the numbers."""
        state = {"settings": self._settings, "derived": self._derived, "arrays": dict(self._arrays)}
        return state | {"model": self._source}

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        type(self).__init__(self, state["model"], **state["settings"])
        self._derived = state["derived"]
        self._estimator.restore(state["arrays"])
