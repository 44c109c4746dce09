"""Calling a function along the columns of matrices, with values carried from each to the next."""

import functools
from collections.abc import Sequence

import casadi as ca

from ..core.types import Expr

BLOCK = 24
"""A longer chain is made of blocks, so that its code does not grow with its length."""
SMALL_STAGE = 4000
"""In operations."""


def chain(
    stage: ca.Function,
    carried: Sequence[Expr],
    columns: Sequence[Expr],
    shared: Sequence[Expr],
    backward: bool,
    interpreted: bool = False,
) -> list[Expr]:
    """For `stage(*carried, *column, *shared) -> (*carried, *results)`, in MX: the last values
    carried, and then each result as a matrix.

    For the interpreter, a block of small stages is written out as one expression. The arithmetic is
    the same, with a third less overhead, but it would take a compiler many times as long.
    """
    written_out = interpreted and stage.is_a("SXFunction") and stage.n_instructions() <= SMALL_STAGE
    length, count = columns[0].size2(), len(carried)
    edges = [*range(0, length, BLOCK if length > BLOCK or written_out else 1), length]
    parts = list(zip(*(ca.horzsplit(matrix, edges) for matrix in columns), strict=True))
    results, order = [], -1 if backward else 1
    for part in parts[::order]:
        code = _block(stage, part[0].size2(), count, len(columns), backward, written_out)
        found = code.call([*carried, *part, *shared])
        carried = found[:count]
        results.append(found[count:])
    return [*carried, *(ca.horzcat(*each) for each in zip(*results[::order], strict=True))]


@functools.lru_cache(maxsize=256)
def _block(
    stage: ca.Function, width: int, count: int, varying: int, backward: bool, written_out: bool
) -> ca.Function:
    if width == 1:
        return stage
    kind = ca.SX if written_out else ca.MX
    symbols = [kind.sym("given", *stage.size_in(i)) for i in range(stage.n_in())]
    carried, shared = symbols[:count], symbols[count + varying :]
    columns = [kind.sym("columns", one.size1(), width) for one in symbols[count:][:varying]]
    results = chain(stage, carried, columns, shared, backward)
    return ca.Function("block", [*carried, *columns, *shared], results)
