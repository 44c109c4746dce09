"""A NARX model: a window and a network as one state-space system, in scaled signals."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import casadi as ca
import numpy as np

from ..codegen.expressions import clip
from ..codegen.packing import Packing
from ..core.system import Equations
from ..core.types import Array, Expr, Fields
from ..data.window import Window
from ..networks.basis import Basis, is_linear
from ..networks.novelty import Density
from ..networks.spares import Spares

NEAR_MARGIN, FAR_MARGIN = 0.15, 3.0
"""Beyond the training range, in spans of it. The near one leaves room for noise and overshoot."""
HANDOVER = 0.5
"""How far outside the data, in spreads, the spare populations take over."""

Slot = tuple[int, int]
"""(signal, age) for a past value, or (signal, -1 - i) for a driver's filter i."""


@dataclass(frozen=True)
class Narx:
    """y[k+1] = network(near) + (far - near) @ backbone + offset + b, for the regressors x.

    `near` is x clipped to the training range and a margin, so the network never extrapolates far.
    Outside, the stable linear `backbone` carries on, and sees outputs only up to three spans away
    (`far`). Outputs are thus bounded whenever the inputs are. A linear model is never clipped.
    """

    window: Window
    inputs: int
    """How many of the window's drivers, from the first, are inputs."""
    basis: Basis
    weights: Array
    backbone: Array
    low: Array
    high: Array
    """The regressors' training range."""
    density: Density
    offset: Array
    """The disturbance that an adapted model was saved with."""
    spares: Spares | None = None

    @property
    def outputs(self) -> int:
        return len(self.window.output_lags)

    @property
    def linear(self) -> bool:
        return is_linear(self.basis) and not (self.spares and self.spares.sharpness.any())

    @cached_property
    def slots(self) -> list[Slot]:
        """The state: past outputs and filters, which are estimated, then past drivers."""
        window = self.window
        drivers = range(self.outputs, self.outputs + len(window.delays))
        filters = [(signal, -1 - i) for signal in drivers for i in range(len(window.filters))]
        last_inputs = [(signal, 1) for signal in drivers[: self.inputs]]
        depths = map(sum, zip(window.delays, window.driver_lags, strict=True))
        pairs = zip(drivers, depths, strict=True)
        past = [(signal, age) for signal, depth in pairs for age in range(1, depth)]
        older = [slot for slot in past if slot not in last_inputs]
        return window.columns()[: window.fed_back] + filters + older + last_inputs

    def rest(self, y: Array, u: Array, d: Array) -> Array:
        return np.concatenate([y, u, d])[[signal for signal, _ in self.slots]]

    @property
    def theta(self) -> Array:
        return np.concatenate([values.ravel() for values in self._numbers.values()])

    def adaptable_views(self, theta: Array) -> tuple[Array, Spares]:
        """Of the weights, a row an output, and of the spares, whose own are the last of those."""
        numbers = self._packing.views(theta)
        weights = numbers.weights.reshape(self.outputs, -1)
        centres = numbers.centres.reshape(len(numbers.sharpness), -1)
        own = weights[:, len(self.weights) :].T
        return weights, Spares(centres, numbers.sharpness, numbers.trusted, own)

    def adapted(self, theta: Array, b: Array) -> "Narx":
        weights, spares = self.adaptable_views(theta.copy())
        network = weights[:, : len(self.weights)].T
        return replace(self, weights=network, spares=spares, offset=self.offset + b)

    @cached_property
    def equations(self) -> Equations:
        theta, numbers = self._packing.symbols()
        state, b = ca.SX.sym("x", len(self.slots)), ca.SX.sym("b", self.outputs)
        u, d = ca.SX.sym("u", self.inputs), ca.SX.sym("d", len(self.window.delays) - self.inputs)
        x, shifted = self._shifted(state, ca.vertcat(u, d))
        weights, terms = ca.reshape(numbers.weights, -1, self.outputs), len(self.weights)
        y = y_without_spares = self._network(x, weights[:terms, :], numbers) + numbers.offset + b
        features = ca.gradient(y[0], weights[:terms, 0])
        novelty, inside = self._novelty(x, numbers), 1
        if self.spares:
            # What is learned outside the data goes to the spares, and leaves the inside alone.
            spares = Spares(numbers.centres, numbers.sharpness, numbers.trusted, weights[terms:, :])
            correction, novelty_among_spares = spares.expression(x)
            outside_by = ca.sumsqr(x - clip(x, numbers.low, numbers.high))
            inside = ca.exp(-clip(outside_by / HANDOVER**2, 0, 50))
            y, novelty = y + correction * (1 - inside), ca.fmin(novelty, novelty_among_spares)
            features = ca.vertcat(features * inside**2, ca.gradient(y[0], spares.weights[:, 0]))

        def step(next_y: Expr) -> ca.Function:
            after = shifted | {(i, 0): value for i, value in enumerate(ca.vertsplit(next_y))}
            next_state = ca.vertcat(*(after[slot] for slot in self.slots))
            return ca.Function("step", [state, u, d, b, theta], [next_state])

        newest = state[[self.slots.index((i, 0)) for i in range(self.outputs)]]
        return Equations(
            step(y),
            ca.Function("output", [state, d, theta], [newest]),
            ca.Function("novelty", [state, u, d, theta], [novelty]),
            estimated=self.window.fed_back + len(self.window.filters) * len(self.window.delays),
            step_without_spares=step(y_without_spares) if self.spares else None,
            regressors=ca.Function("window", [state, u, d, theta], [x, features, inside]),
        )

    def _shifted(self, state: Expr, drivers: Expr) -> tuple[Expr, dict[Slot, Expr]]:
        """The regressors, and the next state's values, all but the newest outputs."""
        now = dict(zip(self.slots, ca.vertsplit(state), strict=True))
        now |= {(self.outputs + i, 0): value for i, value in enumerate(ca.vertsplit(drivers))}
        aged = {(signal, age + 1): value for (signal, age), value in now.items() if age >= 0}
        filters = {
            (signal, -1 - i): now[signal, -1 - i]
            + (now[signal, delay] - now[signal, -1 - i]) * (1 / tau)
            for signal, delay in enumerate(self.window.delays, start=self.outputs)
            for i, tau in enumerate(self.window.filters)
        }
        lagged = (now[column] for column in self.window.columns())
        return ca.vertcat(*lagged, *filters.values()), aged | filters

    def _network(self, x: Expr, weights: Expr, numbers: Fields) -> Expr:
        shape = ca.reshape(numbers.shape, self.basis.shape.shape)
        if is_linear(self.basis):
            return self.basis.expression(x, shape, weights)
        fed = self.window.fed_back
        near = clip(x, numbers.near_low, numbers.near_high)
        far = ca.vertcat(clip(x[:fed], numbers.far_low[:fed], numbers.far_high[:fed]), x[fed:])
        backbone = ca.reshape(numbers.backbone, self.backbone.shape)
        return self.basis.expression(near, shape, weights) + backbone.T @ (far - near)

    def _novelty(self, x: Expr, numbers: Fields) -> Expr:
        """Whatever the density says, a window beyond the range and its near margin is novel."""
        low, high = numbers.near_low, numbers.near_high
        toward_edge = ca.mmax(ca.fabs(2 * x - low - high) / (high - low + 1e-9))  # 1 at the edge
        return ca.fmax(self.density.expression(x, numbers.density), 4 * toward_edge - 3)

    @cached_property
    def _numbers(self) -> dict[str, Array]:
        """Matrices are transposed, since CasADi stores them by column."""
        span, weights, places = self.high - self.low, self.weights, {}
        if spares := self.spares:
            weights = np.vstack([weights, spares.weights])
            places = {name: getattr(spares, name) for name in ("centres", "sharpness", "trusted")}
        return {
            "weights": weights.T,
            "offset": self.offset,
            **places,
            "shape": self.basis.shape.T,
            "backbone": self.backbone.T,
            "low": self.low,
            "high": self.high,
            "near_low": self.low - NEAR_MARGIN * span,
            "near_high": self.high + NEAR_MARGIN * span,
            "far_low": self.low - FAR_MARGIN * span,
            "far_high": self.high + FAR_MARGIN * span,
            "density": self.density.numbers,
        }

    @cached_property
    def _packing(self) -> Packing[Fields]:
        return Packing(Fields, **{name: values.size for name, values in self._numbers.items()})

    def __getstate__(self) -> dict[str, object]:
        return {field.name: getattr(self, field.name) for field in fields(self)}
