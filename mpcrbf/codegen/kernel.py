"""Calling CasADi functions on fixed NumPy arrays, at a tenth of a microsecond a call.

CasADi's matrices are stored by column, so a matrix's columns are an array's rows: a stage of a
plan is a column to CasADi and a row to NumPy, and an (n, m) buffer is m by n to CasADi.
"""

import functools
import itertools
from collections.abc import Callable, Sequence

import casadi as ca
import numpy as np

from ..core.types import Array
from .buffers import Buffers, Role
from .compiler import Library, compiler_command
from .procedure import NEW, procedure
from .statements import Body
from .tracing import Shape, signature

STEPS_BETWEEN_POLLS = 64
"""A run shorter than this is over before a compiler could help it."""
Declared = tuple[tuple[str, Shape, Role], ...]


class Kernel:
    """`run()` reads the function's arguments from these arrays, and writes its results to those."""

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
        run.keeps_alive, self.run = (self._buffer, self.arguments, self.results), run
        for i, array in enumerate(self.arguments):
            self._buffer.set_arg(i, array.reshape(-1, copy=False).data)
        for i, array in enumerate(self.results):
            self._buffer.set_res(i, array.reshape(-1, copy=False).data)

    @property
    def failed(self) -> bool:
        """Whether the last run reported an error, as an integrator may."""
        return bool(self._buffer.ret())


class Kernels:
    """Procedures by name, each one function that works in place on the declared buffers.

    They start interpreted and become compiled, with the same answers, once `poll` finds them built.
    """

    def __init__(self, buffers: Sequence[Buffers], /, **procedures: Body) -> None:
        arrays, declared = declared_arrays(buffers)
        bodies = tuple((name, tuple(body)) for name, body in procedures.items())
        self._library = _library(bodies, declared, interpreted=not compiler_command())
        loaded, self._kernels, self._steps = self._library.load(), {}, 0
        for i, code in enumerate(self._library.functions):
            arguments, results = ([arrays[n] for n in names] for names in variables_of(code))
            self._kernels[code.name()] = Kernel(loaded[i] if loaded else code, arguments, results)
        self.compiled = loaded is not None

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
        if not self.compiled:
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


def declared_arrays(buffers: Sequence[Buffers]) -> tuple[dict[str, Array], Declared]:
    arrays: dict[str, Array] = {}
    declared = []
    for each in buffers:
        for name, declaration in each.declarations.items():
            if name in arrays:
                raise KeyError(f"{name!r} is declared twice. Rename it in {type(each).__name__}.")
            arrays[name], shape = each.arrays[name], getattr(getattr(each, name), "shape", ())
            rows, columns = (*reversed(shape), 1, 1)[:2]
            declared.append((name, (rows, columns), declaration.role))
    return arrays, tuple(declared)


@functools.lru_cache(maxsize=64)
def _library(
    bodies: tuple[tuple[str, Body], ...], declared: Declared, interpreted: bool
) -> Library:
    shapes = {name: shape for name, shape, _ in declared}
    parameters = {name for name, _, role in declared if role is Role.PARAMETER}
    functions = [procedure(name, body, shapes, shapes, interpreted) for name, body in bodies]
    for code in functions:
        if written := sorted(parameters.intersection(variables_of(code)[1])):
            raise ValueError(
                f"A step cannot write the parameters {written}. Declare them as state."
            )
    return Library(functions)


@functools.lru_cache(maxsize=256)
def variables_of(function: ca.Function) -> tuple[list[str], list[str]]:
    """Those that a procedure reads, and those that it writes."""
    arguments, results = signature(function)
    return [name for name, _ in arguments], [name.removeprefix(NEW) for name, _ in results]
