"""Limits by signal name, checked and laid out as arrays, and the last word on every move."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import casadi as ca
import numpy as np

from mpcrbf.codegen.buffers import Buffers, Scalar, parameter, scratch
from mpcrbf.codegen.expressions import clip, function
from mpcrbf.codegen.kernel import Kernels
from mpcrbf.core.checks import by_name, interval, position, rate_interval
from mpcrbf.core.scaling import SignalGroup
from mpcrbf.core.types import Array, Default, Expr, Fields, Limit, Mask
from mpcrbf.estimation.estimator import Sample

from .settings import Settings


@dataclass(frozen=True)
class Bounds:
    """Lows in the first row and highs in the second, in the signals' units."""

    inputs: Array
    rates: Array
    outputs: Array
    defaults: Mask
    """The sides of `inputs` that nobody stated."""
    idle_inputs: Mask
    idle_outputs: Mask
    """Those that are out of service."""

    @classmethod
    def of(cls, settings: Settings, inputs: SignalGroup, outputs: SignalGroup) -> "Bounds":
        """An input's side that is left out, or None, is that of its known range."""
        ranges, defaults = inputs.range, np.full((2, len(inputs)), not inputs.range_is_stated)
        rates, zones = (np.outer([-np.inf, np.inf], np.ones(len(g))) for g in (inputs, outputs))
        for name, limit in by_name(settings.limits, "limits").items():
            at = position(name, inputs.names + outputs.names)
            pair = interval(limit, name)
            if at >= len(inputs):
                zones[:, at - len(inputs)] = pair
                continue
            for side, given in enumerate(limit):
                if given is not None:
                    ranges[side, at], defaults[side, at] = pair[side], isinstance(given, Default)
            if ranges[0, at] > ranges[1, at]:
                raise ValueError(
                    f"The limit {limit!r} of {name!r} lies outside its range in the data, "
                    f"{inputs.low[at]:g} to {inputs.high[at]:g}. Give both sides."
                )
        for name, rate in by_name(settings.rate_limits, "rate_limits").items():
            rates[:, position(name, inputs.names, "input")] = rate_interval(rate, name)
        idle = (np.zeros(len(group), dtype=bool) for group in (inputs, outputs))
        return cls(ranges, rates, zones, defaults, *idle)

    def input_settings(self, inputs: SignalGroup) -> dict[str, Limit]:
        """As `limits` that give these bounds again."""
        low, high = (
            [(Default if default else float)(side) for side, default in zip(*row, strict=True)]
            for row in zip(self.inputs, self.defaults, strict=True)
        )
        return dict(zip(inputs.names, zip(low, high, strict=True), strict=True))

    def holding(self, u: Array) -> "Bounds":
        """With the default sides stretched to hold these inputs."""
        stretched = np.fmin(self.inputs[0], u), np.fmax(self.inputs[1], u)
        return replace(self, inputs=np.where(self.defaults, stretched, self.inputs))

    def without(self, inputs: Mask, outputs: Mask) -> "Bounds":
        """Those inputs stay wherever they are, and those outputs have no limits."""
        anywhere = np.array([[-np.inf], [np.inf]])
        return replace(
            self,
            inputs=np.where(inputs, anywhere, self.inputs),
            rates=np.where(inputs, 0.0, self.rates),
            outputs=np.where(outputs, anywhere, self.outputs),
            idle_inputs=inputs,
            idle_outputs=outputs,
        )

    def write_scaled(self, fields: Fields, inputs: SignalGroup, outputs: SignalGroup) -> None:
        """Fill in the fields that `scaled_limit_sizes` names."""
        fields.u_low[:], fields.u_high[:] = inputs.scale(self.inputs)
        fields.rate_low[:], fields.rate_high[:] = self.rates / inputs.spread
        fields.y_low[:], fields.y_high[:] = outputs.scale(self.outputs)


def scaled_limit_sizes(inputs: int, outputs: int) -> dict[str, int]:
    """The limits as fields of a law's own numbers."""
    sizes = {"u": inputs, "rate": inputs, "y": outputs}
    return {f"{name}_{side}": size for name, size in sizes.items() for side in ("low", "high")}


class LimiterBuffers(Buffers):
    input_limits: Array = parameter(2, "inputs")
    rate_limits: Array = parameter(2, "inputs")
    move: Array = scratch("inputs")
    finite: Scalar = scratch()


class Limiter:
    """`apply()` clips the decision's `wanted` into `buffers.move`.

    It works in the inputs' own units, so that rounding cannot break a limit.
    """

    def __init__(self, sample: Sample, decision: Buffers) -> None:
        self.buffers = LimiterBuffers(inputs=len(sample.u))
        self.apply = Kernels(_limit(len(sample.u)), sample, decision, self.buffers)["limit"].run

    def configure(self, bounds: Bounds) -> None:
        self.buffers.input_limits[:], self.buffers.rate_limits[:] = bounds.inputs, bounds.rates


def limited(wanted: Expr, last: Expr, limits: Sequence[Expr], rates: Sequence[Expr]) -> Expr:
    """The rate has the last word, so an input outside its limits comes back at that rate."""
    return clip(clip(wanted, *limits), last + rates[0], last + rates[1])


@functools.cache
def _limit(inputs: int) -> ca.Function:
    wanted, last = ca.SX.sym("wanted", inputs), ca.SX.sym("u", inputs)
    limits, rates = ca.SX.sym("limits", inputs, 2), ca.SX.sym("rates", inputs, 2)
    move = limited(wanted, last, ca.horzsplit(limits), ca.horzsplit(rates))
    arguments = {"wanted": wanted, "u": last, "input_limits": limits, "rate_limits": rates}
    return function("limit", arguments, {"move": move, "finite": ca.mmin(ca.fabs(wanted) < np.inf)})
