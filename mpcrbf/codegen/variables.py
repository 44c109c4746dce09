"""The variables behind the names in statements, and which of them each part may use."""

import difflib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from .buffers import Role

Shape = tuple[int, int]


@dataclass(frozen=True, eq=False)
class Variable:
    name: str
    shape: Shape
    """To CasADi."""
    owner: str
    """The class of `Buffers` that declares it, or the part whose local it is."""
    role: Role | None = None
    """None for a local."""

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    def require_shape(self, shape: Shape) -> None:
        """A vector is laid out the same in any shape, so only two matrices can be crossed."""
        crossed = min(*self.shape, *shape) > 1 and self.shape != shape
        if self.size != shape[0] * shape[1] or crossed:
            raise ValueError(
                f"{self.name!r} is {self.shape[0]} by {self.shape[1]} to CasADi, not {shape[0]} by "
                f"{shape[1]}. A buffer's rows are CasADi's columns."
            )


@dataclass(eq=False)
class Scope:
    """The names of one part or subroutine. `user` is the statement that asks, for messages."""

    name: str
    declared: Mapping[str, Variable]
    owned: Collection[str]
    """Those of the declared ones that it may write."""
    passed: Mapping[str, tuple["Scope", str]] = field(default_factory=dict)
    """For a subroutine: the caller's scope, and its name for the variable."""
    locals: dict[str, Variable] = field(default_factory=dict)

    def find(self, name: str) -> Variable | None:
        if name in self.passed:
            caller, its_name = self.passed[name]
            return caller.find(its_name)
        return self.declared.get(name) or self.locals.get(name)

    def read(self, name: str, user: str) -> Variable:
        if variable := self.find(name):
            return variable
        known = sorted([*self.declared, *self.passed, *self.locals])
        raise KeyError(
            f"In {self.name}, {user} reads {name!r}, which no buffer declares and no earlier "
            f"statement there writes.{suggestion(name, known)} Known: {', '.join(known)}."
        )

    def write(self, name: str, shape: Shape, user: str) -> Variable:
        if name in self.passed:
            caller, its_name = self.passed[name]
            return caller.write(its_name, shape, user)
        if name in self.declared and name not in self.owned:
            raise ValueError(
                f"In {self.name}, {user} writes {name!r}, which belongs to "
                f"{self.declared[name].owner}. A part may write only its own buffers, and locals. "
                "If this is meant as a local, give it another name."
            )
        variable = self.find(name) or self.locals.setdefault(name, Variable(name, shape, self.name))
        variable.require_shape(shape)
        return variable


def suggestion(name: str, known: Collection[str]) -> str:
    """A sentence to follow another, or nothing."""
    return "".join(f" Did you mean {near!r}?" for near in difflib.get_close_matches(name, known, 1))
