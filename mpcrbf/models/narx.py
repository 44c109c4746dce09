"""A NARX model: blocks that share their past signals, as one state-space system, all scaled."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import NamedTuple

import casadi as ca
import numpy as np

from ..codegen.expressions import clip
from ..codegen.packing import Packing
from ..core.system import Equations
from ..core.types import Array, Expr, Fields
from ..data.window import Regressor, Window
from ..networks.novelty import Density
from ..networks.spares import Spares
from .block import NEAR_MARGIN, Block

HANDOVER = 0.5
"""How far outside the data, in spreads, the spare populations take over."""


class Slot(NamedTuple):
    """An entry of the state."""

    regressor: Regressor
    curve: tuple[int, int] | None = None
    """For a filter of a signal that has passed a curve: the block, and which of its curves."""
    mode: tuple[int, int] | None = None
    """For a hidden state, which is scaled as that output: the block, and which of its modes."""


@dataclass(frozen=True)
class Narx:
    """Each output comes from one of the `blocks`.

    `window` is a short one over all signals, which says where the plant is. The training range,
    the density and the spare populations are in its terms.
    """

    blocks: tuple[Block, ...]
    inputs: int
    """How many of the drivers, from the first, are inputs."""
    window: Window
    low: Array
    high: Array
    density: Density
    offset: Array
    """The disturbance that an adapted model was saved with."""
    spares: Spares | None = None

    @property
    def outputs(self) -> int:
        return len(self.window.output_lags)

    @property
    def linear(self) -> bool:
        placed = self.spares is not None and self.spares.sharpness.any()
        return all(block.linear for block in self.blocks) and not placed

    @property
    def depth(self) -> int:
        """The number of rows that the state covers."""
        return max(self.window.depth, *(block.window.depth for block in self.blocks))

    @property
    def input_delays(self) -> list[int]:
        """The dead time of each channel from an input."""
        pairs = (zip(block.drivers, block.window.delays, strict=True) for block in self.blocks)
        return [delay for own in pairs for driver, delay in own if driver < self.inputs] or [0]

    @cached_property
    def slots(self) -> list[Slot]:
        """The state: past outputs, filters and modes, which are estimated, then past drivers."""
        read = [Slot(regressor) for regressor in self.window.layout()]
        read += [slot for number in range(len(self.blocks)) for slot in self._read_by(number)]
        oldest = [0] * (self.outputs + len(self.window.delays))
        for (signal, age, _), *_ in read:
            oldest[signal] = max(oldest[signal], age)
        past = [
            Slot(Regressor(signal, age))
            for signal, most in enumerate(oldest)
            for age in range(signal >= self.outputs, most + 1)
        ]
        outputs = [slot for slot in past if slot.regressor.signal < self.outputs]
        filters = list(dict.fromkeys(slot for slot in read if slot.regressor.tau))
        last_inputs = [Slot(Regressor(self.outputs + i, 1)) for i in range(self.inputs)]
        older = [slot for slot in past[len(outputs) :] if slot not in last_inputs]
        modes = [slot for number in range(len(self.blocks)) for slot in self._modes_of(number)]
        return outputs + filters + modes + older + last_inputs

    @property
    def newest_outputs(self) -> list[int]:
        """Where they stand in the state."""
        return [self.slots.index(Slot(Regressor(i, 0))) for i in range(self.outputs)]

    @cached_property
    def state_signals(self) -> list[int]:
        """The signal that each entry of the state comes from."""
        return [slot.regressor.signal for slot in self.slots]

    @property
    def theta(self) -> Array:
        return np.concatenate([values.ravel() for values in self._numbers.values()])

    @property
    def network_terms(self) -> int:
        """Of the largest block. The others' weights are padded with zeros to as many."""
        return max(len(block.weights) for block in self.blocks)

    def adaptable_views(self, theta: Array) -> tuple[Array, Spares]:
        """Of the weights, a row an output, and of the spares, whose own are the last of those."""
        numbers = self._packing.views(theta)
        weights = numbers.weights.reshape(self.outputs, -1)
        centres = numbers.centres.reshape(len(numbers.sharpness), -1)
        own = weights[:, self.network_terms :].T
        return weights, Spares(centres, numbers.sharpness, numbers.trusted, own)

    def adapted(self, theta: Array, b: Array) -> "Narx":
        weights, spares = self.adaptable_views(theta.copy())
        blocks = tuple(
            replace(block, weights=weights[list(block.outputs), : len(block.weights)].T)
            for block in self.blocks
        )
        return replace(self, blocks=blocks, spares=spares, offset=self.offset + b)

    @cached_property
    def equations(self) -> Equations:
        theta, numbers = self._packing.symbols()
        state, b = ca.SX.sym("x", len(self.slots)), ca.SX.sym("b", self.outputs)
        u, d = ca.SX.sym("u", self.inputs), ca.SX.sym("d", len(self.window.delays) - self.inputs)
        now = self._present(state, ca.vertcat(u, d), numbers)
        x = ca.vertcat(*(now[Slot(regressor)] for regressor in self.window.layout()))
        weights = ca.reshape(numbers.weights, -1, self.outputs)
        terms = self.network_terms
        y = y_without_spares = self._next_outputs(now, weights, numbers.offset + b, numbers)
        novelty = self._novelty(x, numbers)
        inside = 1
        features = _own_slopes(y, weights[:terms, :])
        if self.spares:
            # What is learned outside the data goes to the spares, and leaves the inside alone.
            spares = Spares(numbers.centres, numbers.sharpness, numbers.trusted, weights[terms:, :])
            correction, novelty_among_spares = spares.expression(x)
            outside_by = ca.sumsqr(x - clip(x, numbers.low, numbers.high))
            inside = ca.exp(-clip(outside_by / HANDOVER**2, 0, 50))
            y = y + correction * (1 - inside)
            novelty = ca.fmin(novelty, novelty_among_spares)
            features = ca.vertcat(features * inside**2, _own_slopes(y, spares.weights))

        def step(next_y: Expr) -> ca.Function:
            def after(slot: Slot) -> Expr:
                signal, age, tau = slot.regressor
                if tau or slot.mode:
                    return now[slot]
                return now[Slot(Regressor(signal, age - 1))] if age else next_y[signal]

            return ca.Function(
                "step", [state, u, d, b, theta], [ca.vertcat(*map(after, self.slots))]
            )

        return Equations(
            step(y),
            ca.Function("output", [state, d, theta], [state[self.newest_outputs]]),
            ca.Function("novelty", [state, u, d, theta], [novelty]),
            self._rest(theta, numbers),
            estimated=sum(r.signal < self.outputs or r.tau > 0 for r, *_ in self.slots),
            step_without_spares=step(y_without_spares) if self.spares else None,
            regressors=ca.Function("window", [state, u, d, b, theta], [x, features, inside]),
        )

    def _rest(self, theta: Expr, numbers: Fields) -> ca.Function:
        sizes = self.outputs, self.inputs, len(self.window.delays) - self.inputs
        signals = [ca.SX.sym(name, size) for name, size in zip("yud", sizes, strict=True)]
        state = ca.vertcat(*signals)[self.state_signals]
        for i, slot in enumerate(self.slots):
            if slot.curve:
                number, own = slot.curve
                state[i] = self.blocks[number].curve(own, self._of_block(number, numbers))(state[i])
        for number, block in enumerate(self.blocks):
            if block.modes:
                at = [self.slots.index(slot) for slot in self._modes_of(number)]
                v = ca.vertcat(*signals[1:])[list(block.drivers)]
                state[at] = block.modes.at_rest(v, self._of_block(number, numbers))
        return ca.Function("rest", [*signals, theta], [state])

    def _read_by(self, number: int) -> list[Slot]:
        block = self.blocks[number]
        return [
            Slot(regressor, (number, own.signal) if own.tau and block.curves[own.signal] else None)
            for own, regressor in zip(
                block.window.layout(), block.regressors(self.outputs), strict=True
            )
        ]

    def _modes_of(self, number: int) -> list[Slot]:
        block = self.blocks[number]
        output = Regressor(block.outputs[0], 0)
        return [Slot(output, mode=(number, i)) for i in range(len(block.modes or ()))]

    def _present(self, state: Expr, drivers: Expr, numbers: Fields) -> dict[Slot, Expr]:
        """All that a window can read at time k: the state, the drivers, and the rest moved on."""
        now = dict(zip(self.slots, ca.vertsplit(state), strict=True))
        for signal, value in enumerate(ca.vertsplit(drivers), start=self.outputs):
            now[Slot(Regressor(signal, 0))] = value
        for slot in self.slots:
            signal, age, tau = slot.regressor
            if tau:
                value = now[Slot(Regressor(signal, age))]
                if slot.curve:
                    number, own = slot.curve
                    value = self.blocks[number].curve(own, self._of_block(number, numbers))(value)
                now[slot] = now[slot] + (value - now[slot]) / getattr(numbers, self._taus[slot])
        for number, block in enumerate(self.blocks):
            if block.modes:
                slots = self._modes_of(number)
                pairs = zip(block.drivers, block.window.delays, strict=True)
                v = ca.vertcat(*(now[Slot(Regressor(self.outputs + i, age))] for i, age in pairs))
                z = ca.vertcat(*(now[slot] for slot in slots))
                after = block.modes.after(z, v, self._of_block(number, numbers))
                now |= zip(slots, ca.vertsplit(after), strict=True)
        return now

    def _next_outputs(self, now: dict[Slot, Expr], weights: Expr, b: Expr, numbers: Fields) -> Expr:
        y = ca.SX.zeros(self.outputs)
        for number, block in enumerate(self.blocks):
            own = self._of_block(number, numbers)
            outputs = list(block.outputs)
            x = [
                now[slot] if regressor.tau else block.curve(regressor.signal, own)(now[slot])
                for regressor, slot in zip(
                    block.window.layout(), self._read_by(number), strict=True
                )
            ]
            own_weights = weights[: len(block.weights), outputs]
            added = b[outputs]
            if block.modes:
                added += own.modes_effect.T @ ca.vertcat(*map(now.get, self._modes_of(number)))
            values = block.next_outputs(ca.vertcat(ca.SX(0, 1), *x), own_weights, added, own)
            y[outputs] = ca.vertcat(*values)
        return y

    def _novelty(self, x: Expr, numbers: Fields) -> Expr:
        """Whatever the density says, a window beyond the range and its near margin is novel."""
        width = (numbers.high - numbers.low) * (1 + 2 * NEAR_MARGIN)
        toward_edge = ca.mmax(ca.fabs(2 * x - numbers.low - numbers.high) / (width + 1e-9))
        return ca.fmax(self.density.expression(x, numbers.density), 4 * toward_edge - 3)

    def _of_block(self, number: int, numbers: Fields) -> Fields:
        names = self.blocks[number].numbers
        return Fields(**{name: getattr(numbers, f"block{number}_{name}") for name in names})

    @cached_property
    def _taus(self) -> dict[Slot, str]:
        """The name of each filter's time constant among the numbers."""
        return {slot: f"tau{i}" for i, slot in enumerate(self.slots) if slot.regressor.tau}

    @cached_property
    def _numbers(self) -> dict[str, Array]:
        weights = np.zeros((self.outputs, self.network_terms))
        places = {}
        for block in self.blocks:
            weights[list(block.outputs), : len(block.weights)] = block.weights.T
        if spares := self.spares:
            weights = np.hstack([weights, spares.weights.T])
            places = {name: getattr(spares, name) for name in ("centres", "sharpness", "trusted")}
        numbers = {"weights": weights, "offset": self.offset, **places}
        for number, block in enumerate(self.blocks):
            numbers |= {f"block{number}_{name}": value for name, value in block.numbers.items()}
        numbers |= {name: np.array(slot.regressor.tau) for slot, name in self._taus.items()}
        return numbers | {"low": self.low, "high": self.high, "density": self.density.numbers}

    @cached_property
    def _packing(self) -> Packing[Fields]:
        return Packing(Fields, **{name: values.size for name, values in self._numbers.items()})

    def __getstate__(self) -> dict[str, object]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


def _own_slopes(y: Expr, weights: Expr) -> Expr:
    """A column for each output: its slopes by its own column of weights."""
    return ca.horzcat(*(ca.gradient(y[i], weights[:, i]) for i in range(y.numel())))
