"""A learned model as a plant, to tune and test controllers on where there is no simulator."""

from typing import Any, Self

import casadi as ca
import numpy as np

from mpcrbf.core.scaling import SignalGroup
from mpcrbf.core.signals import Signal, names_of
from mpcrbf.core.types import Expr, Fields
from mpcrbf.models.equation_plant import EquationPlant
from mpcrbf.models.model import Model


def from_model(model: Model, **settings: Any) -> EquationPlant:
    """It has the model's noise and training ranges, and starts at rest at the mean inputs.

    For an input u, the parameters "u gain" and "u load" make it differ from the model, which gets

        mean + gain (u - mean) + load
    """
    if not isinstance(model, Model):
        raise TypeError(f"Give a model from `identify` or `load_model`, not {model!r}.")
    return _Learned(model, **settings)


class _Learned(EquationPlant):
    def __init__(self, model: Model, **settings: Any) -> None:
        if settings.setdefault("dt", model.dt) != model.dt:
            raise ValueError(f"The model steps by {model.dt:g}; leave `dt` out.")
        self._model, system = model, model.dynamics.system
        noise = np.sqrt(system.noise.sensor + system.noise.colour) * system.outputs.spread
        self.time_unit = model.time_unit
        self.delay = system.longest_delay
        self.measured = model.disturbances
        self.states = tuple(Signal(f"state {i}") for i in range(system.equations.states))
        self.inputs = self._tested(system.inputs)
        self.outputs = tuple(
            Signal(name, model.units.get(name, ""), noise=size)
            for name, size in system.outputs.named(noise).items()
        )
        self.parameters = (
            *self._tested(system.disturbances),
            *(Signal(f"{u.name} gain", nominal=1) for u in self.inputs),
            *(Signal(f"{u.name} load", u.unit) for u in self.inputs),
        )
        super().__init__(**settings)
        self._come_to_rest()

    def replace(self, **nominal: float) -> Self:
        other = super().replace(**nominal)
        other._come_to_rest()
        return other

    def update(self, v: Fields) -> list[Expr]:
        system = self._model.dynamics.system
        x = _column(v, names_of(self.states))
        return list(ca.vertsplit(system.equations.step(x, *self._drivers(v), 0, system.theta)))

    def _drivers(self, v: Fields) -> tuple[Expr, Expr]:
        """u and d as the model gets them, scaled."""
        system, names = self._model.dynamics.system, self._model.inputs
        gain, load = (_column(v, [f"{name} {kind}" for name in names]) for kind in ("gain", "load"))
        u = gain * _scaled(v, system.inputs) + load / ca.DM(system.inputs.spread)
        return u, _scaled(v, system.disturbances)

    def _come_to_rest(self) -> None:
        dynamics = self._model.dynamics
        nominal = Fields(**{s.name: s.nominal for s in (*self.inputs, *self.parameters)})
        u, d = (ca.evalf(values).full().ravel() for values in self._drivers(nominal))
        y = np.nan_to_num(dynamics.steady_outputs(u, d))  # with no steady state, at the mean
        self.initial = dict(zip(names_of(self.states), dynamics.system.rest(y, u, d), strict=True))

    def measure(self, v: Fields) -> list[Expr]:
        system = self._model.dynamics.system
        x = _column(v, names_of(self.states))
        y = system.equations.output(x, _scaled(v, system.disturbances), system.theta)
        return list(ca.vertsplit(y * ca.DM(system.outputs.spread) + ca.DM(system.outputs.centre)))

    def _tested(self, group: SignalGroup) -> tuple[Signal, ...]:
        rows = zip(group.names, group.centre.tolist(), group.range.T.tolist(), strict=True)
        return tuple(
            Signal(n, self._model.units.get(n, ""), mean, tuple(ends)) for n, mean, ends in rows
        )


def _column(v: Fields, names: Any) -> Expr:
    return ca.vertcat(ca.SX(0, 1), *(v[name] for name in names))


def _scaled(v: Fields, group: SignalGroup) -> Expr:
    return (_column(v, group.names) - ca.DM(group.centre)) / ca.DM(group.spread)
