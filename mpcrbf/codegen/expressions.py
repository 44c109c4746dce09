"""Small helpers for building CasADi expressions."""

import math
from collections.abc import Mapping

import casadi as ca

from ..core.types import Expr


def function(name: str, inputs: Mapping[str, Expr], outputs: Mapping[str, Expr]) -> ca.Function:
    """A function with named, dense results, as `Kernels` binds them."""
    results = [ca.densify(value) for value in outputs.values()]
    return ca.Function(name, list(inputs.values()), results, list(inputs), list(outputs))


def clip(value: Expr, low: Expr, high: Expr) -> Expr:
    """Clip by comparisons: unlike fmin and fmax they keep a NaN, and compile to no call."""
    return ca.if_else(value < low, low, ca.if_else(value > high, high, value))


def positive(value: Expr) -> Expr:
    """max(value, 0), keeping a NaN."""
    return ca.if_else(value < 0, 0, value)


def jacobian(values: Expr, variables: Expr) -> Expr:
    """By whichever mode takes fewer operations: CasADi's own choice goes by sparsity alone."""
    modes = ({"allow_forward": False}, {"allow_reverse": False})
    return min((ca.jacobian(values, variables, mode) for mode in modes), key=ca.n_nodes)


def symmetric(upper: Expr) -> Expr:
    """The matrix whose upper triangle is packed, column by column, in `upper`."""
    size = math.isqrt(2 * upper.numel())
    return ca.triu2symm(ca.SX(ca.Sparsity.upper(size), upper))


def upper_triangle(matrix: Expr) -> Expr:
    return ca.vertcat(*ca.densify(matrix)[ca.Sparsity.upper(matrix.size1())].nonzeros())
