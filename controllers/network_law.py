"""A trained network as a control law."""

from dataclasses import dataclass
from functools import cached_property

import casadi as ca
import numpy as np

from mpcrbf.codegen.buffers import Buffers, Scalar, parameter, state
from mpcrbf.codegen.expressions import all_of, clip, finite, function, scaled, unscaled
from mpcrbf.codegen.statements import Body, Results
from mpcrbf.core.scaling import Scaling
from mpcrbf.core.types import Array, Expr
from mpcrbf.estimation.estimator import Estimator
from mpcrbf.models.dynamics import Dynamics
from mpcrbf.networks.basis import Basis

from .law import Law

TRIMMED_ERROR, LARGEST_TRIM, LARGEST_REQUEST = 0.1, 1.0, 10.0
"""In spreads. Only small errors are integrated in full, so a setpoint step winds nothing up."""


@dataclass(frozen=True)
class Policy:
    """u = network(recent outputs, recent inputs, (1 - decay) (setpoint - y))."""

    basis: Basis
    weights: Array
    requests: Scaling
    moves: Scaling
    lags: int
    lookahead: int | None
    """None for the copy of a controller, which is given the setpoint as it is."""
    rough_model: Dynamics
    """For the checks on the sensors."""

    @property
    def numbers(self) -> list[Array]:
        scalings = (np.array([s.centre, s.spread]) for s in (self.requests, self.moves))
        return [*scalings, self.basis.shape, self.weights]

    @cached_property
    def prediction(self) -> ca.Function:
        """From `request` and `network_numbers` to `wanted`."""
        symbols = [ca.SX.sym("numbers", *array.T.shape) for array in self.numbers]
        requests, moves, shape, weights = symbols
        request = ca.SX.sym("request", len(self.requests.centre))
        wanted = self.basis.expression(scaled(request, requests), shape.T, weights.T)
        arguments = {"request": request, "network_numbers": ca.veccat(*symbols)}
        return function("network", arguments, {"wanted": unscaled(wanted, moves)})

    def __deepcopy__(self, memo: object) -> "Policy":
        return self  # it never changes, and copies of a controller then share their code

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "prediction"}


class NetworkBuffers(Buffers):
    network_numbers: Array = parameter("numbers")
    decay: Scalar = parameter()
    trim_rate: Scalar = parameter()
    window: Array = state("signals", "lags")
    """The outputs, then the inputs, newest first."""
    trim: Array = state("outputs")
    """What is added to the setpoints to remove an offset."""


class NetworkLaw(Law):
    def __init__(self, estimator: Estimator, policy: Policy, response: float, trim: float) -> None:
        super().__init__(estimator)
        numbers = np.concatenate([array.ravel() for array in policy.numbers])
        outputs = len(estimator.outputs)
        signals = len(estimator.outputs) + len(estimator.inputs)
        own = NetworkBuffers(
            numbers=len(numbers), outputs=outputs, signals=signals, lags=policy.lags
        )
        own.network_numbers[:], own.trim_rate.value = numbers, trim
        own.decay.value = np.exp(-policy.lookahead / response) if policy.lookahead else 0
        self._policy = policy
        self.buffers.append(own)

    def reset(self) -> Body:
        return [_reset]

    def decide(self) -> Body:
        return [_ask, self._policy.prediction]


def _reset(window: Expr, y: Expr, u: Expr) -> Results:
    return {
        "window": ca.repmat(ca.vertcat(y, u).T, window.size1(), 1),
        "trim": ca.DM.zeros(y.shape),
    }


def _ask(
    window: Expr,
    trim: Expr,
    y: Expr,
    u: Expr,
    setpoint: Expr,
    input_limits: Expr,
    y_scaling: Expr,
    trim_rate: Expr,
    decay: Expr,
) -> Results:
    def within(values: Expr, spreads: float) -> Expr:
        return clip(values, -spreads * y_scaling[:, 1], spreads * y_scaling[:, 1])

    window = ca.vertcat(ca.vertcat(y, u).T, window)[: window.size1(), :]
    error = ca.if_else(finite(setpoint), setpoint - y, 0)
    free = all_of((input_limits[:, 0] < u) * (u < input_limits[:, 1]))
    trim = within(trim + free * trim_rate * within(error, TRIMMED_ERROR), LARGEST_TRIM)
    change = within((1 - decay) * (error + trim), LARGEST_REQUEST)
    return {"window": window, "trim": trim, "request": ca.vertcat(ca.vec(window), change)}
