"""Small helpers for building CasADi expressions."""

import math
from collections.abc import Mapping, Sequence

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike

from ..core.types import Array, Expr

SAME_NAMES = {"allow_duplicate_io_names": True}
"""A function's option: a variable that it reads and writes has one name."""
RIDGE = 1e-10


def function(name: str, inputs: Mapping[str, Expr], outputs: Mapping[str, Expr]) -> ca.Function:
    """A function with named, dense results."""
    results = [
        v if isinstance(v, ca.MX) and v.is_dense() else ca.densify(v) for v in outputs.values()
    ]
    names = list(inputs), list(outputs)
    return ca.Function(name, list(inputs.values()), results, *names, SAME_NAMES)


def clip(value: Expr, low: Expr, high: Expr) -> Expr:
    """Clip by comparisons: unlike fmin and fmax they keep a NaN, and compile to no call."""
    return ca.if_else(value < low, low, ca.if_else(value > high, high, value))


def positive(value: Expr) -> Expr:
    """max(value, 0), keeping a NaN."""
    return ca.if_else(value < 0, 0, value)


def beyond(value: Expr, low: Expr, high: Expr) -> Expr:
    """value - clip(value, low, high), in fewer operations. A NaN gives 0."""
    return ca.if_else(value > high, value - high, 0) + ca.if_else(value < low, value - low, 0)


def finite(value: Expr) -> Expr:
    return ca.fabs(value) < math.inf


def any_of(*flags: Expr) -> Expr:
    """1 if any entry of any of them is above zero."""
    return ca.sum1(ca.vertcat(0, *(ca.vec(flag > 0) for flag in flags))) > 0


def all_of(flags: Expr) -> Expr:
    return 1 - any_of(1 - flags)


def largest(values: Expr) -> Expr:
    """The largest size, to divide by. It is 1 if all are zero."""
    size = ca.mmax(ca.fabs(values))
    return ca.if_else(size > 0, size, 1)


def scaled(value: Expr, scaling: Expr) -> Expr:
    """`scaling` has a column of centres, and one of spreads."""
    centre, spread = (ca.repmat(column, 1, value.size2()) for column in ca.horzsplit(scaling))
    return (value - centre) / spread


def unscaled(value: Expr, scaling: Expr) -> Expr:
    return value * scaling[:, 1] + scaling[:, 0]


def first_columns(matrix: Expr, count: int) -> Expr:
    """By a split, which in MX costs no copy."""
    return (
        matrix if count == matrix.size2() else ca.horzsplit(matrix, [0, count, matrix.size2()])[0]
    )


def later_columns(matrix: Expr, skipped: int) -> Expr:
    return ca.horzsplit(matrix, [0, skipped, matrix.size2()])[1]


def last_column(matrix: Expr) -> Expr:
    return later_columns(matrix, matrix.size2() - 1)


def column_products(left: Expr, right: Expr) -> Expr:
    """The dot product of each pair of columns. In MX it is several times quicker than a matrix
    product, which CasADi adds up in memory."""
    pairs = zip(ca.horzsplit(left), ca.horzsplit(right), strict=True)
    return ca.vcat([ca.dot(*pair) for pair in pairs])


def least_squares(matrix: Expr, right: Expr) -> Expr:
    """In MX, the shortest x that brings `matrix x` nearest to `right`, for entries of about 1.

    This square system has the ridge solution, without squaring the condition number.
    """
    rows, columns = matrix.shape
    square = ca.blockcat(RIDGE * ca.DM.eye(rows), matrix, matrix.T, -RIDGE * ca.DM.eye(columns))
    padded = ca.vertcat(right, ca.DM.zeros(columns, right.size2()))
    return ca.solve(square, padded, "qr", {"eps": 0})[rows:, :]


def jacobian(values: Expr, variables: Expr) -> Expr:
    """By whichever mode takes fewer operations: CasADi's own choice goes by sparsity alone."""
    modes = ({"allow_forward": False}, {"allow_reverse": False})
    return min((ca.jacobian(values, variables, mode) for mode in modes), key=ca.n_nodes)


def slopes_at(values: Expr, by: Expr, symbols: Sequence[Expr], point: Sequence[ArrayLike]) -> Array:
    """The Jacobian as numbers, for one use. `point` has a value for each of the `symbols`."""
    slopes = ca.Function("slopes", list(symbols), [ca.jacobian(values, by)])
    return np.asarray(slopes(*point).full())


def symmetric(upper: Expr) -> Expr:
    """The matrix whose upper triangle is packed, column by column, in `upper`."""
    size = math.isqrt(2 * upper.numel())
    nearer, farther = np.sort(np.indices((size, size)).reshape(2, -1), axis=0)
    return ca.reshape(upper[(farther * (farther + 1) // 2 + nearer).tolist()], size, size)


def upper_triangle(matrix: Expr) -> Expr:
    columns, rows = np.tril_indices(matrix.size1())
    return ca.vec(ca.densify(matrix)[(columns * matrix.size1() + rows).tolist()])
