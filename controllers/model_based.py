"""What controllers that work from a model share: estimation, setpoints, status and failure."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mpcrbf.core.controller import FINE, Controller, ControllerError, Setpoint, Status
from mpcrbf.core.equation_plant import EquationPlant
from mpcrbf.core.kernel import Kernels
from mpcrbf.core.plant_system import system_of
from mpcrbf.core.signals import count, position, vector
from mpcrbf.core.system import Group, System
from mpcrbf.core.types import Array, Mask
from mpcrbf.dynamics.estimator import Estimator
from mpcrbf.dynamics.model import Model
from mpcrbf.dynamics.watch import IMPOSSIBLE

from .limits import Bounds, by_name

Handler = Callable[[Status], ArrayLike | None]
PATIENCE = 30


def system_for(model: Model | EquationPlant) -> System:
    if isinstance(model, Model):
        return model.system
    if isinstance(model, EquationPlant):
        return system_of(model)
    raise TypeError(
        f"Give a model from `identify`, or a plant with equations, not a {type(model).__name__}."
    )


class ModelBased(Controller):
    """A subclass keeps all that changes in a run in `_arrays`, and its result in "move"."""

    _bounds: Bounds
    _kernels: list[Kernels]

    def __init__(self, model: Model | EquationPlant, settings: dict[str, Any]) -> None:
        self._source, self._system, self._settings = model, system_for(model), settings
        system = self._system
        self.inputs, self.outputs = system.inputs.names, system.outputs.names
        self.disturbances, self.dt = system.disturbances.names, system.dt
        self._patience = count(settings["patience"], "patience")
        self._estimator = Estimator(system)
        self._kernels = [self._estimator.kernels]
        self._arrays = arrays = self._estimator.arrays
        self._move = arrays["move"] = np.zeros(len(self.inputs))
        self._measured = arrays["measured"] = system.disturbances.centre.copy()
        self._gave_way = arrays["gave_way"] = np.zeros(len(self.outputs))
        self._held: dict[str, Any] | None = None
        self._interpreted = True
        self._started = self._told = self._fallback = False
        self._know_disturbances = not self.disturbances
        self._failures = self._bad_extras = 0

    @abstractmethod
    def _aim(self, reference: Array) -> None:
        """Take scaled setpoints, a row for each coming sample; NaN for an output with none."""

    @abstractmethod
    def _decide(self) -> bool:
        """Write the next input to "move", or return False."""

    @abstractmethod
    def _forget(self) -> None:
        """Drop whatever earlier steps decided."""

    def reset(self, y: ArrayLike, u: ArrayLike) -> None:
        y, u = vector(y, self.outputs, "y"), vector(u, self.inputs, "u")
        self._start(y, u, at_rest=True)

    def step(
        self,
        y: ArrayLike,
        setpoint: Setpoint,
        *,
        disturbance: ArrayLike | None = None,
        applied: ArrayLike | None = None,
    ) -> Array:
        estimator = self._estimator
        estimator.read(y)
        try:
            same = setpoint == self._held
        except ValueError:
            same = False
        if same is not True or setpoint is None:
            self._read_setpoint(setpoint)
        if applied is not None or disturbance is not None or not self._plain:
            self._prepare(disturbance, applied)
        else:
            estimator.update()
        if self._interpreted:
            self._poll()
        self._fallback = False
        if self._decide():
            self._failures = 0
        else:
            self._fail()
        if self._failures or self._bad_extras or estimator.report[0]:
            self._escalate()
        estimator.u[:] = self._move
        return self._move.copy()

    @property
    def status(self) -> Status:
        rejected, novelty, _ = self._estimator.report.tolist()
        rejected, gave_way = rejected or self._bad_extras, self._gave_way.tolist()
        if not (rejected or novelty > 1 or self._failures or self._fallback or any(gave_way)):
            return FINE
        limits = tuple(name for name, flag in zip(self.outputs, gave_way, strict=True) if flag)
        return Status(self._failures > 0, bool(rejected), novelty > 1, limits, self._fallback)

    @property
    def settings(self) -> dict[str, Any]:
        return {
            name: copy.copy(v) if isinstance(v, dict | list) else v
            for name, v in self._settings.items()
        }

    @property
    def model(self) -> Model | EquationPlant:
        return self._source

    @property
    def output_limits(self) -> dict[str, tuple[float, float]]:
        pairs = zip(self.outputs, self._bounds.outputs.T.tolist(), strict=True)
        return {name: (low, high) for name, (low, high) in pairs if np.isfinite([low, high]).any()}

    @property
    def compiled(self) -> bool:
        return all(kernels.compiled for kernels in self._kernels)

    def compile(self) -> bool:
        """Compile now, rather than in the background. False if there is no working compiler."""
        for wait in (False, True):
            for kernels in self._kernels:
                kernels.compile(wait)
        return self.compiled

    def _poll(self) -> None:
        for kernels in self._kernels:
            kernels.poll()
        self._interpreted = not self.compiled

    _plain = False
    """Whether the next step needs nothing from `_prepare` but the estimator's update."""

    def _start(self, y: Array, u: Array, at_rest: bool) -> None:
        self._estimator.y[:], self._estimator.u[:] = y, u
        self._estimator.reset(at_rest)
        self._forget()
        self._gave_way[:] = self._failures = self._bad_extras = 0
        self._started, self._fallback = True, False
        self._know_disturbances = self._plain = not self.disturbances

    def _prepare(self, disturbance: ArrayLike | None, applied: ArrayLike | None) -> None:
        """The estimator's update, with the optional signals. A bad value keeps the last one."""
        estimator = self._estimator
        if disturbance is None and self.disturbances:
            raise ValueError(f"Pass `disturbance`, with values for {list(self.disturbances)}.")
        d = vector(
            () if disturbance is None else disturbance,
            self.disturbances,
            "disturbance",
            finite=False,
        )
        u = (
            estimator.u
            if applied is None
            else vector(applied, self.inputs, "applied", finite=False)
        )
        good_d, good_u = _readable(self._system.disturbances, d), _readable(self._system.inputs, u)
        if not self._started:
            guess = self._system.inputs.centre.clip(*self._bounds.inputs)
            u = guess if applied is None else np.where(good_u, u, guess)
            self._start(estimator.y.copy(), u, at_rest=applied is not None)
        elif applied is not None:
            np.copyto(estimator.u, u, where=good_u)
        estimator.d[:] = self._measured
        np.copyto(self._measured, d, where=good_d)
        if not self._know_disturbances:
            estimator.d[:], self._know_disturbances = self._measured, True
            estimator.reset()
        good = bool(good_d.all() and (applied is None or good_u.all()))
        self._bad_extras = 0 if good else self._bad_extras + 1
        self._plain = good and not self.disturbances
        self._observe()

    def _observe(self) -> None:
        self._estimator.update()

    def _read_setpoint(self, setpoint: Setpoint) -> None:
        paths = setpoint_paths(setpoint, self.outputs)
        reference = np.full((max(map(len, paths.values()), default=1), len(self.outputs)), np.nan)
        for at, path in paths.items():
            reference[:, at], reference[: len(path), at] = path[-1], path
        self._aim(self._system.outputs.scale(reference))
        steady = all(isinstance(value, float | int) for value in setpoint.values())
        self._held = dict(setpoint) if steady else None

    def _fail(self) -> None:
        self._failures += 1
        self._forget()
        self._move[:] = self._bounds.clip(self._estimator.u, self._estimator.u)
        if not np.isfinite(self._arrays["belief"]).all():
            self._estimator.reset(at_rest=False)

    def _escalate(self) -> None:
        coasted = max(int(self._estimator.report[2]), self._bad_extras)
        if max(self._failures, coasted) <= self._patience:
            return
        handler, last = self._settings["on_failure"], self._estimator.u
        if handler is None:
            cause = (
                "No move could be computed"
                if self._failures > self._patience
                else ("A measurement has been missing, spiking or frozen")
            )
            raise ControllerError(
                f"{cause} for {max(self._failures, coasted)} steps in a row. Check the plant and "
                "its sensors, or pass `on_failure` to take over."
            )
        chosen = handler(self.status)
        move = last if chosen is None else vector(chosen, self.inputs, "The result of on_failure")
        self._move[:] = self._bounds.clip(move, last)

    def _subjects(self) -> tuple[Any, ...]:
        return (self._source,)

    def __getstate__(self) -> dict[str, Any]:
        """Buffers cannot be pickled or shared, so a copy is rebuilt and given the numbers."""
        flags = {k: v for k, v in vars(self).items() if type(v) in (bool, int, float)}
        flags.pop("_interpreted")
        arrays = {name: array.copy() for name, array in self._arrays.items()}
        return {"model": self._source, "settings": self._settings, "arrays": arrays, "flags": flags}

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        type(self).__init__(self, state["model"], **state["settings"])
        for name, array in state["arrays"].items():
            self._arrays[name][:] = array
        vars(self).update(state["flags"])


def setpoint_paths(setpoint: Setpoint, outputs: tuple[str, ...]) -> dict[int, Array]:
    """Each setpoint as a sequence, by its output's position."""
    if setpoint is None:
        raise ValueError("`setpoint` must map output names to values. Use {} for none.")
    paths = {}
    for name, value in by_name(setpoint, "setpoint").items():
        at = position(name, outputs, "output")
        try:
            path = np.array(value, dtype=float, ndmin=1)
        except (TypeError, ValueError):
            path = np.empty(0)
        if path.ndim != 1 or not len(path) or not np.isfinite(path).all():
            raise ValueError(
                f"The setpoint of {name!r} must be a finite number or a sequence of them, "
                f"not {value!r}."
            )
        paths[at] = path
    return paths


def _readable(group: Group, values: Array) -> Mask:
    return np.asarray(np.abs(values - group.centre) < IMPOSSIBLE * group.spread)
