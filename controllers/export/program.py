"""The two functions that C calls, and where each of their variables lives."""

from dataclasses import dataclass

import casadi as ca

from mpcrbf.codegen.buffers import Role
from mpcrbf.codegen.kernel import Kernel, declared_arrays, variables_of
from mpcrbf.codegen.procedure import procedure
from mpcrbf.core.types import Array

from ..supervisor import Supervisor
from . import standalone

RESULTS = {"move", "c_status"}
DOUBLE_BYTES, INT_BYTES, POINTER_BYTES = 8, 4, 8


@dataclass(frozen=True)
class Workspace:
    """The lengths of the arrays that CasADi's code works in."""

    arguments: int
    results: int
    integers: int
    reals: int


class Program:
    """It runs on the supervisor's own buffers, so give it a copy.

    settings    what a C program may change
    memory      what the functions write, and so each instance needs its own of
    constants   what they only read, which all instances share
    """

    def __init__(self, supervisor: Supervisor, name: str) -> None:
        self.arguments, adjustable, self.call = own = standalone.own_buffers(supervisor)
        self.arrays, declared = declared_arrays([*supervisor.buffers, *own])
        shapes = {variable: shape for variable, shape, _ in declared}
        kept = {variable for variable, _, role in declared if role is not Role.SCRATCH} | RESULTS
        self.restart = procedure(
            f"{name}_run_restart", standalone.restart(supervisor), shapes, kept
        )
        self.step = procedure(f"{name}_run_step", standalone.step(supervisor), shapes, kept)

        pairs = [variables_of(code) for code in (self.restart, self.step)]
        written = {variable for _, results in pairs for variable in results} | {*self.call.arrays}
        read = {variable for arguments, _ in pairs for variable in arguments}
        self.settings = self._filled(set(adjustable.arrays))
        self.memory = self._filled(written)
        self.constants = self._filled(read - written - {*adjustable.arrays, *self.arguments.arrays})

    @property
    def workspace(self) -> Workspace:
        needs = [(f.sz_arg(), f.sz_res(), f.sz_iw(), f.sz_w()) for f in (self.restart, self.step)]
        return Workspace(*(max(1, *lengths) for lengths in zip(*needs, strict=True)))

    @property
    def instance_bytes(self) -> int:
        """With 64-bit pointers, and with room for padding."""
        work = self.workspace
        reals = work.reals + sum(a.size for a in (self.settings | self.memory).values())
        pointers = work.arguments + work.results
        return DOUBLE_BYTES * reals + POINTER_BYTES * pointers + INT_BYTES * (work.integers + 1)

    def kernel(self, code: ca.Function) -> Kernel:
        arguments, results = ([self.arrays[n] for n in names] for names in variables_of(code))
        return Kernel(code, arguments, results)

    def _filled(self, names: set[str]) -> dict[str, Array]:
        """Copies of their present values, but for empty ones, which C cannot declare."""
        return {n: array.copy() for n, array in self.arrays.items() if n in names and array.size}
