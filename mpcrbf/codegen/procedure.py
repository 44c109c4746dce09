"""Joining statements into one CasADi function, with their branches and loops.

A branch is a function of its own, chosen by `Function.if_else`. It is handed only the variables
that it reads, and hands back only those that are live: read later, before they are written again.
"""

import functools
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import casadi as ca

from ..core.types import Expr
from .expressions import function
from .statements import Assign, Body, When, While
from .tracing import Shape, signature, traced

Names = frozenset[str]
Traced = tuple[Any, ...]
NEW = "new_"


def procedure(
    name: str,
    body: Body,
    given: Mapping[str, Shape],
    results: Collection[str],
    interpreted: bool = False,
) -> ca.Function:
    """A function from those `given` variables that it needs, to those `results` that it writes.

    It writes nothing until it has read everything, so a result may share its argument's memory.
    A compiled function cannot have a name twice, so those of the results start with `NEW`.
    `interpreted` says that it will never be compiled.
    """
    shapes = dict(given)
    statements = traced(body, shapes, interpreted)
    written = _writes(statements).intersection(results)
    needed = _live_before(statements, written)
    if unset := sorted(needed - set(given)):
        raise KeyError(
            f"{unset} may be read unwritten. Declare them, or write them in each branch."
        )
    symbols, values = _Builder(shapes).expressions(statements, needed, written)
    code = function(name, symbols, {NEW + key: value for key, value in _all_first(values).items()})
    writes = [code.instruction_id(i) == ca.OP_OUTPUT for i in range(code.n_instructions())]
    if writes != sorted(writes):
        raise RuntimeError(
            f"CasADi {ca.__version__} orders a function's writes otherwise. Use 3.8."
        )
    return code


def _all_first(values: dict[str, Expr]) -> dict[str, Expr]:
    """CasADi works out and writes one result after another. So the first is passed through a call
    that waits for all, and so is any that is only another name for an argument."""
    varying = {name: v for name, v in values.items() if v.numel() and not v.is_constant()}
    smallest = sorted(varying, key=lambda name: varying[name].numel())[:1]
    passed = [name for name, value in varying.items() if name in smallest or value.is_valid_input()]
    symbols = {name: ca.MX.sym(name, *value.shape) for name, value in values.items()}
    wait = function("wait", symbols, {name: symbols[name] for name in passed})
    through = dict(zip(passed, wait.call(list(values.values())), strict=True))
    return through | {name: value for name, value in values.items() if name not in through}


@functools.lru_cache(maxsize=4096)
def _writes(body: Traced) -> Names:
    names: set[str] = set()
    for statement in body:
        if isinstance(statement, When):
            names |= _writes(statement.then) | _writes(statement.otherwise)
        elif isinstance(statement, While):
            names |= _writes(statement.body)
        elif isinstance(statement, Assign):
            names |= {name for name, _ in statement.sources}
        else:
            names.update(statement.name_out())
    return frozenset(names)


@functools.lru_cache(maxsize=4096)
def _live_before(body: Traced, live: Names) -> Names:
    for statement in reversed(body):
        if isinstance(statement, When):
            branches = (_live_before(b, live) for b in (statement.then, statement.otherwise))
            live = frozenset([statement.flag]).union(*branches)
        elif isinstance(statement, While):
            live = live | {statement.flag}
            while not (again := _live_before(statement.body, live)) <= live:
                live |= again
        elif isinstance(statement, Assign):
            sources = (s for name, s in statement.sources if name in live and isinstance(s, str))
            live = (live - _writes((statement,))).union(sources)
        elif live & (written := _writes((statement,))):
            live = (live - written).union(statement.name_in())
    return live


class _Builder:
    """Every value keeps the shape of its variable."""

    def __init__(self, shapes: Mapping[str, Shape]) -> None:
        self._shapes = shapes
        self._built: dict[tuple[When | While, Names], _Switch] = {}

    def function(self, name: str, body: Traced, arguments: Names, results: Names) -> ca.Function:
        return function(name, *self.expressions(body, arguments, results))

    def expressions(
        self, body: Traced, arguments: Names, results: Names
    ) -> tuple[dict[str, Expr], dict[str, Expr]]:
        symbols = self._symbols(arguments)
        values = dict(symbols)
        for i, statement in enumerate(body):
            if live := _live_before(body[i + 1 :], results) & _writes((statement,)):
                values |= self._effect(statement, values, live)
        return symbols, {name: values[name] for name in sorted(results)}

    def _effect(self, statement: Any, values: dict[str, Expr], live: Names) -> dict[str, Expr]:
        if isinstance(statement, Assign):
            return {
                n: self._source(n, source, values) for n, source in statement.sources if n in live
            }
        if not isinstance(statement, When | While):
            return self._called(statement, values)
        if (statement, live) not in self._built:
            self._built[statement, live] = self._switch(statement, live)
        return self._built[statement, live].take(values[statement.flag], values)

    def _source(self, name: str, source: str | float, values: dict[str, Expr]) -> Expr:
        if isinstance(source, str):
            return _reshaped(values[source], self._shapes[source], self._shapes[name])
        return ca.MX(ca.DM.ones(self._shapes[name]) * source)

    def _called(self, code: ca.Function, values: Mapping[str, Expr]) -> dict[str, Expr]:
        arguments, results = signature(code)
        found = code.call([_reshaped(values[n], self._shapes[n], shape) for n, shape in arguments])
        pairs = zip(results, found, strict=True)
        return {name: _reshaped(value, shape, self._shapes[name]) for (name, shape), value in pairs}

    def _switch(self, statement: When | While, live: Names) -> "_Switch":
        needed = _live_before((statement,), live)
        if isinstance(statement, While):
            return self._loop(statement, needed, needed & _writes(statement.body))
        then = self.function("then", statement.then, needed, live)
        return _Switch(then, self.function("otherwise", statement.otherwise, needed, live))

    def _loop(self, loop: While, needed: Names, carried: Names) -> "_Switch":
        """CasADi has no loop. This is one pass and then two loops of half the rest, so that memory,
        code and the cost of leaving early all grow with only the logarithm of `most`."""
        once = self.function("once", loop.body, needed, carried)
        leave = self.function("leave", (), needed, carried)

        @functools.cache
        def up_to(passes: int) -> _Switch:
            symbols = self._symbols(needed)
            values = symbols | self._called(once, symbols)
            for rest in filter(None, (passes // 2, (passes - 1) // 2)):
                values |= up_to(rest).take(values[loop.flag], values)
            results = {name: values[name] for name in sorted(carried)}
            return _Switch(function("passes", symbols, results), leave)

        return up_to(loop.most)

    def _symbols(self, names: Iterable[str]) -> dict[str, Expr]:
        return {name: ca.MX.sym(name, *self._shapes[name]) for name in sorted(names)}


class _Switch:
    """Two functions with the same arguments and results."""

    def __init__(self, then: ca.Function, otherwise: ca.Function) -> None:
        self._arguments, self._results = then.name_in(), then.name_out()
        self._code = ca.Function.if_else("either", then, otherwise)

    def take(self, flag: Expr, values: Mapping[str, Expr]) -> dict[str, Expr]:
        results = self._code.call([flag > 0, *(values[name] for name in self._arguments)])
        return dict(zip(self._results, results, strict=True))


def _reshaped(value: Expr, present: Shape, wanted: Shape) -> Expr:
    return value if present == wanted else value.reshape(wanted)
