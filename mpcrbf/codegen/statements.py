"""The statements in which a step is written. Python can walk them, and they can become C.

They read and write variables by name. A variable is a declared buffer, or else a local value that
an earlier statement of the same part has written.

The usual statement is a rule: a Python function whose parameters name what it reads, and whose
result names what it writes.

    def integrate(integral, error):
        return {"integral": integral + error}

    When("in_automatic", integrate, otherwise=[Assign(integral="u")])

A rule is called once, with symbols, so it must use CasADi's operations and not `if`. Statements
are compared to find code that is already built, so a rule must not be made anew for each use.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

from ..core.types import Expr
from .buffers import Buffers

Results: TypeAlias = Mapping[str, Expr]
Rule: TypeAlias = Callable[..., Results]
Statement: TypeAlias = "Rule | With | Along | Assign | When | While | Part | Subroutine | Unused"
"""A CasADi function with named arguments and results counts as a rule."""
Body: TypeAlias = Sequence[Statement]
BACKWARD = True
"""For `Along`: from the last column to the first."""
R = TypeVar("R", bound=Rule)


def on_matrices(rule: R) -> R:
    """Give the rule MX symbols in place of SX. Their operations stay loops in C, which suits large
    arrays, and the functions that they call are not copied into the caller."""
    vars(rule)["on_matrices"] = True
    return rule


@dataclass(frozen=True, init=False)
class With:
    """A rule whose first parameters are constants that shape its code, such as sizes."""

    rule: Rule
    constants: tuple[Hashable, ...]

    def __init__(self, rule: Rule, *constants: Hashable) -> None:
        vars(self).update(rule=rule, constants=constants)


@dataclass(frozen=True, init=False)
class Along:
    """A rule for one stage, run for each of the first `length` columns of some variables.

    A `carried` variable passes from stage to stage, and ends with its last value. It starts as the
    variable that is named, or as so many zeros. Each other result gains a column for each stage.
    A vector with an entry for each stage counts as that many columns.
    """

    rule: Any
    length: int
    columns: tuple[str, ...]
    carried: tuple[tuple[str, str | int], ...]
    backward: bool

    def __init__(
        self,
        rule: "Rule | With",
        length: int,
        columns: str,
        backward: bool = False,
        /,
        **carried: str | int,
    ) -> None:
        vars(self).update(rule=rule, length=length, columns=tuple(columns.split()))
        vars(self).update(carried=tuple(carried.items()), backward=backward)


@dataclass(frozen=True, init=False)
class Assign:
    """Each variable takes a number, or the value of the variable that is named, all at once."""

    sources: tuple[tuple[str, str | float], ...]

    def __init__(self, **sources: str | float) -> None:
        vars(self).update(sources=tuple(sources.items()))


@dataclass(frozen=True, init=False)
class When:
    """Runs `then` if the flag is above zero. The branch that is not taken costs no arithmetic."""

    flag: str
    then: tuple[Any, ...]
    otherwise: tuple[Any, ...]

    def __init__(self, flag: str, *then: Statement, otherwise: Body = ()) -> None:
        vars(self).update(flag=flag, then=then, otherwise=tuple(otherwise))


@dataclass(frozen=True, init=False)
class While:
    """Repeats the body while the flag is above zero, at `most` so many times."""

    flag: str
    body: tuple[Any, ...]
    most: int

    def __init__(self, flag: str, *body: Statement, most: int) -> None:
        vars(self).update(flag=flag, body=body, most=most)


@dataclass(frozen=True, init=False)
class Part:
    """Statements that may read every declared buffer, but write only those of `buffers`. Their
    locals are their own, and are shared only with statements of a part of the same name."""

    name: str
    owned: frozenset[str]
    body: tuple[Any, ...]

    def __init__(self, name: str, buffers: Sequence[Buffers], body: Body) -> None:
        owned = frozenset(variable for each in buffers for variable in each.declarations)
        vars(self).update(name=name, owned=owned, body=tuple(body))


@dataclass(frozen=True, init=False)
class Subroutine:
    """Statements that see only what is passed, as `its_name="the caller's name"`, to read or to
    write. So the same ones can work on a second set of variables."""

    name: str
    body: tuple[Any, ...]
    passed: tuple[tuple[str, str], ...]

    def __init__(self, name: str, body: Body, /, **passed: str) -> None:
        vars(self).update(name=name, body=tuple(body), passed=tuple(passed.items()))


@dataclass(frozen=True, init=False)
class Unused:
    """Says that these locals are written and not read on purpose, which is otherwise an error."""

    names: tuple[str, ...]

    def __init__(self, *names: str) -> None:
        vars(self).update(names=names)
