"""Calling CasADi functions on fixed NumPy arrays, at a tenth of a microsecond a call."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import casadi as ca
import numpy as np

from .compiler import Library
from .types import Array, Expr

STEPS_BETWEEN_POLLS = 64
SCAN_ROWS, COMPILED_SCAN_ROWS = 128, 20_000


def function(name: str, inputs: Mapping[str, Expr], outputs: Mapping[str, Expr]) -> ca.Function:
    """A function with named, dense results, as `Kernels` binds them."""
    results = [ca.densify(value) for value in outputs.values()]
    return ca.Function(name, list(inputs.values()), results, list(inputs), list(outputs))


def clip(value: Expr, low: Expr, high: Expr) -> Expr:
    """Clip by comparisons: unlike fmin and fmax they keep a NaN, and compile to no call."""
    return ca.if_else(value < low, low, ca.if_else(value > high, high, value))


def positive(value: Expr) -> Expr:
    return ca.if_else(value < 0, 0, value)


def jacobian(values: Expr, variables: Expr) -> Expr:
    """By whichever mode takes fewer operations: CasADi's own choice goes by sparsity alone."""
    modes = ({"allow_forward": False}, {"allow_reverse": False})
    return min((ca.jacobian(values, variables, mode) for mode in modes), key=ca.n_nodes)


def evaluate(call: ca.Function, *arguments: Array) -> list[Array]:
    """One call without CasADi's slow conversions. A matrix's columns are an array's rows."""
    kernels = Kernels([call], dict(zip(call.name_in(), map(np.array, arguments), strict=True)))
    kernels.calls[0]()
    return [kernels.arrays[name] for name in call.name_out()]


def scan(
    call: ca.Function, start: Array, rows: Sequence[Array], constants: Sequence[Array]
) -> list[Array]:
    """Run `call(carry, *row, *constants) -> (carry, ...)` along rows, with each result by row."""
    total = len(rows[0])
    results = [np.empty((total, call.numel_out(i))) for i in range(call.n_out())]
    done, carry, first_result = 0, start, call.n_in()
    earns_compiling = total >= COMPILED_SCAN_ROWS
    for size in (SCAN_ROWS, 1):
        if total - done < size:
            continue
        library = _repeated(call, size, len(rows))
        kernels = Kernels(library if size > 1 and earns_compiling else library.functions)
        kernels.compile(wait=False)
        arrays = [array.reshape(-1) for array in kernels.arrays.values()]
        for array, constant in zip(arrays[1 + len(rows) :], constants, strict=False):
            array[:] = constant.ravel()
        while total - done >= size:
            arrays[0][:] = carry
            for array, values in zip(arrays[1:], rows, strict=False):
                array[:] = values[done : done + size].ravel()
            kernels.calls[0]()
            for result, array in zip(results, arrays[first_result:], strict=True):
                result[done : done + size] = array.reshape(size, -1)
            done += size
            carry = results[0][done - 1]
    return results


@functools.lru_cache(maxsize=64)
def _repeated(call: ca.Function, size: int, varying: int) -> Library:
    widths = [size if 0 < i <= varying else 1 for i in range(call.n_in())]
    inputs = [ca.MX.sym(f"i{i}", call.numel_in(i), width) for i, width in enumerate(widths)]
    carry, steps = inputs[0], []
    for row in zip(*(ca.horzsplit(values) for values in inputs[1 : varying + 1]), strict=True):
        steps.append(call.call([carry, *row, *inputs[varying + 1 :]]))
        carry = steps[-1][0]
    results = [ca.horzcat(*parts) for parts in zip(*steps, strict=True)]
    return Library([ca.Function("scan", inputs, results)])


def symmetric(upper: Expr) -> Expr:
    """The matrix whose upper triangle is packed, column by column, in `upper`."""
    size = math.isqrt(2 * upper.numel())
    return ca.triu2symm(ca.SX(ca.Sparsity.upper(size), upper))


def packed(matrix: Expr) -> Expr:
    return ca.vertcat(*ca.densify(matrix)[ca.Sparsity.upper(matrix.size1())].nonzeros())


class Kernels:
    """Functions whose arguments and results live in `arrays`, under their names.

    A function that reads a name sees what another wrote there. A column is a 1-D array and a
    matrix is stored transposed, so a stage of a plan is a row. Given a `Library`, the functions
    start interpreted and become compiled, with the same answers, once `poll` finds it built.
    """

    def __init__(
        self, source: Library | Sequence[ca.Function], arrays: dict[str, Array] | None = None
    ) -> None:
        self.arrays = {} if arrays is None else arrays
        self._library = source if isinstance(source, Library) else None
        functions = source.functions if isinstance(source, Library) else source
        compiled = self._library.load() if self._library else None
        self.compiled = compiled is not None
        self._steps = 0
        self.calls: list[Callable[[], None]] = []
        self.buffers: list[Any] = []
        self._bind(compiled or functions)

    def poll(self) -> None:
        """Count an interpreted step. Work that is repeated earns a compile in the background."""
        self._steps += 1
        if self._steps % STEPS_BETWEEN_POLLS == 0:
            self.compile(wait=False)

    def compile(self, wait: bool = True) -> bool:
        if not self.compiled and self._library and (functions := self._library.build(wait)):
            self._bind(functions)
            self.compiled = True
        return self.compiled

    def _bind(self, functions: Sequence[ca.Function]) -> None:
        # A buffer holds no reference to its arrays, nor a call to its buffer.
        pairs = [call.buffer() for call in functions]
        for call, (buffer, _) in zip(functions, pairs, strict=True):
            for i, name in enumerate(call.name_in()):
                buffer.set_arg(i, self._memory(name, *call.size_in(i)))
            for i, name in enumerate(call.name_out()):
                buffer.set_res(i, self._memory(name, *call.size_out(i)))
        self.buffers[:], self.calls[:] = zip(*pairs, strict=True)

    def _memory(self, name: str, rows: int, columns: int) -> memoryview:
        if name not in self.arrays:
            self.arrays[name] = np.zeros(rows if columns == 1 else (columns, rows))
        array = self.arrays[name]
        if array.dtype != np.float64 or not array.flags.c_contiguous:
            array = self.arrays[name] = np.ascontiguousarray(array, dtype=float)
        if array.size != rows * columns:
            raise ValueError(f"{name} must hold {rows * columns} numbers, not {array.size}.")
        return array.reshape(-1).data


class Record:
    """Named fields packed into one vector, seen as symbols or as views of an array."""

    def __init__(self, **sizes: int) -> None:
        ends = np.cumsum([0, *sizes.values()]).tolist()
        self.slices = {name: slice(ends[i], ends[i + 1]) for i, name in enumerate(sizes)}
        self.size: int = ends[-1]

    def symbols(self) -> tuple[Expr, "Fields"]:
        parts = {name: ca.SX.sym(name, at.stop - at.start) for name, at in self.slices.items()}
        return ca.vertcat(*parts.values()), Fields(parts)

    def views(self, array: Array) -> "Fields":
        return Fields({name: array[..., at] for name, at in self.slices.items()})

    def pack(self, **fields: Expr) -> Expr:
        return ca.densify(ca.vertcat(*(ca.vec(fields[name]) for name in self.slices)))


class Fields:
    """Values by attribute."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        vars(self).update(values)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"Unknown name {name!r}. Known: {', '.join(vars(self))}.")
