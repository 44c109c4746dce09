"""Signals that users derive from others, such as a total flow, a ratio or a profit."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import casadi as ca
import numpy as np

from .checks import by_name, require_distinct
from .scaling import SignalGroup
from .types import Array, Expr, Fields

Formulas = Mapping[str, Callable[[Fields], Expr]]
SAMPLED_POINTS = 256


@dataclass(frozen=True)
class Derived:
    """`function(u, y, d)` gives them all, from signals in their own units."""

    names: tuple[str, ...]
    function: ca.Function = field(compare=False)
    source: str
    """The function serialised, so that equal formulas share compiled code."""

    @classmethod
    def of(cls, formulas: Formulas | None, *groups: Sequence[str]) -> "Derived":
        """`groups` are the names of the inputs, the outputs and the disturbances."""
        if not (named := by_name(formulas, "derived")):
            return cls.none(*map(len, groups))
        known = [name for group in groups for name in group]
        require_distinct([*known, *named])
        symbols = [ca.SX.sym(key, len(group)) for key, group in zip("uyd", groups, strict=True)]
        v = Fields(**dict(zip(known, ca.vertsplit(ca.vertcat(*symbols)), strict=True)))
        values = [_value(name, formula, v) for name, formula in named.items()]
        function = ca.Function("derived", symbols, [ca.densify(ca.vertcat(*values))])
        return cls(tuple(named), function, function.serialize())

    @classmethod
    @functools.cache
    def none(cls, *sizes: int) -> "Derived":
        symbols = [ca.SX.sym("signals", size) for size in sizes]
        return cls((), ca.Function("derived", symbols, [ca.SX(0, 1)]), str(sizes))

    def __len__(self) -> int:
        return len(self.names)

    @functools.cached_property
    def reads_outputs(self) -> Array:
        """A row for each, with 1 for the outputs that it depends on."""
        return np.array(ca.DM.ones(self.function.jac_sparsity(0, 1)).full())

    @functools.cached_property
    def hard(self) -> tuple[bool, ...]:
        """Which are known exactly once the inputs are chosen, so that their limits are hard."""
        return tuple(not row.any() for row in self.reads_outputs)

    @property
    def hard_among_tracked(self) -> list[bool]:
        """The same for the outputs, which are soft, and then these."""
        return [False] * self.reads_outputs.shape[1] + list(self.hard)

    def along(self, u: Array, y: Array, d: Array) -> Array:
        """A row for each row of the signals."""
        if not (self.names and len(u)):
            return np.empty((len(u), len(self)))
        return np.array(self.function(u.T, y.T, d.T).full().T)

    def scaling(self, *groups: SignalGroup) -> SignalGroup:
        """From an even test over those groups. Quantiles, since a ratio may have a pole in it."""
        if not self.names:
            return SignalGroup.empty()
        rng = np.random.default_rng(0)
        reach = np.sqrt(3)
        draws = (g.unscale(rng.uniform(-reach, reach, (SAMPLED_POINTS, len(g)))) for g in groups)
        values = np.ma.masked_invalid(self.along(*draws))
        low, centre, high = np.array(
            [
                np.quantile(each.compressed(), [0.25, 0.5, 0.75]) if each.count() else [0, 0, 0]
                for each in values.T
            ]
        ).T
        spread = np.where(high > low, (high - low) / reach, 1)
        unlimited = np.full(len(self), np.inf)
        return SignalGroup(centre, spread, self.names, -unlimited, unlimited)


def _value(name: str, formula: Callable[[Fields], Expr], v: Fields) -> Expr:
    remedy = "Write it as `lambda v: v.a + v.b`, with casadi.exp, casadi.if_else and the like."
    try:
        value = ca.SX(formula(v))
    except (AttributeError, TypeError, RuntimeError, NotImplementedError) as error:
        raise ValueError(f"The derived signal {name!r} failed: {error} {remedy}") from None
    if value.shape != (1, 1) or value.is_constant() or holds_nan(value):
        raise ValueError(f"The derived signal {name!r} must be one number that varies. {remedy}")
    return value


def holds_nan(value: Expr) -> bool:
    """`math` functions and `float` silently give NaN for a symbol."""
    code = ca.Function("f", ca.symvar(value), [value])
    constants = (i for i in range(code.n_instructions()) if code.instruction_id(i) == ca.OP_CONST)
    return any(np.isnan(code.instruction_constant(i)) for i in constants)
