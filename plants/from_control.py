"""Any python-control system as a plant."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mpcrbf.core.checks import vector
from mpcrbf.core.plant import Plant, PlantError
from mpcrbf.core.signals import Signal, names_of
from mpcrbf.core.types import Array

from .gain_scheduled import GainScheduled


def from_control(system: Any, state: ArrayLike | None = None, **settings: Any) -> Plant:
    """`settings` are a plant's: `dt`, `limits`, `noise` and nominal values.

    A linear system becomes a plant with equations, which starts at rest and has a `load` added to
    its inputs. A nonlinear one starts from `state`, and its numeric `params` are parameters.
    """
    import control

    if isinstance(system, control.LTI) and state is None:
        return GainScheduled({0: system}, by="", **settings)
    if not isinstance(system, control.NonlinearIOSystem):
        raise TypeError(f"Give a python-control system with a state, not {system!r}.")
    return _Nonlinear(system, state, **settings)


class _Nonlinear(Plant):
    def __init__(self, system: Any, state: ArrayLike | None, **settings: Any) -> None:
        if system.isdtime(strict=True):
            settings.setdefault("dt", float(system.dt))
        elif "dt" not in settings:
            raise ValueError("A continuous system needs a sample time. Give `dt`.")
        self._system = system
        self._state = vector(
            np.zeros(system.nstates) if state is None else state, system.state_labels, "state"
        )
        self.inputs = tuple(map(Signal, system.input_labels))
        self.outputs = tuple(map(Signal, system.output_labels))
        numeric = {name: v for name, v in system.params.items() if isinstance(v, int | float)}
        self.parameters = tuple(Signal(name, nominal=value) for name, value in numeric.items())
        super().__init__(**settings)

    def start(self) -> tuple[Array, Array]:
        x, params = self._state.copy(), self._params(self.nominal_parameters)
        return x, self._system.output(0, x, self.nominal_input, params)

    def step(self, x: Array, u: Array, p: Array) -> tuple[Array, Array]:
        from scipy.integrate import solve_ivp

        system, params = self._system, self._params(p)
        if system.isdtime(strict=True):
            x = system.dynamics(0, x, u, params)
        else:
            solved = solve_ivp(
                system.dynamics, (0, self.dt), x, args=(u, params), rtol=1e-8, atol=1e-10
            )
            if not solved.success:
                raise PlantError(f"its equations could not be integrated: {solved.message}")
            x = solved.y[:, -1]
        return x, system.output(0, x, u, params)

    def _params(self, p: Array) -> dict[str, float]:
        return dict(zip(names_of(self.parameters), p.tolist(), strict=True))
