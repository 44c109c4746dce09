"""Limits by signal name, checked and laid out as arrays, and the last word on every move."""

import functools
from dataclasses import dataclass

import casadi as ca
import numpy as np

from mpcrbf.codegen.buffers import Buffers, Scalar, parameter, scratch
from mpcrbf.codegen.expressions import clip, function
from mpcrbf.codegen.kernel import Kernels
from mpcrbf.core.checks import by_name, interval, number, position
from mpcrbf.core.scaling import SignalGroup
from mpcrbf.core.types import Array, Fields, Limit
from mpcrbf.estimation.estimator import Sample

from .law import Decision
from .settings import Settings


@dataclass(frozen=True)
class Bounds:
    """Lows in the first row and highs in the second, in the signals' units."""

    inputs: Array
    rates: Array
    outputs: Array

    @classmethod
    def of(cls, settings: Settings, inputs: SignalGroup, outputs: SignalGroup) -> "Bounds":
        """An input's side that is left out, or None, is that of its known range."""
        ranges = inputs.range
        rates, zones = (np.outer([-np.inf, np.inf], np.ones(len(g))) for g in (inputs, outputs))
        for name, limit in by_name(settings.limits, "limits").items():
            at = position(name, inputs.names + outputs.names)
            pair = interval(limit, name)
            if at >= len(inputs):
                zones[:, at - len(inputs)] = pair
                continue
            ranges[:, at] = np.where([side is None for side in limit], ranges[:, at], pair)
            if ranges[0, at] > ranges[1, at]:
                raise ValueError(
                    f"The limit {limit!r} of {name!r} lies outside its range in the data, "
                    f"{inputs.low[at]:g} to {inputs.high[at]:g}. Give both sides."
                )
        for name, rate in by_name(settings.rate_limits, "rate_limits").items():
            rates[:, position(name, inputs.names, "input")] = _rate(rate, name)
        return cls(ranges, rates, zones)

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

    It works in the inputs' own units, so that rounding cannot break a limit. Where the range and
    the rate disagree, the range wins.
    """

    def __init__(self, sample: Sample, decision: Decision) -> None:
        self.buffers = LimiterBuffers(inputs=len(sample.u))
        self.apply = Kernels(_limit(len(sample.u)), sample, decision, self.buffers)["limit"].run

    def configure(self, bounds: Bounds) -> None:
        self.buffers.input_limits[:], self.buffers.rate_limits[:] = bounds.inputs, bounds.rates


@functools.cache
def _limit(inputs: int) -> ca.Function:
    wanted, last = ca.SX.sym("wanted", inputs), ca.SX.sym("u", inputs)
    limits, rates = ca.SX.sym("limits", inputs, 2), ca.SX.sym("rates", inputs, 2)
    move = clip(clip(wanted, last + rates[:, 0], last + rates[:, 1]), limits[:, 0], limits[:, 1])
    arguments = {"wanted": wanted, "u": last, "input_limits": limits, "rate_limits": rates}
    return function("limit", arguments, {"move": move, "finite": ca.mmin(ca.fabs(wanted) < np.inf)})


def _rate(rate: Limit | float, name: str) -> tuple[float, float]:
    if not isinstance(rate, tuple | list | np.ndarray):
        size = number(rate, f"The rate limit of {name!r}", least=0)
        return -size, size
    low, high = interval(rate, name)
    if not low <= 0 <= high:
        raise ValueError(
            f"The rate limit of {name!r} must allow the input to stay still: low <= 0 <= high, "
            f"not {rate!r}."
        )
    return low, high
