"""Named procedures on one set of declared buffers, checked and ready for either back end."""

import functools
from collections.abc import Mapping, Sequence

from ..core.types import Array
from .buffers import Buffers, Role
from .lowering import Lowering
from .memory import Liveness
from .statements import Body
from .variables import Shape, Variable, suggestion
from .wiring import wiring_of

Declared = tuple[tuple[str, Shape, str, Role], ...]


class Program:
    """It holds no numbers, so all controllers with equal statements share one.

    declared    the buffers' variables, by name
    blocks      each procedure's operations
    wiring      who reads and writes each variable
    offsets     where each local stands in an array of `local_size` numbers
    """

    def __init__(self, declared: Declared, procedures: tuple[tuple[str, Body], ...]) -> None:
        self.declared = {entry[0]: Variable(*entry) for entry in declared}
        lowering = Lowering(self.declared)
        liveness = Liveness()
        self.blocks = {name: lowering.block(body) for name, body in procedures}
        self.wiring = wiring_of(self.blocks.values())
        self._require_read(lowering.unused)
        for block in self.blocks.values():
            if unwritten := sorted(variable.name for variable in liveness.before(block)):
                raise KeyError(
                    f"{unwritten} may be read unwritten. Declare them, or write them in "
                    "each branch."
                )
        self.offsets = liveness.offsets()
        self.local_size = max((at + v.size for v, at in self.offsets.items()), default=0)

    @property
    def written(self) -> list[Variable]:
        return [variable for variable, uses in self.wiring.items() if uses.writers]

    def _require_read(self, unused: set[Variable]) -> None:
        for variable, uses in self.wiring.items():
            if variable.role is None and not uses.readers and variable not in unused:
                part, writer = uses.writers[0]
                raise ValueError(
                    f"In {part}, {writer} writes {variable.name!r}, which no buffer declares and "
                    f"nothing there reads.{suggestion(variable.name, self.declared)} Correct the "
                    "name, declare it, or leave it out."
                )


def program_of(buffers: Sequence[Buffers], procedures: Mapping[str, Body]) -> Program:
    declared: dict[str, tuple[str, Shape, str, Role]] = {}
    for each in buffers:
        owner = type(each).__name__
        for name, declaration in each.declarations.items():
            if name in declared:
                raise KeyError(f"{name!r} is declared twice. Rename it in {owner}.")
            rows, columns = (*reversed(getattr(getattr(each, name), "shape", ())), 1, 1)[:2]
            declared[name] = name, (rows, columns), owner, declaration.role
    bodies = tuple((name, tuple(body)) for name, body in procedures.items())
    return _shared_program(tuple(declared.values()), bodies)


def arrays_of(buffers: Sequence[Buffers]) -> dict[str, Array]:
    """Flat, by name."""
    return {name: array for each in buffers for name, array in each.arrays.items()}


_shared_program = functools.lru_cache(maxsize=64)(Program)
