"""A window and a network as one state-space system, in standardised signals."""

from dataclasses import dataclass, fields
from functools import cached_property

import casadi as ca
import numpy as np

from ..core.kernel import Record, clip
from ..core.system import Equations
from ..core.types import Array, Expr
from ..data.window import Window
from ..networks.basis import Basis, is_linear
from ..networks.novelty import Density
from .reserves import Reserves, reserve_terms

BOX_MARGIN = 0.15
FAR_MARGIN = 3.0
HANDOVER = 0.5
"""How far outside the data, in spreads, the reserves take over."""


@dataclass(frozen=True)
class Recurrence:
    """y[k+1] = network(near) + (far - near) @ backbone + offset + b, for the regressors x.

    `near` is x clipped to the training range and a margin, so the network never extrapolates far.
    Outside, the stable linear `backbone` carries on, and sees outputs only up to three spans away
    (`far`). Outputs are thus bounded whenever the inputs are. A linear model is never clipped.
    """

    window: Window
    inputs: int
    basis: Basis
    weights: Array
    backbone: Array
    low: Array
    high: Array
    density: Density
    offset: Array
    reserves: Reserves | None = None

    @property
    def linear(self) -> bool:
        return is_linear(self.basis) and not (self.reserves and self.reserves.sharpness.any())

    @cached_property
    def slots(self) -> list[tuple[int, int]]:
        """The state: (signal, age) for each past value, and (signal, -1 - i) for filter i."""
        window, outputs = self.window, len(self.window.output_lags)
        drivers = range(outputs, outputs + len(window.delays))
        filters = [(signal, -1 - i) for signal in drivers for i in range(len(window.filters))]
        last = [(signal, 1) for signal in drivers[: self.inputs]]
        depths = map(sum, zip(window.delays, window.driver_lags, strict=True))
        past = [
            (s, age) for s, depth in zip(drivers, depths, strict=True) for age in range(1, depth)
        ]
        older = [slot for slot in past if slot not in last]
        return window.columns()[: window.fed_back] + filters + older + last

    def rest(self, y: Array, u: Array, d: Array) -> Array:
        return np.concatenate([y, u, d])[[signal for signal, _ in self.slots]]

    @cached_property
    def numbers(self) -> dict[str, Array]:
        span = self.high - self.low
        spare = self.reserves
        places = (
            {n: getattr(spare, n) for n in ("centres", "sharpness", "trusted")} if spare else {}
        )
        return {
            "weights": (np.vstack([self.weights, spare.weights]) if spare else self.weights).T,
            "offset": self.offset,
            **places,
            "shape": self.basis.shape.T,
            "backbone": self.backbone.T,
            "low": self.low - BOX_MARGIN * span,
            "high": self.high + BOX_MARGIN * span,
            "data_low": self.low,
            "data_high": self.high,
            "far_low": self.low - FAR_MARGIN * span,
            "far_high": self.high + FAR_MARGIN * span,
            "density": self.density.numbers,
        }

    @cached_property
    def record(self) -> Record:
        return Record(**{name: values.size for name, values in self.numbers.items()})

    @property
    def theta(self) -> Array:
        return np.concatenate([values.ravel() for values in self.numbers.values()])

    @cached_property
    def equations(self) -> Equations:
        window, outputs = self.window, len(self.window.output_lags)
        theta, t = self.record.symbols()
        state, bias = ca.SX.sym("x", len(self.slots)), ca.SX.sym("b", outputs)
        u, d = ca.SX.sym("u", self.inputs), ca.SX.sym("d", len(window.delays) - self.inputs)
        value = {slot: state[i] for i, slot in enumerate(self.slots)}
        value |= {(outputs + i, 0): v for i, v in enumerate(ca.vertsplit(ca.vertcat(u, d)))}
        after = {(signal, age + 1): v for (signal, age), v in value.items() if age >= 0}
        filtered = []
        for signal, delay in enumerate(window.delays, start=outputs):
            for i, tau in enumerate(window.filters):
                before = value[signal, -1 - i]
                filtered.append(before + (value[signal, delay] - before) * (1 / tau))
                after[signal, -1 - i] = filtered[-1]
        x = ca.vertcat(*(value[column] for column in window.columns()), *filtered)
        weights, novelty = ca.reshape(t.weights, -1, outputs), self.density.expression(x, t.density)
        # Whatever the density says, a window beyond the range and its margin is novel.
        beyond = ca.mmax(ca.fabs(2 * x - t.low - t.high) / (t.high - t.low + 1e-9))
        novelty = ca.fmax(novelty, 4 * beyond - 3)
        y = self._next_outputs(x, weights[: len(self.weights), :], t) + t.offset + bias
        lean, inside = y, 1
        learned = ca.gradient(y[0], weights[: len(self.weights), 0])
        if self.reserves:
            spare = weights[len(self.weights) :, :]
            correction, nearby = reserve_terms(x, t, spare)
            # What is learned outside the data goes to the reserves, and leaves the inside alone.
            inside = ca.exp(
                -clip(ca.sumsqr(x - clip(x, t.data_low, t.data_high)) / HANDOVER**2, 0, 50)
            )
            y, novelty = y + correction * (1 - inside), ca.fmin(novelty, nearby)
            learned = ca.vertcat(learned * inside**2, ca.gradient(y[0], spare[:, 0]))

        def step(outputs: Expr) -> ca.Function:
            newest = {(i, 0): value for i, value in enumerate(ca.vertsplit(outputs))}
            following = ca.vertcat(*((after | newest)[slot] for slot in self.slots))
            return ca.Function("step", [state, u, d, bias, theta], [following])

        newest = ca.vertcat(*(value[i, 0] for i in range(outputs)))
        return Equations(
            step(y),
            ca.Function("output", [state, d, theta], [newest]),
            ca.Function("novelty", [state, u, d, theta], [novelty]),
            estimated=window.fed_back + len(filtered),
            lean_step=step(lean) if self.reserves else None,
            regressors=ca.Function("window", [state, u, d, theta], [x, learned, inside]),
        )

    def __getstate__(self) -> dict[str, object]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def _next_outputs(self, x: Expr, weights: Expr, t: Expr) -> Expr:
        shape = ca.reshape(t.shape, self.basis.shape.shape)
        if is_linear(self.basis):
            return self.basis.expression(x, shape, weights)
        fed = self.window.fed_back
        near = clip(x, t.low, t.high)
        far = ca.vertcat(clip(x[:fed], t.far_low[:fed], t.far_high[:fed]), x[fed:])
        backbone = ca.reshape(t.backbone, self.backbone.shape)
        return self.basis.expression(near, shape, weights) + backbone.T @ (far - near)


def spectral_radius(window: Window, weights: Array) -> float:
    """The size of a linear model's slowest pole."""
    columns = window.columns()[: window.fed_back]
    companion = np.zeros((len(columns), len(columns)))
    for row, (signal, age) in enumerate(columns):
        if age:
            companion[row, row - 1] = 1.0
        else:
            companion[row] = weights[1 : len(columns) + 1, signal]
    return float(np.abs(np.linalg.eigvals(companion)).max())


def stabilised(window: Window, weights: Array, mean: Array) -> Array:
    """A linear model's weights, with any unstable poles drawn in to the unit circle."""
    columns, radius = window.columns()[: window.fed_back], spectral_radius(window, weights)
    if radius <= 1:
        return weights
    result = weights.copy()
    result[1 : len(columns) + 1] /= radius ** np.array([[age + 1] for _, age in columns])
    result[0] += mean @ (weights - result)[1:]
    return result
