"""Calling CasADi functions on fixed NumPy arrays, at a tenth of a microsecond a call.

CasADi's matrices are stored by column, so a matrix's columns are an array's rows: a stage of a
plan is a column to CasADi and a row to NumPy, and an (n, m) buffer is m by n to CasADi.
"""

from collections.abc import Callable, Sequence

import casadi as ca
import numpy as np

from ..core.types import Array
from .buffers import Buffers, Role
from .compiler import Library

STEPS_BETWEEN_POLLS = 64
"""A run shorter than this is over before a compiler could help it."""


class Kernel:
    """`run()` reads the function's arguments from these arrays, and writes its results to those."""

    run: Callable[[], None]

    def __init__(
        self, function: ca.Function, arguments: Sequence[Array], results: Sequence[Array]
    ) -> None:
        self.arguments, self.results = arguments, results
        self.use(function)

    def use(self, function: ca.Function) -> None:
        """Switch to another build of the function."""
        self._buffer, run = function.buffer()
        # CasADi's call keeps neither its buffer nor the arrays alive, and would crash without them.
        run.keeps_alive, self.run = (self._buffer, self.arguments, self.results), run
        for i, array in zip(range(function.n_in()), self.arguments, strict=True):
            self._buffer.set_arg(i, _memory(array, function.name_in(i), function.numel_in(i)))
        for i, array in zip(range(function.n_out()), self.results, strict=True):
            self._buffer.set_res(i, _memory(array, function.name_out(i), function.numel_out(i)))

    @property
    def failed(self) -> bool:
        """Whether the last run reported an error, as an integrator may."""
        return bool(self._buffer.ret())


class Kernels:
    """Functions whose arguments and results are the declared buffers of the same names.

    Those of a `Library` start interpreted and become compiled, with the same answers, once `poll`
    finds it built.
    """

    def __init__(self, source: Library | ca.Function, *buffers: Buffers) -> None:
        for each in buffers:
            if not isinstance(each, Buffers):
                raise TypeError(
                    f"Kernels binds to instances of Buffers, not to a {type(each).__name__}. Pass "
                    "those that declare the names, as in Kernels(library, own, *estimator.buffers)."
                )
        self._library = source if isinstance(source, Library) else None
        self._kernels = {
            function.name(): _bound(function, buffers)
            for function in (source.functions if isinstance(source, Library) else [source])
        }
        self.compiled, self._steps = False, 0
        self._switch_to(self._library.load() if self._library else None)

    def __getitem__(self, name: str) -> Kernel:
        if name not in self._kernels:
            raise KeyError(f"No function is named {name!r}. Choose from {list(self._kernels)}.")
        return self._kernels[name]

    def poll(self) -> None:
        """Count an interpreted step. Work that is repeated earns a compile in the background."""
        self._steps += 1
        if self._steps % STEPS_BETWEEN_POLLS == 0:
            self.compile(wait=False)

    def compile(self, wait: bool = True) -> bool:
        if not self.compiled and self._library:
            self._switch_to(self._library.build(wait))
        return self.compiled

    def _switch_to(self, compiled: Sequence[ca.Function] | None) -> None:
        for function in compiled or ():
            self._kernels[function.name()].use(function)
        self.compiled = compiled is not None


def evaluate(function: ca.Function, *arguments: Array) -> list[Array]:
    """One call, without CasADi's slow conversions."""
    shapes = map(function.size_out, range(function.n_out()))
    results = [np.zeros(rows if columns == 1 else (columns, rows)) for rows, columns in shapes]
    Kernel(function, [np.array(a, dtype=float, order="C") for a in arguments], results).run()
    return results


def _bound(function: ca.Function, buffers: Sequence[Buffers]) -> Kernel:
    arguments = [(name, function.sparsity_in(name)) for name in function.name_in()]
    results = [(name, function.sparsity_out(name)) for name in function.name_out()]
    return Kernel(
        function,
        [_declared(name, pattern, buffers, written=False) for name, pattern in arguments],
        [_declared(name, pattern, buffers, written=True) for name, pattern in results],
    )


def _declared(name: str, pattern: ca.Sparsity, buffers: Sequence[Buffers], written: bool) -> Array:
    owners = [each for each in buffers if name in each.declarations]
    if len(owners) != 1:
        given = "; ".join(f"{type(b).__name__}: {', '.join(b.declarations)}" for b in buffers)
        raise KeyError(
            f"{name!r} must be declared once among the buffers, not {len(owners)} times. Each "
            f"argument and result takes the name of its buffer. Declared are {given}."
        )
    (owner,) = owners
    if written and owner.declarations[name].role is Role.PARAMETER:
        raise ValueError(
            f"{name!r} is a parameter, so a step cannot write it. Declare it as state."
        )
    _require_same_layout(name, pattern, getattr(getattr(owner, name), "shape", ()))
    return owner.arrays[name]


def _require_same_layout(name: str, pattern: ca.Sparsity, shape: tuple[int, ...]) -> None:
    """CasADi reads and writes only the nonzeros, by column, whatever the array's shape."""
    if not pattern.is_dense():
        raise ValueError(
            f"{name!r} is sparse, so its numbers would be misplaced. Use a dense symbol for an "
            "argument, and casadi.densify for a result."
        )
    rows, columns = pattern.shape
    # A vector is laid out the same in any shape, so only two matrices can disagree.
    if len(shape) == 2 and min(rows, columns, *shape) > 1 and (columns, rows) != shape:
        raise ValueError(
            f"{name!r} has the shape {shape}, so it must be {shape[1]} by {shape[0]} to CasADi, "
            f"not {rows} by {columns}. The buffer's rows are CasADi's columns: transpose one."
        )


def _memory(array: Array, name: str, size: int) -> memoryview:
    if array.size != size:
        raise ValueError(f"{name} must hold {size} numbers, not {array.size}.")
    return array.reshape(-1, copy=False).data
