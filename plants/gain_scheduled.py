"""A plant made of python-control systems, chosen or blended by a scheduling variable."""

from collections.abc import Mapping
from typing import Any

import casadi as ca
import numpy as np

from mpcrbf.core.checks import number, position
from mpcrbf.core.signals import Signal, names_of
from mpcrbf.core.types import Array, Expr, Fields
from mpcrbf.models.equation_plant import EquationPlant


class GainScheduled(EquationPlant):
    """dx/dt, or x+, = A(s) x + B(s) (u + load), and y = C x, from `{value of s: system}`.

    `by` names s: an output, an input, or a new parameter that scenarios can change. Between the
    values the matrices are interpolated or, without `blend`, those of the nearest are used. Signals
    are named by the first system. A discrete system sets `dt`; a continuous one needs it.
    """

    def __init__(
        self, systems: Mapping[float, Any], by: str, *, blend: bool = True, **settings: Any
    ) -> None:
        if not systems:
            raise ValueError("Give at least one system, as {value: system}.")
        self._levels = sorted(number(level, "A scheduling value") for level in systems)
        parts = [_realised(systems[level]) for level in self._levels]
        first, self._by, self._blend = systems[self._levels[0]], by, blend
        if any(s.dt != first.dt for s in systems.values()) or any(
            b.shape != parts[0][1].shape or not np.allclose(c, parts[0][2]) for _, b, c in parts
        ):
            raise ValueError(
                "The systems must have one time base, the same sizes and one C matrix, so that "
                "they can share a state. Transfer functions of one order always do."
            )
        self._dynamics, self._c = [np.hstack([a, b]) for a, b, _ in parts], parts[0][2]
        self._discrete = first.isdtime(strict=True)
        if self._discrete and first.dt is not True:
            if settings.setdefault("dt", first.dt) != first.dt:
                raise ValueError(f"The system is sampled every {first.dt:g}; leave `dt` out.")
        elif not self._discrete and "dt" not in settings:
            raise ValueError("A continuous system needs a sample time. Give `dt`.")
        self.states = tuple(Signal(f"state {i}") for i in range(len(self._c.T)))
        self.inputs = tuple(Signal(name) for name in first.input_labels)
        self.outputs = tuple(Signal(name) for name in first.output_labels)
        own = by in names_of(self.inputs + self.outputs) or len(parts) == 1
        self.parameters = (Signal("load"), *[Signal(by, nominal=self._levels[0])] * (not own))
        super().__init__(**settings)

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
            low, high, s = self._levels[i], self._levels[i + 1], self._scheduler(v)
            share = ca.fmin(ca.fmax((s - low) / (high - low), 0), 1)
            result = result + (share if self._blend else share > 0.5) * (law - laws[i])
        return list(ca.vertsplit(result))

    def _scheduler(self, v: Fields) -> Expr:
        if self._by in names_of(self.outputs):
            return self.measure(v)[position(self._by, names_of(self.outputs))]
        return getattr(v, self._by)


def _realised(system: Any) -> tuple[Array, Array, Array]:
    """A transfer function's entries each get observer form, whose first state is their output."""
    import control
    from scipy.linalg import block_diag
    from scipy.signal import tf2ss

    if isinstance(system, control.StateSpace):
        a, b, c, d = system.A, system.B, system.C, system.D
    elif isinstance(system, control.TransferFunction):
        pairs = [(i, j) for i, j in np.ndindex(system.shape) if system.num_array[i, j].any()]
        entries = [tf2ss(system.num_array[at], system.den_array[at]) for at in pairs]
        rows, columns = np.eye(system.noutputs), np.eye(system.ninputs)
        a, d = block_diag(*(e[0].T for e in entries)), np.array([e[3] for e in entries])
        b = np.vstack([e[2].T * columns[j] for e, (_, j) in zip(entries, pairs, strict=True)])
        c = np.vstack([e[1] * rows[i] for e, (i, _) in zip(entries, pairs, strict=True)]).T
    else:
        raise TypeError(f"Give a StateSpace or a TransferFunction, not {system!r}.")
    if np.any(d):
        raise ValueError(
            "The system has direct feedthrough, but an output is measured before the input is "
            "chosen. Add a small lag."
        )
    return a, b, c
