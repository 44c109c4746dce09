"""What statements come down to: calls and copies on variables, in branches and loops.

This is all that the two back ends need to know, the Python walker and the C code.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import casadi as ca

from .variables import Variable


class Span(NamedTuple):
    """Some of a variable's numbers: at stage k, `size` of them from `start + k * stride`."""

    variable: Variable
    start: int
    size: int
    stride: int = 0

    @classmethod
    def whole(cls, variable: Variable) -> "Span":
        return cls(variable, 0, variable.size)


class Copy(NamedTuple):
    target: Span
    source: Span | float


class Call(NamedTuple):
    """No result shares memory with an argument, so the function may work in any order."""

    function: ca.Function
    arguments: tuple[Span, ...]
    results: tuple[Span, ...]
    work: Span
    stages: range = range(1)
    carry: Copy | None = None
    """Follows the call at each stage."""

    @property
    def may_fail(self) -> bool:
        """As a linear solver or an integrator may. Its results are then NaN."""
        return not self.function.is_a("SXFunction")


@dataclass(frozen=True, eq=False)
class Action:
    """A rule, an `Along` or an `Assign`. It writes the whole of each variable that it writes."""

    name: str
    part: str
    reads: Mapping[str, Variable]
    writes: Mapping[str, Variable]
    """By the statement's own names for them."""
    temporaries: tuple[Variable, ...]
    operations: tuple[Call | Copy, ...]

    @property
    def calls(self) -> list[Call]:
        return [operation for operation in self.operations if isinstance(operation, Call)]


@dataclass(frozen=True, eq=False)
class Branch:
    part: str
    flag: Variable
    then: "Block"
    otherwise: "Block"


@dataclass(frozen=True, eq=False)
class Loop:
    part: str
    flag: Variable
    body: "Block"
    most: int


Node: TypeAlias = Action | Branch | Loop
Block: TypeAlias = tuple[Node, ...]


def nodes_in(block: Block) -> Iterator[Node]:
    """In the order in which they are written, with those inside branches and loops."""
    for node in block:
        yield node
        if isinstance(node, Branch):
            yield from nodes_in(node.then + node.otherwise)
        elif isinstance(node, Loop):
            yield from nodes_in(node.body)
