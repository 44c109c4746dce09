"""Dead times, as shift registers that are added to a plant's state.

A dead time of (n + f) samples, with n whole and 0 <= f < 1, turns a signal s into

    s[k-n-1] for the first f of the sample, and then s[k-n]      for a held input, in `derivatives`
    f s[k-n-1] + (1 - f) s[k-n]                                  in `update`, and for an output
"""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import casadi as ca

from ..codegen.expressions import function
from ..core.checks import by_name, number, position
from ..core.types import Expr
from .plant_equations import PlantEquations

StatedDeadTimes = Mapping[Any, float]
"""By input, parameter or output; or by (state, input or parameter), for that one equation."""
LONGEST = 2000
"""In samples."""


class PastValues(NamedTuple):
    """Where each signal's past stands in a plant's state, newest first."""

    inputs: list[range]
    parameters: list[range]
    outputs: list[range]


class DeadTimes:
    """The drivers are the inputs and then the parameters."""

    def __init__(
        self,
        stated: StatedDeadTimes | None,
        states: Sequence[str],
        inputs: Sequence[str],
        parameters: Sequence[str],
        outputs: Sequence[str],
        dt: float,
        continuous: bool,
    ) -> None:
        drivers = [*inputs, *parameters]
        names, channels = [*drivers, *outputs], {}
        self._drivers = len(drivers)
        self._outputs = [0.0] * len(outputs)
        given = by_name(stated, "dead_times")
        for key in sorted(given, key=lambda key: isinstance(key, tuple)):  # pairs overrule
            samples = _in_samples(given[key], key, dt)
            if isinstance(key, tuple) and len(key) == 2:
                at = position(key[1], drivers, "input or parameter")
                channels[position(key[0], states, "state"), at] = samples
            elif (at := position(str(key), names)) < len(drivers):
                channels |= {(row, at): samples for row in range(len(states))}
            else:
                self._outputs[at - len(drivers)] = samples
        self._channels = {pair: samples for pair, samples in channels.items() if samples}
        # The registers shift before `derivatives` are integrated, which so need one more.
        self._depths = [
            math.ceil(longest) + (continuous and longest > 0)
            for longest in map(self._longest_of, range(len(drivers)))
        ] + [math.ceil(samples) for samples in self._outputs]
        self._continuous = continuous
        # The outputs' come first, beside the states: a filter need not estimate the others.
        self._order = [*range(len(drivers), len(names)), *range(len(drivers))]
        self.registers: list[str] = []
        places = [range(0)] * len(names)
        for signal in self._order:
            first = len(states) + len(self.registers)
            places[signal] = range(first, first + self._depths[signal])
            self.registers += [f"{names[signal]}_{n + 1}" for n in range(self._depths[signal])]
        self.past_values = PastValues(
            places[: len(inputs)], places[len(inputs) : len(drivers)], places[len(drivers) :]
        )
        from_inputs = max(map(self._longest_of, range(len(inputs))))
        self.longest = math.ceil(from_inputs + max(self._outputs))
        """From any input to any output, in samples."""

    def added_to(
        self, x: Expr, u: Expr, p: Expr, jump: Expr, rate: Expr, y: Expr
    ) -> PlantEquations:
        present = ca.vertsplit(ca.vertcat(u, p, y))
        lines = [ca.SX.sym("past", depth) for depth in self._depths]
        ages = [ca.vertcat(now, line) for now, line in zip(present, lines, strict=True)]
        shifted = [ages[signal][: self._depths[signal], 0] for signal in self._order]
        resting = [ca.repmat(present[signal], self._depths[signal], 1) for signal in self._order]

        def interpolated(signal: int, samples: float) -> Expr:
            whole = int(samples)
            part = samples % 1
            newer = ages[signal][whole]
            return newer + part * (ages[signal][whole + 1] - newer) if part else newer

        def held_from(start: float) -> Callable[[int, float], Expr]:
            def held(signal: int, samples: float) -> Expr:
                age = math.ceil(round(samples - start, 9))
                return lines[signal][age] if age else present[signal]

            return held

        def delayed(equations: Expr, past: Callable[[int, float], Expr]) -> Expr:
            result = ca.SX(equations)
            for (row, driver), samples in self._channels.items():
                result[row] = ca.substitute(result[row], present[driver], past(driver, samples))
            return result

        state = ca.vertcat(x, *(lines[signal] for signal in self._order))
        given = {"x": state, "u": u, "p": p}
        still = ca.SX(len(self.registers), 1)
        switches = {
            round(samples % 1, 9) for samples in self._channels.values() if self._continuous
        }
        pieces = []
        for start, end in pairwise(sorted({0.0, 1.0} | switches)):
            rates = ca.vertcat(delayed(rate, held_from(start)) if self._continuous else rate, still)
            pieces.append((end - start, function("rate", given, {"rate": rates})))
        read = [interpolated(self._drivers + i, samples) for i, samples in enumerate(self._outputs)]
        return PlantEquations(
            function("jump", given, {"after": ca.vertcat(delayed(jump, interpolated), *shifted)}),
            tuple(pieces),
            function("output", {"x": state, "p": p}, {"y": ca.vertcat(*read)}),
            function("output", {"x": state, "p": p}, {"y": y}),
            function("without_history", given, {"state": ca.vertcat(x, *resting)}),
            self._shortest(ca.horzcat(jump, rate), u),
        )

    def _shortest(self, equations: Expr, u: Expr) -> int:
        acting = (
            self._channels.get((row, i), 0.0)
            for row in range(equations.size1())
            for i in range(u.numel())
            if ca.depends_on(equations[row, :], u[i])
        )
        return int(min(acting, default=0)) + int(min(self._outputs))

    def _longest_of(self, driver: int) -> float:
        return max((n for (_, own), n in self._channels.items() if own == driver), default=0.0)


def _in_samples(time: float, key: object, dt: float) -> float:
    samples = round(number(time, f"The dead time of {key!r}", least=0) / dt, 9)
    if samples > LONGEST:
        raise ValueError(
            f"The dead time of {key!r} is {samples:,.0f} samples, and may be {LONGEST:,}. "
            "Give it in the plant's time unit, or use a longer `dt`."
        )
    return samples
