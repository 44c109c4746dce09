"""A grey box: approximate equations run beside a network, which learns their error."""

from dataclasses import dataclass, replace
from functools import cached_property

import casadi as ca
import numpy as np

from ..core.scaling import Scaling, SignalGroup
from ..core.system import Equations, System
from ..core.types import Expr
from ..estimation.adaptation import Adaptable
from .dynamics import Dynamics, Invertible
from .equation_plant import EquationPlant
from .learned import LearnedDynamics
from .plant_dynamics import PlantDynamics


def hybrid_drivers(outputs: SignalGroup, drivers: SignalGroup) -> SignalGroup:
    by_physics = replace(outputs, names=tuple(f"next {name} by physics" for name in outputs.names))
    return SignalGroup.joined(drivers, by_physics)


@dataclass(frozen=True, eq=False)
class HybridDynamics(LearnedDynamics):
    """y = the plant's output + e. The network predicts e, with that output as one more driver.

    The plant's state goes after the network's estimated states, and its parameters after theta.
    """

    plant: EquationPlant
    mismatch: SignalGroup
    """The scaling of e."""

    @cached_property
    def system(self) -> System:
        physics, delays = self._physics, self.narx.input_delays
        return System(
            self._equations(),
            np.append(self.narx.theta, physics.theta),
            self.inputs,
            self.outputs,
            self.disturbances,
            self.dt,
            self.noise,
            max(physics.longest_delay, *delays),
            min(physics.shortest_delay, *delays),
        )

    @property
    def linear(self) -> bool:
        return False

    @property
    def network_signals(self) -> tuple[SignalGroup, SignalGroup]:
        names = tuple(f"{name} mismatch" for name in self.outputs.names)
        return replace(self.mismatch, names=names), hybrid_drivers(*super().network_signals)

    @property
    def state_scaling(self) -> Scaling:
        """The state mixes two models', and stays scaled."""
        return Scaling(np.zeros(1), np.ones(1))

    def adaptable(self) -> Adaptable:
        return Dynamics.adaptable(self)

    def invertible(self) -> Invertible:
        return Dynamics.invertible(self)

    @property
    def _physics(self) -> System:
        return PlantDynamics.of(self.plant).system

    def _rest(self) -> ca.Function:
        network, physics = self.narx.equations, self._physics
        y, u, _, weights = network.rest.mx_in()
        d, p = ca.MX.sym("d", len(self.disturbances)), ca.MX.sym("p", len(physics.theta))
        plant_u = _rescaled(u, self.inputs, physics.inputs)
        plant_d = _rescaled(d, self.disturbances, physics.disturbances)
        z = physics.equations.rest(y, plant_u, plant_d, p)
        plant_y = _rescaled(physics.equations.output(z, plant_d, p), physics.outputs, self.outputs)
        difference = Scaling(np.zeros(len(self.outputs)), self.outputs.spread)
        e = _rescaled(y - plant_y, difference, self.mismatch)
        x = network.rest(e, u, ca.vertcat(d, plant_y), weights)
        estimated = network.estimated
        state = ca.vertcat(x[:estimated], z[: len(self.plant.state_names)], x[estimated:])
        return ca.Function("rest", [y, u, d, ca.vertcat(weights, p)], [state])

    def _equations(self) -> Equations:
        network = self.narx.equations
        physics = self._physics
        size = len(self.plant.state_names)
        x, u, _, b, weights = network.symbols()
        z, d = ca.SX.sym("z", size), ca.SX.sym("d", len(self.disturbances))
        p = physics.equations.symbols().theta
        plant_u = _rescaled(u, self.inputs, physics.inputs)
        plant_d = _rescaled(d, self.disturbances, physics.disturbances)

        def plant_output(z: Expr) -> Expr:
            y = physics.equations.output(ca.vertcat(z, plant_u), plant_d, p)
            return _rescaled(y, physics.outputs, self.outputs)

        def joined(x: Expr, z: Expr) -> Expr:
            return ca.vertcat(x[: network.estimated], z, x[network.estimated :])

        z_next = physics.equations.step(ca.vertcat(z, plant_u), plant_u, plant_d, 0, p)[:size]
        more_drivers = ca.vertcat(d, plant_output(z_next))
        e_spread = ca.DM(self.mismatch.spread / self.outputs.spread)
        e_centre = ca.DM(self.mismatch.centre / self.outputs.spread)
        x_next = network.step(x, u, more_drivers, b / e_spread, weights)
        e = network.output(x, 0, weights) * e_spread + e_centre
        novelty = network.novelty(x, u, more_drivers, weights)
        state = joined(x, z)
        theta = ca.vertcat(weights, p)
        return Equations(
            ca.Function("step", [state, u, d, b, theta], [joined(x_next, z_next)]),
            ca.Function("output", [state, d, theta], [plant_output(z) + e]),
            ca.Function("novelty", [state, u, d, theta], [novelty]),
            self._rest(),
            network.estimated,
            coloured=bool(self.noise.colour.any()),
        )


def _rescaled(value: Expr, source: Scaling, target: Scaling) -> Expr:
    offset = ca.DM((source.centre - target.centre) / target.spread)
    return value * ca.DM(source.spread / target.spread) + offset
