"""A plant made of python-control systems, chosen or blended by a scheduling variable."""

from collections.abc import Mapping
from typing import Any

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike

from mpcrbf.core.checks import number, position
from mpcrbf.core.signals import Signal, names_of
from mpcrbf.core.types import Expr, Fields
from mpcrbf.models.dead_times import StatedDeadTimes
from mpcrbf.models.equation_plant import EquationPlant

from .realisation import realised


class GainScheduled(EquationPlant):
    """dx/dt, or x+, = A(s) x + B(s) (u + load), and y = C x, from `{value of s: system}`.

    `by` names s: an output, an input, or a new parameter that scenarios can change. Between the
    values the matrices are interpolated or, without `blend`, those of the nearest are used. Signals
    are named by the first system. A discrete system sets `dt`; a continuous one needs it.

    `dead_times` are by input or output. For transfer functions they may also be by (output, input),
    or a matrix with a row for each output.
    """

    def __init__(
        self,
        systems: Mapping[float, Any],
        by: str,
        *,
        blend: bool = True,
        dead_times: StatedDeadTimes | ArrayLike | None = None,
        **settings: Any,
    ) -> None:
        if not systems:
            raise ValueError("Give at least one system, as {value: system}.")
        self._levels = sorted(number(level, "A scheduling value") for level in systems)
        first, self._by, self._blend = systems[self._levels[0]], by, blend
        parts = [realised(systems[level], like=first) for level in self._levels]
        if any(s.dt != first.dt for s in systems.values()) or any(
            b.shape != parts[0][1].shape or not np.allclose(c, parts[0][2]) for _, b, c, _ in parts
        ):
            raise ValueError(
                "The systems must have one time base, the same sizes and one C matrix, so that "
                "they can share a state. Transfer functions of one order always do."
            )
        self._dynamics = [np.hstack([a, b]) for a, b, *_ in parts]
        self._c = parts[0][2]
        self._discrete = first.isdtime(strict=True)
        settings["dt"] = sample_time(first, settings.get("dt"))
        self.states = tuple(Signal(f"state {i}") for i in range(len(self._c.T)))
        self.inputs = tuple(Signal(name) for name in first.input_labels)
        self.outputs = tuple(Signal(name) for name in first.output_labels)
        own = by in names_of(self.inputs + self.outputs) or len(parts) == 1
        self.parameters = (Signal("load"), *[Signal(by, nominal=self._levels[0])] * (not own))
        super().__init__(dead_times=self._by_state(dead_times, parts[0].channels), **settings)

    @property
    def continuous(self) -> bool:
        return not self._discrete

    def derivatives(self, v: Fields) -> list[Expr]:
        return self._law(v)

    def update(self, v: Fields) -> list[Expr] | None:
        return self._law(v) if self._discrete else None

    def measure(self, v: Fields) -> list[Expr]:
        x = ca.vertcat(*(getattr(v, signal.name) for signal in self.states))
        return list(ca.vertsplit(ca.sparsify(ca.DM(self._c)) @ x))

    def _law(self, v: Fields) -> list[Expr]:
        x = [getattr(v, signal.name) for signal in self.states]
        z = ca.vertcat(*x, *(getattr(v, signal.name) + v.load for signal in self.inputs))
        result, *others = laws = [ca.sparsify(ca.DM(m)) @ z for m in self._dynamics]
        for i, law in enumerate(others):
            low = self._levels[i]
            high = self._levels[i + 1]
            s = self._scheduler(v)
            share = ca.fmin(ca.fmax((s - low) / (high - low), 0), 1)
            result = result + (share if self._blend else share > 0.5) * (law - laws[i])
        return list(ca.vertsplit(result))

    def _by_state(self, stated: Any, channels: list[tuple[int, int]]) -> StatedDeadTimes:
        """In a transfer function the load shares the dead time of the input that it adds to."""
        inputs, outputs = names_of(self.inputs), names_of(self.outputs)
        if stated is not None and not isinstance(stated, Mapping):
            if (matrix := np.atleast_2d(stated)).shape != (len(outputs), len(inputs)):
                raise ValueError(
                    f"`dead_times` needs a row for each of {outputs}, and a column for each of "
                    f"{inputs}."
                )
            stated = {(outputs[i], inputs[j]): time for (i, j), time in np.ndenumerate(matrix)}
            if not channels and len(outputs) == 1:
                stated = {u: time for (_, u), time in stated.items()}
        pairs = {key: time for key, time in (stated or {}).items() if isinstance(key, tuple)}
        result = {key: time for key, time in (stated or {}).items() if key not in pairs}
        if pairs and not channels:
            raise ValueError(
                "A dead time for each channel needs transfer functions. Use control.tf(system)."
            )
        times = {
            (position(y, outputs, "output"), position(u, inputs, "input")): t
            for (y, u), t in pairs.items()
        }
        for state, (row, column) in zip(self.states, channels, strict=False):
            time = times.get((row, column), result.get(inputs[column], 0))
            result |= {(state.name, inputs[column]): time, (state.name, "load"): time}
        return result

    def _scheduler(self, v: Fields) -> Expr:
        if self._by in names_of(self.outputs):
            return self.measure(v)[position(self._by, names_of(self.outputs))]
        return getattr(v, self._by)


def sample_time(system: Any, dt: float | None) -> float:
    """A discrete system's own, or else the one that is given."""
    if not system.isdtime(strict=True):
        if dt is None:
            raise ValueError("A continuous system needs a sample time. Give `dt`.")
        return dt
    if system.dt is True:
        return 1.0 if dt is None else dt
    if dt not in (None, system.dt):
        raise ValueError(f"The system is sampled every {system.dt:g}; leave `dt` out.")
    return float(system.dt)
