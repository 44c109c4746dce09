"""What controllers without an estimator share: checks, limits, status and failure."""

from abc import abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mpcrbf.core.controller import FINE, Setpoint, Status
from mpcrbf.core.signals import vector
from mpcrbf.core.system import Group
from mpcrbf.core.types import Array
from mpcrbf.dynamics.watch import readable

from .limits import Bounds
from .supervision import Configured, setpoint_table, taken_over


class Feedback(Configured):
    """With a missing or impossible measurement, the input is held."""

    def __init__(
        self, subject: Any, u: Group, y: Group, dt: float, settings: dict[str, Any]
    ) -> None:
        super().__init__(subject, settings)
        self._u, self._y = u, y
        self.inputs, self.outputs, self.dt = u.names, y.names, dt
        for name in settings["limits"] or ():
            if name in y.names:
                raise ValueError(f"{type(self).__name__} cannot keep a limit on {name!r}. Use MPC.")
        self._bounds = Bounds.of(u, y, settings["limits"], settings["rate_limits"])
        self._last = u.centre.clip(*self._bounds.inputs)
        self._asked = self._last.copy()
        self._counts = np.zeros(4)  # started; rejections and failures in a row; told to fail

    @abstractmethod
    def _rest(self, y: Array, u: Array) -> None:
        """Start at rest at this point."""

    @abstractmethod
    def _law(self, y: Array, target: Array, shift: Array) -> Array:
        """The next input. `shift` is how far the last one applied was from the law's last."""

    def reset(self, y: ArrayLike, u: ArrayLike) -> None:
        y, self._last[:] = vector(y, self.outputs, "y"), vector(u, self.inputs, "u")
        self._counts[:], self._asked[:] = (1, 0, 0, 0), self._last
        self._rest(y, self._last.copy())

    def step(
        self,
        y: ArrayLike,
        setpoint: Setpoint,
        *,
        disturbance: ArrayLike | None = None,
        applied: ArrayLike | None = None,
    ) -> Array:
        y, target = (
            vector(y, self.outputs, "y", finite=False),
            setpoint_table(setpoint, self.outputs)[0],
        )
        last = (
            self._last if applied is None else vector(applied, self.inputs, "applied", finite=False)
        )
        known = readable(self._u, last)
        good = bool(readable(self._y, y).all())
        move = last = np.where(known, last, self._last)
        if good and not self._counts[0]:
            self.reset(y, last)
        failed, self._counts[3] = bool(self._counts[3]), 0
        if good and not failed:
            shift, self._last[:] = last - self._asked, last
            with np.errstate(all="ignore"):
                move = self._law(y, np.where(np.isnan(target), y, target), shift)
            if failed := not np.isfinite(move).all():
                self._rest(y, move := last)
            self._asked[:] = self._bounds.clip(move, last)
        self._counts[1:3] = (self._counts[1:3] + 1) * [not (good and known.all()), failed]
        if (steps := int(self._counts[1:].max())) > self._settings["patience"]:
            move = taken_over(
                self._settings["on_failure"], self.status, steps, self.inputs, last, [*self.outputs]
            )
        self._last[:] = self._bounds.clip(move, last)
        return self._last.copy()

    @property
    def status(self) -> Status:
        _, rejected, failed, _ = self._counts.tolist()
        return Status(failed > 0, rejected > 0) if rejected or failed else FINE

    def fail_next(self) -> None:
        self._counts[3] = 1

    def memory(self) -> list[Array]:
        return [self._last, self._asked, self._counts]
