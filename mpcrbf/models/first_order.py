"""One lag for each output: the model by which a network controller checks its sensors."""

from dataclasses import dataclass, fields
from functools import cached_property

import casadi as ca
import numpy as np

from ..core.scaling import SignalGroup
from ..core.system import Equations, Noise, System
from ..core.types import Array
from .dynamics import Dynamics


@dataclass(frozen=True, eq=False)
class FirstOrder(Dynamics):
    """y[k+1] = poles y[k] + gains u[k] + b, in scaled signals."""

    poles: Array
    gains: Array
    noise: Noise
    inputs: SignalGroup
    outputs: SignalGroup
    dt: float

    def __getstate__(self) -> dict[str, object]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def system(self) -> System:
        outputs, inputs = self.gains.shape
        sizes = {"x": outputs + inputs, "u": inputs, "d": 0, "b": outputs}
        x, u, d, b = (ca.SX.sym(name, size) for name, size in sizes.items())
        theta = ca.SX.sym("theta", outputs * (1 + inputs))
        resting_y = ca.SX.sym("y", outputs)
        y = theta[:outputs] * x[:outputs] + ca.reshape(theta[outputs:], outputs, inputs) @ u + b
        equations = Equations(
            ca.Function("step", [x, u, d, b, theta], [ca.vertcat(y, u)]),
            ca.Function("output", [x, d, theta], [x[:outputs]]),
            ca.Function("novelty", [x, u, d, theta], [0]),
            ca.Function("rest", [resting_y, u, d, theta], [ca.vertcat(resting_y, u)]),
            estimated=outputs,
        )
        groups = self.inputs, self.outputs, SignalGroup.empty()
        numbers = np.append(self.poles, self.gains.T)
        return System(equations, numbers, *groups, self.dt, self.noise)
