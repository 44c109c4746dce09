"""Calling a CasADi function on fixed NumPy arrays, at a tenth of a microsecond a call.

CasADi's matrices are stored by column, so a matrix's columns are an array's rows: a stage of a
plan is a column to CasADi and a row to NumPy, and an (n, m) buffer is m by n to CasADi.
"""

import functools
import itertools
from collections.abc import Callable, Sequence

import casadi as ca
import numpy as np

from ..core.types import Array
from .c_text import CONSTANT_NAN
from .compiler import Library
from .tracing import signature


class Kernel:
    """`run()` reads the function's arguments from these arrays, and writes its results to those.
    No result may share memory with an argument."""

    run: Callable[[], None]

    def __init__(
        self, function: ca.Function, arguments: Sequence[Array], results: Sequence[Array]
    ) -> None:
        self.arguments, self.results = arguments, results
        expected = itertools.chain(*signature(function))
        for array, (name, (rows, columns)) in zip((*arguments, *results), expected, strict=True):
            if array.size != rows * columns:
                raise ValueError(f"{name} must hold {rows * columns} numbers, not {array.size}.")
        self.use(function)

    def use(self, function: ca.Function) -> None:
        """Switch to another build of the function."""
        self._buffer, run = function.buffer()
        # CasADi's call keeps neither its buffer nor the arrays alive, and would crash without them.
        run.keeps_alive = (self._buffer, self.arguments, self.results)
        self.run = run
        for i, array in enumerate(self.arguments):
            self._buffer.set_arg(i, array.reshape(-1, copy=False).data)
        for i, array in enumerate(self.results):
            self._buffer.set_res(i, array.reshape(-1, copy=False).data)

    @property
    def failed(self) -> bool:
        """Whether the last run reported an error, as an integrator may."""
        return bool(self._buffer.ret())

    def run_or_nan(self) -> None:
        self.run()
        if self._buffer.ret():
            for result in self.results:
                result[...] = np.nan


def evaluate(function: ca.Function, *arguments: Array) -> list[Array]:
    """One call, without CasADi's slow conversions."""
    shapes = map(function.size_out, range(function.n_out()))
    results = [np.zeros(rows if columns == 1 else (columns, rows)) for rows, columns in shapes]
    Kernel(function, [np.array(a, dtype=float, order="C") for a in arguments], results).run()
    return results


@functools.lru_cache(maxsize=128)
def library_of(function: ca.Function) -> Library[ca.Function]:
    """For a compiled build of the function, which a `Kernel` can `use`."""

    def sources() -> list[str]:
        generator = ca.CodeGenerator("kernel", {"static_aux": True, "inline_aux": True})
        generator.add(function)
        return [CONSTANT_NAN + generator.dump()]

    return Library(sources, functools.partial(ca.external, function.name()))
