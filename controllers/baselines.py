"""The controllers to beat, each tuned from a model or a plant in one line."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mpcrbf.core.controller import keywords
from mpcrbf.core.equation_plant import EquationPlant
from mpcrbf.core.plant import Plant
from mpcrbf.core.signals import number, position, vector
from mpcrbf.core.types import Array
from mpcrbf.dynamics.model import Model

from .feedback import Feedback
from .limits import Limits, RateLimits, by_name, ranges_around
from .model_based import system_for
from .mpc import MPC
from .operating_points import points_along, steady_point
from .pid_tuning import FILTER, pairing, schedule, tuned
from .supervision import PATIENCE, Handler

Gains = Mapping[str, float] | None
Table = Mapping[str, Sequence[float]] | None
SCHEDULE_POINTS = 7


class LinearMPC(MPC):
    """`MPC` on the best linear model of a model's data, or of a test on a plant."""

    def __init__(self, model: Model | Plant, **settings: Any) -> None:
        if isinstance(model, Plant):
            from mpcrbf import excite, identify

            model = identify(excite(model, 4000), populations=1)
        super().__init__(model.baseline or model, **settings)


class _Loops(Feedback):
    """u = kp e + ki (integral of e) - kd dy/dt, with each input paired to one output.

    The integral stops while the input is held back by a limit, and follows a manual input.
    """

    def __init__(self, model: Model | EquationPlant, settings: dict[str, Any]) -> None:
        system = system_for(model)
        super().__init__(model, system.inputs, system.outputs, system.dt, settings)
        if settings["pairs"] is None:
            outputs, inputs = pairing(steady_point(model, np.zeros(len(self.inputs))))
            settings["pairs"] = {
                self.inputs[i]: self.outputs[o] for o, i in zip(outputs, inputs, strict=True)
            }
        pairs = by_name(settings["pairs"], "pairs")
        self._driven = np.array([position(name, self.inputs, "input") for name in pairs])
        self._watched = np.array(
            [position(name, self.outputs, "output") for name in pairs.values()]
        )
        ratio = system.inputs.spread[self._driven] / system.outputs.spread[self._watched]
        # From the tuner's scaled gains per sample to the user's units, and from those to samples.
        self._per_sample = np.array([[1], [system.dt], [1 / system.dt]])
        self._units = ratio / self._per_sample
        self._state = np.zeros((3, len(pairs)))
        self._gains = np.zeros((3, len(pairs)))

    def memory(self) -> list[Array]:
        return [*super().memory(), self._state, self._gains]

    def _scheduled(self, y: Array) -> Array:
        return self._gains

    def _rest(self, y: Array, u: Array) -> None:
        self._state[:] = 0
        self._state[0], self._state[1] = u[self._driven], y[self._watched]

    def _law(self, y: Array, target: Array, shift: Array) -> Array:
        integral, smoothed, error_before = self._state
        kp, ki, kd = gains = self._scheduled(y)
        integral += shift[self._driven] + (self._gains[0] - kp) * error_before
        self._gains[:] = gains
        error, change = (target - y)[self._watched], (1 - FILTER) * (y[self._watched] - smoothed)
        wanted = self._last.copy()
        wanted[self._driven] = integral + (kp + ki) * error - kd * change
        held_back = (wanted - self._bounds.clip(wanted, self._last))[self._driven]
        push = ki * error
        integral += push - held_back.clip(np.minimum(push, 0), np.maximum(push, 0))
        smoothed += change
        error_before[:] = error
        return wanted


