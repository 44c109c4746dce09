"""A program at work on its buffers: walked in Python at first, and compiled once that pays."""

import contextlib
import ctypes
import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from .buffers import Buffers, Role
from .c_code import CCode
from .compiler import STEPS_BETWEEN_POLLS, Library
from .program import Program, arrays_of, program_of
from .statements import Body
from .variables import Variable
from .walker import Observer, Step, Walker

INLINE_MIN_AND_MAX = """\
#include <math.h>
#define fmin(x, y) ((x) < (y) || (y) != (y) ? (x) : (y))
#define fmax(x, y) ((x) > (y) || (y) != (y) ? (x) : (y))
"""
"""As C defines them. On x86 they are otherwise calls, which take a tenth of a step."""
ENTRY = """
#ifdef _WIN32
__declspec(dllexport)
#endif
void enter_{name}(double *const *c) {{ mpcrbf_run_{name}(c); }}
"""


@dataclass(slots=True)
class Procedure:
    run: Step


class Procedures:
    """By name. Each works in place on the buffers, with the same answers walked or compiled."""

    def __init__(self, buffers: Sequence[Buffers], /, **bodies: Body) -> None:
        self.program = program_of(buffers, bodies)
        self._arrays = arrays_of(buffers)
        if written := sorted(v.name for v in self.program.written if v.role is Role.PARAMETER):
            raise ValueError(
                f"A step cannot write the parameters {written}. Declare them as state."
            )
        self._procedures = {name: Procedure(run) for name, run in self._walked().items()}
        self._library, self._steps = _library(self.program), 0
        self.compiled = self._observed = False
        self._switch_to(self._library.load())

    def __getitem__(self, name: str) -> Procedure:
        if name not in self._procedures:
            raise KeyError(f"No procedure is named {name!r}. Choose from {list(self._procedures)}.")
        return self._procedures[name]

    def poll(self) -> None:
        """Count a walked step. Work that is repeated earns a compile in the background."""
        self._steps += 1
        if self._steps % STEPS_BETWEEN_POLLS == 0:
            self.compile(wait=False)

    def compile(self, wait: bool = True) -> bool:
        if not (self.compiled or self._observed):
            self._switch_to(self._library.build(wait))
        return self.compiled

    @contextlib.contextmanager
    def observed(self, observer: Observer) -> Iterator[None]:
        """Meanwhile they are walked, compiled or not, and the observer sees each statement."""
        usual = {name: procedure.run for name, procedure in self._procedures.items()}
        was_observed, self._observed = self._observed, True
        self._use(self._walked(observer))
        try:
            yield
        finally:
            self._observed = was_observed
            self._use(usual)

    def _walked(self, observer: Observer | None = None) -> dict[str, Step]:
        walker = Walker(self.program, self._arrays, observer)
        return {name: functools.partial(walker.run, name) for name in self.program.blocks}

    def _switch_to(self, library: ctypes.CDLL | None) -> None:
        if library is None:
            return
        memory = [np.zeros(self.program.local_size), *self._arrays.values()]
        addresses = (ctypes.c_void_p * len(memory))(*(array.ctypes.data for array in memory))
        vars(addresses)["keeps_alive"] = memory
        entries = {name: library[f"enter_{name}"] for name in self._procedures}
        self._use({name: functools.partial(entry, addresses) for name, entry in entries.items()})
        self.compiled = True

    def _use(self, runs: dict[str, Step]) -> None:
        for name, run in runs.items():
            self._procedures[name].run = run


@functools.lru_cache(maxsize=64)
def _library(program: Program) -> Library[ctypes.CDLL]:
    """Its functions take the address of the locals, and then that of each declared buffer."""
    places = {variable: i for i, variable in enumerate(program.declared.values(), start=1)}

    def address(variable: Variable) -> str:
        return f"c[{places[variable]}]" if variable.role else f"c[0] + {program.offsets[variable]}"

    def sources() -> list[str]:
        files = CCode(program, "mpcrbf", "double *const *", address).several_files()
        files[-1] += "".join(ENTRY.format(name=name) for name in program.blocks)
        return [INLINE_MIN_AND_MAX + text for text in files]

    return Library(sources, ctypes.CDLL)
