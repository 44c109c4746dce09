"""The two procedures that C calls, and where each of their variables lives."""

from itertools import accumulate

import numpy as np

from mpcrbf.codegen.c_code import CCode
from mpcrbf.codegen.program import arrays_of, program_of
from mpcrbf.codegen.variables import Variable
from mpcrbf.codegen.walker import Walker
from mpcrbf.core.types import Array

from ..supervisor import Supervisor
from . import standalone

DOUBLE_BYTES = 8


class ExportedProgram:
    """It runs on the supervisor's own buffers, so give it a copy. The three are values as they
    stand, by name, but for empty ones, which C cannot declare.

    settings    what a C program may change
    memory      what the procedures or their callers write, so that each instance needs its own
    constants   what they only read, which all instances share

    An instance has one array, with the `memory` and then the locals.
    """

    def __init__(self, supervisor: Supervisor) -> None:
        self.arguments, adjustable, self.call = own = standalone.own_buffers(supervisor)
        buffers = [*supervisor.buffers, *own]
        bodies = {"restart": standalone.restart(supervisor), "step": standalone.step(supervisor)}
        self._program = program_of(buffers, bodies)
        self.arrays = arrays_of(buffers)
        self.run = Walker(self._program, self.arrays).run

        used = {variable.name for variable in self._program.wiring if variable.role}
        written = {variable.name for variable in self._program.written if variable.role}
        written |= {*self.arguments.arrays, *self.call.arrays}
        self.settings = self._values_of(set(adjustable.arrays))
        self.memory = self._values_of(written)
        self.constants = self._values_of(used - written - set(adjustable.arrays))

        self.first_values = np.concatenate(list(self.memory.values()))
        starts = accumulate((values.size for values in self.memory.values()), initial=0)
        self.offsets = dict(zip(self.memory, starts, strict=False))
        self.array_size = len(self.first_values) + self._program.local_size

    @property
    def instance_bytes(self) -> int:
        return DOUBLE_BYTES * (self.array_size + sum(a.size for a in self.settings.values()))

    def code(self, name: str) -> str:
        return CCode(self._program, name, f"{name}_t *", self._address).one_file()

    def _address(self, variable: Variable) -> str:
        if variable.role is None:
            return f"c->memory + {len(self.first_values) + self._program.offsets[variable]}"
        if variable.name in self.settings:
            return f"c->settings.{variable.name}"
        if variable.name in self.constants:
            return f"constant_{variable.name}"
        return f"c->memory + {self.offsets[variable.name]}"

    def _values_of(self, names: set[str]) -> dict[str, Array]:
        return {n: array.copy() for n, array in self.arrays.items() if n in names and array.size}
