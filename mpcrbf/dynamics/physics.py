"""Approximate first-principles equations that run beside a network, which learns their error."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import casadi as ca
import numpy as np

from ..core.equation_plant import EquationPlant
from ..core.plant_system import system_of
from ..core.system import Equations, Group, System
from ..core.types import Array, Expr
from ..data.dataset import Dataset
from .forecasting import Track, free_run


@dataclass(frozen=True)
class Physics:
    """y = the plant's output + e. The network predicts e, with that output as one more driver."""

    plant: EquationPlant
    mismatch: Group

    @classmethod
    def separate(
        cls, plant: EquationPlant, experiments: Sequence[Dataset], lead: bool
    ) -> tuple["Physics", list[Array], list[Array]]:
        """With each experiment's e, and the plant's output as a driver, in the outputs' units."""
        if not isinstance(plant, EquationPlant):
            raise TypeError(f"`physics` must be a plant with equations, not {plant!r}.")
        system, first = system_of(plant), experiments[0]
        own = system.inputs.names, system.outputs.names, system.disturbances.names
        given = first.inputs, first.outputs, first.disturbances
        if own != given or abs(plant.dt / first.dt - 1) > 0.02:
            raise ValueError(
                f"`physics` has the inputs, outputs and disturbances {own} and dt {plant.dt:g}; "
                f"the data have {given} and dt {first.dt:g}. They must be the same."
            )
        mismatches, drivers = [], []
        for data in experiments:
            known, unsure = _response(system, data, lead)
            mismatches.append(np.where(unsure[:, None], np.nan, data.y - known))
            drivers.append(known if lead else np.vstack([known[1:], known[-1:]]))
        return cls(plant, Group.of(first.outputs, np.vstack(mismatches))), mismatches, drivers

    def around(self, network: System) -> System:
        """The plant's state goes after the network's estimated states, its numbers after theta."""
        own, split = system_of(self.plant), network.equations.estimated
        size = len(self.plant.states)

        def rest(y: Array, u: Array, d: Array) -> Array:
            converted = (
                own.inputs.scale(network.inputs.unscale(u)),
                own.disturbances.scale(network.disturbances.unscale(d)),
            )
            x = own.rest(y, *converted)
            known = own.outputs.unscale(
                own.equations.output(x, converted[1], own.theta).full().ravel()
            )
            e = self.mismatch.scale(network.outputs.unscale(y) - known)
            return np.insert(
                network.rest(e, u, np.append(d, network.outputs.scale(known))), split, x[:size]
            )

        theta = np.append(network.theta, own.theta)
        return replace(network, equations=self._equations(network, own), theta=theta, rest=rest)

    def _equations(self, network: System, own: System) -> Equations:
        inner, split, size = network.equations, network.equations.estimated, len(self.plant.states)
        x, u, _, b, weights = inner.symbols()
        z, d, p = (
            ca.SX.sym("z", size),
            ca.SX.sym("d", len(own.disturbances)),
            own.equations.symbols()[-1],
        )
        held = _convert(u, network.inputs, own.inputs)
        measured = _convert(d, network.disturbances, own.disturbances)

        def known(z: Expr) -> Expr:
            return _convert(
                own.equations.output(ca.vertcat(z, held), measured, p), own.outputs, network.outputs
            )

        z_next = own.equations.step(ca.vertcat(z, held), held, measured, 0, p)[:size]
        drivers, ratio = (
            ca.vertcat(d, known(z_next)),
            ca.DM(self.mismatch.spread / network.outputs.spread),
        )
        x_next = inner.step(x, u, drivers, b / ratio, weights)
        e = inner.output(x, 0, weights) * ratio + ca.DM(
            self.mismatch.centre / network.outputs.spread
        )
        state, theta = ca.vertcat(x[:split], z, x[split:]), ca.vertcat(weights, p)
        return Equations(
            ca.Function(
                "step",
                [state, u, d, b, theta],
                [ca.vertcat(x_next[:split], z_next, x_next[split:])],
            ),
            ca.Function("output", [state, d, theta], [known(z) + e]),
            ca.Function("novelty", [state, u, d, theta], [inner.novelty(x, u, drivers, weights)]),
            split,
        )


def _convert(value: Expr, source: Group, target: Group) -> Expr:
    offset = ca.DM((source.centre - target.centre) / target.spread)
    return value * ca.DM(source.spread / target.spread) + offset


def _response(system: System, data: Dataset, lead: bool) -> tuple[Array, Array]:
    """The plant's outputs along the record, and the first rows, where its unknown start shows."""
    scaled = np.hstack([system.inputs.scale(data.u), system.disturbances.scale(data.d)])
    drivers = Track.of(data.y, scaled, 1, lead).drivers
    starts = [
        system.rest(data.y[0], *np.split(v, [len(system.inputs)]))
        for v in (drivers[0], 0 * drivers[0])
    ]
    run, other = (free_run(system, start, drivers) for start in starts)
    if not np.isfinite(run).all():
        raise ValueError("`physics` blows up under the recorded inputs. Check its parameters.")
    apart = np.flatnonzero(np.abs(run - other)[: len(run) // 4].max(axis=1) > 0.01)
    return system.outputs.unscale(run), np.arange(len(run)) <= apart.max(initial=-1)
