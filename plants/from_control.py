"""Any python-control system as a plant."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mpcrbf.core.checks import vector
from mpcrbf.core.plant import Plant, PlantError
from mpcrbf.core.signals import Signal
from mpcrbf.core.types import Array

from .gain_scheduled import GainScheduled, sample_time
from .realisation import FEEDTHROUGH

MOST_EVALUATIONS = 100_000
"""Of the equations, in one sample."""


def from_control(system: Any, state: ArrayLike | None = None, **settings: Any) -> Plant:
    """`settings` are a plant's: `dt`, `limits`, `noise` and nominal values.

    A linear system becomes a plant with equations, which starts at rest, has a `load` added to
    its inputs, and takes `dead_times`. A nonlinear one starts from `state` at time 0, and its
    numeric `params` are parameters.
    """
    import control

    if isinstance(system, control.LTI) and state is None:
        return GainScheduled({0: system}, by="", **settings)
    if not isinstance(system, control.NonlinearIOSystem):
        raise TypeError(f"Give a python-control system with a state, not {system!r}.")
    if "dead_times" in settings:
        raise ValueError("`dead_times` need a linear system with no `state`, or an EquationPlant.")
    return _Nonlinear(system, state, **settings)


class _Nonlinear(Plant):
    """Its state is the system's, and then the number of samples so far."""

    def __init__(self, system: Any, state: ArrayLike | None, **settings: Any) -> None:
        self._system = system
        settings["dt"] = sample_time(system, settings.get("dt"))
        self._state = vector(
            np.zeros(system.nstates) if state is None else state, system.state_labels, "state"
        )
        self.inputs = tuple(map(Signal, system.input_labels))
        self.outputs = tuple(map(Signal, system.output_labels))
        self._own = {name: v for name, v in system.params.items() if isinstance(v, Real)}
        self.parameters = tuple(Signal(name, nominal=float(v)) for name, v in self._own.items())
        super().__init__(**settings)
        limits = self.input_limits
        params = self._params(self.nominal_parameters)
        for u in np.where(np.isfinite(limits), limits, self.nominal_input + 1):
            self._output(0, self._state, u, params)

    def start(self) -> tuple[Array, Array]:
        x = self._state
        params = self._params(self.nominal_parameters)
        return np.append(x, 0), self._output(0, x, self.nominal_input, params)

    def step(self, x: Array, u: Array, p: Array) -> tuple[Array, Array]:
        state = x[:-1]
        samples = round(x[-1])
        params = self._params(p)
        now, then = samples * self.dt, (samples + 1) * self.dt
        if self._system.isdtime(strict=True):
            state = self._system.dynamics(now, state, u, params)
        else:
            state = self._integrated(now, then, state, u, params)
        return np.append(state, samples + 1), self._output(then, state, u, params)

    def _integrated(self, now: float, then: float, x: Array, u: Array, params: Any) -> Array:
        from scipy.integrate import LSODA  # which turns implicit where the system is stiff

        def rate(t: float, x: Array) -> Any:
            if not np.isfinite(slope := self._system.dynamics(t, x, u, params)).all():
                raise PlantError(f"its equations are not finite at the state {x.tolist()}")
            return slope

        solver = LSODA(rate, now, x, then, rtol=1e-9, atol=1e-11)
        while solver.status == "running" and solver.nfev < MOST_EVALUATIONS:
            solver.step()
        if solver.status != "finished":
            raise PlantError(
                f"its equations could not be integrated past the state {solver.y.tolist()}. Unless "
                "that has blown up, smooth any switch, as with tanh(v / 0.001) for sign(v)"
            )
        return np.asarray(solver.y)

    def _output(self, t: float, x: Array, u: Array, params: Any) -> Array:
        y, usual = (self._system.output(t, x, each, params) for each in (u, self.nominal_input))
        if not np.array_equal(y, usual, equal_nan=True):
            raise ValueError(FEEDTHROUGH)
        return np.asarray(y, dtype=float)

    def _params(self, p: Array) -> dict[str, Any] | None:
        """A whole number stays one, since it may be a count or an index."""
        values = zip(self._own.items(), p.tolist(), strict=True)
        return {
            name: int(value) if isinstance(own, Integral) and value.is_integer() else value
            for (name, own), value in values
            if value != own
        } or None
