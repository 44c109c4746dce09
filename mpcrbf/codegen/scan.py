"""Running a CasADi function along the rows of a record, with a value carried from row to row."""

import functools
from collections.abc import Sequence

import casadi as ca
import numpy as np

from ..core.types import Array
from .kernel import Kernel, library_of

ROWS_PER_CALL = 128
"""Enough that Python's share of the time is small."""
COMPILED_FROM_ROWS = 20_000


def scan(
    step: ca.Function, start: Array, rows: Sequence[Array], constants: Sequence[Array]
) -> list[Array]:
    """Run `step(carry, *row, *constants) -> (carry, ...)` along rows, with each result by row."""
    total, done = len(rows[0]), 0
    results = [np.empty((total, step.numel_out(i))) for i in range(step.n_out())]
    carry = np.array(start, dtype=float)
    fixed = [np.array(constant, dtype=float, order="C") for constant in constants]
    for size in (ROWS_PER_CALL, 1):
        if total - done < size:
            continue
        code = _repeated(step, size, len(rows))
        if size > 1 and total >= COMPILED_FROM_ROWS:
            code = library_of(code).build(wait=False) or code
        blocks_in = [np.empty((size, *values.shape[1:])) for values in rows]
        blocks_out = [np.empty((size, result.shape[1])) for result in results]
        kernel = Kernel(code, [carry, *blocks_in, *fixed], blocks_out)
        while total - done >= size:
            at = slice(done, done + size)
            for block, values in zip(blocks_in, rows, strict=True):
                block[:] = values[at]
            kernel.run()
            for block, result in zip(blocks_out, results, strict=True):
                result[at] = block
            done += size
            carry[:] = results[0][done - 1]
    return results


@functools.lru_cache(maxsize=64)
def _repeated(step: ca.Function, size: int, varying: int) -> ca.Function:
    widths = [size if 0 < i <= varying else 1 for i in range(step.n_in())]
    inputs = [ca.MX.sym(f"i{i}", step.numel_in(i), width) for i, width in enumerate(widths)]
    carry, steps = inputs[0], []
    for row in zip(*(ca.horzsplit(values) for values in inputs[1 : varying + 1]), strict=True):
        steps.append(step.call([carry, *row, *inputs[varying + 1 :]]))
        carry = steps[-1][0]
    results = [ca.horzcat(*parts) for parts in zip(*steps, strict=True)]
    return ca.Function("scan", inputs, results)