class PID(_Loops):
    """Gains are by input, in the signals' units and the plant's time. Those left out are tuned.

    The tuning suits every operating point whose gain has the sign that it has `at` these inputs,
    by default the nominal or mean ones. `pairs` maps inputs to outputs.
    """

    DERIVED = tuple((term, ("at", "pairs")) for term in ("kp", "ki", "kd"))

    def __init__(
        self,
        model: Model | EquationPlant,
        limits: Limits | None = None,
        rate_limits: RateLimits | None = None,
        *,
        kp: Gains = None,
        ki: Gains = None,
        kd: Gains = None,
        pairs: Mapping[str, str] | None = None,
        at: ArrayLike | None = None,
        patience: int = PATIENCE,
        on_failure: Handler | None = None,
    ) -> None:
        settings = keywords(locals())
        super().__init__(model, settings)
        names = list(settings["pairs"])
        given = {term: by_name(settings[term], term) for term in ("kp", "ki", "kd")}
        gains = np.zeros((3, len(names)))
        if any(set(values) != set(names) for values in given.values()):
            u = self._u.centre if at is None else vector(at, self.inputs, "at")
            here = steady_point(model, self._u.scale(u))
            points = [
                here,
                *(p for p in points_along(model, 5) if not (p.unstable or here.unstable)),
            ]
            gains = tuned(points, (self._watched, self._driven)) * self._units
        for row, (term, values) in zip(gains, given.items(), strict=True):
            for name, value in values.items():
                row[position(name, names, "paired input")] = number(value, f"{term}[{name!r}]")
            settings[term] = dict(zip(names, row.tolist(), strict=True))
        self._gains[:] = gains * self._per_sample

    def tuning_ranges(self) -> dict[str, tuple[float, float]]:
        """Around the automatic tuning rather than the present gains, which may be far off."""
        auto = self.replace(kp=None, ki=None, kd=None).settings
        # A term that the tuning all but dropped is searched around the size of the others.
        sizes = np.array([[*auto[term].values()] for term in ("kp", "ki", "kd")]) * self._per_sample
        floors = np.abs(sizes).max(axis=0) * [[0.1], [0.003], [0.1]]
        centres = np.copysign(np.maximum(np.abs(sizes), floors), sizes) / self._per_sample
        return {
            name: ends
            for term, row in zip(("kp", "ki", "kd"), centres.tolist(), strict=True)
            for name, ends in ranges_around(
                term, dict(zip(auto["pairs"], row, strict=True)), 30
            ).items()
        }


class ScheduledPID(_Loops):
    """PID gains tuned at several points along the first input, and interpolated.

    The schedule follows the first loop's output where that rises or falls steadily with the input,
    and the input otherwise. `table` lists the scheduling signal's levels under its name, and gains
    as "kp <input>". `proportional`, `integral` and `derivative` multiply them all.
    """

    DERIVED = (("table", ("pairs",)),)

    def __init__(
        self,
        model: Model | EquationPlant,
        limits: Limits | None = None,
        rate_limits: RateLimits | None = None,
        *,
        proportional: float = 1.0,
        integral: float = 1.0,
        derivative: float = 1.0,
        table: Table = None,
        pairs: Mapping[str, str] | None = None,
        patience: int = PATIENCE,
        on_failure: Handler | None = None,
    ) -> None:
        settings = keywords(locals())
        super().__init__(model, settings)
        keys = [f"{term} {name}" for term in ("kp", "ki", "kd") for name in settings["pairs"]]
        table = settings["table"] = dict(table or self._tuned_table(keys))
        others = [key for key in table if key not in keys]
        if (
            len(others) != 1
            or len(table) != len(keys) + 1
            or len({len(v) for v in table.values()}) != 1
        ):
            raise ValueError(f"`table` needs equally long lists for one signal and for {keys}.")
        self._by = position(others[0], self.outputs + self.inputs)
        order = np.argsort(table[others[0]])
        self._levels = np.array(table[others[0]])[order]
        factors = [
            [number(settings[n], n, least=0)] for n in ("proportional", "integral", "derivative")
        ]
        gains = np.array([table[key] for key in keys], dtype=float)[:, order].T
        self._table = gains.reshape(len(order), 3, -1) * self._per_sample * factors

    def _tuned_table(self, keys: list[str]) -> dict[str, list[float]]:
        points, loops = points_along(self._subject, SCHEDULE_POINTS), (self._watched, self._driven)
        gains = schedule(points, loops)
        y = np.array([self._y.unscale(p.y)[self._watched[0]] for p in points])
        levels = {self.inputs[0]: [float(self._u.unscale(p.u)[0]) for p in points]}
        if abs(np.sign(np.diff(y)).sum()) == len(y) - 1:
            levels = {self.outputs[self._watched[0]]: y.tolist()}
        columns = (np.array(gains) * self._units).reshape(len(points), -1).T.tolist()
        return levels | dict(zip(keys, columns, strict=True))

    def _scheduled(self, y: Array) -> Array:
        place = np.interp(
            np.append(y, self._last)[self._by], self._levels, np.arange(len(self._levels))
        )
        below, share = int(place), place % 1
        return np.asarray(
            self._table[below] * (1 - share) + self._table[below + (share > 0)] * share
        )
